//! The shapes for callers that run their own loop.

use serde_json::{Value, json};

use super::{picture, result, summary};
use crate::{Format, FormatError};

/// Answers a message's calls, the first with an image and the others with errors.
fn answer(format: Format, message: &Value) -> Value {
    let calls = format.read_calls(message).unwrap().into_iter().enumerate();
    let answered = calls.map(|(position, call)| {
        let mut result = result(&call, Vec::from_iter((position == 0).then(picture)));
        result.is_error = position > 0;
        (call, result)
    });
    json!(format.write_results(message, &answered.collect::<Vec<_>>()))
}

/// One call in each shape, with the formats that take it.
fn messages() -> [(Value, &'static [Format]); 4] {
    let function = json!({"name": "look", "arguments": "{\"at\": 1}"});
    [
        (
            json!({
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {"at": 1}}],
            }),
            &[Format::Anthropic],
        ),
        (
            json!({"role": "assistant", "content": null, "tool_calls": [{"id": "a", "function": function}]}),
            &[Format::Openai, Format::Xai, Format::Gemini],
        ),
        (
            json!([{
                "type": "reasoning"}, {"type": "function_call", "call_id": "a", "name": "look",
                "arguments": "{\"at\":1}",
            }]),
            &[Format::OpenaiResponses],
        ),
        (
            json!({
                "role": "model", "parts": [{"functionCall": {"id": "a", "name": "look", "args": {"at": 1}}}],
            }),
            &[Format::Gemini],
        ),
    ]
}

#[test]
fn a_message_is_read_in_its_own_format_and_refused_in_the_others() {
    let nonsense =
        [json!(null), json!("Hi"), json!({}), json!([1]), json!({"role": "user", "content": "Hi"})];
    for (message, fitting) in messages().into_iter().chain(nonsense.map(|message| (message, &[][..]))) {
        for format in
            [Format::Anthropic, Format::Openai, Format::OpenaiResponses, Format::Gemini, Format::Xai]
        {
            match format.read_calls(&message) {
                Ok(calls) => {
                    assert!(fitting.contains(&format), "{format:?} took {message}");
                    assert_eq!(
                        calls.iter().map(summary).collect::<Value>(),
                        json!([["a", "look", {"at": 1}]])
                    );
                }
                Err(error) => {
                    assert!(!fitting.contains(&format) && matches!(error, FormatError::WrongShape(_)))
                }
            }
        }
    }
}

#[test]
fn results_come_back_in_the_shape_of_the_message_with_their_images() {
    let (data, url) = (picture().data, format!("data:image/png;base64,{}", picture().data));
    let expected = [
        json!([{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": false, "content": [
            {"type": "text", "text": "seen"},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        ]}]}]),
        json!([{"role": "tool", "tool_call_id": "a", "content": "seen"}, {"role": "user", "content": [
            {"type": "text", "text": "[From the result of call a]"},
            {"type": "image_url", "image_url": {"url": url}},
        ]}]),
        json!([{"type": "function_call_output", "call_id": "a", "output": [
            {"type": "input_text", "text": "seen"},
            {"type": "input_image", "image_url": url, "detail": "auto"},
        ]}]),
        json!([{"role": "user", "parts": [
            {"functionResponse": {"id": "a", "name": "look", "response": {"output": "seen"}}},
            {"inlineData": {"mimeType": "image/png", "data": data}},
        ]}]),
    ];
    for ((message, formats), expected) in messages().into_iter().zip(expected) {
        formats.iter().for_each(|format| assert_eq!(answer(*format, &message), expected));
    }
}

#[test]
fn googles_python_spelling_is_answered_in_kind() {
    let call = json!({"text": null, "function_call": {"id": null, "name": "look", "args": null}});
    let message = json!({"role": "model", "parts": [{"text": "So.", "function_call": null}, call, call]});
    let parts = json!([
        {"function_response": {"name": "look", "response": {"output": "seen"}}},
        {"function_response": {"name": "look", "response": {"error": "seen"}}},
        {"inline_data": {"mime_type": "image/png", "data": picture().data}},
    ]);
    assert_eq!(answer(Format::Gemini, &message), json!([{"role": "user", "parts": parts}]));
}

#[test]
fn a_message_without_calls_needs_nothing_appended() {
    for format in [Format::Anthropic, Format::Openai, Format::Gemini] {
        assert_eq!(
            answer(format, &json!({"role": "assistant", "content": "Hi", "tool_calls": null})),
            json!([])
        );
    }
    assert_eq!(answer(Format::OpenaiResponses, &json!([])), json!([]));
}

#[test]
fn unfinished_or_nameless_calls_are_refused() {
    let [(mut anthropic, _), (mut chat, _), (mut output, _), _] = messages();
    for reason in ["max_tokens", "refusal", "schema_enforcement_failed"] {
        anthropic["stop_reason"] = json!(reason);
        assert_eq!(Format::Anthropic.read_calls(&anthropic), Err(FormatError::Unfinished));
    }
    output[1]["status"] = json!("incomplete");
    chat["tool_calls"][0]["function"]["name"].take();
    assert_eq!(Format::OpenaiResponses.read_calls(&output), Err(FormatError::Unfinished));
    assert_eq!(Format::Xai.read_calls(&chat), Err(FormatError::MissingField { position: 1, field: "name" }));
}
