//! Provider keys that belong to an agent.

use gangway_tests::bridge::Setup;
use gangway_tests::client::Agent;
use gangway_tests::provider::{CUSTOMER_KEY, KEY, Provider, Step};
use gangway_tests::{assert_has, assert_lacks};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::tenancy::set_secret;

#[tokio::test]
async fn an_agents_key_replaces_the_operators_in_requests_the_ledger_and_the_budget() {
    let provider = Provider::start().await;
    provider.answer_with(|_| Step::text("Hello."));
    let bridge = provider.setup().top("total_daily_tokens = 1").start().await;
    let (ann, bob) = (bridge.agent("ann"), bridge.agent("bob"));
    set_secret(&ann, "ANTHROPIC_API_KEY", &format!("{CUSTOMER_KEY}\n")).await;

    for (agent, ending) in [(&ann, "end_turn"), (&bob, "end_turn"), (&bob, "budget"), (&ann, "end_turn")] {
        assert_eq!(agent.conversation("main").say("Hi").await["stop_reason"], ending);
    }
    let keys: Vec<_> = provider.seen().into_iter().map(|seen| seen.key).collect();
    assert_eq!(keys, [CUSTOMER_KEY, &format!("anthropic-{KEY}"), CUSTOMER_KEY]);
    let ledger = bridge.client.get("/v1/usage").await;
    let payers: Vec<_> = ledger["data"].as_array().unwrap().iter().map(|line| &line["key"]).collect();
    assert_eq!(payers, ["agent", "operator", "agent"]);

    ann.configure(json!({"own_key_only": true})).await;
    assert_has!(refusal(&ann, json!("xai/grok-4.7")).await, "Set its secret XAI_API_KEY");
    bob.configure(json!({"own_key_only": true})).await;
    assert_has!(refusal(&bob, Value::Null).await, "secrets ANTHROPIC_API_KEY, OPENAI_API_KEY");
    set_secret(&bob, "XAI_API_KEY", CUSTOMER_KEY).await;
    assert_eq!(bob.conversation("main").say("Hi").await["text"], "Hello.");
    assert_eq!(provider.last().model, "grok-4.7");
}

#[tokio::test]
async fn an_agents_key_opens_a_provider_that_the_operator_lacks_and_a_bad_one_is_named_but_never_shown() {
    let provider = Provider::start().await;
    provider.script([Step::text("Hello.")]);
    let bridge = Setup::default().env("OPENAI_BASE_URL", &provider.base_url("openai")).start().await;
    let (ann, model) = (bridge.agent("ann"), json!("openai/gpt-6.2-sol"));
    assert_has!(refusal(&ann, model.clone()).await, "this agent's secret OPENAI_API_KEY");
    set_secret(&ann, "OPENAI_API_KEY", CUSTOMER_KEY).await;
    assert_eq!(ann.conversation("main").say("Hi").await["text"], "Hello.");
    assert_has!(refusal(&bridge.agent("bob"), model.clone()).await, "not set up");

    set_secret(&ann, "OPENAI_API_KEY", &format!("wrong-{KEY}")).await;
    let turn = ann.conversation("main").say("Hi").await;
    assert_has!(turn["error"]["message"], "[key]. Check this agent's secret OPENAI_API_KEY");
    set_secret(&ann, "OPENAI_API_KEY", &format!("{KEY}\nand é")).await;
    let message = refusal(&ann, model).await;
    assert_has!(message, "secret OPENAI_API_KEY holds characters that no key has");
    assert_lacks!(
        json!([message, ann.conversation("main").events().await, bridge.install.log()]).to_string(),
        KEY
    );
}

/// Why a message for this model is not accepted.
async fn refusal(agent: &Agent, model: Value) -> Value {
    let path = format!("{}/messages", agent.conversation("main").path);
    let (status, reply) = agent.client.send(Method::POST, &path, json!({"text": "Hi", "model": model})).await;
    assert_eq!(status, StatusCode::BAD_REQUEST, "{reply}");
    reply["error"]["message"].clone()
}
