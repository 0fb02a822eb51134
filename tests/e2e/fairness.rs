//! What keeps one agent from taking what all share, and settings that change under a batch of calls.

use std::sync::Arc;

use gangway_tests::bridge::Bridge;
use gangway_tests::client::Agent;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, eventually};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Notify;

async fn batch(agent: &Agent, commands: &[&str]) -> (StatusCode, Value) {
    let call =
        |command| json!({"type": "tool_use", "id": "a", "name": "terminal", "input": {"command": command}});
    let message = json!({"role": "assistant", "content": commands.iter().map(call).collect::<Vec<_>>()});
    let path = format!("{}/tool-calls?format=anthropic", agent.path);
    agent.client.send(Method::POST, &path, json!({"message": message})).await
}

#[tokio::test]
async fn each_call_of_a_batch_meets_the_settings_of_its_moment() {
    let bridge = Bridge::start().await;
    for (name, change, expected) in [
        ("a", json!({"suspended": true}), "Cancelled before it started"),
        ("b", json!({"tools": ["!terminal"]}), "switched off"),
        ("c", json!({"permissions": "read-only"}), "read-only"),
    ] {
        let agent = bridge.agent(name);
        agent.configure(json!({})).await;
        let operator = async {
            let has_begun =
                async || agent.file(Method::GET, "begun").send().await.unwrap().status().is_success();
            eventually("the first call runs", has_begun).await;
            agent.configure(change).await;
            agent.file(Method::PUT, "go").body("").send().await.unwrap();
        };
        let commands = ["touch begun; until [ -e go ]; do sleep 0.05; done", "echo ran"];
        let ((_, results), ()) = tokio::join!(batch(&agent, &commands), operator);
        assert_has!(results["data"][0]["content"][1].to_string(), expected);
    }
}

#[tokio::test]
async fn turns_beyond_the_limit_stay_queued_and_calls_beyond_the_rate_are_refused() {
    let provider = Provider::start().await;
    let bridge = provider.setup().agent("parallel_turns = 1").agent("calls_per_minute = 2").start().await;
    let gate = Arc::new(Notify::new());
    provider.script([
        Step::text("First").after(gate.clone()),
        Step::text("Other agent"),
        Step::text("Second"),
    ]);
    let [one, two, three] = ["one", "two", "three"].map(|id| bridge.agent("a").conversation(id));
    let first = one.queue("Go").await;
    eventually("the model is asked", async || provider.count() == 1).await;
    let (second, _) = (two.queue("Go").await, three.queue("Go").await);
    assert_eq!(bridge.agent("b").conversation("c").say("Go").await["text"], "Other agent");
    let cancelled = bridge.client.post(&format!("{}/cancel", three.path), Value::Null).await;
    assert_eq!(cancelled["data"][0]["stop_reason"], "cancelled");
    gate.notify_one();
    assert_eq!(
        (&one.wait(&first).await["text"], &two.wait(&second).await["text"]),
        (&json!("First"), &json!("Second"))
    );

    let (status, refusal) = batch(&bridge.agent("a"), &["true"; 3]).await;
    assert_eq!(status, StatusCode::TOO_MANY_REQUESTS);
    assert_has!(refusal["error"]["message"], "calls_per_minute");
}
