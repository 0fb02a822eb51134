//! The agent's own tools: what it remembers, plans, delegates and schedules.

mod asking;
mod memory;
mod output;
mod plans;
mod schedules;
mod skills;
mod subagents;
mod tasks;

use gangway_tests::client::{Agent, Conversation};
use gangway_tests::provider::{Provider, Seen, Step};
use serde_json::{Value, json};

/// A provider whose model does what [`orders`] wrote in the newest message, and then answers with its last results.
async fn obedient() -> Provider {
    let provider = Provider::start().await;
    provider.answer_with(obey);
    provider
}

/// Each round is a list of a tool's name, its arguments, the next name, and so on.
fn orders(rounds: impl IntoIterator<Item = Value>) -> String {
    rounds.into_iter().map(|round| format!("do {round}\n")).collect()
}

fn shell(command: &str) -> Value {
    json!(["terminal", {"command": command, "timeout": 120}])
}

fn obey(seen: &Seen) -> Step {
    let is_results = |message: &&Value| {
        message["content"].as_array().unwrap().iter().all(|part| part["type"] == "tool_result")
    };
    let from_user =
        seen.body["messages"].as_array().unwrap().iter().rev().filter(|message| message["role"] == "user");
    let answered: Vec<_> = from_user.take_while(is_results).collect();
    let mut rounds = seen.user_texts.last().unwrap().lines().filter_map(|line| line.strip_prefix("do "));
    let Some(round) = rounds.nth(answered.len()) else {
        let count = answered.first().map_or(0, |message| message["content"].as_array().unwrap().len());
        let results = seen.results[seen.results.len() - count..].iter();
        return Step::text(
            results.fold("Done.".to_owned(), |text, result| text + " " + result.content.trim()),
        );
    };
    let round: Vec<Value> = serde_json::from_str(round).unwrap();
    Step::calls(round.chunks(2).map(|call| match call[0].as_str().unwrap() {
        listed if seen.tools.iter().any(|tool| tool == listed) => (listed, call[1].clone()),
        on_demand => ("tool_call", json!({"name": on_demand, "arguments": call[1]})),
    }))
}

async fn list(agent: &Agent, what: &str) -> Vec<Value> {
    agent.client.get(&format!("{}/{what}?limit=1000", agent.path)).await["data"].as_array().unwrap().clone()
}

async fn events_of_type(conversation: &Conversation, kind: &str) -> Vec<Value> {
    conversation.events().await.into_iter().filter(|event| event["type"] == kind).collect()
}

/// Answers what a turn waits for, and returns the turn when it next stands still.
async fn decide(conversation: &Conversation, turn: &Value, decision: &str) -> Value {
    assert_eq!(turn["status"], "waiting", "{turn}");
    let route = format!("{}/pending/{}", conversation.agent.path, turn["pending"][0]["id"].as_str().unwrap());
    conversation.agent.client.post(&route, json!({"decision": decision})).await;
    conversation.wait(turn).await
}
