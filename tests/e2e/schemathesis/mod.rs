//! Schemathesis makes up requests from the OpenAPI document, and holds the replies to it.

use std::path::PathBuf;

use gangway_tests::bridge::{ADMIN_KEY, Bridge};
use gangway_tests::engine::{Answer, EngineProxy};
use gangway_tests::provider::{Provider, Step};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

const CHECKS: &str =
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";

/// Set it to a number of requests for each operation, such as 200, for a deep run with a new seed.
const DEPTH_VARIABLE: &str = "GANGWAY_FUZZ_EXAMPLES";

#[tokio::test(flavor = "multi_thread")]
async fn schemathesis_finds_no_server_error_and_no_reply_that_breaks_its_schema() {
    let (provider, engine) = (Provider::start().await, EngineProxy::start());
    provider.answer_with(|_| Step::text("Done."));
    // The hooks keep made-up images from being used. Should they fail at that, the request fails too.
    engine.answer_with(|line, _| {
        if line.contains("/images/create") { Answer::refusal("no pulls") } else { Answer::Pass }
    });
    let bridge = engine.before(provider.setup()).start().await;
    let known = furnish(&bridge, &provider).await;

    let depth = std::env::var(DEPTH_VARIABLE).ok();
    let effort = match &depth {
        Some(examples) => vec!["--phases=coverage,fuzzing", "--max-examples", examples],
        None => vec!["--phases=fuzzing", "--max-examples=10", "--seed=1"],
    };
    let output = Command::new(program())
        .args(["run", &format!("{}/openapi.json", bridge.client.url), "--checks", CHECKS])
        .args(["--header", &format!("Authorization: Bearer {ADMIN_KEY}")])
        .args(["--no-shrink", "--no-color", "--generation-database=none", "--suppress-health-check=all"])
        .args(["--max-redirects=0", "--request-timeout=120", "--continue-on-failure", "--warnings=off"])
        .args(effort)
        .current_dir(bridge.install.folder())
        .env_clear()
        .envs([("PYTHONUTF8", "1"), ("PYTHONHASHSEED", "0"), ("PYTHONDONTWRITEBYTECODE", "1")])
        .env("SCHEMATHESIS_HOOKS", concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/schemathesis/hooks.py"))
        .env("KNOWN_VALUES", known.to_string())
        .kill_on_drop(true)
        .output()
        .await
        .expect("Schemathesis is missing: tests/run installs it");
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "Schemathesis found the faults above");

    let worker = bridge.client.get("/v1/agents/worker").await;
    assert_eq!((&worker["overrides"], &worker["egress_allow"]), (&furnished_settings(), &json!([])));
    assert_eq!(bridge.agent("configured").sandbox().await["state"], "none");
    assert!(provider.count() > 3, "no made-up message reached the model");
}

fn furnished_settings() -> Value {
    json!({"rules": [{"tool": "file_write", "match": "asked", "decision": "ask"}]})
}

/// Gives the lists something to list, and returns the values that lead to it.
async fn furnish(bridge: &Bridge, provider: &Provider) -> Value {
    let worker = bridge.agent("worker");
    worker.configure(furnished_settings()).await;
    bridge.agent("configured").configure(json!({})).await;
    provider.script([
        Step::calls([
            ("terminal", json!({"command": "echo hello | tee a.txt picture.png; curl -s refused.test"})),
            ("send_file", json!({"file_path": "a.txt"})),
        ]),
        Step::text("Done."),
        Step::call("file_write", json!({"file_path": "asked", "content": "a"})),
    ]);
    let turn = worker.conversation("main").say("Work.").await;
    let waiting = worker.conversation("waiting").say("Write.").await;
    let link = bridge.client.post("/v1/agents/worker/links", json!({"path": "a.txt"})).await;
    bridge.client.ok(Method::PUT, "/v1/agents/worker/memories/note", json!({"content": "A note."})).await;
    let task = bridge.client.post("/v1/agents/worker/tasks", json!({"title": "A task."})).await;
    let job = json!({"prompt": "Work.", "schedule": "0 0 1 1 *"});
    let job = bridge.client.post("/v1/agents/worker/schedules", job).await;
    json!({
        "*": {
            "conversation": ["main"],
            "turn": [turn["id"]],
            "path": ["a.txt", "picture.png", "/root"],
            "name": ["note"],
        },
        "get_task": {"id": [task["id"]]},
        "patch_task": {"id": [task["id"]]},
        "add_schedule": {"schedule": ["0 0 1 1 *"]},
        "get_schedule": {"id": [job["id"]]},
        "patch_schedule": {"id": [job["id"]]},
        "list_events": {"conversation": ["main", "waiting"]},
        "answer_pending": {"id": [waiting["pending"][0]["id"]]},
        "call_tool": {"name": ["file_list", "file_read", "preview", "tool_search"]},
        "create_chat_completion": {
            "model": ["gangway", "gangway:plain"],
            "messages": [[{"role": "user", "content": "Hello."}]],
        },
        "get_model": {"model": ["gangway"]},
        "send_mcp_message": {"method": ["initialize", "ping", "tools/list", "tools/call"]},
        "put_secret": {"name": ["TOKEN"]},
        "open_link": {"token": [link["url"].as_str().unwrap().split_once("token=").unwrap().1]},
    })
}

fn program() -> PathBuf {
    gangway_tests::extras::cache().join("gangway/schemathesis/bin/schemathesis")
}
