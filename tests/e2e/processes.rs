//! `terminal`'s `background` and `pwsh`, and the `process` tool.

use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, content};
use gangway_tests::extras::Extra;
use gangway_tests::{assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

struct Process<'a> {
    agent: &'a Agent,
    id: String,
    first: Value,
}

impl<'a> Process<'a> {
    async fn start(agent: &'a Agent, command: &str) -> Self {
        Self::start_in(agent, "bash", command).await
    }

    async fn start_in(agent: &'a Agent, shell: &str, command: &str) -> Self {
        let first =
            agent.call("terminal", json!({"command": command, "background": true, "shell": shell})).await;
        let id = first["details"]["id"].as_str().unwrap_or_else(|| panic!("{first}")).to_owned();
        assert_has!(first["content"], id);
        Self { agent, id, first }
    }

    async fn act(&self, action: &str, mut arguments: Value) -> Value {
        (arguments["action"], arguments["id"]) = (json!(action), json!(self.id));
        self.agent.call("process", arguments).await
    }

    async fn wait_for(&self, pattern: &str) -> Value {
        let result = self.act("wait", json!({"until": pattern, "timeout": 120})).await;
        assert_eq!(
            (&result["details"]["wait_ended_by"], &result["is_error"]),
            (&json!("match"), &json!(false)),
            "{result}"
        );
        result
    }

    /// Lets a script past a [`gate`], and waits until it has reached the next or its end.
    async fn open(&self, gate: &str) {
        self.agent.shell(&format!("touch {gate}; until [ -e {gate}.done ]; do sleep 0.02; done")).await;
    }
}

/// Runs `script` when the test says so, and not before.
fn gate(name: &str, script: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.02; done; {script}; touch {name}.done\n")
}

fn output(result: &Value) -> &str {
    result["details"]["output"].as_str().unwrap_or_else(|| panic!("{result}"))
}

fn state(result: &Value) -> (&str, Option<i64>) {
    let process = &result["details"]["processes"][0];
    (process["outcome"].as_str().unwrap(), process["exit_code"].as_i64())
}

#[tokio::test]
async fn output_is_given_once_and_a_wait_finds_it_wherever_it_is() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let script = [
        gate("a", r"printf '\e[32mone\e[0m\n10%%\rtwo\n'; printf 'rea' >&2"),
        gate("b", "printf 'dy on 80'"),
        gate("c", "echo; seq 200000; echo needle; seq 200000; echo last"),
        gate("d", "echo bye"),
        "exit 3".to_owned(),
    ];
    let process = Process::start(&agent, &script.concat()).await;
    assert_eq!(
        (&process.first["details"]["outcome"], &process.first["is_error"]),
        (&json!("running"), &json!(false))
    );

    process.open("a").await;
    assert_eq!(output(&process.act("read", json!({})).await), "one\ntwo\nrea");
    assert_has!(process.act("read", json!({})).await["content"], "(no new output)");
    let (ready, ()) = tokio::join!(process.wait_for(r"^ready on \d+"), process.open("b"));
    assert_eq!((output(&ready), state(&ready)), ("dy on 80", ("running", None)));
    assert_has!(ready["content"], "[Matched: ready on 80]");
    let again = process.act("wait", json!({"until": "ready", "timeout": 1})).await;
    assert_eq!((&again["details"]["wait_ended_by"], &again["is_error"]), (&json!("timeout"), &json!(true)));

    process.open("c").await;
    let flood = process.wait_for("^needle$").await;
    assert!(output(&flood).starts_with("\n1\n2\n") && output(&flood).ends_with("200000\nlast\n"));
    assert!(flood["truncated"] == true && content(&flood).len() <= 20_000);
    let log = flood["details"]["processes"][0]["log_file"].as_str().unwrap();
    assert_has!(flood["content"], format!("the whole is in {log}"));
    assert_eq!(agent.shell(&format!("wc -l <{log}")).await, "400005\n");

    process.open("d").await;
    let end = process.act("wait", json!({"until": "never"})).await;
    assert_eq!(
        (output(&end), state(&end), &end["details"]["wait_ended_by"]),
        ("bye\n", ("exited", Some(3)), &json!("exit"))
    );

    for (action, arguments, reason) in [
        ("wait", json!({"until": "("}), "not a valid regex"),
        ("read", json!({"until": "x"}), "goes with the action `wait`"),
        ("write", json!({"input": "x\n"}), "has ended. Exit code 3."),
        ("kill", json!({}), "already ended"),
    ] {
        assert_has!(process.act(action, arguments).await["content"], reason);
    }
    let endless = Process::start(&agent, "yes").await;
    let late = endless.act("wait", json!({"until": "n", "timeout": 1, "kill": true})).await;
    assert_eq!((state(&late), &late["details"]["wait_ended_by"]), (("cancelled", None), &json!("timeout")));
}

#[tokio::test]
async fn a_ready_line_that_came_with_the_start_ends_one_wait() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let server = Process::start(&agent, "echo ready on 80; sleep 999").await;
    assert_has!(server.wait_for("^ready").await["content"], "ready on 80");
    let again = server.act("wait", json!({"until": "^ready", "timeout": 1})).await;
    assert_eq!(again["details"]["wait_ended_by"], "timeout");
}

#[tokio::test]
async fn a_process_takes_input_is_killed_whole_and_is_forgotten_by_a_restart() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");

    let sorter = Process::start(&agent, "sort >sorted").await;
    sorter.act("write", json!({"input": "é $(b)\n"})).await;
    sorter.act("write", json!({"input": "a\n", "close_input": true})).await;
    assert_eq!(state(&sorter.act("wait", json!({})).await), ("exited", Some(0)));
    assert_eq!(agent.shell("cat sorted").await, "a\né $(b)\n");

    // Only a machine that stalls needs a second try.
    eventually("a command that fails at once is reported so", async || {
        let first = Process::start(&agent, "no-such-program").await.first;
        first["details"]["exit_code"] == 127
            && first["is_error"] == true
            && content(&first).contains("not found")
    })
    .await;

    let parent = Process::start(&agent, "trap '' TERM; timeout 999 sleep 777 & sleep 777 &").await;
    assert_has!(
        parent.act("wait", json!({})).await["content"],
        "Exit code 0. Processes that it started are still"
    );
    agent.configure(json!({"permissions": "read-only"})).await;
    assert_has!(
        agent.call("process", json!({"action": "list"})).await["content"],
        format!("{}: `trap", parent.id)
    );
    assert_has!(parent.act("wait", json!({"kill": true})).await["content"], "read-only");
    agent.configure(json!({"permissions": "sandbox"})).await;
    assert_has!(parent.act("kill", json!({})).await["content"], "Killed.");
    assert_lacks!(agent.shell("ps -e -o args").await, "777");

    let sleepers = futures::future::join_all((0..16).map(|_| Process::start(&agent, "sleep 999"))).await;
    assert_has!(
        agent.call("terminal", json!({"command": "true", "background": true})).await["content"],
        "the limit"
    );
    assert_has!(
        sleepers[0].act("write", json!({"input": "x".repeat(2_000_000)})).await["content"],
        "does not read"
    );

    agent.stop_sandbox().await;
    Process::start(&agent, "sleep 999").await;
    assert_has!(sorter.act("read", json!({})).await["content"], "There is no process");
}

#[tokio::test]
async fn powershell_behaves_as_bash_does() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let chat = agent.conversation("c");
    let run = async |script: &str| {
        chat.call("terminal", json!({"command": script, "shell": "pwsh", "timeout": 120})).await
    };
    assert_has!(run("1").await["content"], "`pwsh` is missing, so install PowerShell");
    Extra::PowerShell.install(&agent).await;

    let long =
        format!("# {}\n'é \"日\" $x'; Write-Host plain -ForegroundColor Red; cd /tmp", "x".repeat(200_000));
    assert_eq!(content(&run(&long).await), "é \"日\" $x\nplain\n");
    assert_eq!(content(&chat.call("terminal", json!({"command": "pwd"})).await), "/tmp\n");
    for (script, code, stream, part) in [
        ("$PWD.Path; cd /usr; exit 7", 7, "stdout", "/tmp\n"),
        ("$PWD.Path; sh -c 'exit 4'", 4, "stdout", "/usr\n"),
        ("sh -c 'exit 4'; [pscustomobject]@{a = 'x' * 100; b = 'last column'}", 0, "stdout", "last column"),
        ("Get-Item /nothing", 1, "stderr", "Cannot find path '/nothing'"),
        ("[pscustomobject]@{a = 'before'}; throw 'boom'", 1, "stdout", "before"),
        ("Set-StrictMode -Version 3; Get-Item /nothing", 1, "stderr", "Cannot find path '/nothing'"),
        ("Set-StrictMode -Version 3; $ErrorActionPreference = 'Stop'; 'done'; exit 0", 0, "stdout", "done"),
        ("if (", 1, "stderr", "Missing condition"),
        ("Read-Host Name", 1, "stderr", "NonInteractive"),
    ] {
        let result = run(script).await;
        assert_eq!(result["details"]["exit_code"], code, "{result}");
        assert_has!(result["details"][stream], part);
    }
    let late = chat.call("terminal", json!({"command": "sleep 777", "shell": "pwsh", "timeout": 1})).await;
    assert_eq!(late["details"]["outcome"], "timed_out");
    assert_lacks!(agent.shell("ps -e -o args").await, "pwsh");

    let echo = Process::start_in(&agent, "pwsh", "[Console]::In.ReadLine().ToUpper()").await;
    let written = echo.act("write", json!({"input": "é\n"})).await;
    assert_eq!([output(&written), output(&echo.act("wait", json!({"timeout": 120})).await)].concat(), "É\n");
}
