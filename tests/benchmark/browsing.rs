//! `web_browse` of a static page with the browser warm, beside Playwright with a new tab.

use axum::Router;
use axum::extract::Path;
use axum::response::Html;
use axum::routing::get;
use gangway_tests::assert_has;
use gangway_tests::bridge::Setup;
use gangway_tests::client::Conversation;
use gangway_tests::site::Site;
use serde_json::json;

use crate::peers::Library;
use crate::race::{Pace, Way, fresh_word, race};

pub async fn measure(samples: usize) {
    let (site, playwright) = (Site::serve(pages()).await, Library::start(&["playwright"]));
    let bridge = Setup::default().route("site.test:80", site.address).start().await;
    let agent = bridge.agent("browsing");
    let ways = [
        Way::timing_itself("Playwright, in a new tab", || async {
            let word = fresh_word();
            playwright.time(&format!("http://{}/{word}", site.address), &format!("Page {word}")).await
        }),
        Way::new("Gangway", || browse(agent.conversation("kept"))),
    ];
    race("Reading a page", &ways, Pace::RESTED, samples).await;
}

/// Each is about 8 KB, and is headed by its path.
pub fn pages() -> Router {
    let page = async |Path(word): Path<String>| {
        let prose =
            "<p>The harbour was built of <a href=/granite>granite</a>, and its lantern still burns.</p>";
        Html(format!("<!doctype html><title>A page</title><h1>Page {word}</h1>{}", prose.repeat(90)))
    };
    Router::new().route("/{word}", get(page))
}

pub async fn browse(conversation: Conversation) {
    let word = fresh_word();
    let result = conversation.call("web_browse", json!({"url": format!("http://site.test/{word}")})).await;
    assert_has!(result["content"], format!("Page {word}"));
}
