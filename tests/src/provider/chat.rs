//! Chat Completions, as Gemini, xAI and a local server each bend it.

use serde_json::{Value, json};

use super::reading::{Reading, Verdict, arguments, has, items, only, parts, require, string};
use super::step::{End, Reply, fragments};
use super::vendor::Vendor;
use super::{CACHED_TOKENS, OUTPUT_TOKENS};

const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";
const REASONING_TOKENS: u64 = 4;

pub fn read(reading: &mut Reading, body: &Value) -> Verdict {
    let limit = if reading.vendor == Vendor::Gemini { "max_completion_tokens" } else { "max_tokens" };
    only(
        body,
        &format!(
            "model stream stream_options {limit} temperature reasoning_effort tools tool_choice messages"
        ),
    )?;
    for tool in items(&body["tools"]) {
        only(&tool["function"], "name description parameters")?;
        reading.tool(&tool["function"], "parameters")?;
    }
    reading.openai_choice(&body["tool_choice"], &body["tool_choice"]["function"])?;

    let mut previous = "";
    for message in items(&body["messages"]) {
        let role = string(message, "role")?;
        match role {
            "system" if previous.is_empty() => reading.seen.system = string(message, "content")?.to_owned(),
            "user" if previous == "user" && reading.vendor == Vendor::Local => {
                return Err("the template needs roles that alternate".into());
            }
            "user" => user(reading, message, previous == "tool")?,
            "assistant" => assistant(reading, message)?,
            "tool" => {
                only(message, "role tool_call_id content")?;
                let content = string(message, "content").map_err(|_| "a tool message holds only text")?;
                reading.result(string(message, "tool_call_id")?, content.to_owned(), false)?;
            }
            _ => return Err(format!("unexpected role {role}")),
        }
        reading.pass(message);
        previous = role;
    }
    Ok(())
}

fn user(reading: &mut Reading, message: &Value, follows_results: bool) -> Verdict {
    only(message, "role content")?;
    reading.all_answered()?;
    for part in parts(&message["content"], "text")? {
        match part["text"].as_str() {
            // The caption of a result's image is not something that the user said.
            Some(text) if follows_results && text.starts_with("[From the result") => {}
            Some(text) => reading.user_text(text)?,
            None => reading.image_url(string(&part["image_url"], "url")?)?,
        }
    }
    Ok(())
}

fn assistant(reading: &mut Reading, message: &Value) -> Verdict {
    let is_gemini = reading.vendor == Vendor::Gemini;
    let calls = items(&message["tool_calls"]);
    only(
        message,
        &format!("role content tool_calls {}", if is_gemini { "extra_content" } else { "reasoning_content" }),
    )?;
    require(
        message["content"].is_string() || !calls.is_empty(),
        "an assistant message needs content or calls",
    )?;

    let has_reasoning = if is_gemini {
        let extra = &calls.first().unwrap_or(message)["extra_content"];
        require(calls.is_empty() || !extra.is_null(), "Function call is missing a thought_signature")?;
        let is_signed = !extra.is_null() && extra["google"]["thought_signature"] != SKIP_SIGNATURE;
        require(!is_signed || *extra == extra_content(reading), "Corrupted thought signature")?;
        is_signed
    } else {
        let is_signed = has(message, "reasoning_content");
        require(
            !is_signed || message["reasoning_content"] == reasoning(reading),
            "another model's reasoning",
        )?;
        is_signed
    };
    reading.assistant(has_reasoning)?;
    if let Some(text) = message["content"].as_str() {
        reading.assistant_text(text)?;
    }
    calls.iter().try_for_each(|call| {
        only(call, if is_gemini { "id type function extra_content" } else { "id type function" })?;
        require(call["type"] == "function", "a call's type must be function")?;
        reading.call(string(call, "id")?, &call["function"], &arguments(&call["function"])?)
    })
}

/// It holds a field that no adapter can know, and that must come back all the same.
fn extra_content(reading: &Reading) -> Value {
    json!({"google": {"thought_signature": reading.sign(()), "yet_to_be_invented": [1, 2]}})
}

fn reasoning(reading: &Reading) -> String {
    format!("{} {}", Reply::THOUGHT, reading.sign(()))
}

pub fn write(reading: &Reading, reply: &Reply) -> Vec<String> {
    let is_gemini = reading.vendor == Vendor::Gemini;
    let mut deltas = vec![json!({"role": "assistant", "content": null})];
    if !is_gemini {
        deltas.extend(fragments(&reasoning(reading)).map(|text| json!({"reasoning_content": text})));
    }
    deltas.extend(fragments(&reply.text).map(|text| json!({"content": text})));
    for (position, (tool, arguments)) in reply.calls.iter().enumerate() {
        let calls = call_fragments(reading, position, tool, arguments);
        deltas.extend(calls.iter().map(|call| json!({"tool_calls": [call]})));
    }
    let chunk = |choices: Value, usage: Value| {
        let chunk = json!({
            "id": format!("chat_{}", reading.serial), "object": "chat.completion.chunk", "created": 0,
            "model": reading.seen.model, "choices": choices, "usage": usage,
        });
        format!("data: {chunk}\n\n")
    };
    let choice = |delta: &Value, reason: Option<&str>| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": reason}]), Value::Null)
    };
    let mut events: Vec<_> = deltas.iter().map(|delta| choice(delta, None)).collect();
    if reply.is_broken_off() {
        return events;
    }

    let reason = match reply.end {
        End::Length => "length",
        End::Refusal => "content_filter",
        _ if reply.calls.is_empty() || is_gemini => "stop",
        _ => "tool_calls",
    };
    let signs_text = is_gemini && reply.calls.is_empty();
    let last = if signs_text { json!({"extra_content": extra_content(reading)}) } else { json!({}) };
    events.push(choice(&last, Some(reason)));
    if reading.seen.body["stream_options"]["include_usage"] == true {
        let usage = json!({
            "prompt_tokens": reading.input_tokens + CACHED_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "completion_tokens": OUTPUT_TOKENS - REASONING_TOKENS,
            "total_tokens": reading.input_tokens + CACHED_TOKENS + OUTPUT_TOKENS,
        });
        events.push(chunk(json!([]), usage));
    }
    events.push("data: [DONE]\n\n".into());
    events
}

fn call_fragments(reading: &Reading, position: usize, tool: &str, arguments: &str) -> Vec<Value> {
    let id = format!("call_{}_{position}", reading.serial);
    let mut call = json!({"id": id, "type": "function", "function": {"name": tool, "arguments": arguments}});
    match reading.vendor {
        // Whole, with no index, and with ids that repeat from one reply to the next.
        Vendor::Gemini => {
            call["id"] = json!(format!("call_{position}"));
            if position == 0 {
                call["extra_content"] = extra_content(reading);
            }
        }
        // In fragments, with the same index on every call.
        Vendor::Local => {
            (call["index"], call["function"]["arguments"]) = (json!(0), json!(""));
            let rest = fragments(arguments).map(|text| json!({"index": 0, "function": {"arguments": text}}));
            return [call].into_iter().chain(rest).collect();
        }
        _ => call["index"] = json!(position),
    }
    vec![call]
}
