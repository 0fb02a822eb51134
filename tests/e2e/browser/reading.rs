//! What `web_browse` and `web_scrape` make of a page.

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, Redirect};
use axum::routing::get;
use gangway_tests::client::content;
use gangway_tests::{assert_has, assert_lacks};
use serde_json::json;

use super::{Web, click, page, url};

const ARTICLE: &str = r#"URL: http://site.test/birds/herons
Status: 200
Title: Field notes

# Herons

They stand **very still**, as [the guide](http://site.test/guide?x=1) says.
Use `a_b`.

More [collapsed `summary`]

3. Grey
   - young
4. Purple

```
if x:
    fly()
```

| Bird | Year | Count |
|---|---|---|
| Grey | 2029 | 4 |
| Grey | 2030 | 7 |

Email [email input "Email" = "a@b.test" `input[name="email"]`]
[password input = "••••" `#pin`]
[select = "Large" of "Small", "Large" `#size`]
[button "Send" disabled `button`]
![A heron]"#;

fn article() -> Router {
    Router::new().route("/birds/herons", page(include_str!("pages/article.html")))
}

#[tokio::test]
async fn a_page_reads_as_markdown_of_what_is_visible() {
    // "日本語" in Shift_JIS.
    let japanese =
        ([(CONTENT_TYPE, "text/html")], &b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b\x8c\xea"[..]);
    let pages = article()
        .route("/moved", get(Redirect::to("/birds/herons")))
        .route("/lost", get((StatusCode::NOT_FOUND, Html("No such bird"))))
        .route("/broken", get(StatusCode::INTERNAL_SERVER_ERROR))
        .route("/raw", get(([(CONTENT_SECURITY_POLICY, "sandbox")], Html("Raw <a href=/app>file</a>"))))
        .route("/app", page("<div style=overflow:hidden><div style=position:fixed;inset:0>An app"))
        .route("/japanese", get(japanese))
        .route("/json", get(([(CONTENT_TYPE, "application/json")], r#"{"a_b": [1]}"#)))
        .route("/feed", get(([(CONTENT_TYPE, "text/xml")], "<feed><entry>One</entry></feed>")))
        .route("/half", page(r"<body><script>document.body.append('a\ud83db 🙂'); alert('\ud83d')</script>"))
        .route("/long", get(Html(format!("<p>First{}<p>Last", "<p>語語語語語語".repeat(5_000)))));
    let web = Web::serve(pages).await;

    // Equality also shows that Chromium tried no connection of its own, which would have been noted.
    assert_eq!(content(&web.browse("/moved").await), ARTICLE);
    let result = web.ok("web_browse", json!({"url": url("/moved"), "extract_links": true})).await;
    assert_eq!(result["details"]["links"], json!([{"text": "the guide", "url": url("/guide?x=1")}]));
    assert_has!(result["content"], "Links:\n- [the guide](http://site.test/guide?x=1)");

    assert_has!(web.browse("/lost").await["content"], "Status: 404\n\nNo such bird");
    assert_has!(web.browse("/broken").await["content"], "Status: 500\n\nThe page shows no text.");
    assert_has!(web.browse("/raw").await["content"], "Raw [file]");
    assert_eq!(web.act("/raw", json!([click("a")])).await["details"]["text"], "An app");
    assert_eq!(web.browse("/japanese").await["details"]["text"], "日本語");
    assert_has!(web.browse("/json").await["content"], r#"{"a_b": [1]}"#);
    assert_has!(web.browse("/feed").await["content"], "<entry>One</entry>");
    assert_eq!(web.browse("/half").await["details"]["text"], "a\u{fffd}b 🙂");

    let long = web.browse("/long").await;
    assert!(long["truncated"] == true && content(&long).len() <= 20_000 && content(&long).ends_with("Last"));
    assert_has!(long["content"], "the whole is in /");
}

#[tokio::test]
async fn scraping_gives_text_attributes_and_rows_or_says_why_not() {
    let web = Web::serve(article().route("/many", get(Html("<p>x".repeat(6_000))))).await;
    let herons = url("/birds/herons");
    let scrape = async |selector| web.scrape("/birds/herons", selector).await;

    assert_eq!(scrape("h1, ul li").await, json!(["Herons", "young"]));
    assert_eq!(scrape("table").await, json!(["Bird | Year | Count\nGrey | 2029 | 4\nGrey | 2030 | 7"]));
    assert_eq!(scrape("tr:first-child").await, json!(["Bird | Year | Count"]));
    assert_eq!(scrape("#data").await, json!([r#"{"birds": 2}"#]));
    assert_eq!(scrape(r#"[title="'); alert(`${1}`); ('\""]"#).await, json!([]));

    let links = web.ok("web_scrape", json!({"url": herons, "selector": "a", "attribute": "href"})).await;
    assert_eq!(links["details"]["matches"], json!(["../guide?x=1"]));
    let bare = web.ok("web_scrape", json!({"url": herons, "selector": "h1", "attribute": "href"})).await;
    assert_has!(bare["content"], "none has the attribute `href`");
    let none = web.ok("web_scrape", json!({"url": herons, "selector": ".egret"})).await;
    assert_has!(none["content"], "No match for `.egret`");
    for selector in ["div[[", "a:contains(guide)"] {
        let error = web.error("web_scrape", json!({"url": herons, "selector": selector})).await;
        assert_has!(error, "not a valid CSS selector");
    }

    let many = web.ok("web_scrape", json!({"url": url("/many"), "selector": "p"})).await;
    assert_eq!(many["details"]["matches"].as_array().unwrap().len(), 5_000);
    assert_has!(many["content"], "6000 matches");
    assert_has!(many["content"], "use a narrower selector");
}

#[tokio::test]
async fn frames_and_shadow_roots_can_be_read_and_acted_in() {
    let frame = "<a href=item>Cup</a> <span class=price>£3</span> <input id=note> \
                 <button id=far onclick='this.replaceWith(`Far ${note.value}`)'>Far</button>";
    let pages =
        Router::new().route("/", page(include_str!("pages/nested.html"))).route("/shop/frame", page(frame));
    let web = Web::serve(pages).await;

    let text = web.browse("/").await["details"]["text"].take();
    assert_has!(text, "Teapot costs £12 [button \"Buy\" `#buy`]\n[button \"Inline\" `#inline`]\n[Cup]");
    assert_has!(text, "[Cup](http://other.test/shop/item) £3");
    assert_has!(text, "[frame that could not be read: http://localhost:8123/nothing]\n\nAfter");
    assert_lacks!(text, "SECRET");
    assert_eq!(web.scrape("/", ".price").await, json!(["£12", "£3"]));

    let note = json!({"type": "type", "selector": "#note", "text": "away"});
    let result = web.act("/", json!([note, click("#far"), click("#inline"), click("#buy")])).await;
    for effect in ["Far away", "Inline pressed", "Bought"] {
        assert_has!(result["content"], effect);
    }
}
