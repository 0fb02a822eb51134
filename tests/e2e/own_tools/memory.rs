use gangway_tests::client::content;
use gangway_tests::{assert_has, assert_lacks};
use reqwest::Method;
use serde_json::{Value, json};

use super::{list, obedient, orders};
use crate::tenancy::{new_user, set_secret};

#[tokio::test]
async fn a_memory_is_in_the_next_conversations_prompt_and_in_no_other_agents() {
    let provider = obedient().await;
    let mut bridge = provider.setup().start().await;
    set_secret(&bridge.agent("a"), "TOKEN", "hunter2hunter2").await;
    let save = json!({
        "action": "save", "name": "Likes Tea", "type": "user",
        "description": "Drinks tea,\n# not coffee", "content": "Green. The token is hunter2hunter2.",
    });
    let first = bridge.agent("a").conversation("first");
    assert_eq!(first.say(&orders([json!(["memory", save])])).await["text"], "Done. Saved `likes-tea`.");
    first.say("More").await;
    assert_eq!(provider.last().system, provider.seen()[0].system, "the cached prompt must stay");

    bridge.crash_and_restart().await;
    let (agent, line) = (bridge.agent("a"), "\n- likes-tea (user): Drinks tea, # not coffee");
    let read = orders([json!(["memory", {"action": "read", "name": "likes-tea"}])]);
    let recalled = agent.conversation("second").say(&read).await;
    assert_has!(provider.last().system, line);
    assert_has!(recalled["text"], "Green. The token is");
    assert_lacks!(list(&agent, "memories").await[0]["content"], "hunter2");
    assert_has!(bridge.agent("b").conversation("second").say(&read).await["text"], "has no memory");
    assert_lacks!(provider.last().system, "likes-tea");

    agent.configure(json!({"instructions": "New."})).await;
    agent.conversation("first").say("More").await;
    assert_has!(provider.last().system, line);

    bridge.client.ok(Method::DELETE, &agent.path, Value::Null).await;
    agent.conversation("third").say("Hello").await;
    assert_lacks!(provider.last().system, "likes-tea");
    assert_eq!(bridge.install.containers().len(), 0);
}

#[tokio::test]
async fn memories_can_be_edited_within_their_limits_and_the_agents_permissions() {
    let bridge = gangway_tests::bridge::Bridge::start().await;
    let agent = bridge.agent("a");
    let user = new_user(&bridge, "a").await;
    let put =
        async |name: &str, body| user.send(Method::PUT, &format!("/v1/agents/a/memories/{name}"), body).await;

    assert_eq!(put("note", json!({"content": "One\nline"})).await.1["description"], "One line");
    let (_, changed) = put("note", json!({"content": "Other", "type": "feedback"})).await;
    assert_eq!((&changed["description"], &changed["type"]), (&json!("Other"), &json!("feedback")));
    assert_eq!(put("note", json!({"description": "About"})).await.1["content"], "Other");
    for (name, body, message) in [
        ("x", json!({}), "`content` is missing"),
        ("x", json!({"content": "a".repeat(16_001)}), "at most 16000 bytes"),
        ("x", json!({"content": "a", "description": "a".repeat(201)}), "at most 200 bytes"),
        ("a%2Fb", json!({"content": "a"}), "is not a name"),
    ] {
        let (status, refusal) = put(name, body).await;
        assert_eq!(status, 400);
        assert_has!(refusal["error"]["message"], message);
    }

    let saves = (0..205)
        .map(|number| agent.call("memory", json!({"action": "save", "name": number, "content": "x"})));
    let refused: Vec<_> =
        futures::future::join_all(saves).await.into_iter().filter(|it| it["is_error"] == true).collect();
    assert_eq!((refused.len(), list(&agent, "memories").await.len()), (6, 200));
    assert_has!(content(&refused[0]), "limit of 200");
    assert_eq!(put("more", json!({"content": "x"})).await.1["error"]["code"], "too_many_items");
    assert_eq!(put("note", json!({"content": "Still fits"})).await.0, 200);
    assert_eq!(
        content(&agent.call("memory", json!({"action": "list", "type": "feedback"})).await),
        "- note (feedback): About"
    );
    let page = user.get("/v1/agents/a/memories?limit=199").await;
    let rest = user.get(&format!("/v1/agents/a/memories?after={}", page["next"].as_str().unwrap())).await;
    assert_eq!((&rest["data"][0]["name"], &rest["next"]), (&json!("note"), &Value::Null));

    agent.configure(json!({"permissions": "read-only"})).await;
    assert_eq!(put("note", json!({"content": "x"})).await.0, 403);
    assert_has!(
        content(&agent.call("memory", json!({"action": "delete", "name": "note"})).await),
        "read-only"
    );
    user.ok(Method::DELETE, "/v1/agents/a/memories/note", Value::Null).await;
    assert_eq!(user.send(Method::GET, "/v1/agents/a/memories/note", Value::Null).await.0, 404);
    assert_eq!(user.send(Method::GET, "/v1/agents/b/memories", Value::Null).await.0, 403);
}
