//! `gangway agents`, `keys` and `secrets`.

use std::io::{Seek, Write};

use gangway_tests::bridge::Bridge;
use gangway_tests::client::Client;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::terminal::Terminal;
use gangway_tests::{assert_has, assert_lacks};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

/// Standard output if the command succeeds, and standard error if it fails.
async fn run_with_input(bridge: &Bridge, line: &str, input: &str) -> Result<String, String> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
    let command = bridge.install.command(&line.split(' ').collect::<Vec<_>>());
    let output = tokio::process::Command::from(command).stdin(stdin).output().await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
}

async fn run(bridge: &Bridge, line: &str) -> String {
    run_with_input(bridge, line, "").await.unwrap()
}

async fn refusal(bridge: &Bridge, line: &str) -> String {
    run_with_input(bridge, line, "").await.unwrap_err()
}

async fn json(bridge: &Bridge, line: &str) -> Value {
    serde_json::from_str(&run(bridge, &format!("{line} --json")).await).unwrap()
}

#[tokio::test]
async fn agents_are_made_changed_inspected_and_deleted() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    assert_eq!(json(&bridge, "agents list").await, json!({"data": []}));
    run(&bridge, "agents create a max_rounds=7 instructions=42 egress_deny=a.test,b.test").await;
    let changed = json(&bridge, "agents set a max_rounds=null").await;
    assert_eq!(changed["overrides"], json!({"instructions": "42", "egress_deny": ["a.test", "b.test"]}));
    for (line, why) in [
        ("agents create a", "already"),
        ("agents set b max_rounds=1", "gangway agents create b"),
        ("agents set a max_round=1", "max_round"),
        ("agents set a max_rounds=0", "out of range"),
        ("agents set a max_rounds", "NAME=VALUE"),
        ("agents delete a", "--yes"),
    ] {
        assert_has!(refusal(&bridge, line).await, why);
    }
    assert_has!(run(&bridge, "agents list").await, "Z  instructions=42 egress_deny=a.test,b.test\n");

    provider.script([Step::shell("touch note # \x1b[2J"), Step::text("Done.")]);
    bridge.agent("a").conversation("c").say("Go").await;
    assert_has!(run(&bridge, "agents audit a").await, "terminal  ok       command=touch note # timeout");
    let ledger = json(&bridge, "agents usage a").await;
    let input: u64 =
        ledger["data"].as_array().unwrap().iter().map(|line| line["input_tokens"].as_u64().unwrap()).sum();
    assert!(input > 0);
    assert_has!(run(&bridge, "agents usage").await, format!("  {input}  "));
    run(&bridge, "agents stop a").await;
    let shown = run(&bridge, "agents show a").await.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["Sandbox: stopped.", "instructions agent 42", "max_rounds default 25"] {
        assert_has!(shown, part);
    }
    run(&bridge, "agents reset a").await;
    bridge.agent("a").shell("test -e note").await;
    run(&bridge, "agents reset a --wipe").await;
    bridge.agent("a").shell("test ! -e note").await;
    run(&bridge, "agents delete a --yes").await;

    for number in 0..1_001 {
        bridge.agent(&format!("user-{number:04}")).configure(json!({})).await;
    }
    assert_eq!(json(&bridge, "agents list").await["data"][1_000]["id"], "user-1000");
    assert_eq!(run(&bridge, "agents list").await.lines().count(), 1_002);
}

#[tokio::test]
async fn approvals_and_questions_are_listed_answered_and_forgotten() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    run(&bridge, "agents create a").await;
    let set = r#"agents set a permissions=ask rules=[{"tool":"terminal","match":"rm*","decision":"deny"}]"#;
    let changed = json(&bridge, set).await;
    assert_eq!((&changed["permissions"], &changed["rules"][0]["match"]), (&json!("ask"), &json!("rm*")));
    assert_has!(refusal(&bridge, "agents set a rules=[{tool='terminal'}]").await, "write it as JSON");

    provider.script([
        Step::shell("touch a"),
        Step::call("ask_user", json!({"question": "Why?"})),
        Step::text("Oh."),
    ]);
    let chat = bridge.agent("a").conversation("c");
    let turn = chat.say("Go").await;
    let id = turn["pending"][0]["id"].as_str().unwrap();
    let listed = run(&bridge, "agents pending a").await;
    assert!(listed.contains(id) && listed.ends_with("terminal touch a\n"), "{listed}");
    assert_has!(
        refusal(&bridge, &format!("agents answer a {id} perhaps")).await,
        "allow, always, deny or never"
    );
    assert_eq!(run(&bridge, &format!("agents answer a {id} never")).await, "terminal touch a: denied.\n");
    assert_has!(refusal(&bridge, &format!("agents answer a {id} allow")).await, "waits for no answer");
    chat.wait(&turn).await;
    let question = json(&bridge, "agents pending a").await["data"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(
        json(&bridge, &format!("agents answer a {question} never mind")).await["answer"],
        "never mind"
    );
    assert_has!(run(&bridge, "agents audit a").await, "approval  denied   never by admin: terminal touch a");

    assert_has!(run(&bridge, "agents rules a").await, "terminal  touch *");
    let rule = json(&bridge, "agents rules a").await["data"][0]["id"].as_str().unwrap().to_owned();
    run(&bridge, &format!("agents forget a {rule}")).await;
    assert_has!(refusal(&bridge, &format!("agents forget a {rule}")).await, rule);
    assert_eq!(json(&bridge, "agents rules a").await, json!({"data": []}));
}

#[tokio::test]
async fn keys_work_until_revoked_and_secrets_are_never_shown() {
    let bridge = Bridge::start().await;
    run(&bridge, "agents create a").await;
    let key = run(&bridge, "keys create a --expires-in 3600").await;
    let client = Client::new(&bridge.client.url, key.trim());
    client.get("/v1/agents/a").await;
    let listed = json(&bridge, "keys list a").await["data"][0].clone();
    assert!(listed["expires_at"].is_string());
    assert_lacks!(refusal(&bridge, &format!("keys revoke a {}", key.trim())).await, key.trim());
    run(&bridge, &format!("keys revoke a {}", listed["id"].as_str().unwrap())).await;
    assert_eq!(client.send(Method::GET, "/v1/agents/a", Value::Null).await.0, StatusCode::UNAUTHORIZED);

    for line in ["secrets set a TOKEN hunter22", "secrets set a TOKEN=hunter22", "secrets set a TOKEN"] {
        let refusal = refusal(&bridge, line).await;
        assert!(refusal.contains("pipe") && !refusal.contains("hunter22"), "{refusal}");
    }
    run_with_input(&bridge, "secrets set a PIPED --env", "two\nlines\n").await.unwrap();

    // With no key given, it takes the one in the data folder.
    let mut terminal = Terminal::run(&bridge.install, &["secrets", "set", "a", "TYPED", "--env"], "");
    terminal.expect("(not shown): ").await;
    let shown = terminal.press("hunter22\n").await.expect("Set TYPED.").await;
    assert_lacks!(shown, "hunter22");
    terminal.assert_ends_restored_with(0).await;

    assert_eq!(bridge.agent("a").shell("echo ${#PIPED} ${#TYPED}").await, "9 8\n");
    run(&bridge, "secrets delete a PIPED").await;
    let listed = run(&bridge, "secrets list a").await;
    assert!(listed.starts_with("NAME   ENV   UPDATED               HOSTS\nTYPED  true  "), "{listed}");
}
