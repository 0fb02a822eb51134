//! The answer to a request that is not streamed: what the stream's events add up to.

use serde_json::{Value, json};

use super::reading::items;

pub fn answer(stream: &[String]) -> Value {
    let data = stream.iter().filter_map(|event| serde_json::from_str(event.split_once("data: ")?.1).ok());
    let events: Vec<Value> = data.collect();
    match events[0]["type"].as_str() {
        Some("message_start") => message(&events),
        Some("response.created") => events[events.len() - 1]["response"].clone(),
        _ => completion(&events),
    }
}

fn message(events: &[Value]) -> Value {
    let (mut message, mut blocks) = (events[0]["message"].clone(), Vec::new());
    for event in events {
        match event["type"].as_str().unwrap() {
            "content_block_start" => blocks.push(event["content_block"].clone()),
            "content_block_delta" => append(
                blocks.last_mut().unwrap(),
                &event["delta"],
                &["text", "thinking", "signature", "partial_json"],
            ),
            "message_delta" => message["stop_reason"] = event["delta"]["stop_reason"].clone(),
            _ => {}
        }
    }
    for block in &mut blocks {
        if let Some(Value::String(input)) = block.as_object_mut().unwrap().remove("partial_json") {
            block["input"] = serde_json::from_str(&input).unwrap();
        }
    }
    blocks.retain(|block| block["text"] != "");
    message["content"] = blocks.into();
    message
}

fn completion(chunks: &[Value]) -> Value {
    let (mut message, mut calls) = (json!({"role": "assistant", "content": null}), Vec::new());
    let mut reason = &Value::Null;
    for choice in chunks.iter().flat_map(|chunk| items(&chunk["choices"])) {
        reason = &choice["finish_reason"];
        append(&mut message, &choice["delta"], &["content", "reasoning_content"]);
        for call in items(&choice["delta"]["tool_calls"]) {
            if call["id"].is_string() {
                calls.push(call.clone());
                calls.last_mut().unwrap().as_object_mut().unwrap().remove("index");
            } else {
                append(&mut calls.last_mut().unwrap()["function"], &call["function"], &["arguments"]);
            }
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let mut completion = chunks[0].clone();
    completion["object"] = json!("chat.completion");
    completion["choices"] = json!([{"index": 0, "message": message, "finish_reason": reason}]);
    completion
}

fn append(whole: &mut Value, delta: &Value, fields: &[&str]) {
    for (field, more) in fields.iter().filter_map(|field| Some((*field, delta[field].as_str()?))) {
        whole[field] = format!("{}{more}", whole[field].as_str().unwrap_or_default()).into();
    }
}
