//! When a page is read, and what can hold it up.

use axum::Router;
use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::Redirect;
use axum::routing::get;
use futures::{StreamExt, stream};
use gangway_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::{Web, click, no_answer, page, slow_page, url};

/// A body that starts with this, and never ends.
fn endless(start: String) -> Body {
    Body::from_stream(stream::iter([std::io::Result::Ok(start)]).chain(stream::pending()))
}

#[tokio::test]
async fn a_page_is_read_once_its_content_has_come() {
    let events =
        || async { ([(CONTENT_TYPE, "text/event-stream")], endless("data: Arrived\n\n".to_owned())) };
    let pages = Router::new()
        .route("/data", slow_page("Arrived"))
        .route("/events", get(events))
        .route("/never", no_answer())
        .route(
            "/fetch",
            page("<p id=o></p><script>fetch('/data').then(r => r.text()).then(t => o.append(t))</script>"),
        )
        .route("/timer", page("<p id=o></p><script>setTimeout(() => o.append('Arrived'), 1200)</script>"))
        .route(
            "/stream",
            page("<p id=o></p><script>new EventSource('/events').onmessage = e => o.append(e.data)</script>"),
        )
        .route("/image", page("<p>Arrived</p><img src=/never>"))
        .route("/polling", page("<p>Arrived</p><script>setInterval(() => fetch('/timer'), 700)</script>"))
        .route("/forward", page("<script>setTimeout(() => location = '/data', 300)</script>"))
        .route("/refresh", page("<meta http-equiv=refresh content='1; url=/timer'>"))
        .route(
            "/late",
            page("<script>setTimeout(() => document.body.innerHTML = '<p>Arrived', 3500)</script><body>"),
        );
    let web = Web::serve(pages).await;

    for path in ["/fetch", "/timer", "/stream", "/image", "/forward", "/refresh"] {
        let details = web.browse(path).await["details"].take();
        assert_eq!((&details["text"], &details["settled"]), (&json!("Arrived"), &json!(true)), "{path}");
    }
    assert_eq!(web.browse("/polling").await["details"]["text"], "Arrived");
    let late = web.ok("web_browse", json!({"url": url("/late"), "wait_for": "p"})).await;
    assert_eq!(late["details"]["text"], "Arrived");
}

#[tokio::test]
async fn a_page_that_never_rests_is_read_as_it_is_with_a_note() {
    let pages = Router::new()
        .route("/never", no_answer())
        .route(
            "/clock",
            page("So far <p id=o></p><script>setInterval(() => o.textContent = Date.now(), 50)</script>"),
        )
        .route("/fetch", page("So far<script>fetch('/never')</script>"))
        .route("/script", page("So far<script src=/never></script>"))
        .route("/plain", page("So far"));
    let web = Web::serve(pages).await;

    let check = async |name: &str, arguments, note: &str| {
        let result = super::succeeded(web.agent.conversation(name).call("web_browse", arguments).await);
        assert_has!(result["content"], "So far");
        assert_has!(result["content"], note);
        assert_eq!(result["details"]["settled"], false);
    };
    tokio::join!(
        check("a", json!({"url": url("/clock")}), "still changing"),
        check("b", json!({"url": url("/fetch")}), "still fetching"),
        check("c", json!({"url": url("/script")}), "still fetching"),
        check("d", json!({"url": url("/plain"), "wait_for": "#absent"}), "Nothing matched `#absent`"),
    );
}

#[tokio::test]
async fn dialogs_are_answered_and_reported() {
    let asking = "<p id=out></p>\
                  <button id=archive onclick=\"out.textContent=confirm('Archive?')\">Archive</button>\
                  <button id=rename onclick=\"out.textContent=prompt('Name?')\">Rename</button>\
                  <script>onbeforeunload = event => event.preventDefault()</script>";
    let pages = Router::new()
        .route("/", page(asking))
        .route("/alert", page("<script>alert('Welcome')</script>Loaded"))
        .route("/flood", page("<script>for (let i = 0; i < 30; i++) alert(i)</script>Loaded"));
    let web = Web::serve(pages).await;

    let result = web.act("/", json!([click("#archive")])).await;
    assert_eq!(
        result["details"]["dialogs"],
        json!([{"type": "confirm", "message": "Archive?", "accepted": false}])
    );
    assert_has!(result["content"], "false\n");
    assert_has!(result["content"], "\"Archive?\" was dismissed");

    let told = json!({"actions": [click("#archive")], "accept_dialogs": true, "extract_after": "#out"});
    assert_eq!(web.ok("web_click_extract", told).await["details"]["matches"], json!(["true"]));
    let told = json!({"actions": [click("#rename")], "prompt_text": "Zoë", "extract_after": "#out"});
    assert_eq!(web.ok("web_click_extract", told).await["details"]["matches"], json!(["Zoë"]));

    let result = web.browse("/alert").await;
    for part in ["Loaded", "leaving the page was accepted", "The alert \"Welcome\" was accepted"] {
        assert_has!(result["content"], part);
    }
    assert_has!(web.browse("/flood").await["content"], "More dialogs opened");
}

#[tokio::test]
async fn downloads_are_saved_within_a_cap() {
    const ATTACHMENT: &str = "attachment; filename=report.csv";
    let huge = || async {
        ([(CONTENT_DISPOSITION, ATTACHMENT), (CONTENT_LENGTH, "9000000000")], endless("x".repeat(100_000)))
    };
    let links = "Links <a id=same href=/report>1</a> <a id=new href=/report target=_blank>2</a> \
                 <a id=made href='data:text/plain,hi' download=made.txt>3</a>";
    let pages = Router::new()
        .route("/", page(links))
        .route("/report", get(Redirect::to("/export")))
        .route(
            "/export",
            get(([(CONTENT_TYPE, "text/csv"), (CONTENT_DISPOSITION, ATTACHMENT)], "a,b\n1,2\n")),
        )
        .route("/paper.pdf", get(([(CONTENT_TYPE, "application/pdf")], "%PDF-1.4")))
        .route("/huge", get(huge));
    let web = Web::serve(pages).await;

    web.browse("/").await;
    let result = web.browse("/report").await;
    let saved = json!({"path": "/root/downloads/report.csv", "media_type": "text/csv", "size": 8});
    assert_eq!(result["details"]["downloads"], json!([saved]));
    assert_has!(result["content"], "/root/downloads/report.csv (text/csv, 8 B)");
    assert_lacks!(result["content"], "Links");
    assert_eq!(web.agent.download("/root/downloads/report.csv").await, b"a,b\n1,2\n");
    assert_has!(web.browse("/paper.pdf").await["content"], "paper.pdf (application/pdf");

    for (link, name) in [("#same", "report-2.csv"), ("#new", "report-3.csv"), ("#made", "made.txt")] {
        let details = web.act("/", json!([click(link)])).await["details"].take();
        assert_eq!(details["downloads"][0]["path"], format!("/root/downloads/{name}"), "{details}");
        assert_eq!(details["url"], url("/"));
    }
    assert_has!(web.error("web_browse", json!({"url": url("/huge")})).await, "over 500.0 MB");
    assert_eq!(web.agent.shell("ls downloads | wc -l").await.trim(), "5");
}
