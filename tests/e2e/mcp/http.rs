use futures::TryStreamExt;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, Client, outcome};
use gangway_tests::{assert_has, assert_lacks};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use super::{call, endless, initialize, request, shell, text, until_ended, until_running};

#[derive(Clone)]
struct Session {
    agent: Agent,
    id: String,
}

impl Session {
    async fn open(agent: &Agent, version: &str) -> Self {
        let response = endpoint(agent, Method::POST).json(&initialize(version)).send().await.unwrap();
        let id = response.headers()["mcp-session-id"].to_str().unwrap().to_owned();
        assert_eq!(first(response).await["result"]["protocolVersion"], version);
        let session = Self { agent: agent.clone(), id };
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        assert_eq!(session.post(&initialized).await.status(), 202);
        session
    }

    fn request(&self, method: Method) -> RequestBuilder {
        endpoint(&self.agent, method).header("mcp-session-id", &self.id)
    }

    async fn post(&self, message: &Value) -> Response {
        self.request(Method::POST).json(message).send().await.unwrap()
    }

    async fn ask(&self, message: Value) -> Value {
        first(self.post(&message).await).await
    }

    async fn is_open(&self) -> bool {
        let response = self.post(&request("ping", json!({}))).await;
        if response.status() == 404 {
            assert_eq!(response.json::<Value>().await.unwrap()["error"]["code"], "no_such_session");
            return false;
        }
        first(response).await["result"].is_object()
    }
}

/// As from behind a reverse proxy.
fn endpoint(agent: &Agent, method: Method) -> RequestBuilder {
    agent.client.request(method, &format!("{}/mcp", agent.path)).header("host", "gangway.example.com")
}

fn messages(response: Response) -> impl futures::Stream<Item = Result<Value, sse_stream::Error>> + Unpin {
    sse_stream::SseStream::from_bytes_stream(response.error_for_status().unwrap().bytes_stream())
        .try_filter_map(|event| {
            std::future::ready(Ok(event.data.map(|data| serde_json::from_str(&data).unwrap())))
        })
}

async fn first(response: Response) -> Value {
    messages(response).try_next().await.unwrap().unwrap()
}

async fn sessionless(agent: &Agent, message: Value) -> Value {
    agent.client.post(&format!("{}/mcp", agent.path), message).await
}

/// The agent through a new key of its own, and the path of that key.
async fn with_own_key(agent: &Agent) -> (Agent, String) {
    let made = agent.client.post(&format!("{}/keys", agent.path), json!({})).await;
    let client = Client::new(&agent.client.url, made["key"].as_str().unwrap());
    (Agent { client, ..agent.clone() }, format!("{}/keys/{}", agent.path, made["id"].as_str().unwrap()))
}

#[tokio::test]
async fn a_session_of_any_version_is_one_keys_and_ends_with_its_commands() {
    let bridge = Setup::default().agent("max_timeout = 600").start().await;
    let ann = bridge.agent("ann");
    ann.shell("echo hello >a").await;
    for (version, blocks) in [("2024-11-05", 1), ("2025-03-26", 1), ("2025-06-18", 2), ("2025-11-25", 2)] {
        let sent = Session::open(&ann, version).await.ask(call("send_file", json!({"file_path": "a"}))).await;
        assert_eq!(sent["result"]["content"].as_array().unwrap().len(), blocks, "{version}");
        assert_has!(text(&sent), "/v1/link?token=");
    }
    assert_has!(text(&sessionless(&ann, shell("cat a")).await), "hello");

    let ((own, key), (sibling, _)) = (with_own_key(&ann).await, with_own_key(&ann).await);
    let (session, of_admin) =
        (Session::open(&own, "2025-11-25").await, Session::open(&ann, "2025-11-25").await);
    assert!(!Session { agent: sibling, ..session.clone() }.is_open().await);
    assert!(!Session { agent: bridge.agent("bob"), ..of_admin.clone() }.is_open().await);

    // In a session, a dropped stream is no cancel.
    drop(of_admin.post(&endless("deleted")).await);
    let revoked = session.post(&endless("revoked")).await;
    until_running(&ann, "revoked").await;
    bridge.client.ok(Method::DELETE, &key, Value::Null).await;
    until_ended(&ann, "revoked").await;
    revoked.text().await.unwrap();
    assert_eq!(session.post(&shell("true")).await.status(), 401);

    until_running(&ann, "deleted").await;
    assert_eq!(of_admin.request(Method::DELETE).send().await.unwrap().status(), 204);
    until_ended(&ann, "deleted").await;
    assert!(!of_admin.is_open().await);

    let (used, stale) = (Session::open(&ann, "2025-06-18").await, Session::open(&ann, "2025-06-18").await);
    let of_another = Session::open(&bridge.agent("bob"), "2025-06-18").await;
    for _ in 0..32 {
        assert!(used.is_open().await);
        Session::open(&ann, "2025-06-18").await;
    }
    assert!(!stale.is_open().await && of_another.is_open().await);
}

#[tokio::test]
async fn settings_and_refusals_hold_over_mcp() {
    let bridge = Bridge::start().await;
    let ann = bridge.agent("ann");
    let rules = json!([
        {"tool": "terminal", "match": "rm *", "decision": "deny"},
        {"tool": "terminal", "match": "apt *", "decision": "ask", "admin": true},
    ]);
    ann.configure(json!({"tools": ["terminal"], "permissions": "ask", "rules": rules})).await;
    let (own, _) = with_own_key(&ann).await;
    let session = Session::open(&own, "2025-06-18").await;
    let tools = session.ask(request("tools/list", json!({}))).await;
    assert_eq!(tools["result"]["tools"].as_array().unwrap().len(), 1);
    assert_has!(session.ask(call("glob", json!({}))).await["error"]["message"], "switched off");
    assert_has!(text(&session.ask(shell("rm a")).await), "Not run");
    assert_has!(text(&session.ask(shell("apt update")).await), "an admin must approve");

    let mut asking = messages(session.post(&shell("date")).await);
    assert_eq!(asking.try_next().await.unwrap().unwrap()["method"], "elicitation/create");
    let pending = bridge.client.get("/v1/agents/ann/pending").await;
    let date = pending["data"].as_array().unwrap().iter().find(|open| open["summary"] == "terminal date");
    let path = format!("/v1/agents/ann/pending/{}", date.unwrap()["id"].as_str().unwrap());
    bridge.client.post(&path, json!({"decision": "deny"})).await;
    let rest: Vec<_> = asking.try_collect().await.unwrap();
    assert_has!(text(rest.last().unwrap()), "denied");

    let bob = bridge.agent("bob");
    bob.configure(json!({"calls_per_minute": 1, "permissions": "read-only"})).await;
    assert_lacks!(text(&sessionless(&bob, shell("true")).await), "calls_per_minute");
    assert_has!(text(&sessionless(&bob, shell("true")).await), "calls_per_minute");

    let post = |agent: &Agent, body: &'static str| endpoint(agent, Method::POST).body(body);
    for (request, status, code) in [
        (post(&Client::new(&bridge.client.url, "wrong").agent("ann"), "{}"), 401, "unauthorized"),
        (post(&own.client.agent("bob"), "{}"), 403, "forbidden"),
        (post(&ann, "[]"), 400, "malformed_json"),
        (post(&ann, "{}").query(&[("conversation", "a b")]), 400, "bad_request"),
        (post(&ann, "{}").header("accept", "text/html"), 406, "bad_request"),
        (endpoint(&ann, Method::GET), 405, "method_not_allowed"),
    ] {
        let (actual, reply) = outcome(request).await;
        assert_eq!((actual.as_u16(), reply["error"]["code"].as_str()), (status, Some(code)), "{reply}");
    }
    assert_eq!(outcome(post(&ann, "{}")).await.0, 400);
}
