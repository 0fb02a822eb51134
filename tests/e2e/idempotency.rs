//! The `Idempotency-Key` header.

use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Events, outcome};
use gangway_tests::provider::{Provider, Step};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};

fn post(bridge: &Bridge, path: &str, key: &str, body: &Value) -> RequestBuilder {
    bridge
        .client
        .request(Method::POST, &format!("/v1/agents/{path}"))
        .header("idempotency-key", key)
        .json(body)
}

#[tokio::test]
async fn a_repeated_message_joins_its_turn_and_a_key_serves_one_request() {
    let provider = Provider::start().await;
    let mut bridge = provider.setup().start().await;
    provider.script([Step::text("One."), Step::text("Two."), Step::text("Three.")]);
    let (path, hello) = ("a/conversations/c/messages", json!({"text": "Hello"}));

    assert_eq!(outcome(post(&bridge, path, "k", &json!({"txt": "Hello"}))).await.0, StatusCode::BAD_REQUEST);
    let (first, twin) =
        tokio::join!(outcome(post(&bridge, path, "k", &hello)), outcome(post(&bridge, path, "k", &hello)));
    assert_eq!((&first, &first.1["text"]), (&twin, &json!("One.")));
    bridge.crash_and_restart().await;
    assert_eq!(outcome(post(&bridge, path, "k", &hello)).await, first);
    let (status, reused) = outcome(post(&bridge, path, "k", &json!({"text": "Other"}))).await;
    assert_eq!((status, &reused["error"]["code"]), (StatusCode::CONFLICT, &json!("idempotency_key_reused")));

    let streamed = json!({"text": "Hello", "stream": true});
    for _ in 0..2 {
        let response = post(&bridge, "b/conversations/c/messages", "k", &streamed).send().await.unwrap();
        assert_eq!(Events::new(response).through("turn.finished").await.pop().unwrap()["text"], "Two.");
    }

    bridge.install.sql("UPDATE idempotency_keys SET created_at = created_at - 24 * 3600 * 1000").await;
    assert_eq!(outcome(post(&bridge, path, "k", &hello)).await.1["text"], "Three.");
}

#[tokio::test]
async fn a_repeated_call_gets_the_real_result_also_across_a_crash() {
    let mut bridge = Bridge::start().await;
    let path = "a/tools/terminal?conversation=c";
    let held = json!({"command": "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; wc -l <runs", "timeout": 120});
    let mut events = bridge.agent("a").conversation("c").follow(0).await;
    tokio::select! {
        early = outcome(post(&bridge, path, "k", &held)) => panic!("it was not held: {early:?}"),
        _ = events.through("call.output") => {}
    }
    bridge.crash_and_restart().await;

    let agent = bridge.agent("a");
    let (repeated, _) = tokio::join!(outcome(post(&bridge, path, "k", &held)), agent.shell("touch go"));
    assert_eq!(repeated.1["content"], "begun\n1\n");
    assert_eq!(outcome(post(&bridge, path, "k", &held)).await, repeated);
    assert_eq!(outcome(post(&bridge, path, "another", &held)).await.1["content"], "begun\n2\n");

    // Any other POST repeats its first answer, and does nothing again.
    let key = outcome(post(&bridge, "a/keys", "k", &json!({}))).await;
    assert_eq!(outcome(post(&bridge, "a/keys", "k", &json!({}))).await, key);
    assert_eq!(bridge.client.get("/v1/agents/a/keys").await["data"].as_array().unwrap().len(), 1);
    bridge.install.assert_not_on_disk(key.1["key"].as_str().unwrap());
}
