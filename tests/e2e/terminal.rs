//! The `terminal` tool.

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::{assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::isolation::{bridge_peak, reset_bridge_peak, runner_peak};

async fn run(agent: &Agent, command: &str) -> Value {
    agent.call("terminal", json!({"command": command})).await
}

async fn run_for(agent: &Agent, command: &str, timeout: u32) -> Value {
    agent.call("terminal", json!({"command": command, "timeout": timeout})).await
}

fn ending(result: &Value) -> (&str, Option<i64>, bool) {
    let details = &result["details"];
    (details["outcome"].as_str().unwrap(), details["exit_code"].as_i64(), result["is_error"] == true)
}

#[tokio::test]
async fn the_result_says_how_the_command_ended_with_its_output_so_far() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");

    let plain = run(&agent, "id -u; pwd").await;
    assert_eq!((content(&plain), ending(&plain)), ("0\n/root\n", ("exited", Some(0), false)));
    assert_eq!(content(&run(&agent, "true").await), "(no output)");

    let failed = run(&agent, "echo out; echo err >&2; exit 124").await;
    assert_eq!(content(&failed), "out\n[stderr]\nerr\n[Exit code 124.]");
    assert_eq!(ending(&failed), ("exited", Some(124), true));
    assert_eq!(
        (&failed["details"]["stdout"], &failed["details"]["stderr"]),
        (&json!("out\n"), &json!("err\n"))
    );

    let late = run_for(&agent, "echo step-one; sleep 99", 1).await;
    assert_eq!(ending(&late), ("timed_out", None, true));
    assert_has!(late["content"], "step-one\n[Timed out after 1 s");

    for crash in ["sh -c 'kill -SEGV $$'", "kill -SEGV $$"] {
        let crashed = run(&agent, crash).await;
        assert_eq!(ending(&crashed), ("signalled", Some(139), true), "{crashed}");
        assert_has!(crashed["content"], "SIGSEGV");
    }
    assert_eq!(ending(&run(&agent, "exit 139").await), ("exited", Some(139), true));

    assert_has!(
        run_for(&agent, "true", 9_999).await["content"],
        "`timeout` was lowered to its maximum of 120"
    );
    assert_has!(run(&agent, "mkdir x && rm -rf x").await["content"], "destructive: it deletes whole folders");
    assert_has!(run(&agent, "echo \0").await["content"], "cannot hold a NUL");
}

#[tokio::test]
async fn a_background_child_does_not_hold_the_call_and_lives_on_with_a_log() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let result = run(&agent, "(while :; do echo tick; sleep 0.2; done) & echo started").await;
    assert_eq!(ending(&result), ("exited", Some(0), false));
    assert_has!(result["content"], "started");
    let log = content(&result).rsplit_once("goes to ").unwrap().1.trim_end_matches(']');
    eventually("the child goes on printing", async || {
        run(&agent, &format!("[ $(grep -c tick {log}) -ge 5 ]")).await["is_error"] == false
    })
    .await;

    assert_eq!(content(&run(&agent, "sleep 60 >/dev/null 2>&1 & echo quiet").await), "quiet\n");
}

#[tokio::test]
async fn a_timeout_kills_every_process_even_if_it_ignores_term_or_has_its_own_group() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let result = run_for(
        &agent,
        "trap '' TERM; (sleep 77; touch late) & set -m; sleep 78 & timeout -s KILL 99 sleep 79 & sleep 80; touch late",
        1,
    )
    .await;
    assert_eq!(ending(&result), ("timed_out", None, true));
    assert_eq!(agent.shell("pgrep -c sleep; ls").await, "0\n");
}

#[tokio::test]
async fn nothing_waits_for_a_person_and_no_script_spoils_the_next() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    for (script, code, said) in [
        ("git init -q r && cd r && git commit --allow-empty", 1, "empty commit message"),
        ("read -p 'Name? ' n", 1, "Exit code 1"),
        ("set -eu; false; echo unreachable", 1, "Exit code 1"),
        ("cat <<END\nunfinished", 0, "unfinished"),
        ("echo 'unclosed", 2, "unexpected EOF"),
        ("true\nno-such-program", 127, "line 2: no-such-program: command not found"),
        ("trap 'echo bye' EXIT; exit 3", 3, "bye"),
        ("seq 500 | less | tail -n 1; tty || true", 0, "500\nnot a tty"),
        ("echo ok", 0, "ok"),
    ] {
        let result = run(&agent, script).await;
        assert_eq!(ending(&result), ("exited", Some(code), code != 0), "{script}: {result}");
        assert_has!(result["content"], said);
    }
    assert_eq!(run(&agent, "set -x; true").await["details"]["stderr"], "++ true\n");
    assert_eq!(agent.shell("ls /proc/self/fd").await, "0\n1\n2\n3\n");
}

#[tokio::test]
async fn a_script_is_not_an_argument() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let heredoc = format!("wc -c <<'END'\n{}\nEND", "it's $x ".repeat(25_000));
    assert_eq!(agent.shell(&heredoc).await, "200001\n");
    assert_eq!(agent.shell("pkill -f some-server-name; echo survived").await, "survived\n");
}

#[tokio::test]
async fn a_cd_lasts_for_its_conversation_until_the_folder_is_gone() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let (first, second) = (agent.conversation("first"), agent.conversation("second"));
    let said = async |arguments| content(&first.call("terminal", arguments).await).to_owned();

    said(json!({"command": "mkdir -p \"it's here\"/sub && cd \"it's here\" && X=1 && exit 1"})).await;
    assert_eq!(said(json!({"command": "pwd; echo ${X-unset}"})).await, "/root/it's here\nunset\n");
    assert_eq!(
        said(json!({"command": "pwd; cd /", "working_directory": "sub"})).await,
        "/root/it's here/sub\n"
    );
    assert_eq!(said(json!({"command": "pwd", "working_directory": "~"})).await, "/root\n");
    assert_has!(said(json!({"command": "pwd", "working_directory": "nowhere"})).await, "is not a folder");
    assert_eq!(content(&second.call("terminal", json!({"command": "pwd"})).await), "/root\n");
    assert_eq!(agent.shell("cd /tmp").await + &agent.shell("pwd").await, "/root\n");

    agent.stop_sandbox().await;
    assert!(said(json!({"command": "pwd"})).await.starts_with("/root/it's here\n"));

    said(json!({"command": "mkdir gone && cd gone && rmdir ../gone"})).await;
    let fallen_back = said(json!({"command": "pwd"})).await;
    assert_eq!(
        fallen_back,
        "/root\n[The working directory /root/it's here/gone is gone, so this ran in /root.]"
    );
    assert_eq!(said(json!({"command": "pwd"})).await, "/root\n");
}

#[tokio::test]
async fn output_is_clean_text() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a").conversation("stored");
    let said =
        async |command: &str| content(&agent.call("terminal", json!({"command": command})).await).to_owned();
    assert_eq!(said(r"printf '\xe6\x97'; sleep 0.3; printf '\xa5\0\xff\n'").await, "日\u{fffd}\u{fffd}\n");
    assert_eq!(
        said(r"for i in $(seq 3000); do printf '\r\e[32m%s of 3000\e[0m' $i; done; printf '\rFAILED\n'")
            .await,
        "FAILED\n"
    );
    assert_eq!(said("printf é | wc -m").await, "1\n");
}

#[tokio::test]
async fn long_output_keeps_its_head_and_tail_and_names_a_file_with_the_rest() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let result = run(&agent, "seq 6000; echo the-only-error; seq 6001 12000; seq 9000 >&2; exit 1").await;
    assert!(result["truncated"] == true && (19_000..=20_000).contains(&content(&result).len()));
    assert!(content(&result).starts_with("1\n2\n") && content(&result).ends_with("9000\n[Exit code 1.]"));
    assert_has!(result["content"], "12000\n[stderr]\n1\n");
    assert_lacks!(result["content"], "the-only-error");
    let file = result["details"]["stdout_file"].as_str().unwrap();
    assert_has!(result["content"], format!("the whole is in {file}]"));
    assert_eq!(
        agent.shell(&format!("grep -n error {file}; wc -l <{file}")).await,
        "6001:the-only-error\n12001\n"
    );

    for prefix in ["", "a", "ab"] {
        let wide = run(&agent, &format!("echo {prefix}{}", "語".repeat(7_000))).await;
        assert!(wide["truncated"] == true && content(&wide).len() <= 20_000);
        assert_lacks!(wide["content"], "\u{fffd}");
    }
    let exact = run(&agent, "head -c 20000 /dev/zero | tr '\\0' x").await;
    assert!(exact["truncated"] == false && content(&exact).len() == 20_000);
}

#[tokio::test]
async fn a_flood_costs_no_memory_and_does_not_starve_the_timeout() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let conversation = agent.conversation("watched");
    let _stalled_client = conversation.follow(0).await;
    agent.shell("true").await;
    reset_bridge_peak(&bridge);
    let before = bridge_peak(&bridge);

    let result = conversation.call("terminal", json!({"command": "seq 1 400000000", "timeout": 120})).await;
    assert_eq!(ending(&result), ("exited", Some(0), false));
    assert!(content(&result).len() <= 20_000 && content(&result).ends_with("399999999\n400000000\n"));
    assert_has!(result["content"], "3.9 GB in all; the first 16.0 MB is in /var/tmp/gangway/");

    assert_eq!(ending(&run_for(&agent, "yes", 1).await), ("timed_out", None, true));
    let after = bridge_peak(&bridge);
    assert!(after < before + 16_000, "the bridge grew from {before} to {after} KB");
    assert!(runner_peak(&agent).await < 64_000);
}

#[tokio::test]
async fn running_out_of_memory_is_named_and_spares_the_runner() {
    let bridge = Setup::default().agent("memory_mb = 128").start().await;
    let agent = bridge.agent("a");
    let result = run(&agent, "python3 -c \"b = b'x' * 10**9\"").await;
    assert_eq!(ending(&result), ("out_of_memory", Some(137), true));
    assert_has!(result["content"], "limit of 128 MB (the `memory_mb` setting)");
    assert_eq!(agent.shell("cat /proc/self/oom_score_adj").await, "1000\n");
}
