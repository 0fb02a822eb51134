//! Measuring files from outside, and the host's free space.

use gangway_tests::bridge::Setup;
use gangway_tests::engine::{Answer, EngineProxy};
use gangway_tests::{assert_has, eventually};
use serde_json::json;

use crate::isolation::growing;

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
