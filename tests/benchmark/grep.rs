//! Times `grep` beside `rg` run through `terminal`, on one tree in one sandbox.

use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, content};
use serde_json::{Value, json};

use crate::race::{Pace, Way, race};

/// A debug build only shows that this runs.
const FILES: usize = if cfg!(debug_assertions) { 1_000 } else { 50_000 };

/// Source-like files of 0.5 to 16 KB, twenty to a folder. One in ten has an accent, and one in 500 the needle.
const MAKE_TREE: &str = r#"
import os, random, sys
random.seed(1)
words = ["".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=random.randint(2, 9))) for _ in range(5000)]
lines = ["    let %s = %s(%s, %s);\n" % tuple(random.choices(words, k=4)) for _ in range(20000)]
for number in range(int(sys.argv[1])):
    folder = f"tree/{number // 1000}/{number // 20}"
    os.makedirs(folder, exist_ok=True)
    text = "".join(random.choices(lines, k=random.choice([15, 30, 60, 120, 450])))
    text += "// café\n" * (number % 10 == 0) + f"fn find_needle_{number}() {{}}\n" * (number % 500 == 0)
    with open(f"{folder}/{number}.rs", "w") as file:
        file.write(text)
"#;

/// Each matches the needles' lines and no others.
const PATTERNS: [(&str, &str); 2] = [("a word", "find_needle"), ("a regex", r"(?i)^fn \w+_\d+\(")];

pub async fn measure(samples: usize) {
    let bridge = Bridge::start().await;
    let agent = &bridge.agent("grep");
    agent.upload("make_tree.py", MAKE_TREE).await;
    agent
        .shell(&format!(
            r"python3 make_tree.py {FILES} && git init -q tree && printf '*.o\n/out/\n' >tree/.gitignore"
        ))
        .await;
    for (kind, pattern) in PATTERNS {
        let command = format!("rg -n --heading '{pattern}' tree");
        let ways = [
            Way::new("`rg` through `terminal`", || find(agent, "terminal", json!({"command": command}))),
            Way::new("`grep`", || find(agent, "grep", json!({"pattern": pattern, "path": "tree"}))),
        ];
        race(&format!("{FILES} files, {kind}"), &ways, Pace::OF_A_MODEL, samples).await;
    }
}

async fn find(agent: &Agent, tool: &str, arguments: Value) {
    let result = agent.call(tool, arguments).await;
    assert_eq!(content(&result).matches(":fn find_needle_").count(), FILES / 500, "{tool}: {result}");
}
