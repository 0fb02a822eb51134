use gangway_core::message::{Block, Content};
use gangway_core::model::{Delta, Ending, Usage};
use serde_json::{Map, Value, json};

use crate::failure::Failure;
use crate::wire::json::{self, count, fields_but, list, text};
use crate::wire::{self, Assembler, OnDelta, Parsed, Progress, Protocol, Stop};

#[derive(Default)]
pub struct Stream {
    /// Each with its index.
    blocks: Vec<(u64, Map<String, Value>)>,
    stop_reason: Value,
    usage: Map<String, Value>,
}

impl Assembler for Stream {
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> Result<Progress, Failure> {
        let index = count(&event["index"]);
        match text(&event["type"]) {
            "message_start" => self.usage = fields_but(&event["message"]["usage"], &[]),
            "content_block_start" => {
                json::push(&mut self.blocks, (index, fields_but(&event["content_block"], &[])))?
            }
            "content_block_delta" => self.grow(index, &event["delta"], on_delta)?,
            "message_delta" => {
                self.usage.extend(fields_but(&event["usage"], &[]));
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    self.stop_reason = reason.into();
                }
            }
            "message_stop" => return Ok(Progress::Ended),
            _ => {}
        }
        Ok(Progress::More)
    }

    fn into_body(self: Box<Self>) -> Value {
        let content: Value = self.blocks.into_iter().map(|(_, block)| block).collect();
        json!({"content": content, "stop_reason": self.stop_reason, "usage": self.usage})
    }
}

impl Stream {
    fn grow(&mut self, index: u64, delta: &Value, on_delta: OnDelta<'_>) -> Result<(), Failure> {
        let Some((_, block)) = self.blocks.iter_mut().rfind(|(started, _)| *started == index) else {
            return Err(Failure::broken("the stream continued a block that it had not started"));
        };
        let (from, to) = match text(&delta["type"]) {
            "text_delta" => ("text", "text"),
            "thinking_delta" => ("thinking", "thinking"),
            "signature_delta" => ("signature", "signature"),
            // The first fragment replaces the `{}` that the block starts with.
            "input_json_delta" => ("partial_json", "input"),
            _ => return Ok(()),
        };
        let fragment = text(&delta[from]);
        if !fragment.is_empty() {
            json::append(block, to, fragment)?;
            match to {
                "text" => on_delta(Delta::Text(fragment.to_owned())),
                "thinking" => on_delta(Delta::Reasoning(fragment.to_owned())),
                _ => {}
            }
        }
        Ok(())
    }
}

pub fn parse(body: &Value) -> Result<Parsed, Failure> {
    let content = body["content"].as_array().ok_or_else(|| Protocol::Anthropic.not_spoken())?;
    let stop = stop(body)?;
    let usage = Usage {
        input_tokens: count(&body["usage"]["input_tokens"]),
        output_tokens: count(&body["usage"]["output_tokens"]),
        cache_read_tokens: count(&body["usage"]["cache_read_input_tokens"]),
        cache_write_tokens: count(&body["usage"]["cache_creation_input_tokens"]),
    };
    Ok(Parsed { blocks: content.iter().map(block).collect(), stop, usage })
}

pub fn stop(body: &Value) -> Result<Stop, Failure> {
    let has_calls = list(&body["content"]).iter().any(|block| block["type"] == "tool_use");
    Ok(match text(&body["stop_reason"]) {
        "max_tokens" | "model_context_window_exceeded" => Stop::Ended(Ending::CutOff),
        "refusal" => Stop::Ended(Ending::Refused),
        "schema_enforcement_failed" => return Err(Failure::broken("the reply did not fit its schema")),
        // Calls cannot be sent back without their results.
        "pause_turn" if !has_calls => Stop::Paused,
        _ => Stop::Ended(Ending::Complete),
    })
}

fn block(block: &Value) -> Block {
    let (content, known): (_, &[&str]) = match text(&block["type"]) {
        "text" => (Content::Text(text(&block["text"]).to_owned()), &["type", "text"]),
        "tool_use" => (
            Content::Call(wire::call(&block["id"], &block["name"], &block["input"])),
            &["type", "id", "name", "input"],
        ),
        // Thinking, whether readable or redacted, and any kind of block that is yet to come.
        _ => (Content::Reasoning(text(&block["thinking"]).to_owned()), &[]),
    };
    Protocol::Anthropic.block(content, fields_but(block, known))
}
