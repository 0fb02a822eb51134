//! Python with the official `openai`, `anthropic` and `mcp` packages, which `tests/run` installs.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::PATIENCE;
use crate::bridge::{ADMIN_KEY, Bridge, binary};
use crate::extras::cache;

/// The fenced Python examples of a page, such as `docs/mcp.md`, in order.
pub fn examples(page: &str) -> Vec<String> {
    let text = read(page);
    let fenced = text.split("\n```python\n").skip(1);
    fenced.map(|rest| rest.split_once("\n```").expect("a fence is not closed").0.to_owned()).collect()
}

/// A file of the checkout.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

/// Runs a program that must succeed, and returns what it printed. It finds `gangway` on its path, and the bridge in
/// `GANGWAY_URL` and `GANGWAY_API_KEY`. A vendor's SDK reaches nothing unless `environment` gives it a base URL.
pub async fn run(bridge: &Bridge, code: &str, environment: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut python = Command::new(interpreter());
    python
        .args(["-c", code])
        .current_dir(folder.path())
        .env_clear()
        .env("PATH", binary().parent().unwrap())
        .env("HOME", folder.path())
        .env("GANGWAY_URL", &bridge.client.url)
        .env("GANGWAY_API_KEY", ADMIN_KEY)
        .envs(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"].map(|name| (name, "http://127.0.0.1:1")))
        .envs(environment.iter().copied())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(2 * PATIENCE, python.output()).await.expect("Python hangs").unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "Python failed:\n{printed}\n{errors}");
    printed.into_owned()
}

pub fn interpreter() -> PathBuf {
    let python = cache().join("gangway/sdks/bin/python");
    assert!(python.exists(), "{} is missing: run the tests with tests/run", python.display());
    python
}
