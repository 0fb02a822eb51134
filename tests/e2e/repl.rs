//! The `repl` tool.

use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Conversation, content};
use gangway_tests::extras::Extra;
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

async fn run(chat: &Conversation, language: &str, code: &str) -> Value {
    chat.call("repl", json!({"language": language, "code": code, "timeout": 120})).await
}

async fn check(chat: &Conversation, language: &str, cases: &[(&str, &str)]) {
    for (code, expected) in cases {
        assert_eq!(content(&run(chat, language, code).await), *expected, "{code}");
    }
}

/// Returns whether the state was kept.
async fn time_out(chat: &Conversation, language: &str, code: &str) -> bool {
    let result = chat.call("repl", json!({"language": language, "code": code, "timeout": 1})).await;
    assert_eq!((&result["details"]["outcome"], &result["is_error"]), (&json!("timed_out"), &json!(true)));
    let is_kept = result["details"]["state_kept"] == true;
    assert_has!(result["content"], if is_kept { "state is kept" } else { "state is lost" });
    is_kept
}

#[tokio::test]
async fn python_keeps_its_state_through_errors_and_interrupts_and_says_when_it_does_not() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let chat = agent.conversation("c");
    assert_has!(
        run(&chat, "python", "import asyncio, os, pickle\nx = 6").await["content"],
        "new interpreter"
    );
    let traceback = "Traceback (most recent call last):\n  File \"<cell 2>\", line 1, in <module>\n    \
                     raise KeyError('é')\nKeyError: 'é'";
    chat.call("terminal", json!({"command": "cd /tmp; echo 'y = 7' >mine.py"})).await;
    let cases = [
        ("raise KeyError('é')", traceback),
        ("import mine\nprint('a', end='')\nx * mine.y", "a\n42"),
        ("await asyncio.sleep(0, _ + 1)", "43"),
        ("os.system('echo out; echo err >&2; cat')", "out\nerr\n0"),
        ("class A: pass\ntype(pickle.loads(pickle.dumps(A())))", "<class '__main__.A'>"),
        ("if os.fork(): os.wait()", "(no output)"),
    ];
    check(&chat, "python", &cases).await;
    for (code, part) in [("input()", "EOFError"), ("x = (", "SyntaxError"), ("exit(2)", "SystemExit: 2")] {
        let result = run(&chat, "python", code).await;
        assert_has!(result["details"]["error"], part);
        assert_lacks!(result["content"], "repl.py");
    }
    let flood = run(&chat, "python", "for n in range(100_000): print(n)\n'end'").await;
    assert!(flood["truncated"] == true && content(&flood).ends_with("99999\n'end'"));

    for code in ["while True: pass", "await asyncio.sleep(999)", "os.system('sleep 999')"] {
        assert!(time_out(&chat, "python", code).await, "{code}");
    }
    let (cancelled, _) = tokio::join!(run(&chat, "python", "os.system('touch /begun; sleep 999')"), async {
        agent.shell("until [ -e /begun ]; do sleep 0.02; done").await;
        bridge.client.post(&format!("{}/cancel", chat.path), Value::Null).await
    });
    assert_has!(cancelled["content"], "Cancelled. The code was interrupted");
    check(&chat, "python", &[("x", "6")]).await;
    assert_has!(run(&agent.conversation("other"), "python", "x").await["content"], "NameError");

    assert_has!(
        run(&chat, "python", "os.abort()").await["content"],
        "SIGABRT. Exit code 134. Its state is lost"
    );
    assert_eq!(run(&chat, "python", "x = 1").await["details"]["is_new"], true);
    let reset = chat.call("repl", json!({"language": "python", "code": "x", "reset": true})).await;
    assert_has!(reset["content"], "NameError");
    for other in 0..8 {
        run(&agent.conversation(&format!("c{other}")), "python", "1").await;
    }
    assert_has!(run(&chat, "python", "1").await["content"], "new interpreter");
    agent.shell("until [ $(pgrep -c python3) = 8 ]; do sleep 0.02; done").await;
}

#[tokio::test]
async fn node_takes_await_imports_and_a_second_declaration() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let chat = agent.conversation("c");
    agent.shell("echo 'export const y = 7' >mine.mjs").await;
    run(&chat, "node", "const x = 1; let z = 1").await;
    let cases = [
        ("function f() { throw new Error('é') }\nf()", "Error: é\n    at f (cell-2:1:22)\n    at cell-2:2:1"),
        ("const x = 6; let z = await import('./mine.mjs'); [x * z.y, 'import(a)']", "[ 42, 'import(a)' ]"),
        ("{a: 1n, b: NaN}", "{ a: 1n, b: NaN }"),
        ("Promise.resolve(x)", "6"),
        (
            "console.log(1); void require('child_process').execSync('echo 2 >&2; cat', {stdio: 'inherit'})",
            "1\n2\n",
        ),
        ("let 1x", "SyntaxError: Invalid or unexpected token\n    at cell-7:1:5"),
    ];
    check(&chat, "node", &cases).await;
    let late =
        "setTimeout(() => { throw new Error('late') }); await new Promise(done => setTimeout(done, 5))";
    assert_has!(run(&chat, "node", late).await["details"]["output"], "Error: late");
    let flood = run(&chat, "node", "console.log('line\\n'.repeat(100000) + 'last'); x").await;
    assert!(content(&flood).ends_with("last\n6"));

    for code in ["while (true) {}", "await new Promise(() => {})"] {
        assert!(time_out(&chat, "node", code).await, "{code}");
    }
    check(&chat, "node", &[("x", "6")]).await;
    assert!(!time_out(&chat, "node", "await null; while (true) {}").await);
    assert_has!(run(&chat, "node", "x").await["content"], "x is not defined");

    agent.configure(json!({"programs": {"python": "/no/python"}})).await;
    assert_has!(run(&chat, "python", "1").await["content"], "/no/python, which the `programs` setting names");
}

#[tokio::test]
async fn a_matplotlib_figure_comes_back_as_an_image_once() {
    let bridge = Bridge::start().await;
    let chat = bridge.agent("a").conversation("c");
    Extra::Matplotlib.install(&chat.agent).await;
    for (code, images) in [
        ("import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])", 1),
        ("1", 0),
        (
            "plt.bar([1], [2]); plt.show(); plt.close(); plt.figure(figsize=(90, 9)); plt.plot([1]); plt.show()",
            2,
        ),
        ("for n in range(5): plt.figure(figsize=(1, 1)).text(0, 0, n)", 4),
    ] {
        let result = run(&chat, "python", code).await;
        assert_eq!(result["is_error"], false, "{}", content(&result));
        assert_eq!(result["images"].as_array().unwrap().len(), images, "{}", content(&result));
        assert_eq!(content(&result).contains("4 of 5"), images == 4);
    }
}
