//! `web_click_extract`.

use axum::Router;
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{Web, click, page, slow_page, url};

fn form() -> Router {
    Router::new().route("/", page(include_str!("pages/form.html")))
}

fn fill(selector: &str, text: &str) -> Value {
    json!({"type": "type", "selector": selector, "text": text})
}

#[tokio::test]
async fn every_kind_of_action_reaches_the_page_s_own_state() {
    let web = Web::serve(form()).await;
    web.agent.upload("/root/note.txt", "attached").await;
    let carry_on = async |actions: Value, selector: &str| {
        let arguments = json!({"actions": actions, "extract_after": selector});
        web.ok("web_click_extract", arguments).await["details"]["matches"][0].take()
    };

    web.browse("/").await;
    let actions = json!([
        fill("#name", "Zoë 東京"),
        {"type": "select", "selector": "#size", "value": "Large"},
        fill("#day", "2030-12-31"),
        click("#agree"),
        {"type": "upload", "selector": "#file", "value": "note.txt"},
        fill("#editor", "\"'); `${x}` \\"),
        {"type": "click", "text": "send"},
    ]);
    assert_eq!(carry_on(actions, "#out").await, "Zoë 東京/l/2030-12-31/true/attached/\"'); `${x}` \\");

    let press = |key| json!({"type": "press", "text": key});
    let actions = json!([fill("#name", "gone"), press("Control+a"), press("Shift+b"), press("Enter")]);
    assert_has!(carry_on(actions, "#out").await, "B/l/");
    assert_eq!(carry_on(json!([fill("#name", "")]), "#send:disabled").await, "Send");

    let actions =
        json!([{"type": "hover", "selector": "#menu"}, click("#menu a"), {"type": "wait", "ms": 10}]);
    assert_eq!(carry_on(actions, "#out").await, "trusted: true");
    let actions = json!([{"type": "scroll", "value": "bottom"}, {"type": "wait", "text": "End reached"}]);
    assert_eq!(carry_on(actions, "#end").await, "End reached");
    assert_has!(
        web.act("/", json!([{"type": "scroll", "selector": "#end"}])).await["content"],
        "End reached"
    );
    assert_has!(web.act("/", json!([fill("#short", "abcdef")])).await["content"], "the field holds \"abc\"");
}

#[tokio::test]
async fn a_form_that_is_not_sent_says_which_field_is_wrong() {
    let web = Web::serve(Router::new().route("/", page("<form><input required><button>Send"))).await;
    assert_lacks!(web.browse("/").await["content"], "invalid");
    assert_has!(web.act("/", json!([click("button")])).await["content"], "input invalid (\"Please fill");
}

#[tokio::test]
async fn a_step_that_cannot_be_done_is_named_with_its_reason() {
    let covered =
        "<a href=/ id=link>Go</a><div id=banner style='position:fixed;inset:0'>We use cookies</div>";
    let web = Web::serve(form().route("/covered", page(covered))).await;
    assert_has!(web.error("web_click_extract", json!({"actions": [click("a")]})).await, "Give a `url`");

    for (path, mut action, reason) in [
        ("/covered", click("#link"), "`#banner` (\"We use cookies\") is in the way"),
        ("/", click("#absent"), "nothing matches"),
        ("/", click("#send"), "it is disabled"),
        ("/", click("#menu a"), "all that matches is hidden"),
        ("/", click("a:bogus"), "not a valid CSS selector"),
        ("/", fill("#menu", "x"), "takes no text"),
        ("/", fill("#count", "many"), "did not take the text"),
        ("/", json!({"type": "select", "selector": "#size", "value": "Huge"}), "only \"Small\", \"Large\""),
    ] {
        action["ms"] = json!(300);
        let actions = json!([{"type": "wait", "ms": 1}, action, click("#agree")]);
        let result = web.agent.call("web_click_extract", json!({"url": url(path), "actions": actions})).await;
        assert_has!(result["content"], reason);
        assert_has!(result["content"], "Step 2 (");
        assert_lacks!(result["content"], "checked");
        assert_eq!((&result["is_error"], &result["details"]["failed_step"]), (&json!(true), &json!(2)));
    }

    for (action, reason) in [
        (click("div[["), "not a valid CSS selector"),
        (json!({"type": "click"}), "needs a `selector`"),
        (json!({"type": "press", "text": "Hyper"}), "is not a key"),
        (json!({"type": "upload", "selector": "#file", "value": "absent"}), "no file /root/absent"),
    ] {
        let error = web.error("web_click_extract", json!({"actions": [click("#agree"), action]})).await;
        assert_has!(error, reason);
        assert_has!(error, "nothing was done");
    }
    assert_lacks!(web.ok("web_click_extract", json!({"actions": []})).await["content"], "checked");
    assert_has!(web.act("/", json!([click("#agree")])).await["content"], "checked `#agree`");
}

#[tokio::test]
async fn the_page_that_a_click_leads_to_is_the_one_read() {
    let start = "Start <a id=slow href=/slow>1</a> <a id=new href=/slow target=_blank>2</a> \
                 <form action=/slow><button id=submit>3</button></form> <a id=dead href=//localhost:8123>4</a> \
                 <button id=popup onclick=\"window.open('/popup')\">5</button> \
                 <button id=later onclick=\"setTimeout(() => location = '/slow', 300)\">6</button>";
    let popup =
        "<button id=done onclick=\"opener.document.body.append('Signed in'); window.close()\">Done</button>";
    let pages = Router::new()
        .route("/", page(start))
        .route("/slow", slow_page("Destination"))
        .route("/popup", page(popup))
        .route("/pushy", page("Wanted<script>open('/popup')</script>"));
    let web = Web::serve(pages).await;

    for link in ["#slow", "#new", "#submit", "#later"] {
        let result = web.act("/", json!([click(link)])).await;
        assert_eq!(result["details"]["text"], "Destination", "{link}");
        assert_eq!(result["details"]["status"], 200, "{link}");
        assert_has!(result["details"]["url"], url("/slow"));
    }
    assert_has!(web.act("/", json!([click("#popup")])).await["content"], "A new tab opened");
    let back = web.ok("web_click_extract", json!({"actions": [click("#done")]})).await;
    assert_has!(back["content"], "Signed in");

    assert_eq!(web.browse("/pushy").await["details"]["text"], "Wanted");
    let error = web.error("web_click_extract", json!({"url": url("/"), "actions": [click("#dead")]})).await;
    assert_has!(error, "ERR_CONNECTION_REFUSED");
}
