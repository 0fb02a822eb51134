//! The lives of sandboxes: the pool, idle stops, room and reconciliation.

use std::sync::Arc;

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content, outcome};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, backend, eventually};
use reqwest::{Method, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

/// Leaves a mark each time that it starts, and ends once it is let.
pub const HELD_COMMAND: &str =
    "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; echo the end";

const SPARE_IS_READY: &str = "a spare sandbox is ready";

const BUSY_PROCESS: &str = "(while :; do :; done) >/dev/null 2>&1 &";

async fn until_stopped(agent: &Agent) {
    eventually("the sandbox stops", async || agent.sandbox().await["state"] == "stopped").await;
}

/// The agent and the seconds of each charge for a sandbox.
pub async fn charges(bridge: &Bridge) -> Vec<(Value, f64)> {
    let ledger = bridge.client.get("/v1/usage").await;
    let lines = ledger["data"].as_array().unwrap().iter();
    let charges = lines.map(|line| (line["agent"].clone(), line["sandbox_seconds"].as_f64().unwrap()));
    charges.filter(|(_, seconds)| *seconds > 0.0).collect()
}

#[tokio::test]
async fn new_agents_take_spares_which_never_come_back_and_give_way_first() {
    let mut bridge = Setup::default().sandbox("pool = 1\nmax_running = 2\nupkeep_seconds = 1").start().await;
    bridge.install.until_logged(SPARE_IS_READY, 1).await;
    let [spare] = bridge.install.containers().try_into().unwrap();

    let first = bridge.agent("first");
    first.configure(json!({"cpus": 0.7})).await;
    assert_eq!(first.said("ls -A | grep probe; touch mine; ls").await, "mine\n");
    assert_eq!((&first.container().await, backend::limits(&spare)), (&spare, [2048, 700]));

    // No spare can be given so little memory, so this one needs the new spare's place.
    bridge.install.until_logged(SPARE_IS_READY, 2).await;
    let small = bridge.agent("small");
    small.configure(json!({"memory_mb": 128})).await;
    assert_eq!(small.shell("ls").await, "");
    assert_eq!((bridge.install.containers().len(), &first.sandbox().await["state"]), (2, &json!("running")));

    let owned = first.container().await + &small.container().await;
    first.stop_sandbox().await;
    bridge.install.until_logged(SPARE_IS_READY, 3).await;
    let left_over = bridge.install.containers().into_iter().find(|id| !owned.contains(id)).unwrap();
    bridge.crash_and_restart().await;
    eventually("the old spare goes", async || !bridge.install.containers().contains(&left_over)).await;
    bridge.install.until_logged(SPARE_IS_READY, 4).await;
    assert_eq!(bridge.agent("third").shell("ls").await, "");
    assert_eq!(bridge.agent("first").shell("ls").await, "mine\n");

    eventually("a running sandbox is charged for", async || {
        charges(&bridge).await.iter().any(|(agent, _)| agent == "third")
    })
    .await;
}

#[tokio::test]
async fn only_a_sandbox_that_nothing_uses_is_stopped_as_idle_and_it_wakes_with_its_files() {
    let provider = Provider::start().await;
    let bridge = provider.setup().sandbox("idle_stop_seconds = 1\nmax_background_seconds = 9").start().await;
    let [talker, worker, clock] = ["talker", "worker", "clock"].map(|id| bridge.agent(id));
    let thinking = Arc::new(Notify::new());
    provider.script([
        Step::shell("touch kept; sleep 999 >/dev/null 2>&1 & sleep 3; echo done"),
        Step::shell("pgrep -c sleep").after(thinking.clone()),
        Step::text("Finished."),
    ]);
    let conversation = talker.conversation("c");
    let turn = conversation.queue("Go").await;
    eventually("the model is asked again", async || provider.count() == 2).await;

    // A sandbox that was last used after the others shows that their idle time has passed.
    worker.configure(json!({"cpus": 0.3})).await;
    tokio::join!(worker.shell("true"), clock.shell("true"));
    worker.shell(BUSY_PROCESS).await;
    clock.shell("true").await;
    until_stopped(&clock).await;
    assert_eq!(worker.sandbox().await["state"], "running");
    thinking.notify_one();
    conversation.wait(&turn).await;
    let results = provider.last().results;
    assert_eq!([&results[0].content, &results[1].content], ["done\n", "1\n"]);

    // These poll the status, which must not keep them awake.
    until_stopped(&talker).await;
    until_stopped(&worker).await;
    eventually("each run is charged", async || {
        let charges = charges(&bridge).await;
        let total = |id| charges.iter().filter(|(agent, _)| agent == id).map(|(_, time)| time).sum::<f64>();
        total("talker") >= 4.0 && total("worker") >= 9.0
    })
    .await;
    let woken = talker.said("ls").await;
    assert_has!(woken, "kept\n");
    assert_has!(woken, "was stopped as idle");
}

#[tokio::test]
async fn the_longest_idle_makes_room_and_otherwise_callers_queue_for_a_bounded_time() {
    let bridge = Setup::default().sandbox("max_running = 2\nqueue_seconds = 6").start().await;
    let [a, b, c] = ["a", "b", "c"].map(|id| bridge.agent(id));
    for agent in [&a, &b, &a, &c] {
        agent.shell("true").await;
    }
    assert_eq!(
        (&a.sandbox().await["state"], &b.sandbox().await["state"]),
        (&json!("running"), &json!("stopped"))
    );

    c.configure(json!({"cpus": 0.3})).await;
    c.shell(BUSY_PROCESS).await;
    let mut events = a.conversation("c").follow(0).await;
    let holder = a.conversation("c");
    let (held, ()) = tokio::join!(holder.call("terminal", json!({"command": HELD_COMMAND})), async {
        events.through("call.output").await;
        let (refused, (status, upload)) =
            tokio::join!(b.said("true"), outcome(b.file(Method::PUT, "x").body("x")));
        assert_has!(
            refused,
            "Not run: the host is running all the sandboxes that it may (`max_running` is 2)"
        );
        assert_eq!((status, &upload["error"]["code"]), (StatusCode::SERVICE_UNAVAILABLE, &json!("no_room")));

        let (served, ()) = tokio::join!(b.said("echo served"), async {
            bridge.install.until_logged("a sandbox needs room", 3).await;
            a.upload("go", "").await;
        });
        assert_has!(served, "served\n");
        assert_has!(served, "was stopped to make room");
    });
    assert_eq!(content(&held), "begun\nthe end\n");
    assert_eq!(c.sandbox().await["state"], "running");
}

#[tokio::test]
async fn an_older_copy_of_the_store_costs_newer_agents_no_files() {
    let mut bridge = Bridge::start().await;
    bridge.agent("newer").shell("echo kept >file").await;
    let container = bridge.agent("newer").container().await;
    bridge.stop(Signal::KILL);
    bridge.install.sql("DELETE FROM agents").await;
    bridge.start_again().await;

    eventually("it is noticed", async || bridge.install.log().contains("it is left alone")).await;
    assert_eq!(backend::exec(&container, &["cat", "/root/file"]), "kept");
}

#[tokio::test]
async fn a_missing_home_is_reported_as_lost_unless_it_was_never_made() {
    let mut bridge = Bridge::start().await;
    bridge.agent("a").configure(json!({})).await;
    bridge.install.sql("UPDATE agents SET sandbox = instance").await;
    bridge.crash_and_restart().await;
    let agent = bridge.agent("a");
    assert_eq!(agent.said("printf first").await, "first");

    backend::remove(&agent.container().await);
    backend::remove_volume(&bridge.install.homes()[0]);
    eventually("the model is told", async || agent.said("true").await.contains("all earlier files are gone"))
        .await;
}
