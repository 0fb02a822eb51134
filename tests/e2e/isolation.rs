//! A sandbox at its limits harms no other, and its results name the limit.

use gangway_tests::bridge::Setup;
use gangway_tests::client::{Agent, outcome};
use gangway_tests::engine::{Answer, EngineProxy};
use gangway_tests::{assert_has, assert_lacks, docker, eventually};
use reqwest::Method;
use serde_json::json;

/// A command that adds to a file for ever, slowly enough to spare the host.
fn growing(file: &str, kilobytes_a_step: u32) -> String {
    format!("while :; do yes | head -c {kilobytes_a_step}000 >>{file}; sleep 0.1; done")
}

#[tokio::test]
async fn one_sandbox_at_each_of_its_limits_leaves_another_working() {
    let bridge = Setup::default().sandbox("disk_check_seconds = 1").start().await;
    let (greedy, neighbour) = (bridge.agent("greedy"), bridge.agent("neighbour"));
    greedy.configure(json!({"pids": 48, "memory_mb": 128, "disk_mb": 64})).await;
    neighbour.shell("touch /opt/private private").await;
    let hitting_limits = async {
        assert_eq!(greedy.shell("ls /opt /root | grep -c private; true").await, "0\n");
        assert_has!(greedy.said("python3 -c \"b = b'x' * 10**9\"").await, "(the `memory_mb` setting)");
        assert_has!(greedy.said("yes | head -c 20000000").await, "[Cut to fit");
        let forking = "python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(99)' 2>/dev/null >&2";
        assert_has!(greedy.said(forking).await, "(the `pids` setting)");
        greedy.stop_sandbox().await;
        hit_the_disk_limit(&greedy).await;
    };
    let working = async {
        loop {
            assert_eq!(neighbour.said("echo fine >file; cat file; sleep 0.2").await, "fine\n");
        }
    };
    tokio::select! {
        () = hitting_limits => {}
        () = working => {}
    }
    let log = docker(&["inspect", "--format", "{{.HostConfig.LogConfig}}", &greedy.container().await]);
    assert_has!(log, "max-size:1m");
}

async fn hit_the_disk_limit(agent: &Agent) {
    const LIMIT: &str = "over its disk limit of 64 MB (the `disk_mb` setting)";
    // With room to spare at first, since a measurement in mid-write would count the rest as growth past the limit.
    agent.configure(json!({"disk_mb": 200})).await;
    // It takes all three: the volume, the writable layer, and a file that the engine mounts.
    agent
        .shell("rm -r /var/tmp/gangway; head -c 27M /dev/zero | tee /root/big /opt/big >/etc/hostname")
        .await;
    eventually("it is measured", async || {
        agent.sandbox().await["usage"]["disk_bytes"].as_u64() >= Some(80 << 20)
    })
    .await;
    agent.configure(json!({"disk_mb": 64})).await;
    let refused = agent.said("cp big bigger").await;
    assert!(refused.starts_with("Not run") && refused.contains(LIMIT), "{refused}");
    assert_has!(outcome(agent.file(Method::PUT, "more").body("more")).await.1["error"]["message"], LIMIT);
    assert_has!(agent.said("rm /opt/big && ls").await, "big\n[When last measured, the sandbox holds");
    eventually("it may work again", async || agent.said("true").await == "(no output)").await;

    let stopped = agent.said(&growing("big", 2_000)).await;
    assert_has!(stopped, "The outcome is unknown: the sandbox was stopped for growing past its disk limit");
    assert_lacks!(agent.said("rm big").await, "Not run");
    eventually("it may work again", async || agent.said("touch small").await == "(no output)").await;
}

#[tokio::test]
async fn on_a_host_that_is_short_of_space_the_fastest_grower_is_stopped() {
    // No host has this much free.
    let bridge =
        Setup::default().sandbox("disk_check_seconds = 1\nmin_free_disk_mb = 4000000000").start().await;
    let [quiet, slow, fast] = ["quiet", "slow", "fast"].map(|id| bridge.agent(id));
    tokio::join!(quiet.shell("true"), slow.shell("true"), fast.shell("true"));
    for agent in [&slow, &fast] {
        eventually("it is measured", async || agent.sandbox().await["usage"]["disk_bytes"].is_u64()).await;
    }
    let (fast_command, slow_command) = (growing("log", 3_000), format!("sleep 0.5; {}", growing("log", 200)));
    let stopped = tokio::select! {
        stopped = fast.said(&fast_command) => stopped,
        stopped = slow.said(&slow_command) => panic!("the slower one went first: {stopped}"),
    };
    assert_has!(stopped, "was stopped for growing on a host that is short of disk (`min_free_disk_mb`)");
    assert_eq!(quiet.said("echo untouched").await, "untouched\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn files_that_cannot_be_measured_count_as_too_many_also_after_a_reset() {
    const EXCESS: &str = "too many files to measure";
    let engine = EngineProxy::start();
    // A `du` that runs out of time has printed nothing.
    engine.answer_with(|line, body| {
        if line.contains("/create") && line.contains("-meter") {
            body["Entrypoint"] = json!(["df", "-Pk", "/"]);
        }
        Answer::Pass
    });
    let bridge = engine.before(Setup::default().sandbox("disk_check_seconds = 1")).start().await;
    let agent = bridge.agent("a");
    eventually("it is barred", async || agent.said("true").await.contains("and kept growing")).await;
    agent.reset_sandbox().await;
    assert_has!(agent.said("true").await, EXCESS);

    engine.behave();
    agent.reset_sandbox().await;
    eventually("it may work again", async || !agent.said("true").await.contains(EXCESS)).await;
}
