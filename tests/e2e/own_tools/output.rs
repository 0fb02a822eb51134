use gangway_tests::assert_has;
use gangway_tests::client::content;
use gangway_tests::provider::Step;
use reqwest::Method;
use serde_json::json;

use super::obedient;

#[tokio::test]
async fn output_is_checked_against_the_messages_schema_and_asked_for_until_it_comes() {
    let provider = obedient().await;
    let bridge = provider.setup().start().await;
    let chat = bridge.agent("a").conversation("c");
    let schema =
        json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]});
    let message = json!({"text": "Count", "output_schema": schema});
    let output =
        |arguments| Step::call("tool_call", json!({"name": "structured_output", "arguments": arguments}));

    provider.script([
        Step::text("It is three."),
        output(json!({"data": {"count": "three"}, "schema": {}})),
        output(json!({"data": "count: 3", "format": "yaml"})),
        Step::text("Three."),
    ]);
    let turn = chat.send(message.clone()).await;
    assert_eq!((&turn["output"], &turn["text"]), (&json!({"count": 3}), &json!("Three.")));
    assert_has!(provider.last().user_texts[0], schema);
    assert_has!(provider.last().results[0].content, "at \"/count\"");

    provider.script([Step::text("```json\n{\"count\": 4}\n```")]);
    assert_eq!(chat.send(message.clone()).await["output"], json!({"count": 4}));
    let failed = chat.send(message).await;
    assert_eq!((&failed["error"]["code"], &failed["output"]), (&json!("no_output"), &json!(null)));
    provider.script([output(json!({"data": [1, "a"]})), Step::text("Listed.")]);
    assert_eq!(chat.say("No schema").await["output"], json!([1, "a"]));

    for (arguments, expected) in [
        (json!({"data": {"a": [1]}, "format": "yaml"}), "a:\n"),
        (json!({"data": "plain", "format": "text", "schema": {"type": "string"}}), "plain"),
        (json!({"data": "no", "format": "yaml", "schema": {"const": "no"}}), "\"no\""),
        (json!({"data": "plain"}), "it is not JSON"),
        (json!({"data": 1, "schema": {"type": "string"}}), "does not fit"),
    ] {
        assert_has!(content(&chat.agent.call("structured_output", arguments).await), expected);
    }
    let endless = json!({"text": "x", "output_schema": {"$ref": "#"}});
    assert_eq!(bridge.client.send(Method::POST, &format!("{}/messages", chat.path), endless).await.0, 400);
    assert_eq!(bridge.install.containers().len(), 0);
}
