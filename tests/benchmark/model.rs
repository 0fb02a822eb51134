//! A model that makes the calls listed in the user's message, one a round, and then repeats the last result.
//!
//! It speaks Chat Completions. Unlike the tests' provider it checks and keeps nothing, so it costs next to no time or memory.

use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use gangway_tests::bridge::Setup;
use gangway_tests::client::Conversation;
use gangway_tests::site::Site;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::race::fresh_word;

pub struct Model(Site);

#[derive(Deserialize)]
struct Request {
    messages: Vec<Message>,
    #[serde(default)]
    stream: bool,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    #[serde(default)]
    content: Value,
}

impl Model {
    pub async fn start() -> Self {
        let router = Router::new().route("/v1/chat/completions", post(answer));
        Self(Site::serve(router.layer(DefaultBodyLimit::disable())).await)
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.0.address)
    }

    pub fn setup(&self) -> Setup {
        Setup::default().env("XAI_API_KEY", "none").env("XAI_BASE_URL", &self.url())
    }
}

/// The message that has these calls made.
pub fn script<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> String {
    Value::from_iter(calls.into_iter().map(|(name, arguments)| json!({"name": name, "arguments": arguments})))
        .to_string()
}

/// A message for so many rounds of `echo`, and the answer that it must get.
pub fn echoes(rounds: usize) -> (String, String) {
    let words = Vec::from_iter((0..rounds).map(|_| fresh_word()));
    let message = script(words.iter().map(|word| ("terminal", json!({"command": format!("echo {word}")}))));
    (message, words[rounds - 1].clone())
}

pub async fn run_echoes(conversation: &Conversation, rounds: usize) {
    let (message, expected) = echoes(rounds);
    let turn = conversation.say(&message).await;
    assert!(turn["text"].as_str().is_some_and(|text| text.contains(&expected)), "{turn}");
}

async fn answer(Json(Request { messages, stream }): Json<Request>) -> Response {
    let this_turn = &messages[messages.iter().rposition(|message| message.role == "user").unwrap()..];
    let listed = this_turn[0].text().lines().find_map(|line| serde_json::from_str::<Vec<Value>>(line).ok());
    let (message, reason) = match listed.unwrap_or_default().get(this_turn.len() / 2) {
        Some(call) => {
            let function = json!({"name": call["name"], "arguments": call["arguments"].to_string()});
            let call = json!({"index": 0, "id": fresh_word(), "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        None => {
            let last = String::from_iter(messages[messages.len() - 1].text().chars().take(1_000));
            (json!({"role": "assistant", "content": last}), "stop")
        }
    };
    let choice =
        json!({"index": 0, (if stream { "delta" } else { "message" }): message, "finish_reason": reason});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    let reply = json!({
        "id": "reply", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice], "usage": usage,
    });
    match stream {
        true => ([("content-type", "text/event-stream")], format!("data: {reply}\n\ndata: [DONE]\n\n"))
            .into_response(),
        false => Json(reply).into_response(),
    }
}

impl Message {
    fn text(&self) -> String {
        match &self.content {
            Value::Array(parts) => {
                Vec::from_iter(parts.iter().filter_map(|part| part["text"].as_str())).join("\n")
            }
            other => other.as_str().unwrap_or_default().to_owned(),
        }
    }
}
