//! Keeping users apart, within their limits, and accounted for.

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, Client, Events, content, outcome};
use gangway_tests::provider::{self, Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, docker, eventually};
use reqwest::{Method, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const TOKENS_PER_REPLY: u64 = provider::INPUT_TOKENS + provider::CACHED_TOKENS + provider::OUTPUT_TOKENS;

/// A client with a new key of this agent.
pub async fn new_user(bridge: &Bridge, agent: &str) -> Client {
    user_of(bridge, agent, json!({})).await.0
}

pub async fn set_secret(agent: &Agent, name: &str, value: &str) {
    agent.client.ok(Method::PUT, &format!("{}/secrets/{name}", agent.path), json!({"value": value})).await;
}

/// A client with a new key of this agent, and the key's id.
async fn user_of(bridge: &Bridge, agent: &str, request: Value) -> (Client, String) {
    let key = bridge.client.post(&format!("/v1/agents/{agent}/keys"), request).await;
    (Client::new(&bridge.client.url, key["key"].as_str().unwrap()), key["id"].as_str().unwrap().to_owned())
}

async fn code(client: &Client, method: Method, path: &str, body: Value) -> Value {
    client.send(method, path, body).await.1["error"]["code"].clone()
}

async fn list(client: &Client, path: &str) -> Vec<Value> {
    client.get(path).await["data"].as_array().unwrap().clone()
}

#[tokio::test]
async fn no_route_of_the_document_opens_to_no_key_a_wrong_key_or_another_agents() {
    let bridge = Bridge::start().await;
    // Every parameter of a path is filled in with its own name, so the victim is the agent `agent`.
    bridge.agent("agent").configure(json!({})).await;
    let (neighbour, _) = user_of(&bridge, "neighbour", Value::Null).await;
    let open =
        |method, path: &str| bridge.client.http.request(method, format!("{}{path}", bridge.client.url));
    let document = outcome(open(Method::GET, "/openapi.json")).await.1;
    let (mut keyless, mut shared) = (Vec::new(), Vec::new());
    for (route, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let (method, path): (Method, _) =
                (method.to_uppercase().parse().unwrap(), route.replace(['{', '}'], ""));
            let requests = [
                open(method.clone(), &path),
                open(method.clone(), &path).bearer_auth("wrong"),
                neighbour.request(method.clone(), &path),
            ];
            let statuses = futures::future::join_all(
                requests.map(async |request| request.send().await.unwrap().status().as_u16()),
            )
            .await;
            match statuses[..] {
                [401, 401, 403] if operation["security"].is_array() => {}
                [401, 401, 200 | 400 | 404] if operation["security"].is_array() => shared.push(route),
                [200 | 400 | 403, ..] if operation["security"].is_null() => keyless.push(route),
                _ => panic!("{method} {route}: {statuses:?}"),
            }
        }
    }
    keyless.sort();
    keyless.dedup();
    assert_eq!(
        keyless,
        [
            "/healthz",
            "/readyz",
            "/v1/integrations/callback",
            "/v1/integrations/{name}/webhook",
            "/v1/integrations/{name}/webhook/{agent}",
            "/v1/link",
            "/v1/mcp-servers/callback"
        ]
    );
    shared.sort();
    assert_eq!(
        shared,
        ["/v1/agents", "/v1/chat/completions", "/v1/key", "/v1/models", "/v1/models/{model}", "/v1/tools"]
    );
    assert_eq!(
        list(&neighbour, "/v1/agents").await.iter().map(|agent| &agent["id"]).collect::<Vec<_>>(),
        ["neighbour"]
    );
}

#[tokio::test]
async fn an_agents_key_changes_only_the_users_settings_until_it_is_revoked_or_expires() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    bridge.agent("a").configure(json!({"max_rounds": 3, "models": ["xai/*"], "instructions": "old"})).await;
    let (user, id) = user_of(&bridge, "a", Value::Null).await;

    let replaced =
        user.ok(Method::PUT, "/v1/agents/a", json!({"model": "xai/any", "timezone": "Asia/Tokyo"})).await;
    assert_eq!(
        replaced["overrides"],
        json!({"model": "xai/any", "models": ["xai/*"], "max_rounds": 3, "timezone": "Asia/Tokyo"})
    );
    for (method, path, body, expected) in [
        (Method::PATCH, "", json!({"max_rounds": null}), "forbidden"),
        (Method::PUT, "", json!({"egress_allow": ["*"]}), "forbidden"),
        (Method::PATCH, "", json!({"model": "openai/any"}), "model_not_allowed"),
        (Method::PATCH, "", json!({"model": null}), "model_not_allowed"),
        (Method::DELETE, "", Value::Null, "forbidden"),
        (Method::POST, "/keys", Value::Null, "forbidden"),
        (Method::GET, "/keys", Value::Null, "forbidden"),
    ] {
        assert_eq!(code(&user, method, &format!("/v1/agents/a{path}"), body).await, expected);
    }

    // `models` governs what can be chosen, and not what was.
    assert_eq!(
        bridge.client.ok(Method::PATCH, "/v1/agents/a", json!({"models": []})).await["model"],
        "xai/any"
    );
    bridge.client.ok(Method::PATCH, "/v1/agents/a", json!({"model": null})).await;
    assert_eq!(
        code(&user, Method::PATCH, "/v1/agents/a", json!({"model": "xai/any"})).await,
        "model_not_allowed"
    );

    let mut stream = user.agent("a").conversation("c").follow(0).await;
    bridge.client.ok(Method::DELETE, &format!("/v1/agents/a/keys/{id}"), Value::Null).await;
    assert_eq!(code(&user, Method::GET, "/v1/agents/a", Value::Null).await, "unauthorized");
    let (brief, _) = user_of(&bridge, "a", json!({"expires_in": 1})).await;
    eventually("the key expires", async || {
        code(&brief, Method::GET, "/v1/agents/a", Value::Null).await == "unauthorized"
    })
    .await;
    assert_eq!(stream.next().await, None);

    let (former, _) = user_of(&bridge, "a", Value::Null).await;
    bridge.client.ok(Method::DELETE, "/v1/agents/a", Value::Null).await;
    bridge.agent("a").configure(json!({})).await;
    assert_eq!(code(&former, Method::GET, "/v1/agents/a", Value::Null).await, "unauthorized");
}

#[tokio::test]
async fn a_body_that_ends_after_its_key_was_revoked_or_its_agent_deleted_does_nothing() {
    const BODY: &str = "{}";
    let bridge = Bridge::start().await;
    // The bridge asks for a body only once it has accepted the key.
    let begin = async |key: &Value, request: &str, header: &str| {
        let (key, length) = (key["key"].as_str().unwrap(), BODY.len());
        let mut socket = TcpStream::connect(bridge.client.url.trim_start_matches("http://")).await.unwrap();
        let head = format!(
            "{request} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n\
             Expect: 100-continue\r\nConnection: close\r\n{header}\r\n"
        );
        socket.write_all(head.as_bytes()).await.unwrap();
        let mut interim = [0; 25];
        socket.read_exact(&mut interim).await.unwrap();
        assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
        socket
    };
    let finish = async |mut socket: TcpStream| {
        socket.write_all(BODY.as_bytes()).await.unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await.unwrap();
        reply
    };

    let key = bridge.client.post("/v1/agents/a/keys", Value::Null).await;
    assert_has!(finish(begin(&key, "PUT /v1/agents/a/files?path=early", "").await).await, "200 OK");
    let upload = begin(&key, "PUT /v1/agents/a/files?path=late", "").await;
    let revoke = format!("/v1/agents/a/keys/{}", key["id"].as_str().unwrap());
    bridge.client.ok(Method::DELETE, &revoke, Value::Null).await;
    assert_has!(finish(upload).await, "401 Unauthorized");
    assert_eq!(bridge.agent("a").shell("cat early; test -e late || echo").await, "{}\n");

    let key = bridge.client.post("/v1/agents/b/keys", Value::Null).await;
    let writes = [
        begin(&key, "PUT /v1/agents/b", "").await,
        begin(&key, "POST /v1/agents/b/tools/file_list", "Idempotency-Key: k\r\n").await,
    ];
    bridge.client.ok(Method::DELETE, "/v1/agents/b", Value::Null).await;
    for write in writes {
        assert_has!(finish(write).await, "401 Unauthorized");
    }
    assert_eq!(code(&bridge.client, Method::GET, "/v1/agents/b", Value::Null).await, "no_such_agent");
}

#[tokio::test]
async fn a_secret_reaches_only_its_own_commands_and_is_recorded_nowhere() {
    const TOKEN: &str = "tok-it's-$(a)-5ecret";
    const HIDDEN: &str = "never-in-a-sandbox";
    let provider = Provider::start().await;
    let bridge = provider.setup().env("GANGWAY_LOG", "debug").start().await;
    let (agent, other) = (bridge.agent("a"), bridge.agent("b"));
    let put = async |name: &str, body| {
        bridge.client.send(Method::PUT, &format!("/v1/agents/a/secrets/{name}"), body).await.0
    };
    assert_eq!(put("TOKEN", json!({"value": TOKEN, "env": true})).await, StatusCode::OK);
    assert_eq!(put("HIDDEN", json!({"value": HIDDEN})).await, StatusCode::OK);
    for (name, body) in [
        ("XAI_API_KEY", json!({"value": "key", "env": true})),
        ("a-b", json!({"value": "v"})),
        ("EMPTY", json!({"value": " "})),
    ] {
        assert_eq!(put(name, body).await, StatusCode::BAD_REQUEST, "{name}");
    }

    let in_pieces = r#"echo ${#TOKEN} ${HIDDEN-unset}; printf %s "${TOKEN:0:9}"; sleep 0.2; echo "${TOKEN:9}"; echo "$TOKEN" >saved"#;
    provider.script([
        Step::shell(in_pieces),
        Step::call("file_read", json!({"file_path": "saved"})),
        Step::text("Done."),
    ]);
    let conversation = agent.conversation("c");
    let mut stream = conversation.follow(0).await;
    conversation.say(&format!("My password is {HIDDEN}")).await;
    let events = stream.through("turn.finished").await;
    let live: String = events
        .iter()
        .filter(|event| event["type"] == "call.output")
        .map(|event| event["text"].as_str().unwrap())
        .collect();
    let seen = provider.last();
    assert_eq!([&live, &seen.results[0].content], [&format!("{} unset\n[secret TOKEN]\n", TOKEN.len()); 2]);
    assert_has!(seen.user_texts[0], "My password is [secret HIDDEN]");
    agent.call("file_write", json!({"file_path": "typed", "content": TOKEN})).await;

    let listed = list(&bridge.client, "/v1/agents/a/secrets").await;
    assert_eq!(
        listed.iter().map(|secret| json!([secret["name"], secret["env"]])).collect::<Vec<_>>(),
        [json!(["HIDDEN", false]), json!(["TOKEN", true])]
    );
    let shown =
        json!([listed, events, seen.body, list(&bridge.client, "/v1/agents/a/audit").await]).to_string();
    for secret in [TOKEN, HIDDEN] {
        assert_lacks!(
            shown.clone() + &bridge.install.log() + &docker(&["inspect", &agent.container().await]),
            secret
        );
        bridge.install.assert_not_on_disk(secret);
    }

    agent.shell("touch /tmp/mark /dev/shm/mark; python3 -m http.server 8000 >/dev/null 2>&1 &").await;
    let look = "echo ${TOKEN-none}; ls -A ~ /tmp /dev/shm | grep -cE 'saved|mark'; pgrep -c python; curl -s localhost:8000; echo $?";
    assert_eq!(other.shell(look).await, "none\n0\n0\n7\n");
    bridge.client.ok(Method::DELETE, "/v1/agents/a/secrets/TOKEN", Value::Null).await;
    assert_eq!(agent.shell("echo ${TOKEN-none}").await, "none\n");
}

#[tokio::test]
async fn secrets_open_only_with_their_key_and_a_lost_key_has_a_way_on() {
    let mut bridge = Bridge::start().await;
    bridge.client.ok(Method::PUT, "/v1/agents/a/secrets/TOKEN", json!({"value": "a value"})).await;
    bridge.crash_and_restart().await;
    assert_eq!(list(&bridge.client, "/v1/agents/a/secrets").await.len(), 1);

    bridge.stop(Signal::TERM);
    std::fs::remove_file(bridge.install.folder().join("data/secret.key")).unwrap();
    assert_has!(
        String::from_utf8_lossy(&bridge.install.run(&["serve"]).await.stderr),
        "encrypted with another key"
    );
    bridge.start_again_with(&["--forget-secrets"]).await;
    assert_eq!(list(&bridge.client, "/v1/agents/a/secrets").await, [Value::Null; 0]);
}

#[tokio::test]
async fn budgets_end_turns_and_the_ledger_outlasts_agents() {
    let provider = Provider::start().await;
    let mut bridge =
        provider.setup().top(&format!("total_daily_tokens = {}", 4 * TOKENS_PER_REPLY)).start().await;
    provider.answer_with(|seen| Step::call("no_such_tool", json!({"round": seen.results.len()})));
    bridge.agent("a").configure(json!({"daily_tokens": 2 * TOKENS_PER_REPLY + 1})).await;
    let ending = async |bridge: &Bridge, agent| {
        let turn = bridge.agent(agent).conversation("c").say("Go").await;
        assert_eq!(turn["stop_reason"], "budget");
        (
            turn["rounds"].as_u64().unwrap(),
            turn["text"].as_str().unwrap().split('`').nth(1).unwrap().to_owned(),
        )
    };
    assert_eq!(ending(&bridge, "a").await, (3, "daily_tokens".to_owned()));
    bridge.crash_and_restart().await;
    assert_eq!(ending(&bridge, "a").await, (0, "daily_tokens".to_owned()));
    assert_eq!(ending(&bridge, "b").await, (1, "total_daily_tokens".to_owned()));

    bridge.client.ok(Method::DELETE, "/v1/agents/a", Value::Null).await;
    let ledger = list(&bridge.client, "/v1/usage").await;
    assert_eq!(ledger.iter().map(|line| &line["agent"]).collect::<Vec<_>>(), ["a", "a", "a", "b"]);
    let fields =
        ["model", "key", "conversation", "output_tokens", "cache_read_tokens"].map(|name| &ledger[0][name]);
    assert_eq!(
        json!(fields),
        json!([provider::MODELS[0], "operator", "c", provider::OUTPUT_TOKENS, provider::CACHED_TOKENS])
    );
    assert_eq!(
        list(&bridge.client, &format!("/v1/agents/a/usage?after={}", ledger[0]["id"])).await,
        ledger[1..3]
    );
    let (successor, _) = user_of(&bridge, "a", Value::Null).await;
    assert_eq!(list(&successor, "/v1/agents/a/usage").await, [Value::Null; 0]);

    bridge.install.sql("UPDATE daily_tokens SET day = day - 1").await;
    assert_eq!(ending(&bridge, "b").await, (4, "total_daily_tokens".to_owned()));
}

#[tokio::test]
async fn messages_past_the_rate_are_told_how_long_to_wait() {
    let provider = Provider::start().await;
    let bridge = provider.setup().agent("messages_per_minute = 2").start().await;
    provider.answer_with(|_| Step::text("Yes."));
    for (agent, conversation) in [("a", "one"), ("a", "two"), ("b", "one")] {
        bridge.agent(agent).conversation(conversation).say("Hi").await;
    }
    let third = bridge
        .client
        .request(Method::POST, "/v1/agents/a/conversations/one/messages")
        .json(&json!({"text": "Hi"}));
    let refused = third.send().await.unwrap();
    assert_eq!(refused.status(), StatusCode::TOO_MANY_REQUESTS);
    assert!((1..=60).contains(&refused.headers()["retry-after"].to_str().unwrap().parse::<u32>().unwrap()));
}

#[tokio::test]
async fn suspension_stops_the_turn_and_the_sandbox_and_loses_nothing() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    let (agent, (user, _)) = (bridge.agent("a"), user_of(&bridge, "a", Value::Null).await);
    let conversation = agent.conversation("c");
    provider.script([Step::shell("echo kept | tee file; sleep 300")]);
    let mut events = conversation.follow(0).await;
    let turn = conversation.queue("Work").await;
    events.through("call.output").await;

    agent.configure(json!({"suspended": true})).await;
    assert_eq!(conversation.wait(&turn).await["stop_reason"], "cancelled");
    assert_eq!(agent.sandbox().await["state"], "stopped");
    assert_eq!(code(&user, Method::GET, "/v1/agents/a", Value::Null).await, "suspended");
    for (path, body) in
        [("conversations/c/messages", json!({"text": "Hi"})), ("tools/terminal", json!({"command": "true"}))]
    {
        assert_eq!(
            code(&bridge.client, Method::POST, &format!("/v1/agents/a/{path}"), body).await,
            "suspended"
        );
    }
    agent.configure(json!({"suspended": null})).await;
    assert_eq!(user.agent("a").shell("cat file").await, "kept\n");
}

#[tokio::test]
async fn a_link_gives_a_browser_one_thing_for_a_while() {
    let bridge = Setup::default()
        .top("public_url = 'https://agents.test/base/'\ncors_origins = ['https://App.test/']")
        .start()
        .await;
    let agent = bridge.agent("a");
    agent
        .conversation("c")
        .call("terminal", json!({"command": "echo '<script>' | tee 'Zoë \"1\".html' >shot.png"}))
        .await;
    let link = async |request| {
        let made = bridge.client.post("/v1/agents/a/links", request).await;
        format!(
            "{}{}",
            bridge.client.url,
            made["url"].as_str().unwrap().strip_prefix("https://agents.test/base").unwrap()
        )
    };
    let fetch =
        async |url: &str, origin| bridge.client.http.get(url).header("origin", origin).send().await.unwrap();
    let header = |response: &reqwest::Response, name| {
        response.headers().get(name).map(|value| value.to_str().unwrap().to_owned())
    };

    let page_link = link(json!({"path": "Zoë \"1\".html"})).await;
    let page = fetch(&page_link, "https://app.test").await;
    let headers = ["content-type", "content-disposition", "access-control-allow-origin"]
        .map(|name| header(&page, name).unwrap());
    assert_eq!(
        headers,
        [
            "application/octet-stream",
            "attachment; filename*=UTF-8''Zo%C3%AB%20%221%22.html",
            "https://app.test"
        ]
    );
    assert_eq!(page.text().await.unwrap(), "<script>\n");
    let picture = fetch(&link(json!({"path": "shot.png"})).await, "https://other.test").await;
    assert_eq!(
        [header(&picture, "content-type"), header(&picture, "access-control-allow-origin")],
        [Some("image/png".to_owned()), None]
    );

    let preflight = bridge.client.http.request(Method::OPTIONS, format!("{}/v1/agents/a", bridge.client.url));
    let asking = [
        ("origin", "https://app.test"),
        ("access-control-request-method", "PATCH"),
        ("access-control-request-headers", "authorization"),
    ];
    let preflight = asking
        .into_iter()
        .fold(preflight, |request, (name, value)| request.header(name, value))
        .send()
        .await
        .unwrap();
    assert_eq!(
        (preflight.status(), header(&preflight, "access-control-allow-headers")),
        (StatusCode::OK, Some("authorization".to_owned()))
    );

    let events_link = link(json!({"conversation": "c", "expires_in": 4})).await;
    let mut events = Events::new(fetch(&format!("{events_link}&after=1"), "https://app.test").await);
    assert_eq!(events.next().await.unwrap()["type"], "call.finished");
    assert_eq!(events.next().await, None);
    let is_refused =
        async |url: String| fetch(&url, "https://app.test").await.status() == StatusCode::FORBIDDEN;
    assert!(is_refused(events_link).await && is_refused(page_link.replace("token=", "token=AAAA")).await);

    bridge.client.ok(Method::DELETE, "/v1/agents/a", Value::Null).await;
    agent.configure(json!({})).await;
    assert!(is_refused(page_link).await);
}

#[tokio::test]
async fn the_audit_log_has_calls_and_verdicts_and_outlasts_conversations_until_its_time() {
    let site = Site::serve(axum::Router::new()).await;
    let mut bridge = Setup::default().top("audit_days = 2").route("site.test:80", site.address).start().await;
    let conversation = bridge.agent("a").conversation("c");
    let command = "curl -s site.test; curl -s other.test:81";
    assert_has!(content(&conversation.call("terminal", json!({"command": command})).await), "refused");
    bridge.client.ok(Method::DELETE, &conversation.path, Value::Null).await;

    let audit = list(&bridge.client, "/v1/agents/a/audit").await;
    let fields =
        |entry: &Value, names: &[&str]| json!(names.iter().map(|name| &entry[name]).collect::<Vec<_>>());
    assert_eq!(
        fields(&audit[0], &["type", "conversation", "tool", "arguments", "is_error"]),
        json!(["call", "c", "terminal", {"command": command}, true])
    );
    let mut verdicts: Vec<_> = audit[1..]
        .iter()
        .map(|entry| fields(entry, &["type", "host", "port", "verdict", "count"]).to_string())
        .collect();
    verdicts.sort();
    assert_eq!(
        verdicts,
        [r#"["egress","other.test",81,"refused",1]"#, r#"["egress","site.test",80,"allowed",1]"#]
    );

    let day = 24 * 3600 * 1_000_000_u64;
    bridge
        .install
        .sql(&format!("UPDATE audit SET id = id - CASE WHEN call IS NULL THEN 3 * {day} ELSE {day} END"))
        .await;
    bridge.crash_and_restart().await;
    eventually("old entries expire", async || list(&bridge.client, "/v1/agents/a/audit").await.len() == 1)
        .await;
    assert_eq!(list(&bridge.client, "/v1/agents/a/audit").await[0]["call"], audit[0]["call"]);
}
