use gangway_tests::assert_has;
use gangway_tests::client::content;
use gangway_tests::provider::Step;
use reqwest::Method;
use serde_json::{Value, json};

use super::{decide, list, obedient, orders, shell};

fn plan(arguments: Value) -> Step {
    Step::call("tool_call", json!({"name": "plan", "arguments": arguments}))
}

#[tokio::test]
async fn a_write_is_refused_while_a_plan_awaits_approval_and_runs_afterwards() {
    let provider = obedient().await;
    let mut bridge = provider.setup().start().await;
    let (write, enter) = (
        json!({"file_path": "made", "content": "x"}),
        json!({"action": "enter", "plan": "# Make it\n1. Write"}),
    );
    let chat = bridge.agent("a").conversation("c");
    bridge.client.ok(Method::PATCH, &chat.path, json!({"auto_approve": true})).await;
    let delegated = json!({"task": orders([shell("touch made")])});
    let rounds = [
        json!(["plan", enter, "file_write", write, "subagent", delegated, "file_list", {"directory_path": "/opt"}]),
    ];
    let turn = chat.say(&orders(rounds)).await;
    let results = provider.last().results;
    assert_has!(results[1].content, "the plan awaits approval");
    assert_has!(results[2].content, "the plan awaits approval");
    assert!(!results[3].is_error);
    assert_eq!(
        (&turn["pending"][0]["summary"], &turn["pending"][0]["detail"]),
        (&json!("plan Make it"), &enter["plan"])
    );

    bridge.crash_and_restart().await;
    let chat = bridge.agent("a").conversation("c");
    assert_has!(content(&chat.call("file_write", write.clone()).await), "the plan awaits approval");
    assert_eq!(chat.agent.shell("ls made 2>/dev/null | wc -l").await, "0\n");
    provider.script([Step::call("file_write", write.clone()), Step::text("Made.")]);
    assert_eq!(decide(&chat, &turn, "allow").await["text"], "Made.");
    assert_has!(provider.last().user_texts[1], "approved your plan");
    assert_eq!(chat.agent.download("made").await, b"x");

    let turn = chat.say(&orders([json!(["plan", enter])])).await;
    provider.script([
        plan(enter.clone()),
        plan(json!({"action": "exit"})),
        Step::shell("rm made"),
        Step::text("I cannot."),
    ]);
    assert_eq!(chat.say("Not like that").await["id"], turn["id"]);
    assert_has!(provider.last().user_texts[3], "Not like that");
    assert_has!(provider.last().results.pop().unwrap().content, "the plan was not approved");
    let withdrawn =
        orders([json!(["plan", enter]), json!(["plan", {"action": "exit"}]), shell("rm made; echo gone")]);
    assert_eq!(chat.say(&withdrawn).await["text"], "Done. gone");

    let mut events = chat.follow(u64::MAX).await;
    chat.queue(&orders([json!(["plan", enter, "sleep", {"seconds": 600}])])).await;
    events.through("call.finished").await;
    bridge.client.post(&format!("{}/cancel", chat.path), Value::Null).await;
    assert_eq!(bridge.client.get(&chat.path).await["plan"], Value::Null);

    let turn = chat.say(&orders([json!(["plan", enter])])).await;
    chat.call("plan", json!({"action": "exit"})).await;
    assert_eq!(chat.wait(&turn).await["status"], "finished");

    let first = chat.call("plan", enter.clone()).await["details"]["approval"].clone();
    let second = chat.call("plan", enter).await["details"]["approval"].clone();
    assert_ne!(first, second);
    assert_eq!(
        list(&chat.agent, "pending").await.iter().map(|open| &open["id"]).collect::<Vec<_>>(),
        [&second]
    );
    assert_eq!(chat.call("file_write", write.clone()).await["is_error"], true);
    bridge
        .client
        .post(&format!("/v1/agents/a/pending/{}", second.as_str().unwrap()), json!({"decision": "allow"}))
        .await;
    assert_eq!(chat.call("file_write", write).await["is_error"], false);
}
