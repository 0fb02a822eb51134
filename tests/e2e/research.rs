//! `web_fetch` and `web_search`, against sites and services on loopback.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::stream;
use gangway_tests::bridge::Setup;
use gangway_tests::client::{Agent, content};
use gangway_tests::provider::{self, Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, eventually};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::files::documents::pdf;
use crate::http_request::add_tls;
use crate::tenancy::set_secret;

const KEY: &str = "the-key-of-a-service";

fn page(media_type: &'static str, body: impl Into<Bytes>) -> MethodRouter {
    get(([("content-type", media_type)], body.into()))
}

fn html(body: impl Into<Bytes>) -> MethodRouter {
    page("text/html", body)
}

async fn fetch(agent: &Agent, path: &str, mut arguments: Value) -> Value {
    arguments["url"] = format!("http://site.test{path}").into();
    agent.call("web_fetch", arguments).await
}

#[tokio::test]
async fn documents_of_every_kind_come_as_text() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(b"<h1>Unpacked</h1>").unwrap();
    let greeting: &[u8] = b"<p>\xcf\xf0\xe8\xe2\xe5\xf2";
    let endless =
        async || Body::from_stream(stream::repeat_with(|| io::Result::Ok("and on\n".repeat(9_000))));
    let numbered: String = (0..4_000).map(|line| format!("línea {line} 語\n")).collect();
    let pages = Router::new()
        .route("/old", get(Redirect::permanent("/docs/new")))
        .route(
            "/docs/new",
            html(format!(
                "<title>New</title><style>{}</style><p>One <a href=next>sentence</a>.",
                "a{}".repeat(50_000)
            )),
        )
        .route("/header", page("text/html; charset=windows-1251", greeting))
        .route("/meta", html([b"<meta charset=windows-1251>", greeting].concat()))
        .route("/gzip", html(gzip.finish().unwrap()))
        .route("/pdf", page("text/plain", pdf(&[vec!["First".to_owned()], vec!["Second".to_owned()]])))
        .route("/broken.pdf", page("application/pdf", "%PDF-1.4\nnothing"))
        .route("/picture", html(&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0"[..]))
        .route("/json", html(r#"{"a_b": "<b>*</b>"}"#))
        .route("/shell", html("<div id=root></div><script src=app.js></script>"))
        .route("/nested", html(format!("{}Deep &amp; down", "<div><b>".repeat(1_500))))
        .route("/login", get((StatusCode::UNAUTHORIZED, "Who are you?")))
        .route("/closed", get(StatusCode::FORBIDDEN))
        .route("/endless", get(endless))
        .route("/line", page("application/json", format!("[{}\"needle\"]", "0,".repeat(1_500_000))))
        .route("/numbered", page("text/plain", numbered.clone()));
    let site = Site::serve(pages).await;
    let bridge = Setup::default().route("site.test:80", site.address).start().await;
    let agent = bridge.agent("reader");

    assert_eq!(
        content(&fetch(&agent, "/old", json!({})).await),
        "URL: http://site.test/docs/new\nStatus: 200\nTitle: New\n\nOne [sentence](http://site.test/docs/next)."
    );
    for (path, is_error, parts) in [
        ("/header", false, ["Привет", "read as windows-1251"]),
        ("/meta", false, ["Привет", "read as windows-1251"]),
        ("/gzip", false, ["# Unpacked", "Status: 200"]),
        ("/pdf", false, ["Page 2 of 2", "Second"]),
        ("/broken.pdf", false, ["damaged", "saved as /root/downloads/broken.pdf"]),
        ("/picture", false, ["image/png", "saved as /root/downloads/picture.png"]),
        ("/json", false, [r#"{"a_b": "<b>*</b>"}"#, "Status: 200"]),
        ("/shell", false, ["needs `web_browse`", "(no text)"]),
        ("/nested", false, ["Deep & down", "bare text"]),
        ("/login", true, ["401 Unauthorized: this needs a login", "Who are you?"]),
        ("/closed", true, ["403 Forbidden", "`web_browse`"]),
        ("/endless", false, ["only the start of the body: it is over 16.0 MB", "and on"]),
    ] {
        let result = fetch(&agent, path, json!({})).await;
        assert_eq!(result["is_error"], is_error, "{}", content(&result));
        for part in parts {
            assert_has!(content(&result), part);
        }
    }
    let raw = fetch(&agent, "/shell", json!({"raw": true, "offset": 1, "max_chars": 11})).await;
    assert_eq!(json!([raw["details"]["text"], raw["details"]["next_offset"]]), json!(["div id=root", 12]));
    assert_has!(content(&fetch(&agent, "/line", json!({"offset": 2_999_000})).await), "0,\"needle\"]");
    assert_has!(content(&fetch(&agent, "/json", json!({"offset": 99})).await), "past the end");

    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let result = fetch(&agent, "/numbered", json!({"offset": offset, "max_chars": 200_000})).await;
        let text = result["details"]["text"].as_str().unwrap();
        assert!(content(&result).contains(text.trim_end()) && content(&result).len() <= 20_000);
        (read, offset) = (read + text, result["details"]["next_offset"].clone());
        assert_eq!(content(&result).contains(&format!("go on with `offset` {offset}]")), !offset.is_null());
    }
    assert_eq!(read, numbered);

    for (url, why) in
        [("localhost:3000", "`terminal`"), ("file:///etc/hosts", "only http"), ("other.test", "egress_allow")]
    {
        let result = agent.call("web_fetch", json!({"url": url})).await;
        assert_eq!(result["is_error"], true);
        assert_has!(content(&result), why);
    }
}

#[tokio::test]
async fn https_comes_first_and_is_never_given_up_in_silence() {
    let site = Site::serve(Router::new().route("/", html("Hello"))).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let setup = Setup::default().route("secure.test:443", listener.local_addr().unwrap());
    let bridge =
        setup.route("secure.test:80", site.address).route("plain.test:80", site.address).start().await;
    let (agent, authority) = (bridge.agent("reader"), add_tls(listener, &site));
    let fetch = async |url| content(&agent.call("web_fetch", json!({"url": url})).await).to_owned();

    assert_eq!(fetch("plain.test").await, "URL: http://plain.test/\nStatus: 200\n\nHello");
    assert_lacks!(fetch("https://plain.test").await, "Hello");
    assert_has!(fetch("secure.test").await, "invalid peer certificate");
    assert_has!(fetch("http://secure.test").await, "URL: http://secure.test/");
    agent.upload("/usr/local/share/ca-certificates/test.crt", authority).await;
    agent.shell("update-ca-certificates").await;
    assert_has!(fetch("http://secure.test").await, "URL: https://secure.test/");
}

#[tokio::test]
async fn a_model_answers_from_the_whole_page_within_its_budget() {
    let text =
        format!("{}The code is 7341, and the token is s3cret-t0ken-value.", "Filler words. ".repeat(10_000));
    let site = Site::serve(Router::new().route("/", page("text/plain", text))).await;
    let provider = Provider::start().await;
    let setup = provider.setup().tables("[models.'openai/tiny']\ncontext_tokens = 20000");
    let bridge = setup.route("site.test:80", site.address).start().await;
    let agent = bridge.agent("reader");
    set_secret(&agent, "TOKEN", "s3cret-t0ken-value").await;
    let question = json!({"url": "http://site.test/", "prompt": "Which code?"});
    let ask = async || agent.call("web_fetch", question.clone()).await;

    provider.script([Step::text("7341")]);
    let result = ask().await;
    assert_eq!(json!([result["details"]["answer"], result["truncated"]]), json!(["7341", false]));
    let seen = provider.last();
    assert!(seen.tools.is_empty() && seen.model.ends_with(provider::MODELS[0].rsplit('/').next().unwrap()));
    assert_has!(seen.user_texts[0], "The code is 7341");
    assert_lacks!(seen.user_texts[0], "s3cret");

    provider.script([
        Step::call("web_fetch", question.clone()),
        Step::text("Not here."),
        Step::text("Done."),
    ]);
    let chat = agent.conversation("c");
    let turn = chat.send(json!({"text": "Go", "model": "openai/tiny"})).await;
    assert_eq!(turn["usage"]["output_tokens"], 3 * provider::OUTPUT_TOKENS);
    let seen = provider.seen();
    assert!(seen[2].user_texts[0].len() < 80_000);
    assert_has!(seen[3].results[0].content, "Not here.\n[Cut to fit: it read characters 0 to ");
    let ledger = bridge.client.get("/v1/usage").await;
    let charged = ledger["data"].as_array().unwrap().iter().filter(|line| !line["model"].is_null());
    let (direct, in_turn) = (json!([provider::MODELS[0], null]), json!(["openai/tiny", turn["id"]]));
    let charged: Vec<_> = charged.map(|line| json!([line["model"], line["turn"]])).collect();
    assert_eq!(charged, [direct, in_turn.clone(), in_turn.clone(), in_turn]);

    provider.script([Step::stall_after("Reading")]);
    let (cancelled, _) = tokio::join!(chat.call("web_fetch", question.clone()), async {
        eventually("the model is asked", async || provider.count() == 5).await;
        bridge.client.post(&format!("{}/cancel", chat.path), Value::Null).await
    });
    assert_has!(content(&cancelled), "Cancelled");

    provider.script([Step::error(400, "Not today")]);
    let failed = ask().await;
    assert_has!(content(&failed), "No model answered `prompt`");
    assert_has!(content(&failed), "Filler words.");

    provider.limit_window(12_000);
    provider.answer_with(|_| Step::text("Shorter."));
    assert_has!(content(&ask().await), "Shorter.\n[Cut to fit");
    assert_eq!(provider.take_overflows(), 2);

    agent.configure(json!({"daily_tokens": 1})).await;
    let spent = ask().await;
    assert_has!(content(&spent), "`daily_tokens`");
    assert_has!(content(&spent), "Filler words.");
}

#[tokio::test]
async fn jina_reader_only_hears_of_what_the_agent_may_reach_on_the_internet() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let heard = asked.clone();
    let read = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
        heard.lock().push(body["url"].clone());
        Json(json!({"code": 200, "data": {"url": body["url"], "title": "News", "content": "# Read by Jina"}}))
    };
    let site = Site::serve(Router::new().route("/", post(read).get("Routed"))).await;
    let setup = Setup::default().tables("[fetch]\nbackend = 'jina'").env("JINA_API_KEY", KEY);
    let setup = setup.env("JINA_READER_BASE_URL", &format!("http://{}", site.address));
    let bridge = setup.route("site.test:80", site.address).start().await;
    let agent = bridge.agent("reader");
    agent.configure(json!({"egress_allow": ["news.test", "site.test:80", "localhost"]})).await;
    let fetch =
        async |url| content(&agent.call("web_fetch", json!({"url": url, "offset": 2})).await).to_owned();

    assert_eq!(fetch("news.test/a?b").await, "URL: https://news.test/a?b\nTitle: News\n\nRead by Jina");
    assert_eq!(agent.sandbox().await["state"], "none");
    assert_has!(fetch("http://site.test/").await, "\n\nuted");
    assert_has!(fetch("https://other.test/").await, "egress_allow");
    assert_has!(fetch("http://localhost/").await, "`terminal`");
    assert_eq!(*asked.lock(), ["https://news.test/a?b"]);
}

/// Answers as each engine does, if it is asked as that one wants, and puts the query in the snippet.
async fn engine(method: Method, uri: Uri, headers: HeaderMap, body: String) -> Result<String, StatusCode> {
    let fields = |uri: &Uri| Query::<HashMap<String, String>>::try_from_uri(uri).unwrap().0;
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
    let has_bearer = has("authorization", &format!("Bearer {KEY}"));
    let urls = ["https://a.test/1", "https://ads.a.test/2", "https://b.test/3", "https://docs.a.test/4"];
    let list = |field: &str, query: &str| urls.map(|url| json!({"title": "Title", "url": url, field: query}));
    let asked = fields(&uri);
    Ok(match (method.as_str(), uri.path()) {
        ("POST", "/duckduckgo/html/") => {
            let query = fields(&format!("/?{body}").parse().unwrap())["q"].replace('&', "&amp;");
            match query.as_str() {
                "bot" => "<form id=challenge-form></form>".to_owned(),
                "flood" => " ".repeat(2_000_000),
                _ => urls
                    .map(|url| format!("<div class=web-result><a class=result__a href={url}>Title</a><a class=result__snippet>{query}</a></div>"))
                    .concat(),
            }
        }
        ("GET", "/searxng/search") if asked["format"] == "json" => {
            json!({"results": list("content", &asked["q"])}).to_string()
        }
        ("GET", "/brave/res/v1/web/search") if has("x-subscription-token", KEY) => {
            json!({"type": "search", "web": {"results": list("description", &asked["q"])}}).to_string()
        }
        ("POST", "/tavily/search") if has_bearer => {
            let body: Value = serde_json::from_str(&body).unwrap();
            json!({"results": list("content", body["query"].as_str().unwrap())}).to_string()
        }
        ("GET", "/jina/") if has_bearer && has("accept", "application/json") => {
            json!({"data": list("description", &asked["q"])}).to_string()
        }
        _ => return Err(StatusCode::UNAUTHORIZED),
    })
}

fn searching(backend: &str, mode: &str, site: &Site) -> Setup {
    let name = backend.to_uppercase();
    Setup::default()
        .tables(&format!("[search]\nbackend = '{backend}'\nmode = '{mode}'"))
        .env(&format!("{name}_BASE_URL"), &format!("http://{}/{backend}", site.address))
        .env(&format!("{name}_API_KEY"), KEY)
}

#[tokio::test]
async fn every_engine_is_held_to_the_domain_filters() {
    let site = Site::serve(Router::new().fallback(engine)).await;
    for backend in ["duckduckgo", "searxng", "brave", "tavily", "jina"] {
        let bridge = searching(backend, "live", &site).start().await;
        let search = async |arguments| bridge.agent("a").call("web_search", arguments).await;
        let query = "C++ & \"café\" #1 = 100%";
        let result =
            search(json!({"query": query, "allowed_domains": ["a.test"], "blocked_domains": ["ads.a.test"]}))
                .await;
        assert_has!(content(&result), format!("1. Title\nhttps://a.test/1\n{query}"));
        assert_has!(content(&result), "2. Title\nhttps://docs.a.test/4");
        assert_eq!(result["details"]["results"].as_array().unwrap().len(), 2);
        assert_eq!(
            content(&search(json!({"query": "x", "count": 1})).await),
            "1. Title\nhttps://a.test/1\nx"
        );
        assert_has!(
            content(&search(json!({"query": "x", "allowed_domains": ["c.test"]})).await),
            "left none of the 4"
        );
        assert_lacks!(bridge.install.log(), KEY);
    }
}

#[tokio::test]
async fn a_block_is_reported_and_respected_and_the_cache_is_each_agents_own() {
    let requests = Arc::new(Mutex::new(0));
    let counter = requests.clone();
    let counted = async move |method, uri, headers, body| {
        *counter.lock() += 1;
        engine(method, uri, headers, body).await
    };
    let site = Site::serve(Router::new().fallback(counted)).await;
    let bridge = searching("duckduckgo", "cached", &site).start().await;
    for (agent, query, is_error, part, total) in [
        ("a", "tides", false, "1. Title", 1),
        ("a", " tides ", false, "earlier, equal search", 1),
        ("b", "tides", false, "1. Title", 2),
        ("a", " ", true, "`query` takes", 2),
        ("a", "flood", true, "sent over 1.0 MB", 3),
        ("a", "bot", true, "has blocked", 4),
        ("b", "ferries", true, "has blocked", 4),
        ("b", "tides", false, "earlier, equal search", 4),
    ] {
        let result = bridge.agent(agent).call("web_search", json!({"query": query})).await;
        assert_has!(content(&result), part);
        assert_eq!((&result["is_error"], *requests.lock()), (&json!(is_error), total));
    }

    let unreachable = Setup::default().start().await;
    let result = unreachable.agent("a").call("web_search", json!({"query": "tides"})).await;
    assert_has!(content(&result), "The search failed. DuckDuckGo gave no answer");

    let off = searching("brave", "off", &site).start().await;
    let agent = off.agent("a");
    agent.configure(json!({})).await;
    let tools = off.client.get(&format!("{}/tools?format=anthropic&all=true", agent.path)).await;
    assert!(tools["data"].as_array().unwrap().iter().all(|tool| tool["name"] != "web_search"));
    let result = agent.call("tool_call", json!({"name": "web_search", "arguments": {"query": "x"}})).await;
    assert_has!(content(&result), "switched off by the operator");
}
