use gangway_tests::assert_has;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::content;
use serde_json::json;

use super::{assert_refused, edit, patch, succeeded};

#[tokio::test]
async fn an_edit_is_exact_and_unique_or_says_why_not() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("editor");
    let makefile = "all:\n\tcc main.c\n\ntest:\n\tcc main.c\n\techo ===\n";
    agent.upload("Makefile", makefile).await;
    for (old, new, reason) in [
        ("test:\n    cc main.c", "x", "Line 5 has tabs where yours has spaces"),
        ("     4\ttest:", "x", "line numbers"),
        ("cc mian.c\n\techo ===", "x", "     6\t\techo ==="),
        ("cc main.cpp\n\techo", "cc main.c\n\techo", "may be made already"),
        ("cc main.c", "x", "occurs 2 times, at lines 2, 5"),
        ("==", "x", "overlapping"),
        ("", "x", "is empty"),
        ("all:", "all:", "are the same"),
        ("all:\n", "all:\r\n", "only in line endings"),
        ("all:", "all:\n[Cut to fit: some]\n", "was cut"),
    ] {
        assert_refused(&edit(&agent, "Makefile", old, new).await, reason);
    }
    assert_eq!(agent.download("Makefile").await, makefile.as_bytes());

    let all =
        json!({"file_path": "Makefile", "old_string": "cc", "new_string": "$0 cc", "replace_all": true});
    let result = agent.call("file_edit", all).await;
    assert_eq!(
        content(&result),
        "Edited /root/Makefile in 2 places, at lines 2, 5.\n@@ -1,6 +1,6 @@\n all:\n-\tcc main.c\n+\t$0 cc main.c\n \n \
         test:\n-\tcc main.c\n+\t$0 cc main.c\n \techo ==="
    );
    assert_eq!(
        result["details"],
        json!({"path": "/root/Makefile", "replacements": 2, "line": 2, "encoding": "UTF-8"})
    );
}

#[tokio::test]
async fn a_huge_line_and_a_huge_change_give_short_results() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("editor");
    let line = |value: &str| format!("{{{}\"needle\":{value},\"z\":0}}", "\"語\":1,".repeat(375_000));
    agent.upload("big.json", line("1")).await;
    let missed = edit(&agent, "big.json", "\"needle\": 1", "x").await;
    let edited = succeeded(edit(&agent, "big.json", "\"needle\":1", "\"needle\":2").await);
    for (result, part) in [(&missed, "\"needle\":1,"), (&edited, "\"needle\":2,")] {
        assert!(content(result).len() < 1_500);
        assert_has!(content(result), part);
    }
    succeeded(
        patch(&agent, &format!("--- big.json\n+++ big.json\n@@\n-{}\n+{}\n", line("2"), line("3"))).await,
    );
    assert!(agent.download("big.json").await == line("3").as_bytes());

    let long = "'$(x)' \"語\" \\\n".repeat(20_000);
    agent.upload("short", "a\n").await;
    let grown = succeeded(edit(&agent, "short", "a\n", &long).await);
    assert!(grown["truncated"] == true && content(&grown).len() < 4_000);
    assert!(agent.download("short").await == long.as_bytes());
    assert_refused(&edit(&agent, "short", &long, content(&grown)).await, "was cut");
    assert_refused(&patch(&agent, "--- /dev/null\n+++ new\n@@\n+[Cut to fit: some]\n").await, "was cut");
    assert_refused(
        &edit(&agent, "short", "語", "x").await,
        "20000 times, at lines 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, …",
    );
}
