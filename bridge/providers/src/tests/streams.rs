//! Reading replies, from small fixtures that hold each server's oddities.

use gangway_core::model::{Ending, ModelErrorKind, Usage};
use serde_json::{Value, json};

use super::{EVENT_STREAM, PROTOCOLS, calls, events, read, shown, texts};
use crate::failure::Failure;
use crate::wire::{Parsed, Protocol, Stop};

/// Reads byte by byte, with CRLF line ends and no blank line after the last event.
async fn parse(protocol: Protocol, stream: &[Value]) -> Result<Parsed, Failure> {
    let body = format!(": hello\n\n{}", events(stream)).trim_end().replace('\n', "\r\n");
    let (parsed, deltas) = read(protocol, EVENT_STREAM, body.as_bytes().chunks(1)).await;
    parsed.inspect(|parsed| assert_eq!(shown(&deltas), texts(&parsed.blocks)))
}

async fn chat(deltas: &[Value], finish_reason: &str) -> Result<Parsed, Failure> {
    let mut stream: Vec<_> = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).collect();
    stream.push(json!({"choices": [{"delta": {}, "finish_reason": finish_reason}]}));
    parse(Protocol::OpenaiChat, &stream).await
}

async fn chat_calls(fragments: Value) -> Value {
    let deltas = fragments.as_array().unwrap().iter().map(|fragment| {
        let function = json!({"name": fragment[2], "arguments": fragment[3]});
        json!({"tool_calls": [{"index": fragment[0], "id": fragment[1], "function": function}]})
    });
    calls(&chat(&deltas.collect::<Vec<_>>(), "stop").await.unwrap().blocks)
}

#[tokio::test]
async fn calls_with_different_ids_and_one_index_stay_apart() {
    let fragments = json!([
        [0, "a", "look", "{\"at\""],
        [0, null, null, ":1}"],
        [0, "b", "look", "{\"at\""],
        [0, "", "", ":2}"],
    ]);
    assert_eq!(chat_calls(fragments).await, json!([["a", "look", {"at": 1}], ["b", "look", {"at": 2}]]));
}

#[tokio::test]
async fn interleaved_fragments_join_by_index() {
    let fragments =
        json!([[0, "a", "look", ""], [1, "b", "leap", "{"], [0, null, null, "{}"], [1, null, null, "}"]]);
    assert_eq!(chat_calls(fragments).await, json!([["a", "look", {}], ["b", "leap", {}]]));
}

#[tokio::test]
async fn whole_calls_stay_apart_with_no_index_and_an_empty_or_repeated_id() {
    for id in ["", "same"] {
        let fragments =
            json!([[null, id, "look", "{\"at\":1}"], [null, id, "look", {"at": 2}], [null, id, "leap", ""]]);
        let expected = json!([[id, "look", {"at": 1}], [id, "look", {"at": 2}], [id, "leap", {}]]);
        assert_eq!(chat_calls(fragments).await, expected);
    }
}

#[tokio::test]
async fn a_name_repeated_on_every_fragment_is_one_call() {
    let fragments = json!([[0, "a", "look", "{\"at\":{}"], [0, "a", "look", "}"], [0, "a", "look", ""]]);
    assert_eq!(chat_calls(fragments).await, json!([["a", "look", {"at": {}}]]));
}

#[tokio::test]
async fn chat_keeps_reasoning_and_unknown_fields() {
    let detail = |text: &str| json!([{"type": "reasoning.text", "index": 0, "text": text}]);
    let deltas = [
        json!({"role": "assistant", "content": null}),
        json!({"reasoning": "Hm", "reasoning_details": detail("Hm")}),
        json!({"reasoning": "m.", "reasoning_details": detail("m.")}),
        json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "s"}]}),
        json!({"content": "日本語", "novel": {"a": 1}}),
    ];
    let parsed = chat(&deltas, "stop").await.unwrap();
    assert_eq!(texts(&parsed.blocks), ("日本語".into(), "Hmm.".into()));
    let details = json!([{"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": "s"}]);
    let expected = json!({"reasoning": "Hmm.", "reasoning_details": details, "novel": {"a": 1}});
    assert_eq!(json!(Protocol::OpenaiChat.fields_of(&parsed.blocks[0])), expected);
    assert_eq!(parsed.usage, Usage::default());
}

#[tokio::test]
async fn chat_endings_are_told_apart() {
    let stop = async |delta: Value, reason: &str| chat(&[delta], reason).await.map(|parsed| parsed.stop).ok();
    assert_eq!(stop(json!({}), "tool_calls").await, Some(Stop::Ended(Ending::Complete)));
    assert_eq!(stop(json!({}), "length").await, Some(Stop::Ended(Ending::CutOff)));
    assert_eq!(stop(json!({}), "content_filter").await, Some(Stop::Ended(Ending::Refused)));
    assert_eq!(stop(json!({"refusal": "No."}), "stop").await, Some(Stop::Ended(Ending::Refused)));
    assert_eq!(stop(json!({}), "error").await, None);
}

#[tokio::test]
async fn anthropic_takes_a_call_that_starts_without_input_and_a_block_that_never_closes() {
    let start = |index: u8, block: Value| {
        json!({
            "type": "content_block_start", "index": index, "content_block": block,
        })
    };
    let delta =
        |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 7, "cache_creation_input_tokens": 3});
    let stream = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        start(0, json!({"type": "redacted_thinking", "data": "sealed"})),
        start(1, json!({"type": "text", "text": ""})),
        json!({"type": "yet_to_be_invented"}),
        start(2, json!({"type": "tool_use", "id": "a", "name": "look"})),
        start(3, json!({"type": "tool_use", "id": "b", "name": "leap", "input": {}})),
        delta(3, json!({"type": "input_json_delta", "partial_json": "{\"to\": \"th"})),
        json!({
            "type": "message_delta", "delta": {"stop_reason": "max_tokens"},
            "usage": {"input_tokens": null, "output_tokens": 9},
        }),
        json!({"type": "message_stop"}),
    ];
    let parsed = parse(Protocol::Anthropic, &stream).await.unwrap();
    assert_eq!(calls(&parsed.blocks), json!([["a", "look", {}], ["b", "leap", "{\"to\": \"th"]]));
    assert_eq!(Protocol::Anthropic.fields_of(&parsed.blocks[0])["data"], "sealed");
    assert_eq!((parsed.blocks.len(), parsed.stop), (3, Stop::Ended(Ending::CutOff)));
    assert_eq!(
        parsed.usage,
        Usage { input_tokens: 5, output_tokens: 9, cache_read_tokens: 7, cache_write_tokens: 3 }
    );
}

#[tokio::test]
async fn responses_takes_items_with_no_id_or_index_and_prefers_the_copy_that_is_done() {
    let reasoning = |copy: &str| json!({"type": "reasoning", "encrypted_content": copy});
    let call = |id: &str| json!({"type": "function_call", "call_id": id, "name": "look", "arguments": "{}"});
    let usage = json!({
        "input_tokens": 10, "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 1},
        "output_tokens": 2,
    });
    let stream = [
        json!({"type": "response.output_item.added", "item": reasoning("added")}),
        json!({"type": "response.output_item.done", "item": reasoning("done")}),
        json!({"type": "response.output_item.done", "item": call("a")}),
        json!({
            "type": "response.completed",
            "response": {"output": [reasoning("last"), call("a"), call("b")], "usage": usage},
        }),
    ];
    let parsed = parse(Protocol::OpenaiResponses, &stream).await.unwrap();
    assert_eq!(calls(&parsed.blocks), json!([["a", "look", {}], ["b", "look", {}]]));
    assert_eq!(Protocol::OpenaiResponses.fields_of(&parsed.blocks[0])["encrypted_content"], "done");
    assert_eq!(
        parsed.usage,
        Usage { input_tokens: 5, output_tokens: 2, cache_read_tokens: 4, cache_write_tokens: 1 }
    );
}

#[tokio::test]
async fn an_error_inside_a_stream_fails_the_reply_even_after_its_finish() {
    let finish = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    let upstream =
        json!({"error": {"code": 400, "message": "Failed", "metadata": {"raw": "maximum context length"}}});
    let failed = json!({
        "type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oops"}},
    });
    let flat = json!({"type": "error", "code": "insufficient_quota", "message": "Pay"});
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}});
    for (protocol, stream, kind) in [
        (Protocol::OpenaiChat, vec![finish, upstream], ModelErrorKind::ContextOverflow),
        (Protocol::OpenaiResponses, vec![failed], ModelErrorKind::Unavailable),
        (Protocol::OpenaiResponses, vec![flat], ModelErrorKind::Quota),
        (Protocol::Anthropic, vec![overloaded], ModelErrorKind::Unavailable),
    ] {
        assert_eq!(parse(protocol, &stream).await.unwrap_err().kind, kind, "{stream:?}");
    }
}

#[tokio::test]
async fn an_answer_of_another_kind_is_an_error_and_not_an_empty_reply() {
    for protocol in PROTOCOLS {
        for (content_type, body, cause) in [
            ("text/html", "<p>Welcome", "web page"),
            ("application/json", "{\"ok\": true}", "not a reply in the protocol"),
            ("application/json", "{\"cho", "broken JSON"),
            ("text/plain", "Ollama is running", "not an event stream"),
            (EVENT_STREAM, "data: 7\n\ndata: []\n\n", "ended before"),
        ] {
            let failure = read(protocol, content_type, [body.as_bytes()]).await.0.unwrap_err();
            assert!(failure.cause.contains(cause), "{body}: {failure}");
        }
    }
}

#[tokio::test]
async fn oversized_events_texts_and_lists_of_calls_are_refused() {
    let long = "x".repeat(500_000);
    let text = events(&[json!({"choices": [{"delta": {"content": long}}]})]);
    let call = events(&[
        json!({"choices": [{"delta": {"tool_calls": [{"function": {"name": "a", "arguments": "{}"}}]}}]}),
    ]);
    for (content_type, chunk, times, cause) in [
        (EVENT_STREAM, &long, 20, "an event is larger than 8.0 MB"),
        ("application/json", &long, 20, "the answer is larger than 8.0 MB"),
        (EVENT_STREAM, &text, 20, "larger than 4.0 MB"),
        (EVENT_STREAM, &call, 2_000, "more than 1024 parts"),
    ] {
        let chunks = std::iter::repeat_n(chunk.as_bytes(), times);
        let failure = read(Protocol::OpenaiChat, content_type, chunks).await.0.unwrap_err();
        assert!(failure.cause.contains(cause) && !failure.may_pass, "{failure}");
    }
}
