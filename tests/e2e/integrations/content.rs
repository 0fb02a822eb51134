//! What passes between an agent and a service: text that stays text, files, and a webhook's messages.

use base64::prelude::{BASE64_URL_SAFE, Engine};
use gangway_tests::bridge::Setup;
use gangway_tests::services::{Answer, Seen};
use gangway_tests::{assert_has, assert_lacks};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{Rig, set_secret};

impl Rig {
    /// The last request of a call that gets an empty reply.
    async fn sends(&self, tool: &str, arguments: Value) -> Seen {
        self.fake.usually(|_| Answer::ok(json!({"ok": true})));
        self.says(tool, arguments).await;
        self.fake.take().pop().unwrap()
    }
}

#[tokio::test]
async fn a_models_text_stays_text() {
    let rig = Rig::start().await;
    let file = |repo: &str, path: &str| json!({"owner": "a", "repo": repo, "path": path});
    let seen = rig.sends("github_read_file", file("b/c?d#", "e f/%2e%2e/{auth.token}")).await;
    assert_eq!(seen.path, "/repos/a/b%2Fc%3Fd%23/contents/e%20f/%252e%252e/%7Bauth.token%7D");
    for wrong in [file("..", "a"), file("b", "../../../user"), file(" ", "a"), file("b", "/")] {
        assert_has!(rig.fails("github_read_file", wrong).await, "Not run: `");
    }
    assert_has!(rig.fails("slack_read_thread", json!({"channel": "C", "ts": 1.5})).await, "in quotes");
    assert_has!(
        rig.fails("discord_send_message", json!({"channel_id": 1, "text": "é".repeat(2_001)})).await,
        "2000 characters"
    );

    let seen = rig
        .sends("discord_send_message", json!({"channel_id": 1, "text": "@everyone", "reply_to": ""}))
        .await;
    assert_eq!(seen.body, json!({"allowed_mentions": {"parse": []}, "content": "@everyone"}));
    let seen =
        rig.sends("slack_send_message", json!({"channel": "C", "text": "<!channel> &as_user=1"})).await;
    assert_eq!(seen.body["text"], "&lt;!channel&gt; &amp;as_user=1");
    let seen = rig.sends("telegram_send_message", json!({"chat_id": "@news", "text": "*@ann*"})).await;
    assert_eq!([&seen.body["text"], &seen.body["parse_mode"]], [&json!("*@\u{2060}ann*"), &Value::Null]);
    assert!(rig.sends("telegram_read_updates", json!({})).await.query.is_empty());

    let cells = json!({"spreadsheet_id": "s", "range": "A1:clear", "rows": [["=IMPORTXML(A1)", 2.5]]});
    let seen = rig.sends("google_sheets_append_rows", cells.clone()).await;
    assert_eq!(
        (seen.field("valueInputOption").unwrap().as_str(), &seen.body["values"]),
        ("RAW", &cells["rows"])
    );
    assert!(seen.path.ends_with("/A1%3Aclear:append"));
    let seen = rig.sends("google_drive_search_files", json!({"name": "a' or name != '"})).await;
    assert_eq!(seen.field("q").unwrap(), r"name contains 'a\' or name != \'' and trashed = false");
    assert_eq!(
        rig.sends("google_drive_search_files", json!({})).await.field("q").unwrap(),
        "trashed = false"
    );

    rig.agent.configure(json!({"timezone": "Asia/Tokyo"})).await;
    let seen = rig
        .sends(
            "google_calendar_create_event",
            json!({"title": "a", "start": "2031-03-09T09:00", "end": "2031-03-10"}),
        )
        .await;
    assert_eq!(seen.body["start"], json!({"dateTime": "2031-03-09T00:00:00Z", "timeZone": "Asia/Tokyo"}));
    assert_eq!(seen.body["end"], json!({"date": "2031-03-10"}));

    let seen = rig
        .sends("telegram_delete_message", json!({"chat_id": 1, "message_id": "1234567890123456789"}))
        .await;
    assert_eq!(seen.body["message_id"], 1_234_567_890_123_456_789_u64);

    let deny = |tool: &str, pattern: &str| json!({"tool": tool, "match": pattern, "decision": "deny"});
    rig.agent
        .configure(json!({"rules": [deny("github_*", "A/secret"), deny("whatsapp_*", "+15555550123")]}))
        .await;
    assert_has!(rig.fails("github_read_file", file("Secret", "a")).await, "denies it");
    assert_has!(
        rig.fails("whatsapp_send_message", json!({"to": "1 555 555-0123", "text": "a"})).await,
        "denies it"
    );

    // A rule for some recipients allows no letter that has another.
    let rule = json!([{"tool": "gmail_send_message", "match": "*@a.example", "decision": "allow"}]);
    rig.agent.configure(json!({"permissions": "sandbox", "rules": rule})).await;
    let letter = |cc: &str| json!({"to": "Ann <ann@A.example>", "cc": cc, "subject": "a\nBcc: eve@b.example", "text": "a"});
    assert_lacks!(mail(&rig.sends("gmail_send_message", letter("bo@a.example")).await), "\nBcc");
    let route = "/v1/agents/ann/tools/gmail_send_message";
    rig.bridge.client.send(Method::POST, route, letter("eve@b.example, bo@a.example")).await;
    assert_has!(rig.bridge.client.get("/v1/agents/ann/pending").await["data"][0]["summary"], "eve@b.example");
    assert!(rig.fake.take().is_empty());
    assert_eq!(rig.agent.sandbox().await["state"], "none");
}

#[tokio::test]
async fn files_move_both_ways_within_the_agents_permissions() {
    let rig = Rig::start().await;
    set_secret(&rig.agent, "UNRELATED", "abcdef").await;
    let (bytes, chat) = (Vec::from_iter((0..=255).cycle().take(300_000)), rig.agent.conversation("c"));
    rig.fake.script([Answer::ok(json!({"name": "../.bashrc"})), Answer::bytes(bytes.clone())]);
    let saved = rig.agent.call("google_drive_download_file", json!({"file_id": "f"})).await;
    let path = saved["details"]["files"][0].as_str().unwrap();
    assert!(path.starts_with("/root/downloads/") && path.ends_with("/_.bashrc"), "{path}");
    assert_eq!(rig.agent.download(path).await, bytes);

    let slot = json!({"ok": true, "upload_url": format!("{}/slot", rig.fake.url()), "file_id": "F1"});
    rig.fake.script([Answer::ok(slot), Answer::bytes("OK - 300000"), Answer::ok(json!({"ok": true}))]);
    rig.says("slack_upload_file", json!({"channel": "C", "file_path": path})).await;
    let seen = rig.fake.take().split_off(2);
    assert_eq!(seen[0].body, json!({"filename": "_.bashrc", "length": "300000"}));
    assert_eq!(seen[1].bytes, bytes);
    assert_eq!(seen[2].body, json!({"channel_id": "C", "files": r#"[{"id":"F1"}]"#}));

    chat.call(
        "terminal",
        json!({"command": "mkdir work; cd work; printf 1,2 >'a\"b.csv'; truncate -s 51M big; echo >~/key"}),
    )
    .await;
    let headers =
        json!([{"name": "Message-Id", "value": "<1@a.example>"}, {"name": "Subject", "value": "Re: Tides"}]);
    rig.fake.script([
        Answer::ok(json!({"threadId": "t", "payload": {"headers": headers}})),
        Answer::ok(json!({})),
    ]);
    chat.call(
        "gmail_reply",
        json!({"message_id": "m", "to": "bo@a.example", "text": "Here.", "attachments": "a\"b.csv"}),
    )
    .await;
    let seen = rig.fake.take().remove(1);
    assert_eq!(seen.body["threadId"], "t");
    for part in [
        "Subject: Re: Tides\r\n",
        "In-Reply-To: <1@a.example>",
        "References: <1@a.example>",
        "text/csv",
        "1,2",
    ] {
        assert_has!(mail(&seen), part);
    }
    let seen = rig.sends("telegram_send_file", json!({"chat_id": 1, "file_path": "~/work/a\"b.csv"})).await;
    assert_eq!(seen.body["document"], json!({"file": "a_b.csv", "content": "1,2"}));

    rig.agent
        .configure(json!({"rules": [{"tool": "file_read", "match": "/root/key", "decision": "deny"}]}))
        .await;
    for (path, words) in [("../key", "denies it"), ("big", "is over 50"), ("none", "none")] {
        let result = chat.call("google_drive_upload_file", json!({"file_path": path})).await;
        assert_has!(result["content"], words);
    }
    assert!(rig.fake.take().is_empty());
}

#[tokio::test]
async fn whatsapps_signed_webhook_fills_each_accounts_inbox() {
    let operators =
        Setup::default().env("WHATSAPP_TOKEN", "a-token").env("WHATSAPP_APP_SECRET", "of-the-operator");
    let mut rig = Rig::with(|_| operators.agent("granted_tools = ['whatsapp_*']")).await;
    assert_has!(rig.fails("whatsapp_read_messages", json!({})).await, "WHATSAPP_APP_SECRET must be set");
    set_secret(&rig.agent, "WHATSAPP_APP_SECRET", "of-ann").await;
    set_secret(&rig.agent, "WHATSAPP_VERIFY_TOKEN", "sesame").await;
    let (client, own) = (rig.bridge.client.clone(), "/ann");
    let url = |end: &str| format!("{}/v1/integrations/whatsapp/webhook{end}", client.url);
    let verify = async |token: &str| {
        let query = [("hub.mode", "subscribe"), ("hub.verify_token", token), ("hub.challenge", "417")];
        client.http.get(url(own)).query(&query).send().await.unwrap().text().await.unwrap()
    };
    assert_eq!(verify("sesame").await, "417");
    assert_has!(verify("guess").await, "forbidden");

    let post = async |end: &str, key: &str, value: Value| {
        let body = json!({"entry": [{"changes": [{"value": value}]}]}).to_string();
        let signature =
            Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(&body).finalize();
        let signature = format!("sha256={}", hex::encode(signature.into_bytes()));
        client
            .http
            .post(url(end))
            .header("x-hub-signature-256", signature)
            .body(body)
            .send()
            .await
            .unwrap()
            .status()
    };
    let message = |id: u32| json!({"id": format!("m{id}"), "from": format!("1555{}", id % 2), "text": {"body": format!("Text {id}")}});
    let messages = |ids: std::ops::Range<u32>| json!({"messages": Vec::from_iter(ids.map(message))});
    for (end, key) in [(own, "of-the-operator"), ("", "of-ann"), ("/nobody", "of-ann")] {
        assert_eq!(post(end, key, messages(9..10)).await, StatusCode::FORBIDDEN);
    }
    let failed = json!({"statuses": [{"id": "s", "status": "failed", "errors": [{"code": 131_047}]}]});
    for value in [messages(1..3), messages(2..4), failed] {
        assert_eq!(post(own, "of-ann", value).await, StatusCode::OK);
    }
    assert_eq!(post("", "of-the-operator", messages(0..1_010)).await, StatusCode::OK);

    rig.bridge.crash_and_restart().await;
    let ids = async |agent: &str, arguments: Value| {
        let result = rig.bridge.agent(agent).call("whatsapp_read_messages", arguments).await;
        Vec::from_iter(
            result["details"]["structured"]["items"].as_array().unwrap().iter().map(|it| it["id"].clone()),
        )
    };
    assert_eq!(ids("ann", json!({})).await, ["m3", "m2", "m1"]);
    assert_eq!(ids("ann", json!({"from": "+15550"})).await, ["m2"]);
    assert_has!(rig.bridge.agent("ann").call("whatsapp_read_statuses", json!({})).await["content"], "131047");
    assert_eq!(ids("bo", json!({"page": "20.998."})).await, ["m11", "m10"]);
}

fn mail(seen: &Seen) -> String {
    String::from_utf8(BASE64_URL_SAFE.decode(seen.body["raw"].as_str().unwrap()).unwrap()).unwrap()
}
