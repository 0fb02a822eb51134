//! The HTTP API's own rules: keys, errors, lists, settings and its document.

use gangway_tests::assert_has;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::outcome;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn bad_input_gets_an_error_that_names_the_cause_and_changes_nothing() {
    let bridge = Bridge::start().await;
    bridge.agent("a").configure(json!({"max_rounds": 7})).await;
    let messages = "POST /v1/agents/a/conversations/c/messages";
    let many_values = format!(r#"{{"a": "\\\",,", "x": [{}0]}}"#, "0,".repeat(100_000));
    for (request, body, status, code, cause) in [
        (messages, r#"{"text": "#, 400, "malformed_json", "line 1 column"),
        (messages, r#"["Hi"]"#, 400, "malformed_json", "one JSON object"),
        (messages, r#"{"text": "Hi"} x"#, 400, "malformed_json", "trailing"),
        (messages, r#"{"txt": "Hi"}"#, 400, "bad_request", "unknown field `txt`"),
        (messages, r#"{"text": 5}"#, 400, "bad_request", "text: invalid type"),
        (messages, r#"{"text": " "}"#, 400, "bad_request", "needs text or an attachment"),
        (messages, r#"{"text": "Hi", "model": "gpt"}"#, 400, "bad_request", "provider/name"),
        (messages, r#"{"text": "Hi", "stream": true, "wait": false}"#, 400, "bad_request", "`stream`"),
        (
            messages,
            r#"{"attachments": [{"name": "a", "data": "*"}]}"#,
            400,
            "bad_request",
            "attachments[0].data",
        ),
        (messages, r#"{"attachments": [{"name": "a"}]}"#, 400, "bad_request", "either `name` and `data`"),
        (messages, "\u{feff}{\"text\": \"Hi\"}\r\n", 400, "provider_not_set_up", "ANTHROPIC_API_KEY"),
        ("PUT /v1/agents/-a", "{}", 400, "bad_id", "starting with a letter or digit"),
        ("GET /v1/agents/a/conversations/a%2Fb", "", 400, "bad_id", "\"a/b\" is not an id"),
        ("PUT /v1/agents/a", r#"{"max_round": 1}"#, 400, "bad_request", "unknown field `max_round`"),
        (
            "PATCH /v1/agents/a",
            r#"{"max_timeout": 601}"#,
            400,
            "bad_request",
            "max_timeout: 601 is out of range",
        ),
        ("PATCH /v1/agents/new", r#"{"egress_allow": ["http://x"]}"#, 400, "bad_request", "egress_allow[0]"),
        ("PUT /v1/agents/a", r#"{"tools": ["!termnal"]}"#, 400, "bad_request", "matches none of terminal"),
        ("POST /v1/agents/a/tools/terminal", &many_values, 413, "too_large", "JSON values"),
        ("GET /v1/agents?limit=0", "", 400, "bad_request", "limit: 0 is out of range"),
        ("GET /v1/agents?page=2", "", 400, "bad_request", "unknown field `page`"),
        ("GET /v1/tools?format=cohere", "", 400, "bad_request", "`openai-responses`"),
        ("GET /v1/agents/a/files", "", 400, "bad_request", "missing field `path`"),
        ("GET /v1/agents/b", "", 404, "no_such_agent", "PUT /v1/agents/b"),
        ("GET /v1/agents/a/conversations/c/events", "", 404, "no_such_conversation", "`c`"),
        ("GET /v1/agents/a/conversations/c/turns/7", "", 404, "no_such_turn", "`7`"),
        ("POST /v1/agents/a/tools/bash", "{}", 404, "no_such_tool", "terminal, file_read"),
        ("GET /v2", "", 404, "no_such_route", "/openapi.json"),
        ("DELETE /v1/agents", "", 405, "method_not_allowed", "DELETE"),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        let (actual, reply) =
            outcome(bridge.client.request(method.parse().unwrap(), path).body(body.to_owned())).await;
        assert_eq!(
            (actual.as_u16(), reply["error"]["code"].as_str()),
            (status, Some(code)),
            "{request} {body}: {reply}"
        );
        assert_has!(reply["error"]["message"], cause);
    }
    let wrong_arguments =
        bridge.agent("a").call("terminal", json!({"command": "true", "timeout": "soon"})).await;
    assert_eq!(wrong_arguments["is_error"], true);
    assert_has!(wrong_arguments["content"], "`timeout` takes a whole number");

    let agents = bridge.client.get("/v1/agents").await;
    assert_eq!(
        (agents["data"].as_array().unwrap().len(), &agents["data"][0]["overrides"]),
        (1, &json!({"max_rounds": 7}))
    );
    assert_eq!(bridge.agent("a").sandbox().await["state"], "none");
}

#[tokio::test]
async fn an_oversized_body_is_refused_before_it_is_sent() {
    let bridge = Bridge::start().await;
    for (request, length) in [
        ("PUT /v1/agents/a", 1_000_001_u64),
        ("POST /v1/agents/a/conversations/c/messages", 70_000_001),
        ("PUT /v1/agents/a/files?path=f", 2_000_000_001),
    ] {
        let mut socket =
            tokio::net::TcpStream::connect(bridge.client.url.trim_start_matches("http://")).await.unwrap();
        let key = gangway_tests::bridge::ADMIN_KEY;
        let head = format!(
            "{request} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("takes at most"), "{reply}");
    }
}

#[tokio::test]
async fn an_oversized_head_is_refused() {
    let bridge = Bridge::start().await;
    for (query, header, status) in [(60_000, 60_000, 200), (0, 128_001, 431)] {
        let request = bridge.client.request(Method::GET, &format!("/healthz?{}", "a".repeat(query)));
        let answer = request.header("x-padding", "a".repeat(header)).send().await.unwrap();
        assert_eq!(answer.status(), status);
    }
}

#[tokio::test]
async fn put_replaces_patch_merges_and_null_follows_the_defaults() {
    let bridge = Setup::default().agent("max_rounds = 9").start().await;
    let send = async |method, body| {
        let agent = bridge.client.ok(method, "/v1/agents/a", body).await;
        (agent["max_rounds"].as_u64().unwrap(), agent["max_timeout"].as_u64().unwrap())
    };
    assert_eq!(send(Method::PUT, json!({"max_rounds": 3})).await, (3, 120));
    assert_eq!(send(Method::PATCH, json!({"max_timeout": 5})).await, (3, 5));
    let tools = bridge.client.get("/v1/agents/a/tools?format=anthropic").await;
    assert_eq!(tools["data"][0]["input_schema"]["properties"]["timeout"]["maximum"], 5);
    assert_eq!(send(Method::PATCH, json!({"max_rounds": null})).await, (9, 5));
    assert_eq!(send(Method::PUT, Value::Null).await, (9, 120));

    bridge.agent("a").configure(json!({"tools": ["!terminal"]})).await;
    let (status, refused) =
        bridge.client.send(Method::POST, "/v1/agents/a/tools/terminal", json!({"command": "true"})).await;
    assert_eq!(status, StatusCode::NOT_FOUND);
    assert_has!(refused["error"]["message"], "`tools` setting");
}

#[tokio::test]
async fn without_auto_create_only_put_makes_an_agent_and_lists_come_in_pages() {
    let bridge = Setup::default().top("auto_create = false").start().await;
    for (method, path) in
        [(Method::PATCH, ""), (Method::POST, "/tools/terminal"), (Method::PUT, "/files?path=f")]
    {
        assert_eq!(
            bridge.client.send(method, &format!("/v1/agents/a{path}"), json!({})).await.0,
            StatusCode::NOT_FOUND
        );
    }
    for id in ["c", "a", "b@x"] {
        bridge.client.ok(Method::PUT, &format!("/v1/agents/{id}"), json!({})).await;
        bridge.agent("c").conversation(id).call("terminal", json!({})).await;
    }
    for list in ["/v1/agents", "/v1/agents/c/conversations"] {
        let page = async |query| {
            let page = bridge.client.get(&format!("{list}?{query}")).await;
            json!([
                page["data"].as_array().unwrap().iter().map(|item| &item["id"]).collect::<Vec<_>>(),
                page["next"]
            ])
        };
        assert_eq!(page("limit=2").await, json!([["a", "b@x"], "b@x"]));
        assert_eq!(page("limit=1&after=b@x").await, json!([["c"], null]));
    }
}

#[tokio::test]
async fn the_document_needs_no_key_and_has_every_schema_that_it_names() {
    let bridge = Bridge::start().await;
    let document = outcome(bridge.client.http.get(format!("{}/openapi.json", bridge.client.url))).await.1;
    let text = document.to_string();
    for name in text
        .split("#/components/schemas/")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .chain(["TerminalDetails"])
    {
        assert!(document["components"]["schemas"][name].is_object(), "{name}");
    }
    gangway_tests::assert_lacks!(bridge.install.log(), "ERROR");
}
