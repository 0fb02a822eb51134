//! The web console: in real Chromium, its scripts by themselves, and the routes that it needs.

mod routes;

use std::path::{Path, PathBuf};

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use gangway_tests::bridge::ADMIN_KEY;
use gangway_tests::extras::cache;
use gangway_tests::provider::{MODELS, Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{PATIENCE, assert_has, assert_lacks};
use serde_json::{Value, json};
use tokio::process::Command;

/// It would run if it were ever taken for HTML. It has no `/`, so that a file can be named so.
const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[tokio::test]
async fn people_work_with_an_agent_in_chromium() {
    let site = Site::serve(Router::new().route("/", get(Html("<h1>Tide tables</h1>")))).await;
    let provider = Provider::start().await;
    let bridge = provider.setup().route("site.test:80", site.address).start().await;
    let report = format!("{MARKUP}.txt");
    let command =
        format!("echo low tide >'{report}'; echo 'printed {MARKUP}'; until [ -e go ]; do sleep 0.1; done");
    let answer = format!(
        "## Done\n\nIt says {MARKUP} and **more**.\n\n| Tide | Time |\n|---|--:|\n| low | 6 |\n\n\
         [run](javascript:alert(1)) ![chart](http://127.0.0.1:1/chart.png)\n\n```html\n{MARKUP}\n```"
    );
    let on_demand =
        |name: &str, arguments: Value| Step::call("tool_call", json!({"name": name, "arguments": arguments}));
    let tasks = json!([{"title": "Sound", "label": "Sounding"}, {"title": MARKUP}]);
    // In the order in which browser.py asks for them.
    provider.script([
        Step::shell(&command),
        Step::call("file_edit", json!({"file_path": report, "old_string": "low", "new_string": "high"})),
        Step::call("web_screenshot", json!({"url": "http://site.test/"})),
        Step::call("ask_user", json!({"question": "Which harbour?", "choices": ["Brest", "Cork"]})),
        Step::call("send_file", json!({"file_path": report})),
        Step::text(answer),
        Step::stall_after("Half of a **thought"),
        Step::error(401, "the key is wrong"),
        on_demand("task", json!({"action": "create", "tasks": tasks})),
        on_demand("task", json!({"action": "update", "id": "1", "status": "in_progress"})),
        on_demand("plan", json!({"action": "enter", "plan": format!("# Dredge\n\n1. Dig {MARKUP}")})),
        Step::text("Submitted."),
        on_demand("subagent", json!({"task": "Sound the channel"})),
        Step::shell("until [ -e sounded ]; do sleep 0.1; done"),
        Step::text("Six metres."),
        on_demand("task", json!({"action": "update", "id": "1", "status": "completed"})),
        Step::text("Dredged."),
        Step::text("The tide is out."),
        Step::text(json!({"depth": MARKUP}).to_string()),
        Step::shell("echo unasked"),
        Step::shell("touch guarded"),
        Step::text("Left alone."),
        Step::text("Still here."),
    ]);

    let mut browser = Command::new(environment().join("bin/python"));
    browser.arg("-B").arg(here().join("browser.py")).args([&bridge.client.url, ADMIN_KEY, MARKUP]);
    let _still = gangway_tests::host_network::keep_still().await;
    succeeds(browser).await;

    let seen = provider.seen();
    assert_has!(seen[0].system, "The tide tables are in /srv.");
    assert_has!(seen[0].user_texts[0], format!("{MARKUP}.csv"));
    assert_has!(seen[4].results.last().unwrap().content, "Cork");
    assert_lacks!(seen[6].user_texts.concat(), "Never mind");
    assert_has!(seen[8].system, "harbour (user): Brest");
    assert_has!(seen[8].user_texts[0], "Dredge the channel twice.");
    assert!(MODELS[0].ends_with(&seen[5].model) && MODELS[1].ends_with(&seen[6].model));
}

#[tokio::test]
async fn its_parsers_pass_their_own_tests() {
    // Playwright's package brings a Node.js.
    let find = "import playwright; print(playwright.__path__[0], end='/driver/node')";
    let mut python = Command::new(environment().join("bin/python"));
    python.args(["-c", find]);
    let mut node = Command::new(succeeds(python).await);
    node.arg(here().join("parsers.test.mjs"));
    tokio::time::timeout(PATIENCE, succeeds(node)).await.expect("a parser is stuck");
}

fn here() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/console")
}

/// The Python environment that has Playwright.
fn environment() -> PathBuf {
    let folder = cache().join("gangway/playwright");
    assert!(folder.is_dir(), "{} is missing: run the tests with tests/run", folder.display());
    folder
}

/// Returns what it printed.
async fn succeeds(mut command: Command) -> String {
    let output = command.kill_on_drop(true).output().await.unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{printed}{errors}");
    printed.into_owned()
}
