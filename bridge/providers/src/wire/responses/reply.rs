use gangway_core::message::{Block, Content};
use gangway_core::model::{Delta, Ending};
use serde_json::{Map, Value, json};

use super::FOLLOWED_BY;
use crate::failure::Failure;
use crate::wire::json::{self, fields_but, list, overlay, text};
use crate::wire::{self, Assembler, OnDelta, Parsed, Progress, Protocol, Stop};

/// Items are taken whole as each is done: that copy has the valid encrypted reasoning, and every server sends
/// it.
#[derive(Default)]
pub struct Stream {
    items: Vec<Value>,
    response: Map<String, Value>,
}

impl Assembler for Stream {
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> Result<Progress, Failure> {
        let fragment = || text(&event["delta"]).to_owned();
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => on_delta(Delta::Text(fragment())),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => on_delta(Delta::Reasoning(fragment())),
            "output_item.done" => json::push(&mut self.items, event["item"].clone())?,
            status @ ("completed" | "incomplete" | "failed") => {
                let response = &event["response"];
                Failure::check(response)?;
                let unfinished = list(&response["output"]).iter().skip(self.items.len());
                self.items.extend(unfinished.cloned());
                self.response = fields_but(response, &["output"]);
                self.response.entry("status").or_insert(status.into());
                return Ok(Progress::Ended);
            }
            _ => {}
        }
        Ok(Progress::More)
    }

    fn into_body(self: Box<Self>) -> Value {
        overlay(&self.response, json!({"output": self.items}))
    }
}

pub fn parse(body: &Value) -> Result<Parsed, Failure> {
    let items = body["output"].as_array().ok_or_else(|| Protocol::OpenaiResponses.not_spoken())?;
    let has_refusal =
        items.iter().flat_map(|item| list(&item["content"])).any(|part| part["type"] == "refusal");
    let ending = match text(&body["status"]) {
        _ if has_refusal || body["incomplete_details"]["reason"] == "content_filter" => Ending::Refused,
        "incomplete" => Ending::CutOff,
        _ if items.iter().any(|item| item["status"] == "incomplete") => Ending::CutOff,
        "completed" | "" => Ending::Complete,
        status => return Err(Failure::broken(format!("the reply ended as {status}"))),
    };
    let blocks = items.iter().enumerate().map(|(index, item)| block(item, items.get(index + 1))).collect();
    Ok(Parsed {
        blocks,
        stop: Stop::Ended(ending),
        usage: wire::openai_usage(&body["usage"], "input", "output"),
    })
}

fn block(item: &Value, next: Option<&Value>) -> Block {
    let texts = |key: &str| -> Vec<&str> {
        list(&item[key])
            .iter()
            .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
            .collect()
    };
    let (content, fields) = match text(&item["type"]) {
        "message" => {
            (Content::Text(texts("content").concat()), fields_but(item, &["type", "role", "content"]))
        }
        "function_call" => (
            Content::Call(wire::call(&item["call_id"], &item["name"], &item["arguments"])),
            fields_but(item, &["type", "call_id", "name", "arguments"]),
        ),
        _ => {
            let mut fields = fields_but(item, &[]);
            fields.extend(next.map(|next| (FOLLOWED_BY.to_owned(), next["id"].clone())));
            (Content::Reasoning([texts("summary"), texts("content")].concat().join("\n\n")), fields)
        }
    };
    Protocol::OpenaiResponses.block(content, fields)
}
