use gangway_core::model::{ToolChoice, ToolSchema};
use serde_json::{Value, json};

use super::FOLLOWED_BY;
use crate::replay::{Answer, Entry, Part, Replay, Said, Shown};
use crate::vendor::Caching;
use crate::wire::data_url;
use crate::wire::json::{overlay, text, without_nulls};

/// A lower limit is refused.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub fn write(replay: &Replay<'_>) -> Value {
    let model = replay.model;
    let is_routed = matches!(replay.vendor.caching, Caching::RoutedByField | Caching::RoutedByHeader(_));
    without_nulls(json!({
        "model": replay.name,
        "stream": true,
        "store": false,
        "include": model.reasons.then_some(["reasoning.encrypted_content"]),
        "max_output_tokens": model.max_output_tokens.map(|tokens| tokens.max(MIN_OUTPUT_TOKENS)),
        "temperature": model.temperature,
        "reasoning": model.reasoning_effort.as_ref().map(|effort| json!({"effort": effort})),
        "prompt_cache_key": is_routed.then_some(&replay.cache_key),
        "tools": replay.tools_as(tool),
        "instructions": replay.system,
        "input": replay.entries.iter().flat_map(items).collect::<Value>(),
        "tool_choice": match &replay.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
            choice => json!(choice),
        },
    }))
}

pub fn tool(tool: &ToolSchema) -> Value {
    let ToolSchema { name, description, parameters } = tool;
    // Left out, `strict` is taken as true, which makes every parameter a required one.
    json!({
        "type": "function", "name": name, "description": description, "parameters": parameters,
        "strict": false,
    })
}

pub fn results(answers: &[Answer<'_>]) -> Vec<Value> {
    let items = answers.iter().map(|Answer { id, shown, .. }| {
        let output = if shown.images.is_empty() { json!(shown.text) } else { content(shown) };
        json!({"type": "function_call_output", "call_id": id, "output": output})
    });
    items.collect()
}

fn items(entry: &Entry<'_>) -> Vec<Value> {
    match entry {
        Entry::User(shown) => vec![json!({"type": "message", "role": "user", "content": content(shown)})],
        Entry::Assistant(parts) => output(parts),
        Entry::Results(answers) => results(answers),
    }
}

fn content(shown: &Shown<'_>) -> Value {
    let images = shown
        .images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"}));
    [json!({"type": "input_text", "text": shown.text})].into_iter().chain(images).collect()
}

/// Item ids tie reasoning to what follows it, and each is refused without the other. So if any reasoning
/// cannot go back as it came, all of it stays out, and so do the ids.
fn output(parts: &[Part<'_>]) -> Vec<Value> {
    let mut items: Vec<Value> = parts.iter().map(item).collect();
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    let is_intact = items.iter().zip(items.iter().skip(1)).filter(|(item, _)| is_reasoning(item)).all(
        |(reasoning, next)| {
            !text(&reasoning["encrypted_content"]).is_empty() && reasoning[FOLLOWED_BY] == next["id"]
        },
    );
    items.retain(|item| is_intact || !is_reasoning(item));
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.retain(|key, _| key != FOLLOWED_BY && (is_intact || key != "id"));
    }
    items
}

fn item(part: &Part<'_>) -> Value {
    let known = match &part.said {
        Said::Text(text) => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            json!({"type": "message", "role": "assistant", "content": content})
        }
        Said::Reasoning => json!({}),
        Said::Call { id, tool, arguments } => {
            json!({"type": "function_call", "call_id": id, "name": tool, "arguments": arguments.to_string()})
        }
    };
    overlay(&part.fields, known)
}
