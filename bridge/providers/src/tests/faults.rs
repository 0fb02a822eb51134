//! What every protocol does when a server misbehaves.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use gangway_core::model::{Delta, ModelErrorKind as Kind, ToolChoice};
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::server::{Canned, KEY, Server, hello, saying};
use super::{PROTOCOLS, picture, shown, user};
use crate::failure::Failure;
use crate::wire::Protocol;

const AT_ONCE: &[(&str, &str)] = &[("retry-after-ms", "1")];

async fn on_every_protocol(test: impl AsyncFn(Protocol)) {
    join_all(PROTOCOLS.map(|protocol| test(protocol))).await;
}

fn error(status: u16, message: &str) -> Canned {
    Canned::Json(status, AT_ONCE, json!({"error": {"message": message}}))
}

#[tokio::test]
async fn passing_errors_are_retried_with_the_same_request() {
    on_every_protocol(async |protocol| {
        let mut answers = Vec::from([408, 409, 429, 500, 529].map(|status| error(status, "Busy")));
        answers.push(hello(protocol));
        let server = Server::start(protocol, json!({"max_retries": 5}), answers).await;
        let (reply, deltas) = server.ask().await;
        assert_eq!(reply.unwrap().message.text(), "Hello");
        assert_eq!(deltas, [Delta::Text("Hello".into())]);
        let requests = server.requests.lock();
        assert!(requests.iter().all(|request| *request == requests[0]));
        assert_eq!(requests[0].0.path(), format!("/v1/{}", protocol.path()));
    })
    .await;
}

#[tokio::test]
async fn retries_run_out() {
    on_every_protocol(async |protocol| {
        let server =
            Server::start(protocol, json!({"max_retries": 2}), [(); 4].map(|()| error(503, "Busy."))).await;
        let error = server.ask().await.0.unwrap_err();
        assert_eq!((error.kind, server.count()), (Kind::Unavailable, 3));
        assert_eq!(
            error.message,
            "local/small failed: HTTP 503: Busy. Try again later, or choose another model."
        );
    })
    .await;
}

#[tokio::test]
async fn a_stream_that_stalls_or_lacks_its_end_is_voided_and_asked_for_again() {
    on_every_protocol(async |protocol| {
        let (start, _) = saying(protocol, "Hel");
        let answers = [Canned::Stall(start.clone()), Canned::Stream(start), hello(protocol)];
        let server = Server::start(protocol, json!({"idle_seconds": 1}), answers).await;
        let (reply, deltas) = server.ask().await;
        assert_eq!(reply.unwrap().message.text(), "Hello");
        assert_eq!(deltas.iter().filter(|delta| **delta == Delta::Reset).count(), 2);
        assert_eq!(shown(&deltas).0, "Hello");
    })
    .await;
}

#[tokio::test]
async fn each_deadline_is_named_when_it_passes() {
    on_every_protocol(async |protocol| {
        let cases = [
            ("first_byte_seconds", Canned::Silence),
            ("first_byte_seconds", Canned::Stall(String::new())),
            ("idle_seconds", Canned::Stall(saying(protocol, "Hel").0)),
            ("total_seconds", Canned::Trickle),
        ];
        join_all(cases.map(async |(setting, answer)| {
            let server = Server::start(protocol, json!({setting: 1, "max_retries": 0}), [answer]).await;
            let error = server.ask().await.0.unwrap_err();
            assert!(error.kind == Kind::Unavailable && error.message.contains(setting), "{error}");
        }))
        .await;
    })
    .await;
}

#[tokio::test]
async fn lasting_errors_are_not_retried_and_name_a_remedy_but_not_the_key() {
    on_every_protocol(async |protocol| {
        let coded =
            |code: &str| Canned::Json(429, AT_ONCE, json!({"error": {"code": code, "message": "No"}}));
        let per_day =
            json!([{"error": {"message": "No", "details": [{"quotaId": "RequestsPerDayPerProject"}]}}]);
        for (answer, kind, part) in [
            (coded("insufficient_quota"), Kind::Quota, "Add credit"),
            (coded("enforced_spend_limit_reached"), Kind::Quota, "Add credit"),
            (Canned::Json(429, AT_ONCE, per_day), Kind::Quota, "Add credit"),
            (error(400, "Your credit balance is too low"), Kind::Quota, "Add credit"),
            (error(401, &format!("Who is {KEY}?")), Kind::BadKey, "Who is [key]?. Check LOCAL_KEY"),
            (error(500, "Context size has been exceeded"), Kind::ContextOverflow, "new conversation"),
            (
                error(400, "input length and `max_tokens` exceed context limit"),
                Kind::ContextOverflow,
                "window",
            ),
            (error(413, "Too large"), Kind::ContextOverflow, "new conversation"),
            (error(400, "Corrupted thought signature"), Kind::ReasoningRejected, "new conversation"),
            (error(400, "No tool describe_image"), Kind::Rejected, "[models]"),
            (error(500, "tools param requires --jinja flag"), Kind::Rejected, "--jinja"),
            (error(404, &"No such model. ".repeat(999)), Kind::Rejected, "…. Check the model's name"),
            (
                Canned::Json(307, &[("location", "/elsewhere")], json!("")),
                Kind::Rejected,
                "Redirects are not",
            ),
            (Canned::Json(429, &[("retry-after", "900")], json!("")), Kind::Unavailable, "again in 900 s"),
            (Canned::Json(500, &[("x-should-retry", "false")], json!("")), Kind::Unavailable, "HTTP 500"),
        ] {
            let server = Server::start(protocol, json!({}), [answer, hello(protocol)]).await;
            let error = server.ask().await.0.unwrap_err();
            assert_eq!((error.kind, server.count()), (kind, 1), "{error}");
            assert!(error.message.contains(part) && !error.message.contains(KEY), "{error}");
        }
    })
    .await;
}

#[tokio::test]
async fn images_are_blamed_when_leaving_them_out_may_help() {
    on_every_protocol(async |protocol| {
        for (answer, kind) in [
            (error(400, "Could not process image"), Kind::ImageRejected),
            (error(500, "image input is not supported"), Kind::ImageRejected),
            (error(413, "Too large"), Kind::ImageRejected),
            (error(400, "Unknown field"), Kind::Rejected),
            (error(429, "Too many images a minute"), Kind::Unavailable),
        ] {
            let server = Server::start(protocol, json!({"max_retries": 0}), [answer]).await;
            let (reply, _) =
                server.ask_with("local/small", &[user("See", vec![picture()])], ToolChoice::Auto).await;
            assert_eq!(reply.unwrap_err().kind, kind);
        }
    })
    .await;
}

#[tokio::test]
async fn an_answer_that_is_not_streamed_is_accepted() {
    let bodies = [
        json!({"content": [{"type": "text", "text": "Hello"}]}),
        json!({"output": [{"type": "message", "content": [{"text": "Hello"}]}], "error": null}),
        json!({"choices": [{"message": {"content": "Hello"}}]}),
    ];
    for (protocol, body) in PROTOCOLS.into_iter().zip(bodies) {
        let (reply, deltas) =
            Server::start(protocol, json!({}), [Canned::Json(200, &[], body)]).await.ask().await;
        assert_eq!((reply.unwrap().message.text(), shown(&deltas).0), ("Hello".into(), "Hello".into()));
    }
}

#[tokio::test]
async fn a_paused_reply_is_sent_back_and_continued_but_not_for_ever() {
    let part = |text: &str, reason: &str| {
        let content = [json!({"type": "text", "text": text})];
        Canned::Json(
            200,
            &[],
            json!({"content": content, "stop_reason": reason, "usage": {"output_tokens": 2}}),
        )
    };
    let server =
        Server::start(Protocol::Anthropic, json!({}), [part("One", "pause_turn"), part("Two", "end_turn")])
            .await;
    let reply = server.ask().await.0.unwrap();
    assert_eq!((reply.message.text().as_str(), reply.usage.output_tokens), ("One\n\nTwo", 4));
    assert_eq!(server.requests.lock()[1].2["messages"][1]["content"][0]["text"], "One");

    let server =
        Server::start(Protocol::Anthropic, json!({}), [(); 20].map(|()| part("On", "pause_turn"))).await;
    assert!(server.ask().await.0.unwrap_err().message.contains("paused more than 8 times"));
}

#[tokio::test]
async fn reasoning_written_under_steering_words_is_not_kept_for_replay() {
    let content =
        json!([{"type": "thinking", "thinking": "Hm", "signature": "s"}, {"type": "text", "text": "Hi"}]);
    let answers = [(); 2].map(|()| Canned::Json(200, &[], json!({"content": content})));
    let server = Server::start(Protocol::Anthropic, json!({}), answers).await;
    for (choice, is_kept) in [(ToolChoice::Auto, true), (ToolChoice::Required, false)] {
        let (reply, _) = server.ask_with("local/claude-opus-5-6", &[user("Hi", Vec::new())], choice).await;
        assert_eq!(reply.unwrap().message.blocks[0].opaque.is_some(), is_kept);
    }
}

#[tokio::test]
async fn a_check_tries_the_key_and_warns_of_a_small_window() {
    let list = || Canned::Json(200, &[], json!({"data": []}));
    let server =
        Server::start(Protocol::Anthropic, json!({}), [list(), list(), error(404, ""), error(401, "No")])
            .await;
    let check = async |name| server.providers.check(name).await;
    assert_eq!(check("local").await.unwrap(), None);
    assert!(check("ollama").await.unwrap().unwrap().contains("only 4096 tokens"));
    assert!(check("local").await.unwrap().unwrap().contains("lists no models"));
    assert_eq!(check("local").await.unwrap_err().kind, Kind::BadKey);
    assert_eq!(check("gemini").await.unwrap_err().kind, Kind::NotSetUp);
    let (uri, headers, _) = &server.requests.lock()[0];
    assert_eq!((uri.path(), headers["x-api-key"].to_str().unwrap()), ("/v1/models", KEY));
}

#[tokio::test]
async fn a_check_fails_on_a_web_page() {
    let page = Canned::Json(200, &[("content-type", "text/html")], json!("Welcome"));
    let server = Server::start(Protocol::OpenaiChat, json!({}), [page]).await;
    assert!(server.providers.check("local").await.unwrap_err().message.contains("a web page"));
}

#[test]
fn the_wait_is_read_wherever_a_vendor_puts_it() {
    let wait = |headers: &[(&'static str, &str)], body: Value| {
        let headers =
            headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        Failure::refused(
            StatusCode::TOO_MANY_REQUESTS,
            &HeaderMap::from_iter(headers),
            body.to_string().as_bytes(),
        )
        .wait
    };
    let milliseconds = |count| Some(Duration::from_millis(count));
    assert_eq!(wait(&[("retry-after-ms", "250"), ("retry-after", "1")], json!({})), milliseconds(250));
    assert_eq!(wait(&[("retry-after", "1.5")], json!({})), milliseconds(1_500));
    assert_eq!(wait(&[], json!([{"error": {"details": [{}, {"retryDelay": "7s"}]}}])), milliseconds(7_000));
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    assert!(wait(&[("retry-after", &tomorrow)], json!({})) > milliseconds(80_000_000));
    for nonsense in ["-1", "NaN", "1e99", "soon"] {
        assert_eq!(wait(&[("retry-after", nonsense)], json!({})), None);
    }
}
