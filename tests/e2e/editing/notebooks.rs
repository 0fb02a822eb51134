use std::io::Write;
use std::process::{Command, Stdio};

use gangway_tests::assert_has;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, content};
use gangway_tests::extras::cache;
use serde_json::{Value, json};

use super::{WAYS, assert_refused, succeeded};

/// With what a trip through a JSON library would alter: escapes, digits and the order of keys.
const NOTEBOOK: &str = r##"{
 "nbformat": 4,
 "cells": [
  {
   "attachments": {},
   "cell_type": "markdown",
   "id": "intro",
   "metadata": {"z": 1.50, "a": [1e-07, 123456789012345678901234567890]},
   "source": "# Gr\u00fc\u00dfe \/ café"
  },
  {
   "cell_type": "code",
   "execution_count": 3,
   "id": "sum",
   "metadata": {},
   "outputs": [{"name": "stdout", "output_type": "stream", "text": "2"}],
   "source": [
    "x = 1\n",
    "x + 1"
   ]
  }
 ],
 "metadata": {},
 "nbformat_minor": 5
}
"##;

async fn change(agent: &Agent, mut arguments: Value) -> Value {
    arguments["file_path"] = json!("book.ipynb");
    agent.call("notebook_edit", arguments).await
}

async fn saved(agent: &Agent) -> String {
    String::from_utf8(agent.download("book.ipynb").await).unwrap()
}

/// Runs a script that has the real `nbformat`, with `input` as `given`, and returns what it prints.
fn with_nbformat(script: &str, input: Value) -> String {
    // It only warns of a missing or repeated id.
    let start =
        "import json, nbformat, sys, warnings; warnings.simplefilter('error'); given = json.load(sys.stdin)";
    let mut python = Command::new(cache().join("gangway/nbformat/bin/python"))
        .args(["-X", "utf8", "-c", &format!("{start}\n{script}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("nbformat is missing: tests/run installs it");
    python.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn every_state_is_valid_and_as_jupyter_would_save_it() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("scientist");
    let mut states = Vec::new();
    for minor in [4, 5] {
        let empty = format!(
            "{{\n \"cells\": [],\n \"metadata\": {{}},\n \"nbformat\": 4,\n \"nbformat_minor\": {minor}\n}}\n"
        );
        agent.upload("book.ipynb", empty.clone()).await;
        for (step, expected) in [
            (json!({"action": "insert", "source": "a = \"語\"\n\ta\n"}), "code"),
            (
                json!({"action": "insert", "source": "# T", "index": 0, "cell_type": "markdown"}),
                "markdown code",
            ),
            (json!({"action": "insert", "source": "", "cell_type": "raw"}), "markdown code raw"),
            (json!({"action": "replace", "index": 0, "cell_type": "code"}), "code code raw"),
            (
                json!({"action": "replace", "index": 1, "cell_type": "markdown", "source": "b\nc"}),
                "code markdown raw",
            ),
            (json!({"action": "delete", "index": 2}), "code markdown"),
            (json!({"action": "delete", "index": 0}), "markdown"),
            (json!({"action": "delete", "index": 0}), ""),
        ] {
            assert_eq!(succeeded(change(&agent, step).await)["details"]["cell_id"].is_string(), minor == 5);
            states.push((saved(&agent).await, expected));
        }
        assert_eq!(saved(&agent).await, empty);
    }
    let script = "for text, types in given:
        nbformat.validate(json.loads(text))
        notebook = nbformat.reads(text, nbformat.NO_CONVERT)
        assert [cell.cell_type for cell in notebook.cells] == types.split(), text
        assert nbformat.writes(notebook) + '\\n' == text, text
        print('valid')";
    assert_eq!(with_nbformat(script, json!(states)), "valid\n".repeat(states.len()));
}

#[tokio::test]
async fn only_the_cell_changes() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("scientist");
    let replace = json!({"action": "replace", "cell_id": "sum", "source": "x = 1\nx + é"});
    let expected = NOTEBOOK
        .replace("x + 1", "x + é")
        .replace(": 3,", ": null,")
        .replace(r#"{"name": "stdout", "output_type": "stream", "text": "2"}"#, "");
    for (way, save) in WAYS {
        agent.upload("book.ipynb", save(NOTEBOOK)).await;
        assert_eq!(
            content(&change(&agent, replace.clone()).await),
            "Replaced cell 1 (code, id sum) of /root/book.ipynb. Its outputs were removed.\n\
             @@ -1,2 +1,2 @@\n x = 1\n-x + 1\n+x + é"
        );
        assert_eq!(agent.download("book.ipynb").await, save(&expected), "{way}");
    }

    let mut states = Vec::new();
    for layout in
        [NOTEBOOK.to_owned(), NOTEBOOK.replace("\n ", "\n\t"), NOTEBOOK.lines().map(str::trim).collect()]
    {
        agent.upload("book.ipynb", layout.clone()).await;
        let inserted = change(&agent, json!({"action": "insert", "cell_id": "intro", "source": "y"})).await;
        let id = inserted["details"]["cell_id"].as_str().unwrap();
        let read = agent.call("file_read", json!({"file_path": "book.ipynb"})).await;
        assert_has!(content(&read), format!("--- Cell 1 (code, id {id}) ---\ny\n"));
        succeeded(change(&agent, json!({"action": "delete", "cell_id": id})).await);
        assert_eq!(saved(&agent).await, layout);
        succeeded(change(&agent, json!({"action": "replace", "index": 0, "cell_type": "code"})).await);
        succeeded(change(&agent, json!({"action": "replace", "index": 1, "cell_type": "raw"})).await);
        states.push(saved(&agent).await);
    }
    let script = "for text in given: nbformat.validate(json.loads(text)); print('valid')";
    assert_eq!(with_nbformat(script, json!(states)), "valid\n".repeat(3));

    // Where the version is unreadable, the other cells show whether there are ids.
    agent.upload("book.ipynb", NOTEBOOK.replace(": 5\n", ": \"5\"\n")).await;
    assert!(
        change(&agent, json!({"action": "insert", "source": ""})).await["details"]["cell_id"].is_string()
    );

    let delete = |id: &str| json!({"action": "delete", "cell_id": id});
    let (twins, old_format) = (NOTEBOOK.replace("intro", "sum"), NOTEBOOK.replace(": 4,", ": 3,"));
    let (conflict, deep) =
        (NOTEBOOK.replace(" ],", "<<<<<<< HEAD"), format!("{{\"cells\": {}", "[".repeat(200_000)));
    for (file, call, reason) in [
        (NOTEBOOK, delete("nope"), "no cell has the id `nope`"),
        (NOTEBOOK, json!({"action": "delete"}), "Give `cell_id` or `index`"),
        (NOTEBOOK, json!({"action": "delete", "index": 2}), "from 0 to 1"),
        (NOTEBOOK, json!({"action": "delete", "index": 0, "cell_id": "sum"}), "Give only one"),
        (NOTEBOOK, json!({"action": "insert", "index": 3, "source": ""}), "at most 2"),
        (NOTEBOOK, json!({"action": "insert"}), "`source` is missing"),
        (NOTEBOOK, json!({"action": "insert", "source": "[Cut to fit: some]"}), "was cut"),
        (
            NOTEBOOK,
            json!({"action": "replace", "index": 1, "source": "x = 1\nx + 1"}),
            "nothing would change",
        ),
        (&twins, delete("sum"), "cells 0 and 1 both"),
        (&old_format, delete("sum"), "its format is 3"),
        (&conflict, delete("sum"), "at line 22"),
        (&deep, delete("sum"), "not a notebook"),
        ("{}", delete("sum"), "no list `cells`"),
    ] {
        agent.upload("book.ipynb", file).await;
        assert_refused(&change(&agent, call).await, reason);
        assert_eq!(saved(&agent).await, file);
    }
}
