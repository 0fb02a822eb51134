use gangway_tests::assert_has;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::content;
use serde_json::json;

use super::{assert_refused, patch, succeeded};

/// Every name below the working directory, with its mode and content.
const SURVEY: &str = "find . -name .git -prune -o -printf '%p %M\\n' -type f -exec cksum {} \\; | sort";

#[tokio::test]
async fn what_git_wrote_gives_the_tree_that_git_had() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("patcher");
    let chat = agent.conversation("c");
    agent
        .shell(
            r#"set -e; git init -q new; cd new
            seq 100 > long; seq 200 260 > moved; seq 300 360 > source; echo gone > gone; : > empty; cp /bin/true program
            printf 'a\r\nb\r\n' > 'my café'; printf x > unended; echo y > ended; echo z > tool; echo f > becomes
            printf '\357\273\277one\ntwo\n' > marked; printf -- '-- a\n' > query.sql
            git add .; git commit -qm old; git clone -q . ../old
            sed -i '4d; 40s/$/!/; 100a more' long; mkdir deep; mv moved 'deep/er one'; echo 1 >> 'deep/er one'
            cp source copy; echo 1 >> copy; echo 2 >> source; rm gone empty becomes; mv program deep/
            printf 'a\r\nB\r\nc\r\n' > 'my café'; echo x > unended; printf y > ended; chmod +x tool
            mkdir becomes; printf 'made\r\nhere' > becomes/new; chmod +x becomes/new; sed -i s/one/1/ marked
            echo '++ b' > query.sql; git add .; git commit -qm $'Change all\n\n- with a list'"#,
        )
        .await;
    agent.shell("git -C new format-patch -C --stdout -1 > mail").await;
    let mail = String::from_utf8(agent.download("mail").await).unwrap();
    succeeded(chat.call("terminal", json!({"command": "cd old"})).await);
    let survey = async |folder: &str| agent.shell(&format!("(cd {folder}; {SURVEY})")).await;
    let before = survey("old").await;
    let checked = succeeded(chat.call("file_patch", json!({"patch": mail, "check": true})).await);
    assert_eq!(survey("old").await, before);
    let applied = succeeded(chat.call("file_patch", json!({"patch": mail})).await);
    assert_eq!(survey("old").await, survey("new").await);
    assert_eq!(applied["details"]["files"], checked["details"]["files"]);
    assert_has!(content(&applied), "renamed /root/old/moved to /root/old/deep/er one (+1 -0)");
}

#[tokio::test]
async fn a_loose_patch_applies_and_a_doubtful_one_changes_nothing() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("patcher");
    agent.shell(r"seq 50 > one; printf 'x\n\ny\nx\n' > two").await;
    let loose = "Try this:\n```diff\n--- one\n+++ one\n@@ -7 +7 @@\n 39\n-40\n+forty\n@@\n-4\n+four\n\n\
                 --- a/two\n+++ b/two\n@@ @@\n x\n\n-y\n+Y\n--- a/two\n+++ b/two\n@@ -4 +4 @@\n-x\n+X\n```\n- Done.";
    assert_has!(content(&succeeded(patch(&agent, loose).await)), " 39\n-40\n+forty\n 41");
    assert_eq!(
        agent.shell("seq 50 | sed 's/^4$/four/; s/^40$/forty/' | cmp - one; cat two").await,
        "x\n\nY\nX\n"
    );

    agent.shell(r"printf 'same\n\tkept\nsame\n' > two").await;
    let before = agent.shell(SURVEY).await;
    for (second, reason) in [
        (
            "--- two\n+++ two\n@@\n-  kept\n",
            "/root/two: hunk 1 (line 7 of the patch) does not match.\nLine 2 has tabs",
        ),
        ("--- two\n+++ two\n@@ -9 +9 @@\n-same\n", "fits at lines 1, 3"),
        ("--- two\n+++ two\n@@\n-other\n+same\n", "may be applied already"),
        (
            "--- two\n+++ two\n@@\n-\tkept\n@@\n-\tkept\n+new\n",
            "hunk 2 (line 9 of the patch) change the same lines",
        ),
        ("--- two\n+++ two\n@@\n+where\n", "neither context nor a line number"),
        ("--- two\n+++ two\n@@\n-\tkept\n+\tkept\r\n", "change nothing"),
        ("--- two\n+++ /dev/null\n@@\n-\tkept\n", "lines that the patch does not remove"),
        ("--- /dev/null\n+++ two\n@@\n+new\n", "it exists already"),
        ("--- a/two\n+++ b/one\n", "/root/one exists already"),
        ("--- two\n+++ two\n@@\n same\nkept\n-same\n", "line 9 of the patch, `kept`"),
        // This one fails while saving.
        ("--- a/two\n+++ b/deep/er\n--- /dev/null\n+++ one/below\n@@\n+x\n", "not a directory"),
    ] {
        assert_refused(&patch(&agent, &format!("--- one\n+++ one\n@@\n-1\n{second}")).await, reason);
        assert_eq!(agent.shell(SURVEY).await, before, "{second}");
    }

    // There is room for the draft of a linked file but not to copy it in, so that fails after others were replaced.
    agent.shell("cd /dev/shm; echo x > linked; ln linked twin; fallocate -l $(($(df -B1 --output=avail . | tail -1) - 600000)) fill; cd").await;
    let others = "--- one\n+++ one\n@@\n-1\n--- two\n+++ /dev/null\n@@\n-same\n-\tkept\n-same\n--- /dev/null\n+++ new/x\n@@\n+x\n";
    for bytes in [400_000, 800_000] {
        let too_much =
            format!("{others}--- /dev/shm/linked\n+++ /dev/shm/linked\n@@\n x\n+{}\n", "x".repeat(bytes));
        assert_refused(
            &patch(&agent, &too_much).await,
            "disk is full, so delete something first. No file was changed.",
        );
        let after = agent.shell(&format!("ls -A /dev/shm; cat /dev/shm/twin; {SURVEY}")).await;
        assert_eq!(after, format!("fill\nlinked\ntwin\nx\n{before}"));
    }
}
