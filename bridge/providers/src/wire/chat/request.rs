use gangway_core::model::{ToolChoice, ToolSchema};
use serde_json::{Map, Value, json};

use crate::replay::{Answer, Entry, Part, Replay, Said, Shown};
use crate::vendor::{Caching, Vendor};
use crate::wire::data_url;
use crate::wire::json::{overlay, without_nulls};

/// What Gemini takes in place of a signature on a call that it did not write, or whose signature was dropped.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn write(replay: &Replay<'_>) -> Value {
    let Replay { model, vendor, .. } = replay;
    let asks_for_caching = vendor.caching == Caching::OnRequest && replay.name.contains("claude");
    without_nulls(json!({
        "model": replay.name,
        "stream": true,
        "stream_options": {"include_usage": true},
        vendor.max_tokens_field: model.max_output_tokens,
        "temperature": model.temperature,
        "reasoning_effort": model.reasoning_effort,
        "cache_control": asks_for_caching.then(|| json!({"type": "ephemeral"})),
        "prompt_cache_key": (vendor.caching == Caching::RoutedByField).then_some(&replay.cache_key),
        "tools": replay.tools_as(tool),
        "messages": messages(replay),
        "tool_choice": match &replay.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::Tool(name) => json!({"type": "function", "function": {"name": name}}),
            choice => json!(choice),
        },
    }))
}

pub fn tool(tool: &ToolSchema) -> Value {
    json!({"type": "function", "function": tool})
}

/// Images in a tool message are refused or discarded, so they follow the results in a user message.
pub fn results(answers: &[Answer<'_>]) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut pictures = Vec::new();
    for Answer { id, shown, .. } in answers {
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": shown.text}));
        if !shown.images.is_empty() {
            let text = format!("[From the result of call {id}]").into();
            pictures.extend(parts(&Shown { text, images: shown.images }));
        }
    }
    messages.extend((!pictures.is_empty()).then(|| json!({"role": "user", "content": pictures})));
    messages
}

fn messages(replay: &Replay<'_>) -> Vec<Value> {
    let mut messages = Vec::from_iter(replay.system.map(|text| json!({"role": "system", "content": text})));
    for entry in &replay.entries {
        match entry {
            Entry::User(shown) => {
                let joins = replay.vendor.wants_alternating_roles;
                let earlier = messages.pop_if(|last| joins && last["role"] == "user");
                messages.push(user(earlier, shown));
            }
            Entry::Assistant(parts) => messages.push(assistant(parts, replay.vendor)),
            Entry::Results(answers) => messages.extend(results(answers)),
        }
    }
    messages
}

/// Text alone goes as a plain string, which is all that some servers take.
fn user(earlier: Option<Value>, shown: &Shown<'_>) -> Value {
    let (mut content, text) = match earlier.map(|mut message| message["content"].take()) {
        Some(Value::Array(parts)) => (parts, shown.text.clone()),
        Some(Value::String(earlier)) => (Vec::new(), format!("{earlier}\n\n{}", shown.text).into()),
        _ => (Vec::new(), shown.text.clone()),
    };
    if content.is_empty() && shown.images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    content.extend(parts(&Shown { text, images: shown.images }));
    json!({"role": "user", "content": content})
}

fn parts(shown: &Shown<'_>) -> Vec<Value> {
    let images =
        shown.images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": data_url(image)}}));
    [json!({"type": "text", "text": shown.text})].into_iter().chain(images).collect()
}

fn assistant(parts: &[Part<'_>], vendor: &Vendor) -> Value {
    let (mut texts, mut calls, mut fields) = (Vec::new(), Vec::new(), Map::new());
    for part in parts {
        match &part.said {
            Said::Text(text) => texts.push(*text),
            Said::Reasoning => fields.extend(part.fields.clone()),
            Said::Call { id, tool, arguments } => {
                let function = json!({"name": tool, "arguments": arguments.to_string()});
                let mut call =
                    overlay(&part.fields, json!({"id": id, "type": "function", "function": function}));
                if vendor.wants_signed_calls && calls.is_empty() && call.get("extra_content").is_none() {
                    call["extra_content"] = json!({"google": {"thought_signature": UNSIGNED}});
                }
                calls.push(call);
            }
        }
    }
    let message = json!({
        "role": "assistant",
        "content": (!texts.is_empty()).then(|| texts.join("\n\n")),
        "tool_calls": (!calls.is_empty()).then_some(calls),
    });
    overlay(&fields, without_nulls(message))
}
