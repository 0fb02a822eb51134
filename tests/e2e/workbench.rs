//! One turn of real coding, through the whole workbench.

use gangway_tests::assert_has;
use gangway_tests::extras::Extra;
use gangway_tests::git_server::GitServer;
use gangway_tests::provider::{Provider, Seen, Step};
use serde_json::{Value, json};

/// As saved on Windows, which the edit must keep.
const PRICES: &str = "def total(count):\r\n    return count + 3  # Each costs 3.\r\n";

const SERVER: &str = r#"from http.server import BaseHTTPRequestHandler, HTTPServer

from prices import total

FORM = "<form><label>Count <input name=count></label><button>Price it</button></form>"


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        _, _, count = self.path.partition("count=")
        page = f"<h1>Total: {total(int(count))}</h1>" if count else FORM
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(page.encode())


server = HTTPServer(("127.0.0.1", 8000), Shop)
print("Ready on port 8000")
server.serve_forever()
"#;

const TEST: &str = "import unittest\nfrom prices import total\n\n\nclass Prices(unittest.TestCase):\n    \
    def test_total(self):\n        self.assertEqual(total(4), 12)\n";

/// The word of an earlier result that stands right before this text.
fn word_before<'a>(seen: &'a Seen, result: usize, text: &str) -> &'a str {
    let content = &seen.results[result].content;
    let (before, _) = content.split_once(text).unwrap_or_else(|| panic!("no {text:?} in {content}"));
    before.rsplit(['[', '\n', ' ']).next().unwrap()
}

/// A model that takes each line number, id and ref from what the tools have told it.
fn programmer(seen: &Seen) -> Step {
    let on_demand =
        |name: &str, arguments: Value| Step::call("tool_call", json!({"name": name, "arguments": arguments}));
    let process = || {
        let (_, after) = seen.results[7].content.split_once("Process").unwrap();
        after.split(':').next().unwrap()
    };
    match seen.results.len() {
        0 => Step::shell("git clone http://git.test/shop.git && cd shop"),
        1 => Step::shell("python -B -m unittest"),
        2 => Step::call("grep", json!({"pattern": "Total: ", "type": "py"})),
        3 => Step::call("tool_search", json!({"query": "where is a name defined"})),
        4 => {
            let line = word_before(seen, 2, ":        page");
            on_demand(
                "lsp",
                json!({"action": "definition", "file_path": "server.py", "line": line, "column": 31}),
            )
        }
        5 => Step::call(
            "file_edit",
            json!({"file_path": "prices.py", "old_string": "+ 3", "new_string": "* 3"}),
        ),
        6 => Step::shell("python -B -m unittest"),
        7 => Step::call(
            "terminal",
            json!({"command": "sleep 2; exec python -B server.py", "background": true}),
        ),
        8 => Step::call("process", json!({"action": "wait", "id": process(), "until": r"Ready on port \d+"})),
        9 => on_demand("web_snapshot", json!({"url": "http://localhost:8000"})),
        10 => {
            let (field, button) =
                (word_before(seen, 9, " textbox \"Count\""), word_before(seen, 9, " button \"Price it\""));
            let actions =
                json!([{"type": "type", "ref": field, "text": "5"}, {"type": "click", "ref": button}]);
            Step::call("web_click_extract", json!({"actions": actions}))
        }
        11 => Step::call("process", json!({"action": "kill", "id": process()})),
        12 => on_demand("git", json!({"action": "commit", "message": "Multiply by the price", "all": true})),
        13 => on_demand("git", json!({"action": "push"})),
        _ => Step::text("Fixed and pushed."),
    }
}

#[tokio::test]
async fn one_turn_finds_a_bug_fixes_it_tries_it_in_a_browser_and_pushes() {
    let (provider, remote) = (Provider::start().await, GitServer::start().await);
    remote.create("shop", &[("prices.py", PRICES), ("server.py", SERVER), ("test_prices.py", TEST)]);
    let bridge = provider.setup().route("git.test:80", remote.address()).start().await;
    let chat = bridge.agent("a").conversation("c");
    Extra::Pylsp.install(&chat.agent).await;
    provider.answer_with(programmer);

    let turn = chat.say("The totals are wrong").await;
    assert_eq!(turn["pending"][0]["risk"], "external", "{turn} after {:#?}", provider.last().results);
    let pending = format!("{}/pending/{}", chat.agent.path, turn["pending"][0]["id"].as_str().unwrap());
    bridge.client.post(&pending, json!({"decision": "allow"})).await;
    assert_eq!(chat.wait(&turn).await["text"], "Fixed and pushed.");

    let results = provider.last().results;
    let failed: Vec<_> = (0..results.len()).filter(|round| results[*round].is_error).collect();
    assert_eq!(failed, [1], "{results:#?}");
    for (round, expected) in [
        (1, "7 != 12"),
        (3, r#""name":"lsp""#),
        (4, "prices.py:1:5"),
        (6, "OK"),
        (8, "Ready on port 8000"),
        (10, "Total: 15"),
    ] {
        assert_has!(results[round].content, expected);
    }
    assert_eq!(remote.git("shop", &["show", "main:prices.py"]), PRICES.replace("+ 3", "* 3"));
    assert_eq!(remote.git("shop", &["log", "--format=%s"]), "Multiply by the price\nStart\n");
}
