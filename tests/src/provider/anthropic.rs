//! Anthropic Messages, as served for a model whose thinking is bound to all that came before it.

use serde_json::{Value, json};

use super::reading::{Reading, Verdict, items, only, parts, require, string};
use super::step::{End, Reply, fragments, named_event};
use super::vendor::Vendor;
use super::{CACHED_TOKENS, OUTPUT_TOKENS};

pub fn read(reading: &mut Reading, body: &Value) -> Verdict {
    only(
        body,
        "model stream max_tokens temperature thinking output_config cache_control tools tool_choice system messages",
    )?;
    require(
        matches!(body["max_tokens"].as_u64(), Some(1..=128_000)),
        "max_tokens: must be from 1 to 128000",
    )?;
    require(
        body["thinking"].is_null() || body["thinking"]["type"] == "adaptive",
        "thinking must be adaptive",
    )?;
    for tool in items(&body["tools"]) {
        only(tool, "name description input_schema cache_control")?;
        reading.tool(tool, "input_schema")?;
    }
    let choice = &body["tool_choice"];
    match choice["type"].as_str() {
        None | Some("auto" | "any" | "none") => reading.seen.tools_barred = choice["type"] == "none",
        Some(_) => reading.force(string(choice, "name")?)?,
    }
    let can_be_forced = reading.vendor == Vendor::Local || reading.seen.model.contains("haiku");
    require(
        can_be_forced || (choice["type"] != "any" && choice["type"] != "tool"),
        "this model cannot be forced",
    )?;
    if !body["system"].is_null() {
        reading.seen.system = texts(reading, &body["system"])?;
        reading.pass(&json!(reading.seen.system));
    }

    require(body["messages"][0]["role"] == "user", "the first message must be the user's")?;
    for message in items(&body["messages"]) {
        only(message, "role content")?;
        let blocks = parts(&message["content"], "text")?;
        match string(message, "role")? {
            "user" => user(reading, &blocks)?,
            "assistant" => assistant(reading, &blocks)?,
            role => return Err(format!("unexpected role {role}")),
        }
        reading.pass(message);
    }
    require(reading.seen.results.is_empty() || !reading.seen.tools.is_empty(), "tool history needs tools")
}

fn user(reading: &mut Reading, blocks: &[Value]) -> Verdict {
    for block in blocks {
        match string(block, "type")? {
            "text" => reading.user_text(string(block, "text")?)?,
            "tool_result" => {
                only(block, "type tool_use_id content is_error cache_control")?;
                let content = texts(reading, &block["content"])?;
                reading.result(string(block, "tool_use_id")?, content, block["is_error"] == true)?;
            }
            _ => image(reading, block)?,
        }
    }
    reading.all_answered()
}

fn assistant(reading: &mut Reading, blocks: &[Value]) -> Verdict {
    reading.assistant(blocks[0]["type"] == "thinking")?;
    for block in blocks {
        match string(block, "type")? {
            "text" => {
                only(block, "type text")?;
                reading.assistant_text(string(block, "text")?)?;
            }
            "tool_use" => {
                only(block, "type id name input caller")?;
                reading.call(string(block, "id")?, block, &block["input"])?;
            }
            "thinking" => {
                only(block, "type thinking signature")?;
                let is_valid = block["signature"] == signature(reading, string(block, "thinking")?);
                require(
                    is_valid,
                    "Invalid `signature` in `thinking` block: altered, or bound to another conversation",
                )?;
            }
            kind => return Err(format!("unexpected block {kind}")),
        }
    }
    require(blocks[blocks.len() - 1]["type"] != "thinking", "the final block cannot be `thinking`")
}

/// The text of content that may also hold images.
fn texts(reading: &mut Reading, content: &Value) -> Verdict<String> {
    let mut texts = String::new();
    for block in parts(content, "text")? {
        match block["text"].as_str() {
            Some(text) => {
                require(!text.trim().is_empty(), "text blocks must not be blank").map(|()| texts += text)?
            }
            None => image(reading, &block)?,
        }
    }
    Ok(texts)
}

fn image(reading: &mut Reading, block: &Value) -> Verdict {
    require(block["type"] == "image" && block["source"]["type"] == "base64", "unexpected block")?;
    reading.image(string(&block["source"], "media_type")?, string(&block["source"], "data")?)
}

fn signature(reading: &Reading, thinking: &str) -> String {
    reading.sign((reading.prefix(), thinking))
}

pub fn write(reading: &Reading, reply: &Reply) -> Vec<String> {
    let thinking = vec![
        json!({"type": "thinking_delta", "thinking": Reply::THOUGHT}),
        json!({"type": "signature_delta", "signature": signature(reading, Reply::THOUGHT)}),
    ];
    let mut blocks = vec![(json!({"type": "thinking", "thinking": "", "signature": ""}), thinking)];
    // The model does write blank text blocks, although they are refused in a request.
    let text = fragments(&reply.text).map(|text| json!({"type": "text_delta", "text": text}));
    blocks.push((json!({"type": "text", "text": ""}), text.collect()));
    for (position, (tool, arguments)) in reply.calls.iter().enumerate() {
        let id = format!("toolu_{}_{position}", reading.serial);
        let input =
            fragments(arguments).map(|text| json!({"type": "input_json_delta", "partial_json": text}));
        blocks.push((json!({"type": "tool_use", "id": id, "name": tool, "input": {}}), input.collect()));
    }

    let message = json!({
        "id": format!("msg_{}", reading.serial), "type": "message", "role": "assistant",
        "model": reading.seen.model,
        "content": [], "stop_reason": null, "stop_sequence": null,
        "usage": {
            "input_tokens": reading.input_tokens, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1,
        },
    });
    let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    if reply.is_broken_off() || reply.end == End::Length {
        events.pop();
    }
    if !reply.is_broken_off() {
        let reason = match reply.end {
            End::Length => "max_tokens",
            End::Refusal => "refusal",
            _ if reply.calls.is_empty() => "end_turn",
            _ => "tool_use",
        };
        let delta = json!({"stop_reason": reason, "stop_sequence": null});
        events.push(
            json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        );
        events.push(json!({"type": "message_stop"}));
    }
    events.into_iter().map(named_event).collect()
}
