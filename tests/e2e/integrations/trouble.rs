//! Refusals, rate limits and faults, in each service's own words.

use gangway_tests::bridge::Setup;
use gangway_tests::services::{Answer, Fake};
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{MARK, Rig, set_secret, token};

struct Style {
    /// A tool that writes.
    tool: &'static str,
    arguments: Value,
    unauthorized: Answer,
    refused: Answer,
    /// A rate limit that lasts for so many seconds.
    throttled: fn(i64) -> Answer,
}

fn after(seconds: i64) -> i64 {
    jiff::Timestamp::now().as_second() + seconds
}

/// Each refusal has the words "not so".
fn styles() -> Vec<Style> {
    let google = |code: u16, message: &str, reason: &str| {
        Answer::status(code, json!({"error": {"message": message, "errors": [{"reason": reason}]}}))
    };
    vec![
        Style {
            tool: "discord_send_message",
            arguments: json!({"channel_id": "1", "text": "a"}),
            unauthorized: Answer::status(401, json!({"message": "401: Unauthorized"})),
            refused: Answer::status(
                400,
                json!({"message": "Invalid", "errors": {"content": {"_errors": ["not so"]}}}),
            ),
            throttled: |wait| Answer::status(429, json!({"retry_after": wait as f64 + 0.01})),
        },
        Style {
            tool: "slack_send_message",
            arguments: json!({"channel": "C1", "text": "a"}),
            unauthorized: Answer::ok(json!({"ok": false, "error": "invalid_auth"})),
            refused: Answer::ok(json!({"ok": false, "error": "missing_scope", "needed": "not so"})),
            throttled: |wait| Answer::status(429, json!({"ok": false})).header("retry-after", wait),
        },
        Style {
            tool: "telegram_send_message",
            arguments: json!({"chat_id": 1, "text": "a"}),
            unauthorized: Answer::status(401, json!({"ok": false, "description": "Unauthorized"})),
            refused: Answer::status(400, json!({"ok": false, "description": "not so"})),
            throttled: |wait| Answer::status(429, json!({"ok": false, "parameters": {"retry_after": wait}})),
        },
        Style {
            tool: "github_add_comment",
            arguments: json!({"owner": "a", "repo": "b", "number": 1, "body": "a"}),
            unauthorized: Answer::status(401, json!({"message": "Bad credentials"})),
            refused: Answer::status(403, json!({"message": "not so"})).header("x-ratelimit-remaining", 9),
            throttled: |wait| {
                Answer::status(403, json!({}))
                    .header("x-ratelimit-remaining", 0)
                    .header("x-ratelimit-reset", after(wait))
            },
        },
        Style {
            tool: "x_post_tweet",
            arguments: json!({"text": "a"}),
            unauthorized: Answer::status(401, json!({"title": "Unauthorized"})),
            refused: Answer::ok(json!({"errors": [{"detail": "not so"}]})),
            throttled: |wait| {
                Answer::status(429, json!({}))
                    .header("x-rate-limit-remaining", 0)
                    .header("x-rate-limit-reset", after(wait))
            },
        },
        Style {
            tool: "gmail_create_label",
            arguments: json!({"name": "a"}),
            unauthorized: google(401, "Invalid Credentials", "authError"),
            refused: google(403, "not so", "forbidden"),
            throttled: |wait| match wait {
                0 => Answer::status(403, json!({"error": {"errors": [{"reason": "rateLimitExceeded"}]}})),
                _ => Answer::status(429, json!({})).header("retry-after", wait),
            },
        },
        Style {
            tool: "notion_trash_page",
            arguments: json!({"page_id": "p"}),
            unauthorized: Answer::status(401, json!({"code": "unauthorized"})),
            refused: Answer::status(404, json!({"code": "object_not_found", "message": "not so"})),
            throttled: |wait| Answer::status(529, json!({})).header("retry-after", wait),
        },
        Style {
            tool: "whatsapp_send_message",
            arguments: json!({"to": "+15555550123", "text": "a"}),
            unauthorized: Answer::status(401, json!({"error": {"message": "Session has expired"}})),
            refused: Answer::status(400, json!({"error": {"message": "(#100) not so"}})),
            throttled: |wait| {
                Answer::status(400, json!({"error": {"message": "(#130429) Rate limit hit"}}))
                    .header("retry-after", wait)
            },
        },
    ]
}

#[tokio::test]
async fn a_write_is_sent_again_only_after_a_rate_limit_and_errors_are_readable() {
    let rig = Rig::start().await;
    let fine = || Answer::ok(json!({"ok": true, "data": {}}));
    for Style { tool, arguments, unauthorized, refused, throttled } in styles() {
        let unknown = Answer::status(502, json!({}));
        for (answer, words) in
            [(unauthorized, "can set the secret"), (refused, "not so"), (unknown, "outcome is unknown")]
        {
            rig.fake.script([answer]);
            assert_has!(rig.fails(tool, arguments.clone()).await, words);
            assert_eq!(rig.fake.take().len(), 1, "{tool}");
        }
        rig.fake.script([throttled(0), fine()]);
        rig.says(tool, arguments.clone()).await;
        let seen = rig.fake.take();
        assert_eq!((seen.len(), &seen[0].bytes), (2, &seen[1].bytes), "{tool}");

        rig.fake.script([throttled(3_600)]);
        for _ in 0..2 {
            assert_has!(rig.fails(tool, arguments.clone()).await, "allows no more of these calls for 3");
        }
        assert_eq!(rig.fake.take().len(), 1, "{tool}");
    }

    for status in [500, 422] {
        rig.fake.script([Answer::status(status, json!({"message": "rate limit"})).header("retry-after", 0)]);
        assert_has!(rig.fails("github_create_repository", json!({"name": "a"})).await, "rate limit");
    }
    for answer in [Answer::bytes("<html>"), Answer::ok(json!({"ok": false, "error": "internal_error"}))] {
        rig.fake.script([answer]);
        assert_has!(
            rig.fails("slack_delete_message", json!({"channel": "C", "ts": "1"})).await,
            "outcome is unknown"
        );
    }
    assert_eq!(rig.fake.take().len(), 4);

    // A limit holds for one account, and begins as soon as a reply says that nothing is left.
    let other = rig.bridge.agent("bo");
    set_secret(&other, "GITHUB_TOKEN", "another").await;
    rig.fake
        .script([fine().header("x-ratelimit-remaining", 0).header("x-ratelimit-reset-after", 600), fine()]);
    rig.says("github_get_me", json!({})).await;
    assert_has!(rig.fails("github_get_me", json!({})).await, "allows no more");
    assert_eq!(other.call("github_get_me", json!({})).await["is_error"], false);
}

#[tokio::test]
async fn a_read_is_tried_again_and_a_call_that_is_half_done_says_so() {
    let rig = Rig::start().await;
    let fault = || Answer::status(503, json!({"message": "busy"}));
    rig.fake.script([fault(), Answer::ok(json!({"results": []}))]);
    assert_eq!(rig.says("notion_search", json!({})).await, "There are none.");
    rig.fake.script([fault(), fault(), fault(), fault()]);
    assert_eq!(rig.fails("github_get_me", json!({})).await, "GitHub answered HTTP 503: busy.");
    rig.fake.script([Answer::ok(json!({"documentId": "d"})), Answer::status(400, json!({}))]);
    assert_has!(
        rig.fails("google_docs_create_document", json!({"title": "a"})).await,
        r#"had succeeded, with the reply: {"documentId":"d"}"#
    );
    rig.fake.script([Answer::ok(json!({"data": [{"id": "1"}], "errors": [{"detail": "One is hidden."}]}))]);
    assert_has!(rig.says("x_search", json!({"query": "a"})).await, "[X also said: One is hidden.]");
    assert_eq!(rig.fake.take().len(), 9);

    drop(rig.fake);
    let unreached = rig.agent.call("telegram_get_me", json!({})).await;
    assert_eq!(unreached["is_error"], true);
    assert_lacks!(unreached.to_string(), "/bot");
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_within_the_service() {
    let elsewhere = Fake::start().await;
    let rig = Rig::with(|_| Setup::default().route("files.test:80", elsewhere.site.address)).await;
    let log = json!({"owner": "a", "repo": "b", "job_id": 1});
    rig.fake.script([
        Answer::redirect(301, "/moved"),
        Answer::redirect(302, "http://files.test/log?signature=1"),
    ]);
    elsewhere.script([Answer::bytes("All passed.")]);
    assert_eq!(rig.says("github_read_job_log", log.clone()).await, "All passed.");
    assert_has!(rig.fake.take()[1].header("authorization"), token("github"));
    let outside = elsewhere.take().remove(0);
    assert_eq!((outside.header("authorization"), outside.field("signature")), ("", Some("1".to_owned())));

    // Another port of the same host is another service, which the agent's egress policy does not allow.
    rig.fake.script([Answer::redirect(302, &elsewhere.url())]);
    assert_has!(rig.fails("github_read_job_log", log).await, "points to another host");
    rig.fake.script([Answer::redirect(302, &format!("http://files.test/bot{}/getMe", token("telegram")))]);
    assert_has!(rig.fails("telegram_get_me", json!({})).await, "holds a secret");
    rig.fake.script([Answer::redirect(307, "http://files.test/")]);
    assert_has!(rig.fails("notion_trash_page", json!({"page_id": "p"})).await, "redirected a write");
    assert!(elsewhere.take().is_empty());

    rig.fake.script([Answer::ok(json!({"ok": true, "file": {"url_private": "http://files.test/a"}}))]);
    elsewhere.script([Answer::status(401, json!({}))]);
    assert_has!(
        rig.fails("slack_download_file", json!({"file_id": "F"})).await,
        "A host that Slack pointed to"
    );
    let outside = elsewhere.take().remove(0);
    assert_lacks!(outside.whole() + outside.header("authorization"), MARK);
}
