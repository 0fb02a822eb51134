//! `file_edit`, `file_patch` and `notebook_edit`.

mod edits;
mod notebooks;
mod patches;

use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, content};
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::files::{assert_refused, succeeded, utf_16};

async fn edit(agent: &Agent, path: &str, old: &str, new: &str) -> Value {
    agent.call("file_edit", json!({"file_path": path, "old_string": old, "new_string": new})).await
}

async fn patch(agent: &Agent, patch: &str) -> Value {
    agent.call("file_patch", json!({"patch": patch})).await
}

type Save = fn(&str) -> Vec<u8>;

/// Ways in which people save a text.
const WAYS: [(&str, Save); 9] = [
    ("plain", |text| text.into()),
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("CR", |text| text.replace('\n', "\r").into()),
    ("mixed", |text| text.replacen('\n', "\r\n", 1).into()),
    ("no final newline", |text| text.trim_end().into()),
    ("BOM", |text| format!("\u{feff}{text}").into()),
    ("UTF-16LE", |text| utf_16(&format!("\u{feff}{text}").replace('\n', "\r\n"), u16::to_le_bytes)),
    ("UTF-16BE", |text| utf_16(text, u16::to_be_bytes)),
    ("Windows-1252", |text| text.chars().map(|latin| latin as u8).collect()),
];

#[tokio::test]
async fn a_file_stays_as_it_was_saved() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("editor");
    let (old, new) = ("port=1\n# Grüße\nend\n", "port=2\n# Grüße\n# café\nend\n");
    for (way, save) in WAYS {
        // Stored as macOS does, and written as people do.
        let (stored, written) = (format!("it's {way} e\u{301}.ini"), format!("it's {way} é.ini"));
        agent.upload(&stored, save(old)).await;
        succeeded(edit(&agent, &written, "1\n# Grüße", "2\n# Grüße\n# café").await);
        assert_eq!(agent.download(&stored).await, save(new), "{way}");

        agent.upload(&stored, save(old)).await;
        let hunk = "@@ -1,3 +1,4 @@\n-port=1\n+port=2\n # Grüße\n+# café\n end\n";
        succeeded(patch(&agent, &format!("--- a/{written}\n+++ b/{written}\n{hunk}")).await);
        assert_eq!(agent.download(&stored).await, save(new), "{way}");
    }

    agent.upload("latin", b"Gr\xfc\xdfe\n").await;
    assert_refused(&edit(&agent, "latin", "e", "語").await, "windows-1252, which has no `語` (U+8A9E)");
    assert_refused(&patch(&agent, "--- latin\n+++ latin\n@@\n Grüße\n+語\n").await, "has no `語`");
    assert_eq!(agent.download("latin").await, b"Gr\xfc\xdfe\n");

    agent.shell(r"printf 'Zoë née à Orléans 1\3772\3763' > damaged").await;
    assert_refused(&edit(&agent, "damaged", "1\u{fffd}2\u{fffd}3", "4\u{fffd}5").await, "not valid UTF-8");
    succeeded(edit(&agent, "damaged", "1\u{fffd}2\u{fffd}3", "4\u{fffd}5\u{fffd}6").await);
    assert!(agent.download("damaged").await.ends_with(b" 4\xff5\xfe6"));
}

#[tokio::test]
async fn links_and_modes_last_and_only_text_files_are_touched() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("editor");
    agent.shell("echo 'echo one' > run.sh; chown 1234:99 run.sh; chmod 755 run.sh; ln -s run.sh go").await;
    succeeded(edit(&agent, "go", "one", "two").await);
    agent.shell("ln run.sh twin").await;
    succeeded(patch(&agent, "--- go\n+++ go\n@@\n echo two\n+echo three\n").await);
    assert_eq!(
        agent.shell("./twin; readlink go; stat -c '%a %u:%g' run.sh").await,
        "two\nthree\nrun.sh\n755 1234:99\n"
    );
    let twice = "--- go\n+++ go\n@@\n-echo two\n--- twin\n+++ twin\n@@\n-echo three\n";
    assert_refused(&patch(&agent, twice).await, "same file as /root/go");

    agent.shell("mkfifo pipe; mkdir folder; cp /bin/ls program; truncate -s 51MB huge").await;
    for (path, reason) in [
        ("pipe", "named pipe"),
        ("/dev/zero", "device"),
        ("folder", "directory"),
        ("program", "binary"),
        ("huge", "over the limit of 50.0 MB"),
        ("missing", "does not exist"),
    ] {
        assert_refused(&edit(&agent, path, "a", "b").await, reason);
        assert_refused(&patch(&agent, &format!("--- {path}\n+++ {path}\n@@\n-a\n")).await, reason);
        let call = json!({"file_path": path, "action": "insert", "source": "a"});
        assert_refused(&agent.call("notebook_edit", call).await, reason);
    }
}

#[tokio::test]
async fn changes_at_the_same_time_all_last() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("editor");
    // The padding makes each change slow enough for them to meet.
    agent.shell("(seq -f 'old %g;' 0 11; seq 20000) > f.txt; ln -s f.txt link").await;
    let change = async |number: usize| {
        let (path, old, new) =
            (["f.txt", "./link"][number % 2], format!("old {number};"), format!("new {number};"));
        succeeded(match number % 3 {
            0 => edit(&agent, path, &old, &new).await,
            1 => patch(&agent, &format!("--- {path}\n+++ {path}\n@@\n-{old}\n+{new}\n")).await,
            _ => {
                agent
                    .call("file_write", json!({"file_path": path, "content": new + "\n", "append": true}))
                    .await
            }
        })
    };
    futures::future::join_all((0..12).map(change)).await;
    assert_eq!(agent.shell("grep -c new f.txt").await, "12\n");
}

#[tokio::test]
async fn an_approval_shows_the_diff_and_rules_see_every_path() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("careful");
    agent.upload("notes", b"caf\xe9 cr\xe8me\r\nold\r\n").await;
    agent.upload("book.ipynb", r#"{"cells": [{"cell_type": "code", "source": "x", "outputs": [{}]}]}"#).await;
    let rules = json!([{"tool": "file_patch", "match": "~/private/*", "decision": "deny"}]);
    agent.configure(json!({"permissions": "ask", "rules": rules})).await;

    let change = "--- a/notes\n+++ b/notes\n@@\n-old\n+new\n";
    let shown = "--- /root/notes\n+++ /root/notes\n@@ -1,2 +1,2 @@\n café crème\n-old\n+new\n";
    for (tool, arguments, expected) in [
        ("file_edit", json!({"file_path": "notes", "old_string": "old", "new_string": "new"}), shown),
        ("file_patch", json!({"patch": change}), shown),
        (
            "notebook_edit",
            json!({"file_path": "book.ipynb", "action": "replace", "index": 0, "source": "y"}),
            "Replaces cell 0 (code), and removes its outputs.\n@@ -1 +1 @@\n-x\n+y\n",
        ),
    ] {
        let id = agent.call(tool, arguments).await["details"]["pending"].clone();
        let pending = agent.client.get(&format!("{}/pending", agent.path)).await;
        let asked = pending["data"].as_array().unwrap().iter().find(|asked| asked["id"] == id).unwrap();
        assert_has!(asked["diff"], expected);
    }
    let checked = succeeded(agent.call("file_patch", json!({"patch": change, "check": true})).await);
    assert_eq!(checked["details"]["applied"], false);
    assert_lacks!(content(&patch(&agent, "no patch").await), "waits for a person");

    for second in [
        "--- /dev/null\n+++ \"b/\\160rivate/x\"\n@@\n+x\n",
        "diff --git a/book.ipynb b/private/x\nrename from book.ipynb\nrename to private/x\n",
        "diff --git a/private/x b/x\ncopy from private/x\ncopy to x\n",
    ] {
        assert_refused(&patch(&agent, &format!("{change}{second}")).await, "denies it");
    }
    assert_eq!(agent.download("notes").await, b"caf\xe9 cr\xe8me\r\nold\r\n");
}
