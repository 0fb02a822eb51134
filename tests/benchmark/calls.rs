//! A `terminal` call through the HTTP API, beside other ways to run the same command.

use std::process::Command;

use gangway_tests::bridge::Bridge;
use gangway_tests::client::content;
use serde_json::json;

use crate::peers::ShellServer;
use crate::race::{Pace, Way, fresh_word, race};

/// Each prints its argument: a builtin, and a program that the shell has to start.
const COMMANDS: [&str; 2] = ["echo", "/bin/echo"];

pub async fn measure(samples: usize) {
    let (bridge, swe_rex, open_terminal) =
        tokio::join!(Bridge::start(), ShellServer::swe_rex(), ShellServer::open_terminal());
    let agent = &bridge.agent("calls");
    for (pace, words) in [(Pace::OF_A_MODEL, "paced as by a model"), (Pace::BACK_TO_BACK, "back to back")] {
        for command in COMMANDS {
            let ways = [
                echoing("Local `bash -c`", command, async |script| run_locally(&script)),
                echoing("SWE-ReX", command, |script| swe_rex.run_as_swe_rex(script)),
                echoing("Open Terminal", command, |script| open_terminal.run_as_open_terminal(script)),
                echoing("Gangway", command, |script| async move { agent.shell(&script).await }),
                echoing("Gangway, in a conversation's log", command, |script| async move {
                    content(&agent.conversation("c").call("terminal", json!({"command": script})).await)
                        .to_owned()
                }),
            ];
            race(&format!("`{command}`, {words}"), &ways, pace, samples).await;
        }
    }
}

fn echoing<'a, F>(name: &'static str, command: &'static str, run: impl Fn(String) -> F + 'a) -> Way<'a>
where
    F: Future<Output = String> + 'a,
{
    Way::new(name, move || {
        let word = fresh_word();
        let running = run(format!("{command} {word}"));
        async move { assert_eq!(running.await, format!("{word}\n"), "{name} printed the wrong thing") }
    })
}

fn run_locally(script: &str) -> String {
    // Cargo adds its own folders to the library path, which slows the start of every program.
    let output =
        Command::new("/bin/bash").args(["-c", script]).env_remove("LD_LIBRARY_PATH").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}
