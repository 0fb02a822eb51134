//! A bridge dies, hangs or leaves, and another goes on with its work.

use std::sync::Arc;

use futures::future::{join, join_all};
use gangway_tests::bridge::Bridge;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_lacks, eventually};
use rustix::process::Signal;
use serde_json::json;
use tokio::sync::Notify;

use super::{metric, owned_by, owns};
use crate::load::{Balancer, three_rounds};
use crate::webhooks::Receiver;

const TURNS_BETWEEN_FAULTS: usize = 8;

#[tokio::test]
async fn under_load_neither_a_kill_nor_a_freeze_nor_a_stop_loses_a_message_or_repeats_a_command() {
    let provider = Provider::start().await;
    provider.answer_with(three_rounds);
    let mut first = provider.setup().postgres().start().await;
    let mut second = first.another().await;
    assert!(owns(&first, "a").await && owns(&second, "b").await && owns(&first, "c").await);
    let balancer = Balancer::new(vec![first.client.clone(), second.client.clone()]);
    let serve_with = async |bridges: &[&Bridge]| {
        balancer.bridges.send_replace(bridges.iter().map(|bridge| bridge.client.clone()).collect());
        balancer.let_turns_pass(TURNS_BETWEEN_FAULTS).await;
    };
    let ends_a_lease = async |bridge: &Bridge| bridge.install.until_logged("its lease is ended", 1).await;
    let trouble = async {
        serve_with(&[&first, &second]).await;
        first.stop(Signal::KILL);
        join(serve_with(&[&second]), ends_a_lease(&second)).await;
        first.start_again().await;
        serve_with(&[&first, &second]).await;

        second.signal(Signal::STOP);
        join(serve_with(&[&first]), ends_a_lease(&first)).await;
        second.thaw().await;
        serve_with(&[&first, &second]).await;

        assert!(first.stop(Signal::TERM).success());
        serve_with(&[&second]).await;
        assert_eq!(
            metric(&second, "gangway_leases_ended_total").await,
            0.0,
            "one that leaves is not waited out"
        );
    };
    balancer.assert_nothing_lost_or_repeated_during(trouble).await;
}

#[tokio::test]
async fn a_former_owner_that_wakes_can_neither_write_nor_start_a_call_nor_stop_a_sandbox() {
    let provider = Provider::start().await;
    let setup = provider.setup().postgres().sandbox("idle_stop_seconds = 8");
    let mut former = setup.start().await;
    let next = former.another().await;
    let (thinking, working) =
        (owned_by(&former, "thinking", &next).await, owned_by(&former, "working", &next).await);
    let (idle, gate) = (owned_by(&former, "idle", &next).await, Arc::new(Notify::new()));
    thinking.shell("touch runs").await;

    // One turn has a command running, and the other is about to hear from its model.
    provider
        .script([Step::shell("echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; cat runs")]);
    let mut events = working.conversation("c").follow(0).await;
    let worked = working.conversation("c").queue("Work").await;
    events.through("call.output").await;
    provider.script([Step::shell("echo stale >>runs").after(gate.clone())]);
    let thought = thinking.conversation("c").queue("Think").await;
    eventually("the model is asked", async || provider.seen().len() == 2).await;
    provider.answer_with(|seen| match seen.results.last() {
        Some(result) => Step::text(&result.content),
        None => Step::shell("echo fresh >>runs; cat runs"),
    });
    idle.shell("true").await;
    former.signal(Signal::STOP);
    gate.notify_one();

    // Nobody asks for it, and yet it is taken over.
    eventually("the turn goes on", async || provider.seen().len() == 4).await;
    while let Ok(Some(_)) = events.try_next().await {}
    let busy = idle.shell("until [ -e go ]; do sleep 0.05; done; echo undisturbed");
    let waking = async {
        assert_eq!(thinking.conversation("c").wait(&thought).await["text"], "fresh\n");
        let log = thinking.conversation("c").events().await;
        former.thaw().await;
        join(working.upload("go", ""), idle.upload("go", "")).await;
        log
    };
    let (said, log) = tokio::join!(busy, waking);
    assert_eq!(said, "undisturbed\n");
    assert_eq!(former.agent("working").conversation("c").wait(&worked).await["text"], "begun\nran\n");
    assert_eq!(former.agent("thinking").conversation("c").events().await, log);
    assert_eq!(thinking.shell("cat runs").await, "fresh\n");
    assert_lacks!(json!(log).to_string(), "stale");
}

#[tokio::test]
async fn jobs_run_once_and_webhooks_are_told_once_whichever_bridge_is_left() {
    let (provider, receiver) = (Provider::start().await, Receiver::default());
    provider.answer_with(|_| Step::text("Done."));
    let site = receiver.serve().await;
    let setup = provider.setup().postgres().route("app.test:80", site.address);
    let mut first = setup.agent("webhook_url = 'http://app.test/hook'").start().await;
    let second = first.another().await;
    let schedule = async |bridge: &Bridge, agent: &str, delay: u32| {
        let job = json!({"prompt": "Later", "delay_seconds": delay});
        bridge.client.post(&format!("/v1/agents/{agent}/schedules"), job).await;
    };
    let (agents, bridges) = (["a", "b", "c", "d"], [&first, &second]);
    for (agent, bridge) in agents.into_iter().zip(bridges.into_iter().cycle()) {
        schedule(bridge, agent, 1).await;
    }
    receiver.request(agents.len()).await;
    for agent in agents {
        let deliveries =
            async || second.client.get(&format!("/v1/agents/{agent}/webhook")).await["deliveries"].clone();
        eventually("it is known to have arrived", async || deliveries().await[0]["next_attempt"].is_null())
            .await;
        schedule(&second, agent, 4).await;
    }
    first.stop(Signal::TERM);
    receiver.request(2 * agents.len()).await;

    let told = join_all((1..=2 * agents.len()).map(|number| receiver.event(number))).await;
    let mut told = Vec::from_iter(told.iter().map(|event| event["agent"].as_str().unwrap()));
    told.sort_unstable();
    assert_eq!((told, provider.seen().len()), (agents.map(|agent| [agent; 2]).concat(), 2 * agents.len()));
}
