use axum::Router;
use axum::response::Html;
use axum::routing::get;
use gangway_tests::client::content;
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{Web, page, url};

const OUTLINE: &str = r#"banner:
 navigation "Site":
  [e1 link "Home" current] [e2 link "Other"]
main:
 # Your order
 form:
  [e3 textbox "Name" required]
  [e4 textbox "Password" = "••••"]
  [e5 combobox "Size" = "Small" of "Small", "Large"]
  [e6 checkbox "Gift"]
  [e7 button "Send"] [e8 button "Later" disabled]
 table:
  Item | Action
  Tea | [e9 button "Remove"]
  [e10 clickable "Milk Open"]
 [e11 button "Next"]
 [e12 clickable "Plain card"]
 [e13 button "More" collapsed]
 [e14 button "Slotted"]
 frame "Payment":
  [e15 button "Pay"]
 status:
  Log:"#;

fn click(reference: &str) -> Value {
    json!({"type": "click", "ref": reference})
}

#[tokio::test]
async fn refs_reach_their_own_controls_and_nothing_else() {
    let rows: String = (0..1_500)
        .map(|row| format!("<p>Row {row} <button onclick='document.title={row}'>語</button>"))
        .collect();
    let pages = Router::new()
        .route("/", page(include_str!("pages/outline.html")))
        .route("/frame", page("<button onclick='this.after(`Paid`)'>Pay</button>"))
        .route("/long", get(Html(format!("{rows}<p>{}", "word ".repeat(500)))));
    let web = Web::serve(pages).await;
    let snapshot = async |arguments| web.ok("web_snapshot", arguments).await["details"].take();
    let refused = async |action| web.error("web_click_extract", json!({"actions": [action]})).await;
    assert_has!(web.error("web_snapshot", json!({})).await, "Give a `url`");
    assert_eq!(snapshot(json!({"url": url("/")})).await["text"].as_str().unwrap(), OUTLINE);

    let mut actions = vec![
        json!({"type": "type", "ref": "e3", "text": "Ada"}),
        json!({"type": "select", "ref": "e5", "value": "Large"}),
    ];
    actions.extend(["e6", "e7", "e9", "e10", "e11", "e12", "e14", "e15"].map(click));
    web.ok("web_click_extract", json!({"actions": actions})).await;
    // One is gone, one now stands for something else, and one never was.
    for reference in ["e9", "e11", "e999"] {
        assert_has!(refused(click(reference)).await, "Take a new `web_snapshot`");
    }
    web.ok("web_click_extract", json!({"actions": [click("e13")]})).await;
    let again = snapshot(json!({})).await;
    for part in [
        r#"[e3 textbox "Name" = "Ada" required]"#,
        r#"[e6 checkbox "Gift" checked]"#,
        r#"[e16 link "Unseen"]"#,
        r#"[e14 button "Slotted"]"#,
        "Paid",
        "Log: sent Ada Large true row card shadow",
    ] {
        assert_has!(again["text"], part);
    }
    assert_has!(refused(click("#send")).await, "is not a ref");
    assert_has!(refused(json!({"type": "click", "ref": "e7", "selector": "a"})).await, "not both");
    let reloading = json!({"url": url("/"), "actions": [click("e7")]});
    assert_has!(web.error("web_click_extract", reloading).await, "Leave `url` out");

    // Numbers are not given out again, even by another run of the sandbox.
    web.agent.stop_sandbox().await;
    let (mut arguments, mut whole, mut parts) = (json!({"url": url("/long")}), String::new(), 0);
    loop {
        let result = web.ok("web_snapshot", arguments).await;
        let next = &result["details"]["next_offset"];
        (whole, parts) = (whole + result["details"]["text"].as_str().unwrap(), parts + 1);
        if next.is_null() {
            break;
        }
        assert_has!(content(&result), format!("`offset` {next} and no `url`"));
        arguments = json!({"offset": next});
    }
    let expected: String =
        (0..1_500).map(|row| format!("Row {row} [e{} button \"語\"]\n", row + 17)).collect();
    assert_eq!((whole, parts), (expected + &"word ".repeat(16) + "…", 3));
    assert_has!(refused(click("e7")).await, "stale");
    let last = web.ok("web_click_extract", json!({"actions": [click("e1516")]})).await;
    assert_eq!(last["details"]["title"], "1499");
}

#[tokio::test]
async fn the_programs_setting_chooses_the_browser() {
    let web = Web::serve(Router::new().route("/", page("<p>Hello</p>"))).await;
    web.browse("/").await;
    web.agent.configure(json!({"programs": {"chromium": "/root/browser"}})).await;
    assert_has!(
        web.error("web_browse", json!({"url": url("/")})).await,
        "/root/browser, which the `programs`"
    );

    web.agent.upload("browser", "#!/bin/sh\ntouch /root/ran\nexec chromium-headless-shell \"$@\"\n").await;
    web.agent.shell("chmod +x browser").await;
    assert_has!(content(&web.browse("/").await), "Hello");
    assert_lacks!(web.agent.said("ls /root/ran").await, "No such");
}
