//! What the end-to-end tests and the benchmark share: a real bridge to talk to, and fake outside services.

// All of this is test code, in which a panic is the way to fail.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

pub mod backend;
pub mod bridge;
pub mod chat;
pub mod client;
pub mod clock;
pub mod engine;
pub mod extras;
pub mod git_server;
pub mod host_network;
pub mod postgres;
pub mod provider;
pub mod python;
pub mod services;
pub mod site;
pub mod terminal;

use std::time::Duration;

/// How long a test waits for something that should happen. It only ever bounds a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `check` holds.
pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

/// Runs the Docker client and returns what it printed.
pub fn docker(arguments: &[&str]) -> String {
    printed_by("docker", arguments)
}

/// Runs a program that must succeed.
pub fn printed_by(program: &str, arguments: &[&str]) -> String {
    let output = std::process::Command::new(program).args(arguments).output();
    let output =
        output.unwrap_or_else(|error| panic!("cannot run {program} ({error}): run the tests with tests/run"));
    assert!(output.status.success(), "{program} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Asserts that a text, or a JSON string, contains another.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $part:expr) => {{
        let (text, part) = (serde_json::json!($text), $part.to_string());
        let text = text.as_str().unwrap_or_else(|| panic!("not text: {text}"));
        assert!(text.contains(&part), "expected {part:?} in:\n{text}");
    }};
}

/// The opposite of [`assert_has`].
#[macro_export]
macro_rules! assert_lacks {
    ($text:expr, $part:expr) => {{
        let (text, part) = (serde_json::json!($text), $part.to_string());
        let text = text.as_str().unwrap_or_else(|| panic!("not text: {text}"));
        assert!(!text.contains(&part), "did not expect {part:?} in:\n{text}");
    }};
}
