//! Tabs, logins and processes, across calls, crashes and restarts.

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::response::AppendHeaders;
use axum::routing::{MethodRouter, get};
use gangway_tests::client::content;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, assert_lacks, eventually};
use serde_json::json;
use tokio::sync::Notify;

use super::{Web, page, succeeded, url};

/// Linux keeps only the first 15 letters of a program's name.
const KILL_CHROMIUM: &str = "kill -9 $(pgrep -x chromium-headle)";

const RENDERERS: &str = "pgrep -f -- '--type=[r]enderer'";

/// Tells of each request, and answers none.
fn trap(requested: &Arc<Notify>) -> MethodRouter {
    let requested = requested.clone();
    get(move || async move {
        requested.notify_one();
        std::future::pending::<()>().await;
    })
}

#[tokio::test]
async fn each_conversation_has_a_tab_and_their_number_is_bounded() {
    let web = Web::serve(
        Router::new().route("/{name}", page("<script>document.write(location.pathname)</script>")),
    )
    .await;
    let open = async |conversation: &str, path: &str| {
        let result = web.agent.conversation(conversation).call("web_browse", json!({"url": url(path)})).await;
        assert_eq!(succeeded(result)["details"]["text"], path);
    };
    let current = async |name: &str| {
        web.agent.conversation(name).call("web_click_extract", json!({"actions": []})).await
    };

    tokio::join!(open("a", "/1"), open("a", "/2"), open("a", "/3"), open("b", "/b"));
    open("a", "/a").await;
    web.browse("/direct").await;
    assert_eq!(current("a").await["details"]["text"], "/a");
    assert_eq!(current("b").await["details"]["text"], "/b");

    let names: Vec<_> = (0..12).map(|number| format!("many{number}")).collect();
    futures::future::join_all(names.iter().map(|name| open(name, "/many"))).await;
    assert_has!(current("a").await["content"], "No page is open");
    // Six tabs, and a process that Chromium may hold ready.
    eventually("the other tabs close", async || web.agent.shell(RENDERERS).await.lines().count() <= 7).await;
}

#[tokio::test]
async fn a_login_outlasts_the_browser_and_the_container() {
    let cookies =
        AppendHeaders([(SET_COOKIE, "session=ada; HttpOnly"), (SET_COOKIE, "theme=dark; Max-Age=9999")]);
    let whoami = |headers: HeaderMap| async move { format!("{:?}", headers.get(COOKIE)) };
    let pages = Router::new()
        .route("/login", get((cookies, "Welcome")))
        .route("/logout", get(([(SET_COOKIE, "theme=; Max-Age=0")], "Goodbye")))
        .route("/whoami", get(whoami))
        .route(
            "/visits",
            page("<script>document.write(localStorage.visits = +(localStorage.visits ?? 0) + 1)</script>"),
        );
    let web = Web::serve(pages).await;
    let check = async || {
        let cookies = web.browse("/whoami").await;
        assert_has!(cookies["content"], "session=ada");
        assert_has!(cookies["content"], "theme=dark");
    };

    web.browse("/login").await;
    web.agent.shell(KILL_CHROMIUM).await;
    check().await;
    web.browse("/visits").await;
    web.agent.stop_sandbox().await;
    check().await;
    assert_eq!(web.browse("/visits").await["details"]["text"], "2");
    web.agent.shell("ln -sf another-host-77 .gangway/browser/profile/SingletonLock").await;
    web.agent.reset_sandbox().await;
    check().await;

    web.browse("/logout").await;
    web.agent.shell(KILL_CHROMIUM).await;
    assert_lacks!(web.browse("/whoami").await["content"], "theme");
    let stranger = web.bridge.agent("stranger").call("web_browse", json!({"url": url("/whoami")})).await;
    assert_lacks!(succeeded(stranger)["content"], "ada");
}

#[tokio::test]
async fn the_browser_comes_back_after_a_crash_or_a_hang_and_says_so() {
    let requested = Arc::new(Notify::new());
    let pages = Router::new()
        .route("/", page("Fine"))
        .route("/never", trap(&requested))
        .route("/stuck", page("<script>setTimeout(() => { fetch('/never'); for (;;); }, 3500)</script>"));
    let web = Web::serve(pages).await;
    let comes_back = async || {
        let result = web.browse("/").await;
        assert_has!(result["content"], "Fine");
        assert_has!(result["content"], "page state was lost");
    };

    let (error, _) = tokio::join!(web.error("web_browse", json!({"url": url("/never")})), async {
        requested.notified().await;
        web.agent.shell(KILL_CHROMIUM).await
    });
    assert_has!(error, "crashed");
    comes_back().await;
    assert_lacks!(web.browse("/").await["content"], "lost");

    web.agent.shell(&format!("kill -9 $({RENDERERS})")).await;
    comes_back().await;

    web.browse("/stuck").await;
    requested.notified().await;
    comes_back().await;
}

#[tokio::test]
async fn a_cancelled_call_leaves_its_tab_as_it_was() {
    let (provider, requested) = (Provider::start().await, Arc::new(Notify::new()));
    let pages = Router::new().route("/", page("Fine")).route("/never", trap(&requested));
    let web = Web::serve_with(provider.setup(), pages).await;
    let chat = web.agent.conversation("chat");
    provider.script(["/", "/never"].map(|path| Step::call("web_browse", json!({"url": url(path)}))));

    let turn = chat.send(json!({"text": "Look", "wait": false})).await;
    requested.notified().await;
    web.bridge.client.post(&format!("{}/cancel", chat.path), json!(null)).await;
    assert_eq!(chat.wait(&turn).await["stop_reason"], "cancelled");
    let result = succeeded(chat.call("web_click_extract", json!({"actions": []})).await);
    assert_eq!(result["details"]["text"], "Fine");
}

#[tokio::test]
async fn restarts_leave_no_processes_behind() {
    let web = Web::serve(Router::new().route("/", page("Fine"))).await;
    for _ in 0..50 {
        web.browse("/").await;
        let score = web
            .agent
            .shell(&format!("cat /proc/$(pgrep -ox chromium-headle)/oom_score_adj; {KILL_CHROMIUM}"))
            .await;
        assert_eq!(score, "1000\n");
    }
    let count = "ps -e -o stat= -o comm= | grep -c -e ^Z -e chrom || true";
    eventually("all are reaped", async || web.agent.shell(count).await == "0\n").await;
}

#[tokio::test]
async fn a_browser_that_cannot_start_says_why() {
    let web = Web::serve(Router::new().route("/", page("Fine"))).await;
    let browse = async || content(&web.agent.call("web_browse", json!({"url": url("/")})).await).to_owned();

    web.agent.shell("mv /usr/bin/chromium-headless-shell /tmp/").await;
    assert_has!(browse().await, "apt-get install -y chromium-headless-shell");
    web.agent.upload("/usr/bin/chromium", "#!/bin/sh\necho libnss3.so is missing >&2").await;
    web.agent.shell("chmod +x /usr/bin/chromium").await;
    assert_has!(browse().await, "libnss3.so is missing");
    web.agent.shell("mv /tmp/chromium-headless-shell /usr/bin/").await;
    assert_has!(browse().await, "Fine");
}
