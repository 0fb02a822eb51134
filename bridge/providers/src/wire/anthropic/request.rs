use gangway_core::model::{ToolChoice, ToolSchema};
use serde_json::{Value, json};

use crate::replay::{Answer, Entry, Part, Replay, Said, Shown};
use crate::vendor::Caching;
use crate::wire::json::{overlay, without_nulls};

pub fn write(replay: &Replay<'_>) -> Value {
    let model = replay.model;
    let cache = json!({"type": "ephemeral"});
    let (thinking, effort) = match model.reasoning_effort.as_deref() {
        None => (None, None),
        Some("none") => (Some("disabled"), None),
        effort => (Some("adaptive"), effort),
    };
    without_nulls(json!({
        "model": replay.name,
        "stream": true,
        "max_tokens": model.max_output_tokens.unwrap_or(model.output_ceiling),
        "temperature": model.temperature,
        "thinking": thinking.map(|thinking| json!({"type": thinking})),
        "output_config": effort.map(|effort| json!({"effort": effort})),
        // This mark moves with the end of the history. The one on the system prompt serves other
        // conversations too.
        "cache_control": (replay.vendor.caching == Caching::OnRequest).then_some(&cache),
        "tools": replay.tools_as(tool),
        "system": replay.system.map(|text| json!([{"type": "text", "text": text, "cache_control": cache}])),
        "messages": replay.entries.iter().map(message).collect::<Value>(),
        "tool_choice": match &replay.tool_choice {
            ToolChoice::Auto => Value::Null,
            ToolChoice::Required => json!({"type": "any"}),
            ToolChoice::None => json!({"type": "none"}),
            ToolChoice::Tool(name) => json!({"type": "tool", "name": name}),
        },
    }))
}

pub fn tool(tool: &ToolSchema) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
}

pub fn results(answers: &[Answer<'_>]) -> Value {
    let blocks = answers.iter().map(|Answer { id, shown, is_error }| {
        json!({"type": "tool_result", "tool_use_id": id, "content": content(shown), "is_error": is_error})
    });
    json!({"role": "user", "content": blocks.collect::<Value>()})
}

fn message(entry: &Entry<'_>) -> Value {
    match entry {
        Entry::User(shown) => json!({"role": "user", "content": content(shown)}),
        Entry::Assistant(parts) => {
            json!({"role": "assistant", "content": parts.iter().filter_map(block).collect::<Value>()})
        }
        Entry::Results(answers) => results(answers),
    }
}

fn content(shown: &Shown<'_>) -> Value {
    let images = shown.images.iter().map(|image| {
        json!({
            "type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data},
        })
    });
    // A result may be all white space, which is refused as a text block.
    let text = if shown.text.trim().is_empty() { "[Only white space]" } else { &shown.text };
    [json!({"type": "text", "text": text})].into_iter().chain(images).collect()
}

fn block(part: &Part<'_>) -> Option<Value> {
    let known = match &part.said {
        Said::Text(text) => json!({"type": "text", "text": text}),
        Said::Reasoning => json!({}),
        Said::Call { id, tool, arguments } => {
            json!({"type": "tool_use", "id": id, "name": tool, "input": arguments})
        }
    };
    let block = overlay(&part.fields, known);
    let is_unsigned = block["type"] == "thinking" && block["signature"].as_str().is_none_or(str::is_empty);
    (!is_unsigned).then_some(block)
}
