//! Tools that cost no prompt: `tool_search` and `tool_call`.

use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

#[tokio::test]
async fn a_model_finds_and_runs_a_tool_that_is_not_in_its_list() {
    let provider = Provider::start().await;
    let rule = "rules = [{ tool = 'file_write', decision = 'deny' }]";
    let bridge = provider.setup().agent(rule).start().await;
    let chat = bridge.agent("a").conversation("c");
    let through = |name: &str, arguments: Value| ("tool_call", json!({"name": name, "arguments": arguments}));
    provider.script([
        Step::call("tool_search", json!({"query": "notify"})),
        Step::calls([
            through("notify_user", json!(r#"{"text": "Halfway"}"#)),
            through("notify_user", json!({"txt": "Halfway"})),
            through("file_write", json!({"file_path": "a", "content": "b"})),
            through("tool_call", json!({"name": "terminal"})),
            through("nothing", Value::Null),
        ]),
        Step::text("Done."),
    ]);
    assert_eq!(chat.say("Go").await["text"], "Done.");

    let seen = provider.seen();
    assert!(
        seen.iter().all(|request| (&request.tools, &request.system) == (&seen[0].tools, &seen[0].system))
    );
    assert_lacks!(seen[0].tools.join(" "), "notify_user");
    assert_has!(seen[0].system, "notify_user");
    let expected = [
        r#""required":["text"]"#,
        "has been told",
        "no parameter `txt`",
        "denies it",
        "itself",
        "There is no tool",
    ];
    assert_eq!(seen[2].results.len(), expected.len());
    for (result, part) in seen[2].results.iter().zip(expected) {
        assert_has!(result.content, part);
    }
    let events = chat.events().await;
    let started: Vec<_> = events.iter().filter(|event| event["type"] == "call.started").collect();
    assert_eq!(
        (&started[1]["tool"], &started[1]["arguments"]),
        (&json!("notify_user"), &json!({"text": "Halfway"}))
    );
    assert_eq!(chat.agent.sandbox().await["state"], "none");
}

#[tokio::test]
async fn the_list_follows_the_agents_tools_and_the_models_window() {
    let provider = Provider::start().await;
    let bridge = provider.setup().tables("[models.'openai/tiny']\ncontext_tokens = 8192").start().await;
    let agent = bridge.agent("a");
    let is_listed = async |query: &str| {
        let tools = bridge.client.get(&format!("{}/tools?format=anthropic{query}", agent.path)).await;
        tools["data"].as_array().unwrap().iter().any(|tool| tool["name"] == "notify_user")
    };
    assert_eq!((is_listed("").await, is_listed("&all=true").await), (false, true));
    // Named exactly, or with no way to call it otherwise.
    for tools in [json!(["*", "notify_user"]), json!(["terminal", "notify_*"])] {
        agent.configure(json!({"tools": tools})).await;
        assert!(is_listed("").await);
    }

    provider.script([Step::text("Hello.")]);
    bridge.agent("b").conversation("c").send(json!({"text": "Hi", "model": "openai/tiny"})).await;
    assert_eq!(provider.seen()[0].tools.len(), 9);
    assert_lacks!(provider.seen()[0].system, "tool_search");
}
