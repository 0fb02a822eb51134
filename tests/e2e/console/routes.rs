//! What the console asks of the bridge, without a browser.

use gangway_tests::assert_has;
use gangway_tests::bridge::Bridge;
use gangway_tests::provider::{INPUT_TOKENS, MODELS, Provider, Step};
use reqwest::Method;
use serde_json::{Value, json};

use crate::tenancy::new_user;

#[tokio::test]
async fn its_files_need_no_key_and_are_served_under_a_strict_policy() {
    let Bridge { client, .. } = &Bridge::start().await;
    let get = |path: &str| client.http.get(format!("{}{path}", client.url));
    for (path, media_type) in [("/", "text/html"), ("/console/main.js", "text/javascript")] {
        let response = get(path).send().await.unwrap();
        let header = |name| response.headers()[name].to_str().unwrap();
        assert_has!(header("content-type"), media_type);
        for part in
            ["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "trusted-types 'none'"]
        {
            assert_has!(header("content-security-policy"), part);
        }
        for (tag, status) in [(header("etag"), 304), ("\"another\"", 200)] {
            assert_eq!(get(path).header("if-none-match", tag).send().await.unwrap().status(), status);
        }
    }
    assert_eq!(get("/console/deno.json").send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn keys_titles_and_usage_are_told() {
    let provider = Provider::start().await;
    provider.answer_with(|_| Step::text("Yes."));
    let bridge = provider.setup().start().await;
    let (admin, chat) = (&bridge.client, bridge.agent("ann").conversation("main"));
    chat.say("\n  Plan the\ttrip\nto Cork").await;
    chat.say("And back").await;
    chat.send(json!({"text": "By sea", "model": MODELS[1]})).await;

    let user = new_user(&bridge, "ann").await;
    assert_eq!(admin.get("/v1/key").await, json!({"is_admin": true, "agent": null}));
    assert_eq!(user.get("/v1/key").await, json!({"is_admin": false, "agent": "ann"}));

    assert_eq!(user.get(&chat.path).await["title"], "Plan the trip");
    user.ok(Method::PATCH, &chat.path, json!({"auto_approve": true})).await;
    let renamed = user.ok(Method::PATCH, &chat.path, json!({"title": " To\nCork "})).await;
    assert_eq!((&renamed["title"], &renamed["auto_approve"]), (&json!("To Cork"), &json!(true)));
    for title in [" ".to_owned(), "x".repeat(201)] {
        let (status, refusal) = user.send(Method::PATCH, &chat.path, json!({"title": title})).await;
        assert_eq!(status, 400);
        assert_has!(refusal["error"]["message"], "from 1 to 200 characters");
    }

    for _ in 0..3 {
        bridge.agent("ann").call("tool_search", json!({"query": "notebook"})).await;
    }
    for list in ["/v1/usage", "/v1/agents/ann/usage", "/v1/agents/ann/audit"] {
        let mut oldest_first = items(&admin.get(list).await);
        let first = admin.get(&format!("{list}?order=newest&limit=2")).await;
        let second = admin.get(&format!("{list}?order=newest&limit=2&after={}", first["next"])).await;
        oldest_first.reverse();
        assert_eq!(([items(&first), items(&second)].concat(), &second["next"]), (oldest_first, &Value::Null));
    }

    // Summed over days, since midnight may pass during the test.
    let daily = items(&user.get("/v1/agents/ann/usage/daily?days=2").await);
    let sum = |model: &str, count: &str| -> u64 {
        daily.iter().filter(|line| line["model"] == model).map(|line| line[count].as_u64().unwrap()).sum()
    };
    assert_eq!((sum(MODELS[0], "replies"), sum(MODELS[1], "replies")), (2, 1));
    assert_eq!(sum(MODELS[0], "input_tokens"), 2 * INPUT_TOKENS);

    // A new agent of the same id sees nothing of the old one's.
    admin.ok(Method::DELETE, "/v1/agents/ann", json!({})).await;
    let heir = new_user(&bridge, "ann").await;
    for list in ["/v1/agents/ann/usage?order=newest", "/v1/agents/ann/usage/daily"] {
        assert_eq!(heir.get(list).await["data"], json!([]));
    }
}

fn items(list: &Value) -> Vec<Value> {
    list["data"].as_array().unwrap().clone()
}
