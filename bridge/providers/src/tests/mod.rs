//! The crate's tests, and the values that they share.

mod faults;
mod formats;
mod recordings;
mod requests;
mod server;
mod setup;
mod streams;

use std::collections::HashMap;

use bytes::Bytes;
use futures::stream;
use gangway_core::message::{Block, Call, CallResult, Content, Image, ImageType, Message, UserMessage};
use gangway_core::model::{Delta, ModelName, Prompt, ToolSchema};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::wire::{Parsed, Protocol};
use crate::{Providers, SetupError, body};

const PROTOCOLS: [Protocol; 3] = [Protocol::Anthropic, Protocol::OpenaiResponses, Protocol::OpenaiChat];
const EVENT_STREAM: &str = "text/event-stream";

/// `config` has the `providers` and `models` tables.
fn set_up(config: Value, environment: &[(&str, &str)]) -> Result<Providers, SetupError> {
    #[expect(deprecated, reason = "the other provider needs a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let table = |name: &str| config.get(name).cloned().unwrap_or(json!({}));
    let environment: HashMap<_, _> = environment.iter().copied().collect();
    Providers::new(
        &serde_json::from_value(table("providers")).unwrap(),
        &serde_json::from_value(table("models")).unwrap(),
        &|name| environment.get(name).map(|value| value.to_string()),
    )
}

/// Reads a successful answer that arrives in these chunks.
async fn read<'a>(
    protocol: Protocol,
    content_type: &str,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> (Result<Parsed, Failure>, Vec<Delta>) {
    let chunks: Vec<_> = chunks.into_iter().map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
    let deltas = Mutex::new(Vec::new());
    let parsed =
        body::read_reply(protocol, content_type, stream::iter(chunks), &|delta| deltas.lock().push(delta))
            .await;
    (parsed, deltas.into_inner())
}

fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn model(name: &str) -> ModelName {
    name.to_owned().try_into().unwrap()
}

fn prompt() -> Prompt {
    let tool = |name: &str| ToolSchema {
        name: name.into(),
        description: "Does it.".into(),
        parameters: json!({"type": "object"}),
    };
    Prompt { system: "Be brief.".into(), tools: vec![tool("look"), tool("leap")] }
}

fn picture() -> Image {
    Image::new(ImageType::Png, b"pixels")
}

fn user(text: &str, images: Vec<Image>) -> Message {
    Message::User(UserMessage { text: text.into(), images })
}

fn result(call: &Call, images: Vec<Image>) -> CallResult {
    CallResult { call: call.id.clone(), content: "seen".into(), is_error: false, images }
}

/// Each call as its provider's id, its tool and its arguments, which are a string if they are malformed.
fn calls(blocks: &[Block]) -> Value {
    let calls = blocks.iter().filter_map(|block| match &block.content {
        Content::Call(call) => Some(summary(call)),
        _ => None,
    });
    calls.collect()
}

fn summary(call: &Call) -> Value {
    let arguments = json!(call.arguments);
    json!([call.provider_id, call.tool, arguments.get("object").or(arguments.get("malformed"))])
}

/// All text, and all readable reasoning.
fn texts(blocks: &[Block]) -> (String, String) {
    let (mut text, mut reasoning) = (String::new(), String::new());
    for block in blocks {
        match &block.content {
            Content::Text(more) => text += more,
            Content::Reasoning(more) => reasoning += more,
            Content::Call(_) => {}
        }
    }
    (text, reasoning)
}

/// The text and the reasoning that a user is left with after these deltas.
fn shown(deltas: &[Delta]) -> (String, String) {
    let (mut text, mut reasoning) = Default::default();
    for delta in deltas {
        match delta {
            Delta::Text(more) => text += more.as_str(),
            Delta::Reasoning(more) => reasoning += more.as_str(),
            Delta::Reset => (text, reasoning) = (String::new(), String::new()),
        }
    }
    (text, reasoning)
}
