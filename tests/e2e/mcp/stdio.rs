use std::process::Stdio;

use gangway_tests::bridge::{Install, Setup};
use gangway_tests::{PATIENCE, assert_has};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::{endless, initialize, shell, text, until_ended, until_running};

struct Relay {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Relay {
    fn start(install: &Install) -> Self {
        let mut command = Command::from(install.command(&["mcp", "--agent", "ann"]));
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    async fn send(&mut self, line: impl std::fmt::Display) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        let line = tokio::time::timeout(PATIENCE, self.output.next_line()).await.expect("no message came");
        serde_json::from_str(&line.unwrap().unwrap()).unwrap()
    }

    async fn ask(&mut self, line: impl std::fmt::Display) -> Value {
        self.send(line).await;
        self.next().await
    }
}

#[tokio::test]
async fn the_command_outlasts_a_restart_and_leaves_nothing_running() {
    let mut bridge = Setup::default().agent("max_timeout = 600").start().await;
    let mut relay = Relay::start(&bridge.install);
    assert_eq!(relay.ask(initialize("2025-06-18")).await["result"]["serverInfo"]["name"], "gangway");
    relay.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    assert_eq!(relay.ask("not JSON").await["error"]["code"], -32700);
    relay.process.stdin.as_mut().unwrap().write_all(b"{\"not UTF-8\": \"\xff\"}\n").await.unwrap();
    assert_eq!(relay.next().await["error"]["code"], -32700);

    relay.send(endless("lost")).await;
    until_running(&bridge.agent("ann"), "lost").await;
    bridge.stop(Signal::KILL);
    assert_has!(relay.next().await["error"]["message"], "check before you repeat it");

    let without_bridge = bridge.install.run(&["mcp"]).await;
    assert!(!without_bridge.status.success() && without_bridge.stdout.is_empty());
    assert_has!(String::from_utf8_lossy(&without_bridge.stderr), "gangway serve");

    bridge.start_again().await;
    assert_has!(text(&relay.ask(shell("echo $((6 * 7))")).await), "42");

    let ann = bridge.agent("ann");
    relay.send(endless("left")).await;
    until_running(&ann, "left").await;
    drop(relay.process.stdin.take());
    assert!(tokio::time::timeout(PATIENCE, relay.process.wait()).await.unwrap().unwrap().success());
    until_ended(&ann, "left").await;
}
