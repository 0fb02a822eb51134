//! Approvals and questions on the command line, with a terminal and without.

use gangway_tests::bridge::{ADMIN_KEY, Bridge, Setup};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::terminal::Terminal;
use gangway_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::{Running, command, run, run_with};

const PROMPT: &str = "allow / always / deny / never:";

async fn start() -> (Provider, Bridge) {
    let provider = Provider::start().await;
    let bridge = provider.setup().agent("permissions = 'ask'").start().await;
    (provider, bridge)
}

fn chat(bridge: &Bridge, arguments: &[&str]) -> Terminal {
    Terminal::run(&bridge.install, &[&["chat", "--conversation", "c"], arguments].concat(), ADMIN_KEY)
}

fn question() -> Step {
    Step::call("ask_user", json!({"question": "Which\x1b[2J colour?", "choices": ["red", "blue"]}))
}

#[tokio::test]
async fn a_terminal_is_asked_and_only_what_is_typed_at_the_prompt_answers() {
    let (provider, mut bridge) = start().await;
    bridge.agent("me").upload("notes", "old\n").await;
    let write = Step::call("file_write", json!({"file_path": "notes", "content": "new\x1b[2J\n"}));
    provider.script([write, Step::shell("rm -rf build"), question(), question(), Step::text("Done.")]);
    let mut terminal = chat(&bridge, &["Go"]);
    let shown = terminal.press("allow\n").await.expect(PROMPT).await;
    for part in ["Approval needed: file_write notes", "\x1b[31m  │ -old", "\x1b[32m  │ +new"] {
        assert_has!(shown, part);
    }
    assert_lacks!(shown, "\x1b[2J");
    assert_has!(terminal.press("hm\n").await.expect(PROMPT).await, "Not taken");
    let shown = terminal.press("deny\n").await.expect(PROMPT).await;
    for part in ["Denied", "deletes whole folders", "would from now on deny: rm"] {
        assert_has!(shown, part);
    }
    assert_eq!(bridge.agent("me").download("notes").await, b"old\n");

    bridge.crash_and_restart().await;
    let shown = terminal.press("y\n").await.expect("own words:").await;
    assert!(shown.contains("exit 0") && shown.contains("2. blue") && !shown.contains("\x1b[2J"), "{shown}");
    terminal.press("2\n").await.expect("own words:").await;
    terminal.press("dark green\n").await.expect("Done.").await;
    terminal.assert_ends_restored_with(0).await;
    let results = provider.seen().pop().unwrap().results;
    assert_has!(results[2].content, "answered: blue");
    assert_has!(results[3].content, "answered: dark green");
}

#[tokio::test]
async fn a_prompt_ends_by_an_answer_elsewhere_the_clock_ctrl_c_or_ctrl_d() {
    let (provider, bridge) = start().await;
    let (agent, touch) = (bridge.agent("me"), || Step::shell("touch a"));
    provider.script([
        touch(),
        Step::text("One."),
        touch(),
        touch(),
        Step::text("Two."),
        touch(),
        Step::text("Three."),
    ]);
    provider.script([touch()]);
    let waiting = agent.conversation("c").say("Go").await;
    let mut terminal = chat(&bridge, &[]);
    assert_has!(terminal.expect(PROMPT).await, "terminal touch a");
    terminal.press("allo").await.expect("allo").await;
    run(&bridge.install, &["agents", "answer", "me", waiting["pending"][0]["id"].as_str().unwrap(), "deny"])
        .await
        .with(0);
    assert_has!(terminal.expect("> ").await, "One.");
    terminal.press("Next\n").await.expect(PROMPT).await;
    assert!(provider.seen()[2].user_texts.last().unwrap().lines().any(|line| line == "Next"));
    assert_has!(terminal.press("\x03").await.expect("> ").await, "Cancelled.");

    agent.configure(json!({"pending_seconds": 1})).await;
    terminal.press("Again\n").await.expect("Nobody answered in time").await;
    terminal.expect("> ").await;
    agent.configure(json!({"pending_seconds": null})).await;
    terminal.press("/auto\n").await.expect("auto> ").await;
    assert_lacks!(terminal.press("Unasked\n").await.expect("Three.").await, "Approval needed");
    terminal.expect("auto> ").await;
    terminal.press("/auto off\n").await.expect("is off").await;
    assert_lacks!(terminal.expect("> ").await, "auto");
    terminal.press("Last\n").await.expect(PROMPT).await;
    terminal.press("\x04").await.expect("--answer allow").await;
    terminal.assert_ends_restored_with(75).await;
}

#[tokio::test]
async fn with_no_terminal_chat_prints_the_commands_that_answer_and_fetch() {
    let (provider, bridge) = start().await;
    let install = &bridge.install;
    let paste = async |printed: &str, lead: &str| {
        let line = printed.lines().find(|line| line.contains(lead)).unwrap().split_once(": ").unwrap().1;
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", line]).current_dir(install.folder()).env_clear();
        Running::start(shell, "").end().await
    };
    provider.script([
        Step::shell("echo hi > \"it's  here\""),
        Step::calls([
            ("notify_user", json!({"text": "Half\x1b[2J way"})),
            ("send_file", json!({"file_path": "it's  here", "caption": "Yours"})),
        ]),
        question(),
        Step::shell("echo unasked"),
        Step::text("Done."),
    ]);
    let first = run(install, &["chat", "--conversation", "c", "Go"]).await.with(75);
    assert_has!(first.stderr, "chat --conversation c --answer allow");
    assert_eq!(run(install, &["chat", "--conversation", "c"]).await.with(75).stderr, first.stderr);
    let second = paste(&first.stderr, "To answer").await.with(75);
    assert_eq!(second.stdout, "Half way\n");
    assert_has!(second.stderr, "Yours");
    paste(&second.stderr, "To fetch it").await.with(0);
    assert_eq!(std::fs::read(install.folder().join("it's  here")).unwrap(), b"hi\n");
    assert_has!(paste(&first.stderr, "To answer").await.with(1).stderr, "needs no answer any more");

    run(install, &["chat", "--conversation", "c", "--answer", "1"]).await.with(75);
    assert_eq!(
        run(install, &["chat", "--conversation", "c", "--auto-approve"]).await.with(0).stdout,
        "Done.\n"
    );
    let late = run(install, &["chat", "--conversation", "c", "--answer", "allow"]).await.with(1);
    assert_has!(late.stderr, "nothing in this conversation waits");

    provider.script([Step::shell("touch a")]);
    bridge.agent("me").conversation("d").send(json!({"text": "Go", "author": "Another"})).await;
    assert_has!(run(install, &["chat", "--conversation", "d", "Hi"]).await.with(75).stderr, "queued behind");
}

#[tokio::test]
async fn exec_cp_and_shell_allow_their_own_requests_but_not_past_a_rule() {
    let bridge = Setup::default().agent("permissions = 'ask'").start().await;
    let (install, agent) = (&bridge.install, bridge.agent("me"));
    assert_eq!(run(install, &["exec", "echo once >> a; cat a"]).await.with(0).stdout, "once\n");
    let key = run(install, &["keys", "create", "me"]).await.with(0).stdout;
    let own = [("GANGWAY_API_KEY", key.trim())];
    for lines in [1, 5_000_000] {
        let input: String = (0..lines).map(|line| format!("{line}\n")).collect();
        Running::start(command(install, &["cp", "-", "me:piped"], &own), &input).end().await.with(0);
        assert!(agent.download("piped").await == input.as_bytes());
    }
    let mut terminal = Terminal::run(install, &["shell"], key.trim());
    terminal.expect("# ").await;
    terminal.press("exit 3\n").await;
    terminal.assert_ends_restored_with(3).await;

    let rules = json!([
        {"tool": "file_read", "match": "~/a", "decision": "ask"},
        {"tool": "terminal", "match": "rm *", "decision": "deny"},
        {"tool": "terminal", "match": "id *", "decision": "ask", "admin": true},
        {"tool": "file_write", "match": "~/a", "decision": "ask", "admin": true},
    ]);
    agent.configure(json!({"rules": rules})).await;
    for (arguments, why) in [
        (["exec", "rm", "a"], "denies it"),
        (["exec", "--", "id"], "only an admin"),
        (["cp", "-", "me:a"], "only an admin"),
    ] {
        assert_has!(run_with(install, &arguments, &own).await.with(1).stderr, why);
    }
    assert_eq!(run_with(install, &["cp", "me:a", "-"], &own).await.with(0).stdout, "once\n");
}
