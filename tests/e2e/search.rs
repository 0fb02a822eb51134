//! `glob`, `grep` and `find_file`.

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::files::{assert_refused, follow_notices, succeeded, utf_16};

const MAKE_PROJECT: &str = r"git init -q app; mkdir -p outside; echo needle >outside/far.txt; cd app
    mkdir -p .cargo src/deep logs node_modules/left/dist out
    printf '*.log\n!keep.log\n/out/\n' >.gitignore; echo secret.txt >src/.gitignore
    for file in .cargo/config.toml src/{main.rs,secret.txt,deep/user_controller.rb} logs/{a,keep}.log \
        node_modules/left/dist/index.js out/made.log $'src/re\u0301sume\u0301.md'; do echo needle >$file; done
    touch -d 2020-01-01 src/main.rs; touch -d 2021-01-01 src/old.rs; touch src/new.rs
    mkfifo logs/events logs/.gitignore; ln -s .. src/up; ln -s ../outside linked; ln -s /dev/zero zero
    ln -s gone broken; ln -s ../outside/far.txt near.txt; { echo needle; head -c 999 /dev/zero; } >data.bin";

/// The lines of a result between its heading and its remarks.
fn listed(result: &Value) -> Vec<&str> {
    content(result).lines().skip(1).filter(|line| !line.is_empty() && !line.starts_with('[')).collect()
}

async fn grep(agent: &Agent, arguments: Value) -> Value {
    succeeded(agent.call("grep", arguments).await)
}

#[tokio::test]
async fn a_search_survives_what_a_tree_holds_and_says_what_it_left_out() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    agent.shell(MAKE_PROJECT).await;

    let all = grep(&agent, json!({"pattern": "needle", "path": "app", "mode": "files"})).await;
    let expected = [
        "Matches in 6 of 10 files searched in /root/app:",
        "app/.cargo/config.toml",
        "app/logs/keep.log",
        "app/near.txt",
        "app/src/deep/user_controller.rb",
        "app/src/main.rs",
        "app/src/re\u{301}sume\u{301}.md",
        "[Skipped without `include_ignored`: app/.git/, app/node_modules/, app/out/, app/logs/a.log and 1 more]",
        "[Links to folders, searched only if given as `path`: app/linked/, app/src/up/]",
        "[Binary, so not searched: app/data.bin]",
        "[Pipes, devices, broken links or the kernel's files, so skipped: app/broken, app/zero, app/logs/.gitignore, app/logs/events]",
    ];
    assert_eq!(content(&all), expected.join("\n"));
    assert_eq!(
        all["details"]["skipped"][2],
        json!({"reason": "binary", "count": 1, "examples": ["data.bin"]})
    );

    for (mut call, expected) in [
        (json!({"path": "app", "glob": "*.log"}), &["app/logs/keep.log"][..]),
        (json!({"path": "app/logs"}), &["app/logs/keep.log"]),
        (json!({"path": "app/logs", "include_ignored": true}), &["app/logs/a.log", "app/logs/keep.log"]),
        (json!({"path": "app/logs/a.log"}), &["app/logs/a.log"]),
        (json!({"path": "app/out"}), &["app/out/made.log"]),
        (json!({"path": "app/node_modules/left"}), &["app/node_modules/left/dist/index.js"]),
        (json!({"path": "app/linked"}), &["outside/far.txt"]),
        (json!({"type": "rust"}), &["app/src/main.rs"]),
        (json!({"type": "rs"}), &["app/src/main.rs"]),
        (json!({"path": "app/src", "glob": "!*.{md,rb}"}), &["app/src/main.rs"]),
        (json!({"path": "app/src", "glob": "!{deep,*.md}"}), &["app/src/main.rs"]),
        (json!({"path": "app", "glob": "deep/"}), &["app/src/deep/user_controller.rb"]),
    ] {
        (call["pattern"], call["mode"]) = (json!("needle"), json!("files"));
        assert_eq!(listed(&grep(&agent, call.clone()).await), expected, "{call}");
    }
    for (pattern, expected) in [
        ("**/*.toml", &["app/.cargo/config.toml"][..]),
        ("*.rs", &["app/src/new.rs", "app/src/old.rs", "app/src/main.rs"]),
        ("./*.{rs,txt}", &["app/near.txt"]),
        ("src/*/*.rb", &["app/src/deep/user_controller.rb"]),
        ("résumé.*", &["app/src/re\u{301}sume\u{301}.md"]),
        ("deep", &["app/src/deep/"]),
        ("node_modules/**/*.js", &["app/node_modules/left/dist/index.js"]),
        ("~/outside/*", &["outside/far.txt"]),
        ("/etc/passw?", &["/etc/passwd"]),
    ] {
        let found = succeeded(agent.call("glob", json!({"pattern": pattern, "path": "app"})).await);
        assert_eq!(listed(&found), expected, "{pattern}");
    }
    let either = grep(&agent, json!({"pattern": r"needle\|pin", "path": "app"})).await;
    assert_has!(content(&either), "write `a|b`");
    let none = agent.call("glob", json!({"pattern": "*.js"})).await;
    assert_has!(content(&none), "Nothing matches in /root.\n[Skipped without `include_ignored`: ");
    assert_has!(content(&none), "app/node_modules/");
    assert_has!(
        content(&agent.call("glob", json!({"pattern": "/*/version"})).await),
        "so skipped: /dev/, /proc/, /sys/"
    );
    let kernel = grep(&agent, json!({"pattern": "^Pid:", "path": "/proc/1", "mode": "files"})).await;
    assert!(listed(&kernel).contains(&"/proc/1/status"), "{kernel}");

    for (query, path, positions) in [
        ("usercon", "src/deep/user_controller.rb", json!([9, 10, 11, 12, 14, 15, 16])),
        ("MAIN src", "src/main.rs", json!([0, 1, 2, 4, 5, 6, 7])),
        ("résum", "src/re\u{301}sume\u{301}.md", json!([4, 5, 7, 8, 9])),
    ] {
        let found = succeeded(agent.call("find_file", json!({"query": query, "path": "app"})).await);
        let best = &found["details"]["matches"][0];
        assert_eq!((&best["path"], &best["positions"]), (&json!(path), &positions));
    }
    assert_has!(content(&agent.call("find_file", json!({"query": "index.js"})).await), "app/node_modules/");

    for (tool, call, reason) in [
        ("grep", json!({"pattern": "call("}), "    call(\n        ^\nerror: unclosed group"),
        ("grep", json!({"pattern": "a)(b"}), "unopened group"),
        ("grep", json!({"pattern": r"a\nb"}), "cannot match a line break"),
        ("grep", json!({"pattern": r"(\w{500}){500}"}), "exceeds size limit"),
        ("grep", json!({"pattern": "a", "glob": ["*.rs", "*.rb"]}), "`glob` takes a string"),
        ("grep", json!({"pattern": ""}), "`pattern` takes from 1"),
        ("grep", json!({"pattern": "a", "type": "klingon"}), "`type` \"klingon\" is unknown"),
        ("grep", json!({"pattern": "a", "path": "app/logs/events"}), "it is a named pipe"),
        ("grep", json!({"pattern": "a", "path": "/dev/zero"}), "it is a device"),
        ("grep", json!({"pattern": "a", "path": "missing"}), "/root/missing: it does not exist"),
        ("glob", json!({"pattern": "*.{a,b"}), "unclosed alternate group"),
        ("glob", json!({"pattern": "{".repeat(5_000)}), "over 50 braces"),
        ("glob", json!({"pattern": "*.rs", "offset": 3}), "skips all 3"),
        ("find_file", json!({"query": " "}), "`query` takes from 1"),
    ] {
        assert_refused(&agent.call(tool, call).await, reason);
    }
}

#[tokio::test]
async fn files_match_as_people_save_them_and_a_long_line_can_be_read_on_from_its_match() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let legacy = |text: &str| text.chars().map(|character| u8::try_from(character).unwrap()).collect();
    let saved = |text: &str| {
        let marked = format!("\u{feff}{text}");
        [
            ("plain é.txt", text.as_bytes().to_vec()),
            ("marked.txt", marked.as_bytes().to_vec()),
            ("little.txt", utf_16(&marked, u16::to_le_bytes)),
            ("big.txt", utf_16(text, u16::to_be_bytes)),
            ("windows.txt", legacy(text)),
        ]
    };
    for (name, bytes) in saved("Grüße aus Köln\r\nport=1\n\r\nviele Grüße aus Köln") {
        agent.upload(name, bytes).await;
        let search = async |pattern| {
            grep(&agent, json!({"pattern": pattern, "path": name, "ignore_case": true})).await
        };
        assert_eq!(listed(&search("^GRÜßE.*köln$").await), [name, "1:Grüße aus Köln"]);
        assert_eq!(listed(&search("köln$").await), [name, "1:Grüße aus Köln", "4:viele Grüße aus Köln"]);
        assert_eq!(listed(&search("^$").await), [name, "3:"]);
        assert_eq!(listed(&search(r"\r$").await), [name, "1:Grüße aus Köln", "3:"]);
    }
    let long = format!(
        "first\n{}{} Grüße aus Köln {}",
        "plain ".repeat(500_000),
        "schön ".repeat(99),
        "z".repeat(999)
    );
    for (name, bytes) in saved(&long) {
        agent.upload(name, bytes).await;
        let found = grep(&agent, json!({"pattern": "Grüße", "path": name})).await;
        let line = &found["details"]["files"][0]["lines"][0];
        assert_has!(line["text"], "schön  Grüße aus Köln zzz");
        assert_has!(
            content(&found),
            format!("z… [of a 3.0 MB line; `file_read` with byte_offset={}]", line["byte_offset"])
        );
        let read = json!({"file_path": name, "byte_offset": line["byte_offset"]});
        let read = agent.call("file_read", read).await;
        assert!(
            read["details"]["text"].as_str().unwrap().starts_with(line["text"].as_str().unwrap()),
            "{name}"
        );
    }
    agent.shell("{ echo needle; head -c 40000000 /dev/zero | tr '\\0' a; } >vast.txt").await;
    let vast = grep(&agent, json!({"pattern": "needle", "path": "vast.txt"})).await;
    assert_has!(content(&vast), "1:needle\n[Searched only up to a line that is too long");
}

#[tokio::test]
async fn long_results_can_be_followed_to_their_end_even_at_the_limit_of_processes() {
    let bridge = Setup::default().agent("pids = 64").start().await;
    let agent = bridge.agent("a");
    agent.shell("seq 20 >few; mkdir -p many/{a,b}; for file in many/{a,b}/a-long-name-{001..600}; do printf 'hit\nmiss\nhit\n' >$file; done").await;

    let near = grep(&agent, json!({"pattern": "^(3|5|12)$", "path": "few", "context": 1})).await;
    let expected = "3 matching lines in 1 of 1 file searched in /root/few:\n\nfew\n2-2\n3:3\n4-4\n5:5\n6-6\n--\n11-11\n12:12\n13-13";
    assert_eq!(content(&near), expected);
    let later =
        grep(&agent, json!({"pattern": "^(3|5|12)$", "path": "few", "context": 1, "offset": 1})).await;
    assert_eq!(listed(&later), ["few", "4-4", "5:5", "6-6", "--", "11-11", "12:12", "13-13"]);

    let fill = "import os, time\nwhile True:\n  try:\n    if not os.fork(): time.sleep(600)\n  except OSError:\n    open('full', 'w'); time.sleep(0.01)";
    agent.upload("fill.py", fill).await;
    agent.shell("python3 fill.py >/dev/null 2>&1 & until [ -e full ]; do :; done").await;

    let paths: Vec<_> = ["a", "b"]
        .iter()
        .flat_map(|folder| (1..=600).map(move |n| format!("many/{folder}/a-long-name-{n:03}")))
        .collect();
    let follow = async |tool, call| {
        let results = follow_notices(&agent, tool, call).await;
        assert!(results.len() > 1);
        assert_lacks!(content(&results[0]), "/var/tmp");
        results.iter().flat_map(listed).map(str::to_owned).collect::<Vec<_>>()
    };
    let mut lines = follow("grep", json!({"pattern": "hit", "path": "many"})).await;
    assert_eq!(lines.iter().filter(|line| line.ends_with(":hit")).count(), 2_400);
    lines.retain(|line| !line.ends_with(":hit"));
    lines.dedup();
    assert_eq!(lines, paths);
    let counts = follow("grep", json!({"pattern": "hit", "path": "many", "mode": "count"})).await;
    assert_eq!(counts, paths.iter().map(|path| format!("{path}: 2")).collect::<Vec<_>>());
    let mut names = follow("glob", json!({"pattern": "many/**"})).await;
    names.sort();
    assert_eq!(names, paths);
}
