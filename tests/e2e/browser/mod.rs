//! The browser tools, on real Chromium.

mod acting;
mod lifetime;
mod network;
mod reading;
mod screenshots;
mod snapshots;
mod waiting;

use std::time::Duration;

use axum::Router;
use axum::response::Html;
use axum::routing::{MethodRouter, get};
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::site::Site;
use serde_json::{Value, json};

use crate::files::succeeded;

/// An agent whose sandbox reaches one set of pages, as both `site.test` and `other.test`.
struct Web {
    agent: Agent,
    bridge: Bridge,
    _site: Site,
}

impl Web {
    async fn serve(pages: Router) -> Self {
        Self::serve_with(Setup::default(), pages).await
    }

    async fn serve_with(setup: Setup, pages: Router) -> Self {
        let site = Site::serve(pages).await;
        let bridge =
            setup.route("site.test:80", site.address).route("other.test:80", site.address).start().await;
        Self { agent: bridge.agent("surfer"), bridge, _site: site }
    }

    async fn ok(&self, tool: &str, arguments: Value) -> Value {
        succeeded(self.agent.call(tool, arguments).await)
    }

    /// The text of a call that must fail.
    async fn error(&self, tool: &str, arguments: Value) -> String {
        let result = self.agent.call(tool, arguments).await;
        assert_eq!(result["is_error"], true, "{}", content(&result));
        content(&result).to_owned()
    }

    async fn browse(&self, path: &str) -> Value {
        self.ok("web_browse", json!({"url": url(path)})).await
    }

    async fn scrape(&self, path: &str, selector: &str) -> Value {
        self.ok("web_scrape", json!({"url": url(path), "selector": selector})).await["details"]["matches"]
            .take()
    }

    async fn act(&self, path: &str, actions: Value) -> Value {
        self.ok("web_click_extract", json!({"url": url(path), "actions": actions})).await
    }
}

fn url(path: &str) -> String {
    format!("http://site.test{path}")
}

fn click(selector: &str) -> Value {
    json!({"type": "click", "selector": selector})
}

fn page(html: &'static str) -> MethodRouter {
    get(Html(html))
}

fn slow_page(html: &'static str) -> MethodRouter {
    get(move || async move {
        tokio::time::sleep(Duration::from_millis(1_500)).await;
        Html(html)
    })
}

fn no_answer() -> MethodRouter {
    get(std::future::pending::<()>)
}
