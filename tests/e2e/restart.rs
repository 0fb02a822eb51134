//! A bridge that stops in mid-turn, and the one that follows it.

use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, backend, eventually};
use rustix::process::Signal;
use serde_json::json;

/// Runs once it is let, and leaves a mark each time that it starts.
const HELD_COMMAND: &str =
    "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; echo the real output";

#[tokio::test]
async fn the_next_bridge_collects_the_real_result_and_finishes_the_queue() {
    for signal in [Signal::KILL, Signal::TERM] {
        let provider = Provider::start().await;
        let mut bridge = provider.setup().start().await;
        let conversation = bridge.agent("a").conversation("c");
        let calls = Step::calls([
            ("terminal", json!({"command": HELD_COMMAND})),
            ("terminal", json!({"command": "cat runs"})),
        ]);
        provider.script([calls, Step::text("First done."), Step::text("Second done.")]);
        let mut events = conversation.follow(0).await;
        let turns = [conversation.queue("First").await, conversation.queue("Second").await];
        events.through("call.output").await;
        let container = bridge.agent("a").container().await;

        bridge.stop(signal);
        backend::exec(&container, &["touch", "/root/go"]);
        bridge.start_again().await;

        let conversation = bridge.agent("a").conversation("c");
        assert_eq!(conversation.wait(&turns[0]).await["text"], "First done.");
        assert_eq!(conversation.wait(&turns[1]).await["text"], "Second done.");
        let results: Vec<_> = provider.last().results.into_iter().map(|result| result.content).collect();
        assert_eq!(results, ["begun\nthe real output\n", "ran\n"]);
    }
}

#[tokio::test]
async fn a_call_is_not_run_again_on_another_boot() {
    let provider = Provider::start().await;
    let mut bridge = provider.setup().start().await;
    let conversation = bridge.agent("a").conversation("c");
    provider.script([Step::shell(HELD_COMMAND), Step::shell("cat runs"), Step::text("Checked.")]);
    let mut events = conversation.follow(0).await;
    let turn = conversation.queue("Go").await;
    events.through("call.output").await;
    let container = bridge.agent("a").container().await;

    bridge.stop(Signal::KILL);
    match backend::is_kubernetes() {
        // A pod never starts again.
        true => backend::kill(&container),
        false => drop(gangway_tests::docker(&["restart", &container])),
    }
    bridge.start_again().await;

    assert_eq!(bridge.agent("a").conversation("c").wait(&turn).await["text"], "Checked.");
    let results = provider.last().results;
    assert_has!(results[0].content, "The outcome is unknown: the sandbox stopped or restarted");
    assert_eq!(
        (results[1].content.lines().next(), results[1].content.matches("ran\n").count()),
        (Some("ran"), 1)
    );
}

#[tokio::test]
async fn a_direct_call_in_flight_gets_its_result_in_the_log() {
    let mut bridge = gangway_tests::bridge::Bridge::start().await;
    let conversation = bridge.agent("a").conversation("c");
    let mut events = conversation.follow(0).await;
    tokio::select! {
        result = conversation.call("terminal", json!({"command": HELD_COMMAND})) => panic!("it was not held: {result}"),
        _ = events.through("call.output") => {}
    }
    bridge.crash_and_restart().await;

    bridge.agent("a").shell("touch go").await;
    let conversation = bridge.agent("a").conversation("c");
    eventually("the call finishes", async || conversation.events().await.len() == 2).await;
    assert_eq!(conversation.events().await[1]["result"]["content"], "begun\nthe real output\n");
}
