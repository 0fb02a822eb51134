//! Times `grep` beside `rg` run through `terminal`, on one tree in one sandbox.

use std::time::Instant;

use gangway_tests::client::{Agent, content};
use serde_json::json;

use crate::table;

/// A debug build only shows that this runs.
const FILES: usize = if cfg!(debug_assertions) { 1_000 } else { 50_000 };

/// Each sample reads the whole tree.
const MAX_SAMPLES: usize = 20;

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

pub async fn measure(agent: &Agent, samples: usize) {
    agent.upload("make_tree.py", MAKE_TREE).await;
    agent
        .shell(&format!(
            r"python3 make_tree.py {FILES} && git init -q tree && printf '*.o\n/out/\n' >tree/.gitignore"
        ))
        .await;
    let samples = samples.min(MAX_SAMPLES);
    for (kind, pattern) in PATTERNS {
        let mut ways = [
            ("terminal", json!({"command": format!("rg -n --heading '{pattern}' tree")}), Vec::new()),
            ("grep", json!({"pattern": pattern, "path": "tree"}), Vec::new()),
        ];
        // The first round fills the caches.
        for round in 0..=samples {
            let first = usize::from(rand::random::<bool>());
            for way in [first, 1 - first] {
                let (tool, arguments, times) = &mut ways[way];
                let start = Instant::now();
                let result = agent.call(tool, arguments.clone()).await;
                times.extend((round > 0).then(|| start.elapsed()));
                assert_eq!(
                    content(&result).matches(":fn find_needle_").count(),
                    FILES / 500,
                    "{tool}: {result}"
                );
            }
        }
        let rows = ["`rg` through `terminal`", "`grep`"].into_iter().zip(ways.map(|(.., times)| times));
        table::print(&format!("{FILES} files, {kind}, {samples} samples"), rows);
    }
}
