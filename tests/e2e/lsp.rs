//! The `lsp` tool, with real language servers.

use gangway_tests::assert_has;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, content};
use gangway_tests::extras::Extra;
use serde_json::{Value, json};

const MAIN: &str = "my café/main.py";
const SHAPES: &str = "my café/shapes.py";

const SHAPES_SOURCE: &str = "def area(side):\n    \"\"\"Of a square.\"\"\"\n    return side * side\n\n\n\
                             class Box:\n    def open(self):\n        pass\n";

async fn project(agent: &Agent) {
    agent.upload("my café/pyproject.toml", "").await;
    agent.upload(SHAPES, SHAPES_SOURCE).await;
    agent.upload(MAIN, "from shapes import area\r\n\r\nprint('😀😀😀😀😀', area(2), missing)\r\n").await;
}

async fn ask(agent: &Agent, action: &str, file: &str, mut place: Value) -> String {
    (place["action"], place["file_path"]) = (json!(action), json!(file));
    content(&agent.call("lsp", place).await).to_owned()
}

async fn problems(agent: &Agent, file: &str) -> String {
    ask(agent, "diagnostics", file, json!({})).await
}

#[tokio::test]
async fn a_server_that_sends_diagnostics_follows_the_disk_and_survives_a_crash() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    project(&agent).await;
    assert_has!(problems(&agent, MAIN).await, "Run `pip install python-lsp-server pyflakes`");
    Extra::Pylsp.install(&agent).await;

    assert_eq!(
        ask(&agent, "definition", MAIN, json!({"line": 1, "column": 21})).await,
        "pylsp found 1 definition for `area` at 1:20:\nmy café/shapes.py:1:5: def area(side):"
    );
    assert_has!(
        ask(&agent, "references", SHAPES, json!({"line": 1})).await,
        "main.py:1:20: from shapes import area"
    );
    assert_has!(ask(&agent, "hover", SHAPES, json!({"line": 1})).await, "Of a square.");
    assert_has!(ask(&agent, "symbols", SHAPES, json!({})).await, "method Box.open: def open(self):");
    assert_has!(problems(&agent, MAIN).await, "error: undefined name 'missing' (pyflakes)\n    print(");

    let utf_16: Vec<_> =
        "\u{feff}größe = 1\nprint(größe, höhe)\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    agent.upload(MAIN, utf_16).await;
    assert_has!(problems(&agent, MAIN).await, "undefined name 'höhe'");
    agent.upload(MAIN, "print(1)\n").await;
    assert_eq!(problems(&agent, MAIN).await, "pylsp found no problems.");
    assert_eq!(agent.shell("pgrep -fc 'm pyls[p]'").await, "1\n");

    // The first call may come before the death is noticed.
    agent.shell("pkill -KILL -f 'm pyls[p]'").await;
    problems(&agent, MAIN).await;
    assert_eq!(problems(&agent, MAIN).await, "pylsp found no problems.");

    agent
        .shell("rm -r /usr/local/lib/python3*/dist-packages/pyflakes; mkdir other; echo 'def (' >other/a.py")
        .await;
    assert_has!(problems(&agent, "other/a.py").await, "it has no linter");

    agent.shell("mkfifo pipe.py; touch notes.xyz").await;
    for (file, place, reason) in [
        (MAIN, json!({}), "needs `line`"),
        (MAIN, json!({"line": 9}), "ends at line 1"),
        (SHAPES, json!({"line": 4}), "no name to ask about"),
        ("absent.py", json!({"line": 1}), "does not exist"),
        ("pipe.py", json!({"line": 1}), "named pipe"),
    ] {
        assert_has!(ask(&agent, "hover", file, place).await, reason);
    }
    assert_has!(problems(&agent, "notes.xyz").await, "No language server is known");
}

#[tokio::test]
async fn the_operators_server_is_asked_for_diagnostics_and_told_of_other_files() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let broken = json!({"command": ["sh", "-c", "echo no licence >&2; exit 3"], "extensions": ["xyz"]});
    let ty = json!({"command": ["ty", "server"], "extensions": ["py"], "install": "pip install ty"});
    agent.configure(json!({"language_servers": [broken, ty]})).await;
    project(&agent).await;
    assert_has!(problems(&agent, MAIN).await, "`ty` is not installed. Run `pip install ty`");
    Extra::Ty.install(&agent).await;

    // Each emoji is one column, and two of the server's units.
    assert_has!(problems(&agent, MAIN).await, "ty found 1 problem:\nmy café/main.py:3:25: error: ");
    assert_has!(
        ask(&agent, "references", MAIN, json!({"line": 3, "column": 16})).await,
        "main.py:3:16: print("
    );
    assert_has!(
        ask(&agent, "definition", MAIN, json!({"line": 3, "column": 16})).await,
        "shapes.py:1:5: def area"
    );
    assert_has!(
        ask(&agent, "hover", MAIN, json!({"line": 3})).await,
        "`print` at 3:1 (give `column` for `area` at 3:16"
    );

    agent.upload(SHAPES, "def volume(side): ...\n").await;
    assert_has!(problems(&agent, MAIN).await, "has no member `area`");
    agent.upload(MAIN, "from shapes import volume\n\nvolume(2)\n").await;
    assert_eq!(problems(&agent, MAIN).await, "ty found no problems.");

    agent.upload("a.xyz", "a").await;
    let crashed = problems(&agent, "a.xyz").await;
    assert_has!(crashed, "ended without an answer. Exit code 3.");
    assert_has!(crashed, "no licence");
}
