use gangway_tests::assert_has;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::content;
use serde_json::{Value, json};

use super::{assert_refused, follow_notices, read};

fn names(result: &Value) -> Vec<&str> {
    result["details"]["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["name"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn a_listing_is_sorted_and_every_name_in_it_can_be_read() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("lister");
    let script = r"mkdir -p top/sub top/.git; cd top; touch .git/HEAD; mkfifo pipe; ln -s .. sub/up
        for name in sub.txt $'two\nlines' $'caf\xe9'; do echo found > $name; done";
    agent.shell(&format!("IFS=; {script}")).await;

    let all = agent.call("file_list", json!({"directory_path": "top", "recursive": true})).await;
    let expected = [
        "/root/top:",
        ".git/  (directory)",
        ".git/HEAD  (file, 0 B)",
        r"caf\xe9  (file, 6 B)",
        "pipe  (named pipe)",
        "sub/  (directory)",
        "sub/up  (symlink to ..)",
        "sub.txt  (file, 6 B)",
        r"two\nlines  (file, 6 B)",
    ];
    assert_eq!(content(&all), expected.join("\n"));
    assert_eq!(
        all["details"]["entries"][6],
        json!({"name": "sub.txt", "type": "file", "size": 6, "target": null})
    );

    let visible = agent.call("file_list", json!({"directory_path": "~/top/", "include_hidden": false})).await;
    assert_eq!(names(&visible), [r"caf\xe9", "pipe", "sub", "sub.txt", r"two\nlines"]);
    assert_has!(content(&visible), "Hidden entries left out: 1");
    for name in [r"caf\xe9", r"two\nlines"] {
        assert_eq!(read(&agent, &format!("top/{name}")).await["details"]["text"], "found\n");
    }

    agent.shell("mkdir bare").await;
    assert_has!(content(&agent.call("file_list", json!({"directory_path": "bare"})).await), "is empty");
    for (call, reason) in [
        (json!({"directory_path": "top/sub.txt"}), "sub.txt: it is a file. Use `file_read`"),
        (json!({"directory_path": "missing"}), "does not exist"),
        (json!({"directory_path": "top", "offset": 6}), "all of its 6 entries"),
    ] {
        assert_refused(&agent.call("file_list", call).await, reason);
    }
}

#[tokio::test]
async fn a_long_listing_gives_shallow_levels_first_and_can_be_followed_to_its_end() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("lister");
    agent.shell("mkdir -p top/a/deep; touch top/z top/a/deep/file-{0001..3000}").await;

    let few =
        agent.call("file_list", json!({"directory_path": "top", "recursive": true, "max_entries": 3})).await;
    assert_eq!(names(&few), ["a", "a/deep", "z"]);
    assert_eq!(few["details"]["next_offset"], 3);

    let call = json!({"directory_path": "top", "recursive": true, "max_entries": 5_000});
    let results = follow_notices(&agent, "file_list", call).await;
    let lines = results.iter().flat_map(|result| content(result).lines());
    let mut shown: Vec<_> =
        lines.filter_map(|line| Some(line.split_once("  (")?.0.trim_end_matches('/'))).collect();
    shown.sort_unstable();
    assert!(shown.len() == 3_003 && shown == names(&results[0]));
}
