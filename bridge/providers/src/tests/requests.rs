//! What is sent for a history, on each vendor.

use gangway_core::message::{AssistantMessage, Content, Message};
use gangway_core::model::{ModelRequest, ToolChoice};
use serde_json::{Value, json};

use super::server::{Server, hello};
use super::{model, picture, prompt, result, user};
use crate::catalog::Model;
use crate::replay::Replay;
use crate::vendor::Vendor;
use crate::wire::Protocol;

const CLAUDE: &str = "anthropic/claude-sonnet-5-6";
const GPT: &str = "openai/gpt-6.2-sol";
const GEMINI: &str = "gemini/gemini-3.8-flash";
const GROK: &str = "xai/grok-4.7";
const ALL: [&str; 4] = [CLAUDE, GPT, GEMINI, GROK];

fn write(name: &str, settings: Value, messages: &[Message], tool_choice: &ToolChoice) -> Value {
    let name = model(name);
    let vendor = Vendor::configured(name.provider(), None);
    let model = Model::new(name.name(), serde_json::from_value(settings).unwrap());
    let request = ModelRequest { model: &name, prompt: &prompt(), messages, tool_choice, cache_key: "ann" };
    let nothing_yet = AssistantMessage { model: name.clone(), blocks: Vec::new() };
    vendor.protocol.write(&Replay::new(request, &nothing_yet, &vendor, &model))
}

/// The messages or items that a model is sent for these replies and their results, less the system prompt.
fn replayed(reader: &str, replies: &[AssistantMessage]) -> Vec<Value> {
    let mut messages = Vec::new();
    for reply in replies {
        let results: Vec<_> = reply.calls().map(|call| result(call, Vec::new())).collect();
        messages.push(Message::Assistant(reply.clone()));
        messages.extend((!results.is_empty()).then_some(Message::Results(results)));
    }
    let body = write(reader, json!({}), &messages, &ToolChoice::Auto);
    let entries = body.get("input").unwrap_or(&body["messages"]).as_array().unwrap();
    entries.iter().filter(|entry| entry["role"] != "system").cloned().collect()
}

/// Reasoning, text and a call, as each vendor sends them and wants them back.
fn native(writer: &str) -> Value {
    let call = json!({"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}});
    match writer {
        CLAUDE => json!([{"role": "assistant", "content": [
            {"type": "thinking", "thinking": "", "signature": "sealed", "novel": 1},
            {"type": "text", "text": "So."},
            {"type": "tool_use", "id": "c1", "name": "look", "input": {}, "novel": 2},
        ]}]),
        GPT => json!([
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed", "novel": 1},
            {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary",
             "content": [{"type": "output_text", "text": "So.", "annotations": []}]},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": "{}"},
        ]),
        GEMINI => {
            let mut call = call;
            call["extra_content"] = json!({"google": {"thought_signature": "sealed", "novel": 1}});
            json!([{"role": "assistant", "content": "So.", "tool_calls": [call]}])
        }
        _ => {
            json!([{
                "role": "assistant", "content": "So.", "reasoning_content": "sealed", "tool_calls": [call],
            }])
        }
    }
}

fn reply_of(writer: &str, native: &Value) -> AssistantMessage {
    let model = model(writer);
    let protocol = Vendor::configured(model.provider(), None).protocol;
    let body = match protocol {
        Protocol::Anthropic => native[0].clone(),
        Protocol::OpenaiResponses => json!({"output": native}),
        Protocol::OpenaiChat => json!({"choices": [{"message": native[0]}]}),
    };
    AssistantMessage { model, blocks: protocol.parse(&body).unwrap().blocks }
}

fn reply(writer: &str) -> AssistantMessage {
    reply_of(writer, &native(writer))
}

#[test]
fn a_reply_goes_back_unchanged_to_its_model_and_bare_to_any_other() {
    for writer in ALL {
        let mut own = replayed(writer, &[reply(writer)]);
        own.pop();
        assert_eq!(json!(own), native(writer));

        let mut forgotten = reply(writer);
        forgotten.forget_reasoning();
        let sibling = format!("{writer}-mini");
        let others = ALL.into_iter().chain([sibling.as_str()]).filter(|reader| *reader != writer);
        for (reader, reply) in others.map(|reader| (reader, reply(writer))).chain([(writer, forgotten)]) {
            let sent = json!(replayed(reader, &[reply])).to_string();
            assert!(["sealed", "novel", "_1"].iter().all(|own| !sent.contains(own)), "{sent}");
            assert!(sent.contains("So.") && sent.matches("\"c1\"").count() == 2, "{sent}");
            assert_eq!(sent.contains("skip_thought_signature_validator"), reader.starts_with("gemini"));
        }
    }
}

#[test]
fn reasoning_stays_out_once_what_followed_it_is_gone() {
    let without = |mut reply: AssistantMessage, is_removed: fn(&Content) -> bool| {
        reply.blocks.retain(|block| !is_removed(&block.content));
        json!(replayed(reply.model.as_str(), std::slice::from_ref(&reply))).to_string()
    };
    let is_call = |content: &Content| matches!(content, Content::Call(_));
    assert!(without(reply(GPT), is_call).contains("sealed"));
    let sent = without(reply(GPT), |content| matches!(content, Content::Text(_)));
    assert!(!sent.contains("sealed") && !sent.contains("fc_1") && sent.contains("c1"), "{sent}");

    for writer in [CLAUDE, GPT] {
        let mut text_first = reply(writer);
        text_first.blocks.swap(0, 1);
        let sent = without(text_first, is_call);
        assert!(!sent.contains("sealed") && sent.contains("So."), "{sent}");
    }
}

#[test]
fn reasoning_that_came_unsealed_is_not_sent_back() {
    for writer in [CLAUDE, GPT] {
        let unsealed = serde_json::from_str(&native(writer).to_string().replace("sealed", "")).unwrap();
        let sent = json!(replayed(writer, &[reply_of(writer, &unsealed)])).to_string();
        assert!(!sent.contains("thinking") && !sent.contains("reasoning"), "{sent}");
    }
}

#[test]
fn ids_names_and_arguments_that_would_be_refused_are_replaced() {
    let long = "x".repeat(41);
    let calls = ["fine", "fine", "", "functions.look:0", &long]
        .map(|id| json!({"id": id, "function": {"name": "1 odd.name", "arguments": "{\"at\":"}}));
    let reply = reply_of(GROK, &json!([{"tool_calls": calls}]));
    let ours: Vec<_> = reply.calls().map(|call| call.id.as_str()).collect();
    for (reader, expected) in [
        (GROK, ["fine", ours[1], ours[2], "functions.look:0", &long]),
        (GEMINI, ["fine", ours[1], ours[2], ours[3], ours[4]]),
    ] {
        let sent = replayed(reader, std::slice::from_ref(&reply));
        for (position, id) in expected.into_iter().enumerate() {
            let call = &sent[0]["tool_calls"][position];
            assert_eq!((&call["id"], &sent[position + 1]["tool_call_id"]), (&json!(id), &json!(id)));
            assert_eq!(call["function"], json!({"name": "_1_odd_name", "arguments": "{}"}));
        }
    }
}

#[test]
fn a_choice_of_tool_is_put_as_each_server_can_follow_it() {
    let leap = ToolChoice::Tool("leap".into());
    for (name, choice, sent, tools, words) in [
        (CLAUDE, &ToolChoice::None, json!({"type": "none"}), 2, ""),
        (CLAUDE, &leap, Value::Null, 2, "must call the tool leap"),
        (CLAUDE, &ToolChoice::Required, Value::Null, 2, "must call one of your tools"),
        ("anthropic/claude-haiku-5-5", &leap, json!({"type": "tool", "name": "leap"}), 2, ""),
        ("anthropic/claude-haiku-5-5", &ToolChoice::Required, json!({"type": "any"}), 2, ""),
        ("openrouter/anthropic/claude-opus-5.5", &leap, Value::Null, 2, "must call the tool leap"),
        (GPT, &leap, json!({"type": "function", "name": "leap"}), 2, ""),
        (GPT, &ToolChoice::None, json!("none"), 2, ""),
        (GEMINI, &leap, json!({"type": "function", "function": {"name": "leap"}}), 2, ""),
        (GROK, &ToolChoice::Required, json!("required"), 2, ""),
        ("ollama/qwen3", &leap, Value::Null, 2, "must call the tool leap"),
        ("ollama/qwen3", &ToolChoice::None, Value::Null, 0, ""),
        ("local/small", &leap, json!("required"), 1, ""),
        ("local/small", &ToolChoice::None, Value::Null, 0, ""),
    ] {
        let body = write(name, json!({}), &[user("Hi", Vec::new())], choice);
        assert_eq!(
            (&body["tool_choice"], body["tools"].as_array().map_or(0, Vec::len)),
            (&sent, tools),
            "{name}"
        );
        let text = body.to_string();
        assert!(text.contains(words) && text.contains("must call") != words.is_empty(), "{text}");
    }
}

#[test]
fn a_model_that_cannot_see_gets_a_note_for_its_images() {
    for name in ALL {
        let reply = reply(name);
        let results = reply.calls().map(|call| result(call, vec![picture()])).collect();
        let messages = [user("See", vec![picture()]), Message::Assistant(reply), Message::Results(results)];
        for (vision, images, notes) in [(true, 2, 0), (false, 0, 2)] {
            let sent = write(name, json!({"vision": vision}), &messages, &ToolChoice::Auto).to_string();
            assert_eq!(
                (sent.matches(&picture().data).count(), sent.matches("cannot see").count()),
                (images, notes)
            );
        }
    }
}

#[test]
fn a_local_server_gets_no_two_user_messages_in_a_row() {
    let messages = [
        user("One", Vec::new()),
        user("Two", Vec::new()),
        user("Three", vec![picture()]),
        user("Four", Vec::new()),
    ];
    let body = write("local/small", json!({}), &messages, &ToolChoice::Auto);
    let texts: Value =
        body["messages"][1]["content"].as_array().unwrap().iter().map(|part| part["text"].clone()).collect();
    assert_eq!((texts, &body["messages"][2]), (json!(["One\n\nTwo\n\nThree", null, "Four"]), &Value::Null));
}

#[test]
fn settings_and_caching_go_under_each_vendors_names() {
    let set = json!({"max_output_tokens": 8, "reasoning_effort": "low", "temperature": 0.5});
    let (unset, cache) = (json!({}), json!({"type": "ephemeral"}));
    for (name, settings, expected) in [
        (
            CLAUDE,
            &unset,
            json!({"max_tokens": 128_000, "cache_control": cache, "thinking": null, "temperature": null}),
        ),
        ("anthropic/claude-haiku-4-5", &unset, json!({"max_tokens": 64_000})),
        (
            CLAUDE,
            &set,
            json!({"max_tokens": 8, "thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}),
        ),
        (GPT, &set, json!({"max_output_tokens": 16, "reasoning": {"effort": "low"}, "store": false})),
        ("openai/gpt-4.1", &unset, json!({"include": null, "max_output_tokens": null})),
        (
            GEMINI,
            &set,
            json!({"max_completion_tokens": 8, "reasoning_effort": "low", "prompt_cache_key": null}),
        ),
        ("ollama/qwen3", &set, json!({"max_tokens": 8, "temperature": 0.5})),
        ("openrouter/anthropic/claude-opus-5.5", &unset, json!({"cache_control": cache, "max_tokens": null})),
        ("openrouter/qwen/qwen3", &unset, json!({"cache_control": null})),
    ] {
        let body = write(name, settings.clone(), &[], &ToolChoice::Auto);
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(&body[key], value, "{name} {key}"));
    }
    let key = write(GPT, unset, &[], &ToolChoice::Auto)["prompt_cache_key"].to_string();
    assert!(key.len() > 30 && !key.contains("ann"), "{key}");
}

#[tokio::test]
async fn xai_gets_its_routing_key_where_each_protocol_takes_it() {
    let sent = async |protocol| {
        let server = Server::start(protocol, json!({}), [hello(protocol)]).await;
        server.ask_with(GROK, &[user("Hi", Vec::new())], ToolChoice::Auto).await.0.unwrap();
        server.requests.lock().remove(0)
    };
    let (_, headers, _) = sent(Protocol::OpenaiChat).await;
    let (_, _, body) = sent(Protocol::OpenaiResponses).await;
    assert_eq!(body["prompt_cache_key"], headers["x-grok-conv-id"].to_str().unwrap());
}
