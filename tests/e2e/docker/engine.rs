//! An engine that fails, refuses or restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gangway_tests::bridge::{Bridge, Install, Setup};
use gangway_tests::client::content;
use gangway_tests::engine::{Answer, EngineProxy};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, docker, eventually};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::inspect;
use crate::lifecycle::{HELD_COMMAND, charges};

#[tokio::test(flavor = "multi_thread")]
async fn the_next_bridge_adopts_what_has_an_agent_and_removes_only_its_own_orphans() {
    let (engine, stranger) = (EngineProxy::start(), Bridge::start().await);
    let site = Site::serve(axum::Router::new().fallback(async || "reached")).await;
    let mut bridge = engine
        .before(Setup::default().route("site.test:80", site.address).sandbox("upkeep_seconds = 1"))
        .start()
        .await;
    let (kept, deleted, foreign) = (bridge.agent("kept"), bridge.agent("deleted"), stranger.agent("a"));
    let fetcher = "(until [ -e go ]; do sleep 0.05; done; curl -s site.test >fetched) >/dev/null 2>&1 &";
    tokio::join!(kept.shell(fetcher), deleted.shell("true"), foreign.shell("true"));
    let (container, orphan) = (kept.container().await, deleted.container().await);

    // The bridge dies with a container created and not started.
    engine.answer_with(|line, _| if line.contains("/start") { Answer::HangUp } else { Answer::Pass });
    assert_has!(bridge.agent("half-made").said("true").await, "Not run");
    bridge.stop(Signal::KILL);
    let as_spare = "INSERT INTO spares SELECT sandbox, 0 FROM agents WHERE id = 'deleted'";
    bridge.install.sql(&format!("{as_spare}; UPDATE agents SET sandbox = NULL WHERE id = 'deleted'")).await;

    let failed_lists = Arc::new(AtomicUsize::new(0));
    let counting = failed_lists.clone();
    engine.answer_with(move |line, _| {
        if !line.contains("/containers/json") {
            return Answer::Pass;
        }
        counting.fetch_add(1, Ordering::SeqCst);
        Answer::refusal("not now")
    });
    bridge.start_again().await;
    eventually("the list fails twice", async || failed_lists.load(Ordering::SeqCst) >= 2).await;
    assert_eq!((bridge.install.containers().len(), bridge.install.volumes().len()), (3, 4));

    engine.behave();
    eventually("the orphan goes", async || bridge.install.volumes().len() == 3).await;
    assert!(!bridge.install.containers().iter().any(|id| orphan.starts_with(id)));
    docker(&["exec", &container, "touch", "/root/go"]);
    eventually("a background process has egress, with no call made", async || {
        docker(&["exec", &container, "sh", "-c", "cat /root/fetched; true"]) == "reached"
    })
    .await;
    assert_eq!(bridge.agent("kept").said("echo same").await, "same\n");
    assert_eq!(bridge.agent("half-made").said("echo whole").await, "whole\n");
    assert_eq!(
        (bridge.install.containers().len(), &foreign.sandbox().await["state"]),
        (2, &json!("running"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_a_removal_or_an_engine_that_restarts_costs_at_most_the_call_in_flight() {
    let engine = EngineProxy::start();
    let bridge = engine.before(Setup::default()).start().await;
    let agent = bridge.agent("a");
    agent.shell("touch /opt/package file").await;
    let present = "ls /opt/package file 2>/dev/null";
    let noticed = async |times| bridge.install.until_logged("a sandbox stopped", times).await;

    docker(&["stop", &agent.container().await]);
    noticed(1).await;
    assert_has!(
        agent.said(present).await,
        "/opt/package\nfile\n[Before this call the sandbox stopped or restarted"
    );
    assert_eq!(agent.said(present).await, "/opt/package\nfile\n");
    docker(&["rm", "--force", &agent.container().await]);
    noticed(2).await;
    let replaced = agent.said(present).await;
    assert!(replaced.starts_with("file\n") && replaced.contains("the sandbox was replaced"), "{replaced}");

    let container = agent.container().await;
    let interrupt = async |name: &str, interruption: &dyn Fn(), is_asked_to_stop: bool| {
        let conversation = agent.conversation(name);
        let mut events = conversation.follow(0).await;
        let (result, ()) =
            tokio::join!(conversation.call("terminal", json!({"command": HELD_COMMAND})), async {
                events.through("call.output").await;
                interruption();
                if is_asked_to_stop {
                    let cancel = format!("{}/cancel", conversation.path);
                    tokio::join!(agent.stop_sandbox(), bridge.client.post(&cancel, Value::Null));
                }
            });
        assert_eq!(agent.shell("cat runs; rm -f runs go").await, "ran\n", "{name}");
        content(&result).to_owned()
    };
    let while_away = |arguments: &[&str]| {
        engine.go_away();
        docker(arguments);
        engine.behave();
    };
    let survived =
        interrupt("live-restore", &|| while_away(&["exec", &container, "touch", "/root/go"]), false).await;
    assert_eq!(survived, "begun\nthe end\n");
    let lost = interrupt("restart", &|| while_away(&["kill", &container]), false).await;
    assert_has!(lost, "The outcome is unknown: the sandbox stopped or restarted");
    let raced = interrupt("stop-and-cancel", &|| {}, true).await;
    assert!(raced.contains("The outcome is unknown") || raced.contains("Cancelled"), "{raced}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_that_the_engine_refuses_or_discards_stops_the_bridge_unless_it_is_allowed() {
    let engine = EngineProxy::start();
    let at_pids_limit = |answer: fn() -> Answer| {
        engine.answer_with(move |_, body| match body["HostConfig"]["PidsLimit"].is_null() {
            true => Answer::Pass,
            false => answer(),
        });
    };
    let install = engine.before(Setup::default()).install();
    let discard = || {
        let warning = "Your kernel does not support PIDs limit capabilities. PIDs limit discarded.";
        Answer::Reply(201, json!({"Id": "0", "Warnings": [warning]}))
    };
    for answer in [discard, || Answer::refusal("cannot set pids.max: no such controller")] {
        at_pids_limit(answer);
        let refused = install.run(&["serve"]).await;
        assert!(!refused.status.success());
        assert_has!(String::from_utf8_lossy(&refused.stderr), "Docker cannot enforce pids, so");
        assert_has!(String::from_utf8_lossy(&refused.stderr), "allow_unenforced = [\"pids\"]");
    }

    let bridge =
        engine.before(Setup::default().sandbox("allow_unenforced = ['pids', 'memory_mb']")).start().await;
    bridge.agent("a").shell("true").await;
    assert_eq!(
        inspect(&bridge.agent("a").container().await, ".HostConfig.Memory"),
        (2_u64 << 30).to_string()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_that_cannot_be_written_or_a_link_that_cannot_start_is_named_when_the_sandbox_is_made() {
    let engine = EngineProxy::start();
    engine.answer_with(|_, body| {
        if let Some(home) =
            body.pointer_mut("/HostConfig/Mounts/0").filter(|mount| mount["Target"] == "/root")
        {
            home["ReadOnly"] = true.into();
        }
        Answer::Pass
    });
    let bridge = engine.before(Setup::default()).start().await;
    let agent = bridge.agent("a");
    assert_has!(
        agent.said("true").await,
        "Not run: the sandbox cannot write to /root (Read-only file system)"
    );
    engine.answer_with(|_, body| {
        if let Some(program) = body.pointer_mut("/Cmd/0") {
            *program = "/absent".into();
        }
        Answer::Pass
    });
    assert_has!(agent.said("true").await, "/absent: no such file");
    engine.behave();
    assert_lacks!(agent.said("touch file").await, "sandbox");
}

#[tokio::test(flavor = "multi_thread")]
async fn lower_limits_reach_a_sandbox_that_is_adopted_and_stop_one_that_the_engine_will_not_change() {
    let engine = EngineProxy::start();
    let mut bridge = engine.before(Setup::default().agent("pids = 300")).start().await;
    bridge.agent("a").shell("true").await;
    let container = bridge.agent("a").container().await;
    let pids = || inspect(&container, ".HostConfig.PidsLimit");

    bridge.stop(Signal::TERM);
    bridge.install.edit_configuration("pids = 300", "pids = 200");
    bridge.start_again().await;
    assert_eq!(charges(&bridge).await.len(), 1, "a bridge charges for running time before it ends");
    eventually("the new default applies", async || pids() == "200").await;

    let agent = bridge.agent("a");
    engine
        .answer_with(|line, _| if line.contains("/update") { Answer::refusal("busy") } else { Answer::Pass });
    agent.configure(json!({"pids": 250})).await;
    assert_eq!(agent.said("echo undisturbed").await, "undisturbed\n");
    agent.configure(json!({"pids": 100})).await;
    engine.behave();
    assert_has!(agent.said("true").await, "the sandbox was stopped to lower its limits");
    assert_eq!(pids(), "100");
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_left_of_a_probe_a_backup_or_a_measuring_that_was_cut_across() {
    let engine = EngineProxy::start();
    let install = engine.before(Setup::default().sandbox("disk_check_seconds = 1")).install();
    let kill_at = async |install: &Install, arguments: &[&str], request| {
        let (arrived, _) = engine.hold(request);
        tokio::select! {
            ended = install.run(arguments) => panic!("{ended:?}"),
            () = arrived.cancelled() => engine.behave(),
        }
    };
    let mut is_made = false;
    engine.answer_with(move |line, _| {
        is_made |= line.contains("/containers/create");
        if is_made && line.starts_with("DELETE") { Answer::HangUp } else { Answer::Pass }
    });
    assert!(!install.run(&["serve"]).await.status.success());
    engine.behave();
    let bridge = install.start().await;
    assert_eq!(bridge.install.containers(), [""; 0]);

    let delete = async |agent| bridge.client.ok(Method::DELETE, agent, Value::Null).await;
    bridge.agent("copied").shell("true").await;
    kill_at(&bridge.install, &["backup", "file"], &["GET", "/archive"]).await;
    delete("/v1/agents/copied").await;
    eventually("only the runner's volume is left", async || bridge.install.volumes().len() == 1).await;

    bridge.agent("measured").shell("true").await;
    let (arrived, gate) = engine.hold(&["/create", "-meter"]);
    bridge.agent("measured").shell("true").await;
    arrived.cancelled().await;
    delete("/v1/agents/measured").await;
    let (arrived, second_gate) = engine.hold(&["/start", "-meter"]);
    gate.cancel();
    arrived.cancelled().await;
    assert_eq!(bridge.install.volumes().len(), 2);
    second_gate.cancel();
    eventually("the volume goes again", async || bridge.install.volumes().len() == 1).await;
}
