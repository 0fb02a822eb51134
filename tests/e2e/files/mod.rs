//! The file tools, and files in and out.

pub mod documents;
mod listing;
mod reading;
mod transfer;
mod writing;

use gangway_tests::assert_has;
use gangway_tests::client::{Agent, content};
use serde_json::{Value, json};

const MAX_RESULT_BYTES: usize = 20_000;

async fn read(agent: &Agent, path: &str) -> Value {
    succeeded(agent.call("file_read", json!({"file_path": path})).await)
}

#[track_caller]
pub fn succeeded(result: Value) -> Value {
    assert_eq!(result["is_error"], false, "{}", content(&result));
    result
}

#[track_caller]
pub fn assert_refused(result: &Value, reason: &str) {
    assert_eq!(result["is_error"], true, "{}", content(result));
    assert_has!(content(result), reason);
}

/// Calls a tool again as each result's notice says, like a model that sees nothing else, and returns the results.
pub async fn follow_notices(agent: &Agent, tool: &str, mut arguments: Value) -> Vec<Value> {
    let mut results = Vec::new();
    loop {
        let result = succeeded(agent.call(tool, arguments.clone()).await);
        assert!(content(&result).len() <= MAX_RESULT_BYTES && results.len() < 100);
        let way_on = content(&result).lines().find_map(|line| line.split_once("; continue with "));
        let way_on = way_on.map(|(_, way_on)| way_on.trim_end_matches(']').to_owned());
        assert_eq!(result["truncated"], way_on.is_some());
        results.push(result);
        let Some(way_on) = way_on else { return results };
        for (name, value) in way_on.split(' ').filter_map(|argument| argument.split_once('=')) {
            arguments[name] = serde_json::from_str(value).unwrap();
        }
    }
}

pub fn utf_16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}
