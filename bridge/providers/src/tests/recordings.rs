//! Real vendors' answers. They are other people's data, so they are kept outside the repository.

use std::io::Write;
use std::path::Path;

use gangway_core::model::{Ending, ModelErrorKind, Usage};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{calls, read, shown, texts};
use crate::failure::Failure;
use crate::wire::json::{count, list, text};
use crate::wire::{Parsed, Protocol, Stop};

const RANDOM_SPLITS: u64 = 8;

#[tokio::test]
async fn recordings_parse_as_expected_however_they_are_split() {
    let Some(reference) = std::env::var_os("GANGWAY_REFERENCE_DIR") else {
        // Unlike `eprintln`, this is shown for a test that passes.
        writeln!(
            std::io::stderr(),
            "SKIPPED: the providers' recordings, as GANGWAY_REFERENCE_DIR is not set"
        )
        .unwrap();
        return;
    };
    let folder = Path::new(&reference).join("providers/recordings");
    let index: Value = serde_json::from_slice(&std::fs::read(folder.join("index.json")).unwrap()).unwrap();
    assert!(list(&index["recordings"]).len() >= 40);

    for recording in list(&index["recordings"]) {
        let (file, expected) = (text(&recording["file"]), &recording["expected"]);
        let body = std::fs::read(folder.join(file)).unwrap();
        if recording["http_status"] != 200 {
            let status = recording["http_status"].to_string().parse().unwrap();
            check_failure(file, &Failure::refused(status, &HeaderMap::new(), &body), expected);
            continue;
        }
        let protocol = serde_json::from_value(recording["wire"].clone()).unwrap_or(Protocol::Anthropic);
        for chunks in splits(&body) {
            let (outcome, deltas) = read(protocol, text(&recording["content_type"]), chunks).await;
            let wanted = (text(&expected["text"]).to_owned(), text(&expected["reasoning_text"]).to_owned());
            assert_eq!(shown(&deltas), wanted, "{file}");
            match outcome {
                Ok(parsed) => {
                    assert_eq!(texts(&parsed.blocks), wanted, "{file}");
                    check_reply(file, protocol, &parsed, expected);
                }
                Err(failure) => check_failure(file, &failure, expected),
            }
        }
    }
}

fn splits(body: &[u8]) -> Vec<Vec<&[u8]>> {
    let at_random = |seed| {
        let (mut random, mut rest) = (StdRng::seed_from_u64(seed), body);
        std::iter::from_fn(|| rest.split_off(..random.random_range(1..200).min(rest.len()).max(1))).collect()
    };
    [vec![body], body.chunks(1).collect()].into_iter().chain((0..RANDOM_SPLITS).map(at_random)).collect()
}

fn check_reply(file: &str, protocol: Protocol, parsed: &Parsed, expected: &Value) {
    assert_eq!(expected["error"], Value::Null, "{file}");
    let wanted = list(&expected["tool_calls"]).iter().map(|call| {
        let arguments = if call["arguments_complete"] == true { "arguments" } else { "arguments_raw" };
        json!([call["id"], call["name"], call[arguments]])
    });
    assert_eq!(calls(&parsed.blocks), wanted.collect::<Value>(), "{file}");

    let ending = match text(&expected["stop_reason"]) {
        "max_tokens" | "length" | "incomplete:max_output_tokens" => Ending::CutOff,
        _ => Ending::Complete,
    };
    assert_eq!(parsed.stop, Stop::Ended(ending), "{file}");

    let mut kept = Vec::new();
    parsed.blocks.iter().flat_map(|block| &block.opaque).for_each(|opaque| find_tokens(opaque, &mut kept));
    kept.dedup();
    assert_eq!(kept, list(&expected["replay_tokens"]), "{file}");
    assert_eq!(parsed.usage, usage(protocol, &expected["usage"]), "{file}");
}

fn find_tokens(value: &Value, found: &mut Vec<Value>) {
    list(value).iter().for_each(|item| find_tokens(item, found));
    for (key, value) in value.as_object().into_iter().flatten() {
        match key.as_str() {
            "signature" | "thought_signature" | "encrypted_content" | "data" => found.push(value.clone()),
            _ => find_tokens(value, found),
        }
    }
}

fn usage(protocol: Protocol, usage: &Value) -> Usage {
    let at = |pointer: &str| usage.pointer(pointer).map_or(0, count);
    let (input, cached, output) = match protocol {
        Protocol::Anthropic => (at("/input_tokens"), at("/cache_read_input_tokens"), at("/output_tokens")),
        Protocol::OpenaiResponses => {
            let cached = at("/input_tokens_details/cached_tokens");
            (at("/input_tokens") - cached, cached, at("/output_tokens"))
        }
        Protocol::OpenaiChat => {
            let cached = at("/prompt_tokens_details/cached_tokens");
            (at("/prompt_tokens") - cached, cached, at("/total_tokens") - at("/prompt_tokens"))
        }
    };
    let cache_write_tokens = at("/cache_creation_input_tokens");
    Usage { input_tokens: input, output_tokens: output, cache_read_tokens: cached, cache_write_tokens }
}

fn check_failure(file: &str, failure: &Failure, expected: &Value) {
    let message = expected["error"]["message"].as_str().unwrap_or_else(|| panic!("{file}: {failure}"));
    assert!(failure.cause.contains(message), "{file}: {failure}");
    let kinds = [
        ("context-overflow", ModelErrorKind::ContextOverflow),
        ("thinking-binding", ModelErrorKind::ReasoningRejected),
        ("quota", ModelErrorKind::Quota),
        ("bad-key", ModelErrorKind::BadKey),
    ];
    let kind = kinds
        .iter()
        .find(|(name, _)| file.contains(name))
        .map_or(ModelErrorKind::Rejected, |(_, kind)| *kind);
    assert_eq!((failure.kind, failure.may_pass), (kind, false), "{file}");
}
