use gangway_core::message::Content;
use gangway_core::model::{Delta, Ending};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::failure::Failure;
use crate::wire::json::{self, fields_but, list, overlay, text};
use crate::wire::{self, Assembler, OnDelta, Parsed, Progress, Protocol, Stop};

/// The fields of a message that are read here, or that servers send but do not take back.
const MESSAGE_FIELDS: &[&str] =
    &["role", "content", "refusal", "tool_calls", "function_call", "annotations", "channel", "index"];
const CALL_FIELDS: &[&str] = &["index", "id", "type", "function"];
/// Servers use either name, and some use both for the same text.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

#[derive(Default)]
pub struct Stream {
    message: Map<String, Value>,
    calls: Vec<StreamedCall>,
    /// OpenRouter's `reasoning_details`, which carry the signatures of the vendor behind it.
    details: Vec<Map<String, Value>>,
    finish_reason: Option<String>,
    usage: Value,
}

#[derive(Default)]
struct StreamedCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    fields: Map<String, Value>,
}

impl Assembler for Stream {
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> Result<Progress, Failure> {
        let choice = &event["choices"][0];
        Failure::check(choice)?;
        if event["usage"].is_object() {
            self.usage = event["usage"].clone();
        }
        if self.finish_reason.is_none() || choice["finish_reason"] == "error" {
            let reason = choice["finish_reason"].as_str();
            self.finish_reason = reason.filter(|reason| !reason.is_empty()).map(str::to_owned);
        }

        let delta = &choice["delta"];
        if let Some(fragment) = reasoning(delta) {
            on_delta(Delta::Reasoning(fragment.to_owned()));
        }
        for key in ["content", "refusal"] {
            let fragment = readable(&delta[key]);
            if !fragment.is_empty() {
                json::append(&mut self.message, key, &fragment)?;
                on_delta(Delta::Text(fragment));
            }
        }
        list(&delta["tool_calls"]).iter().try_for_each(|fragment| self.grow_call(fragment))?;
        for (key, value) in fields_but(delta, MESSAGE_FIELDS) {
            match key.as_str() {
                "reasoning_details" => {
                    list(&value).iter().try_for_each(|fragment| self.grow_detail(fragment))?
                }
                key if REASONING_FIELDS.contains(&key) => json::append(&mut self.message, key, text(&value))?,
                _ => drop(self.message.insert(key, value)),
            }
        }
        Ok(Progress::More)
    }

    /// Not every server sends `[DONE]` after it has said why the reply ended.
    fn may_end_unmarked(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn into_body(self: Box<Self>) -> Value {
        let calls = self.calls.into_iter().map(|call| {
            overlay(
                &call.fields,
                json!({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}),
            )
        });
        let gathered = json!({"tool_calls": calls.collect::<Value>(), "reasoning_details": self.details});
        let choice =
            json!({"message": overlay(&self.message, gathered), "finish_reason": self.finish_reason});
        json!({"choices": [choice], "usage": self.usage})
    }
}

impl Stream {
    /// `index` alone cannot tell calls apart: Gemini leaves it out, and some servers give every call the
    /// same.
    fn grow_call(&mut self, fragment: &Value) -> Result<(), Failure> {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        let name = text(&fragment["function"]["name"]);
        let arguments = json::source(&fragment["function"]["arguments"]);
        let fields = fields_but(fragment, CALL_FIELDS);

        let fits = |call: &&mut StreamedCall| {
            (index.is_none() || call.index == index) && (id.is_empty() || call.id == id)
        };
        let Some(call) = self.calls.iter_mut().rfind(fits).filter(|call| call.goes_on_with(name, &arguments))
        else {
            let call =
                StreamedCall { index, id: id.into(), name: name.into(), arguments: arguments.into(), fields };
            return json::push(&mut self.calls, call);
        };
        if call.name.is_empty() {
            call.name = name.to_owned();
        }
        call.fields.extend(fields);
        json::extend(&mut call.arguments, &arguments)
    }

    fn grow_detail(&mut self, fragment: &Value) -> Result<(), Failure> {
        let fragment = fields_but(fragment, &[]);
        let goes_on = |last: &&mut Map<String, Value>| {
            !fragment.contains_key("data")
                && ["type", "index"].iter().all(|key| last.get(*key) == fragment.get(*key))
        };
        let Some(last) = self.details.last_mut().filter(goes_on) else {
            return json::push(&mut self.details, fragment);
        };
        for (key, value) in fragment {
            match key.as_str() {
                "text" | "summary" | "signature" => json::append(last, &key, text(&value))?,
                _ => drop(last.insert(key, value)),
            }
        }
        Ok(())
    }
}

impl StreamedCall {
    /// Ids can be empty or repeat, so a fragment that names a tool may start a call although its id is not
    /// new.
    fn goes_on_with(&self, name: &str, arguments: &str) -> bool {
        let is_whole =
            || self.arguments.ends_with('}') && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok();
        name.is_empty()
            || self.name.is_empty()
            || (name == self.name && (arguments.is_empty() || !is_whole()))
    }
}

pub fn parse(body: &Value) -> Result<Parsed, Failure> {
    let (protocol, choice) = (Protocol::OpenaiChat, &body["choices"][0]);
    if !choice.is_object() {
        return Err(protocol.not_spoken());
    }
    let message = &choice["message"];
    let refusal = text(&message["refusal"]);
    let ending = match text(&choice["finish_reason"]) {
        "length" | "model_length" => Ending::CutOff,
        reason if reason.starts_with("content_filter") || !refusal.is_empty() => Ending::Refused,
        reason if matches!(reason, "error" | "abort") || reason.contains("MALFORMED_FUNCTION_CALL") => {
            return Err(Failure::broken(format!("the reply ended with {reason:?}")));
        }
        _ => Ending::Complete,
    };

    let mut blocks = Vec::new();
    let mut fields = fields_but(message, MESSAGE_FIELDS);
    fields.retain(|_, value| *value != json!([]));
    if !fields.is_empty() {
        let reasoning = reasoning(message).unwrap_or_default().to_owned();
        blocks.push(protocol.block(Content::Reasoning(reasoning), fields));
    }
    blocks.push(protocol.block(Content::Text(readable(&message["content"]) + refusal), Map::new()));
    blocks.extend(list(&message["tool_calls"]).iter().map(|call| {
        let content =
            Content::Call(wire::call(&call["id"], &call["function"]["name"], &call["function"]["arguments"]));
        protocol.block(content, fields_but(call, CALL_FIELDS))
    }));
    Ok(Parsed {
        blocks,
        stop: Stop::Ended(ending),
        usage: wire::openai_usage(&body["usage"], "prompt", "completion"),
    })
}

fn reasoning(message: &Value) -> Option<&str> {
    REASONING_FIELDS.iter().map(|key| text(&message[key])).find(|reasoning| !reasoning.is_empty())
}

/// Content is a string, or on some servers a list of parts.
fn readable(content: &Value) -> String {
    list(content).iter().map(|part| text(&part["text"])).chain([text(content)]).collect()
}
