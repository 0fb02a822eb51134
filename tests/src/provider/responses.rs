//! OpenAI Responses, as served for a reasoning model when nothing is stored.

use serde_json::{Value, json};

use super::reading::{Reading, Verdict, arguments, has, items, only, parts, require, string};
use super::step::{End, Reply, fragments, named_event};
use super::{CACHED_TOKENS, OUTPUT_TOKENS};

pub fn read(reading: &mut Reading, body: &Value) -> Verdict {
    only(
        body,
        "model stream store include max_output_tokens reasoning prompt_cache_key tools tool_choice instructions input",
    )?;
    require(body["store"] == false, "this account cannot store responses")?;
    require(
        body["prompt_cache_key"].as_str().is_none_or(|key| key.len() <= 64),
        "prompt_cache_key is too long",
    )?;
    for tool in items(&body["tools"]) {
        only(tool, "type name description parameters strict")?;
        require(tool["strict"] == false, "a strict schema must require every property")?;
        reading.tool(tool, "parameters")?;
    }
    reading.openai_choice(&body["tool_choice"], &body["tool_choice"])?;
    reading.seen.system = body["instructions"].as_str().unwrap_or_default().to_owned();
    reading.pass(&body["instructions"]);

    for run in items(&body["input"]).chunk_by(|first, second| is_output(first) && is_output(second)) {
        if is_output(&run[0]) {
            output(reading, run)?;
        } else {
            input(reading, &run[0])?;
        }
        run.iter().for_each(|item| reading.pass(item));
    }
    Ok(())
}

fn is_output(item: &Value) -> bool {
    item["role"] != "user" && item["type"] != "function_call_output"
}

fn input(reading: &mut Reading, item: &Value) -> Verdict {
    let is_result = item["type"] == "function_call_output";
    only(item, if is_result { "type call_id output" } else { "type role content" })?;
    let mut text = String::new();
    for part in parts(&item[if is_result { "output" } else { "content" }], "input_text")? {
        match string(&part, "type")? {
            "input_text" => text += string(&part, "text")?,
            "input_image" => reading.image_url(string(&part, "image_url")?)?,
            kind => return Err(format!("unexpected part {kind}")),
        }
    }
    if is_result { reading.result(string(item, "call_id")?, text, false) } else { reading.user_text(&text) }
}

/// The ids of a reply's items end in its serial and their position, which shows whether one has lost its
/// neighbour.
fn output(reading: &mut Reading, run: &[Value]) -> Verdict {
    let has_reasoning = run[0]["type"] == "reasoning";
    reading.assistant(has_reasoning)?;
    let is_tied = has_reasoning || !run.iter().any(|item| has(item, "id"));
    require(is_tied, "an item was provided without its required 'reasoning' item")?;
    for (position, item) in run.iter().enumerate() {
        match item["type"].as_str().unwrap_or("message") {
            "reasoning" => {
                only(item, "type id summary encrypted_content")?;
                let id = string(item, "id")?;
                require(
                    item["encrypted_content"] == reading.sign(id),
                    "the encrypted content could not be verified",
                )?;
                let wanted = format!("{}_1", id.trim_start_matches("rs").trim_end_matches("_0"));
                let next = run.get(position + 1).and_then(|next| next["id"].as_str());
                let is_followed = next.is_some_and(|next| next.ends_with(&wanted));
                require(
                    is_followed,
                    format!("Item '{id}' was provided without its required following item"),
                )?;
            }
            "function_call" => {
                only(item, "type id status call_id name arguments")?;
                reading.call(string(item, "call_id")?, item, &arguments(item)?)?;
            }
            "message" => {
                only(item, "type id status role phase content")?;
                require(!has(item, "id") || has(item, "phase"), "the message's phase was not sent back")?;
                for part in parts(&item["content"], "output_text")? {
                    require(part["type"] == "output_text", "an assistant's text must be output_text")?;
                    reading.assistant_text(string(&part, "text")?)?;
                }
            }
            kind => return Err(format!("unexpected item {kind}")),
        }
    }
    Ok(())
}

pub fn write(reading: &Reading, reply: &Reply) -> Vec<String> {
    let (status, reason) = match reply.end {
        End::Length => ("incomplete", Some("max_output_tokens")),
        End::Refusal => ("incomplete", Some("content_filter")),
        _ => ("completed", None),
    };
    let output = output_items(reading, reply, status);
    let mut response = json!({
        "id": format!("resp_{}", reading.serial), "object": "response", "created_at": 0,
        "model": reading.seen.model,
        "status": "in_progress", "output": [], "error": null, "tools": [], "tool_choice": "auto",
        "parallel_tool_calls": true,
    });
    let mut events = vec![json!({"type": "response.created", "response": response})];
    for (index, item) in output.iter().enumerate() {
        for mut event in item_events(item) {
            event["output_index"] = json!(index);
            events.push(event);
        }
    }
    if reply.is_broken_off() {
        events.pop();
    } else {
        response["status"] = json!(status);
        response["incomplete_details"] = json!(reason.map(|reason| json!({"reason": reason})));
        response["output"] = json!(output);
        response["usage"] = json!({
            "input_tokens": reading.input_tokens + CACHED_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 4},
            "total_tokens": reading.input_tokens + CACHED_TOKENS + OUTPUT_TOKENS,
        });
        events.push(json!({"type": format!("response.{status}"), "response": response}));
    }
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = json!(number);
    }
    events.into_iter().map(named_event).collect()
}

fn output_items(reading: &Reading, reply: &Reply, status: &str) -> Vec<Value> {
    let id = |prefix: &str, position: usize| format!("{prefix}_{}_{position}", reading.serial);
    let mut output = vec![json!({
        "type": "reasoning", "id": id("rs", 0), "summary": [{"type": "summary_text", "text": Reply::THOUGHT}],
        "encrypted_content": reading.sign(id("rs", 0)),
    })];
    if !reply.text.is_empty() {
        output.push(json!({
            "type": "message", "id": id("msg", 1), "status": status, "role": "assistant",
            "phase": if reply.calls.is_empty() { "final_answer" } else { "commentary" },
            "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
        }));
    }
    for (tool, arguments) in &reply.calls {
        output.push(json!({
            "type": "function_call", "id": id("fc", output.len()), "status": status,
            "call_id": id("call", output.len()), "name": tool, "arguments": arguments,
        }));
    }
    output
}

fn item_events(item: &Value) -> Vec<Value> {
    let mut started = item.clone();
    let mut events = Vec::new();
    let (kind, text) = match item["type"].as_str().unwrap() {
        "reasoning" => {
            started["encrypted_content"] = json!("partial");
            (
                "reasoning_summary_text",
                std::mem::replace(&mut started["summary"], json!([]))[0]["text"].take(),
            )
        }
        "message" => {
            let part = json!({"type": "output_text", "text": "", "annotations": []});
            events.push(json!({"type": "response.content_part.added", "content_index": 0, "part": part}));
            ("output_text", std::mem::replace(&mut started["content"], json!([]))[0]["text"].take())
        }
        _ => ("function_call_arguments", std::mem::replace(&mut started["arguments"], json!(""))),
    };
    events.insert(0, json!({"type": "response.output_item.added", "item": started}));
    events.extend(fragments(text.as_str().unwrap()).map(|delta| {
        json!({
            "type": format!("response.{kind}.delta"), "item_id": item["id"], "content_index": 0,
            "summary_index": 0,
            "delta": delta, "logprobs": [],
        })
    }));
    events.push(json!({"type": "response.output_item.done", "item": item}));
    events
}
