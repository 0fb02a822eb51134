//! Previews, with a real server in a real sandbox.

use futures::{SinkExt, StreamExt};
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::engine::{Answer, EngineProxy};
use gangway_tests::{PATIENCE, assert_has, assert_lacks, eventually};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};

use crate::tenancy::new_user;

/// How many connections an agent's previews share.
const CONNECTIONS: usize = 64;

/// Someone with a link and no key. No name is looked up: requests go to the bridge, as a proxy would pass them on.
struct Visitor {
    http: reqwest::Client,
    bridge: String,
    link: Url,
}

impl Visitor {
    fn new(bridge: &Bridge, link: &Value) -> Self {
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Self {
            http: http.read_timeout(PATIENCE).build().unwrap(),
            bridge: bridge.client.url.clone(),
            link: link["url"].as_str().unwrap().parse().unwrap(),
        }
    }

    fn origin(&self) -> String {
        self.link.origin().ascii_serialization()
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.bridge)).header("host", self.link.authority())
    }

    async fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().await.unwrap()
    }

    async fn text(&self, path: &str, status: u16) -> String {
        let response = self.get(path).await;
        assert_eq!(response.status(), status, "{path}");
        response.text().await.unwrap()
    }

    /// An answer that has begun, and does not end.
    async fn stream(&self, path: &str) -> Response {
        let mut response = self.get(path).await.error_for_status().unwrap();
        response.chunk().await.unwrap().unwrap();
        response
    }

    async fn socket(&self, origin: &str) -> Result<WebSocketStream<TcpStream>, tungstenite::Error> {
        let mut request = format!("ws://{}/socket", self.link.authority()).into_client_request().unwrap();
        request.headers_mut().insert("origin", origin.parse().unwrap());
        let connection = TcpStream::connect(self.bridge.trim_start_matches("http://")).await.unwrap();
        Ok(tokio_tungstenite::client_async(request, connection).await?.0)
    }
}

async fn serve(agent: &Agent, port: u16, address: &str) {
    agent.upload("app.js", include_str!("app.js")).await;
    agent
        .call("terminal", json!({"command": format!("node app.js {port} {address}"), "background": true}))
        .await;
    agent.shell(&format!("until nc -z {address} {port}; do sleep 0.05; done")).await;
}

async fn link(agent: &Agent, request: Value) -> Value {
    agent.client.post(&format!("{}/links", agent.path), request).await
}

/// An event arrives while its stream is open, and the app learns of the stream's end.
async fn assert_events_flow(visitor: &Visitor) {
    let mut events = visitor.stream("/events").await;
    visitor.text("/push", 200).await;
    assert_eq!(events.chunk().await.unwrap().unwrap(), "data: pushed\n\n");
    drop(events);
    eventually("the app hears that its visitor left", async || visitor.text("/streams", 200).await == "0")
        .await;
}

async fn assert_broken_off(mut response: Response) {
    let error = response.chunk().await.unwrap_err();
    assert!(!error.is_timeout(), "{error:?}");
}

async fn assert_ended(mut socket: WebSocketStream<TcpStream>) {
    assert!(!matches!(timeout(PATIENCE, socket.next()).await.unwrap(), Some(Ok(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_preview_carries_pages_streams_and_websockets() {
    // Newer engines give a container `::1` by themselves.
    let engine = EngineProxy::start();
    engine.answer_with(|line, body| {
        if line.contains("/containers/create") && body["HostConfig"]["NetworkMode"] == "none" {
            body["HostConfig"]["Sysctls"]["net.ipv6.conf.lo.disable_ipv6"] = json!("0");
        }
        Answer::Pass
    });
    let setup = Setup::default().top("cors_origins = ['*']").env("GANGWAY_LOG", "debug");
    let bridge = engine.before(setup).start().await;
    let agent = bridge.agent("ann");
    let refused = agent.call("preview", json!({"port": 8000})).await;
    assert_eq!(refused["is_error"], true);
    assert_has!(content(&refused), "nothing listens on localhost:8000");

    serve(&agent, 8000, "127.0.0.1").await;
    let made = agent.call("preview", json!({"port": 8000})).await;
    let visitor = Visitor::new(&bridge, &made["details"]);
    assert_has!(content(&made), visitor.link);
    assert!(made["details"]["expires_at"].is_string());
    let label = visitor.link.domain().unwrap().strip_suffix(".localhost").unwrap();
    assert_eq!(visitor.link.port(), Url::parse(&bridge.client.url).unwrap().port());

    // Even the API's own paths are the app's, and nothing of the API is added to them.
    let request = visitor.request(Method::POST, "/healthz?a=%20b").header("origin", visitor.origin());
    let response = request.header("connection", "x-private").header("x-private", "1").send().await.unwrap();
    for name in ["access-control-allow-origin", "allow", "content-security-policy", "vary", "x-request-id"] {
        assert_eq!(response.headers().get(name), None, "{name}");
    }
    assert_eq!(response.headers()["referrer-policy"], "same-origin");
    let seen: Value = response.json().await.unwrap();
    assert_eq!([&seen["method"], &seen["url"]], ["POST", "/healthz?a=%20b"]);
    assert_eq!(
        ["host", "origin", "x-forwarded-host", "x-forwarded-proto"].map(|name| &seen["headers"][name]),
        ["localhost:8000", "http://localhost:8000", visitor.link.authority(), "http"]
    );
    assert_eq!(seen["headers"].get("x-private"), None);

    let redirect = visitor.get("/redirect").await;
    let headers = redirect.headers();
    assert_eq!(headers["location"], format!("{}next?a=b", visitor.link));
    assert_eq!(headers.get_all("set-cookie").iter().collect::<Vec<_>>(), ["a=1; HttpOnly", "b=2"]);
    for name in ["strict-transport-security", "x-accel-redirect", "x-private"] {
        assert_eq!(headers.get(name), None, "{name}");
    }
    for path in ["/long-head", "/unasked-switch"] {
        assert_has!(visitor.text(path, 502).await, "could not be read");
    }

    // Far more than all buffers hold, so it only passes if both ways stream at once.
    let upload = bytes::Bytes::from(rand::random::<[u8; 1001]>().repeat(30_000));
    let unsized_upload =
        reqwest::Body::wrap_stream(futures::stream::iter([std::io::Result::Ok(upload.clone())]));
    for body in [upload.clone().into(), unsized_upload] {
        let echo = visitor.request(Method::PUT, "/echo").body::<reqwest::Body>(body).send().await.unwrap();
        assert!(echo.bytes().await.unwrap() == upload);
    }

    assert_events_flow(&visitor).await;

    let mut socket = visitor.socket(&visitor.origin()).await.unwrap();
    for text in ["one", "two"] {
        socket.send(Message::text(text)).await.unwrap();
        assert_eq!(socket.next().await.unwrap().unwrap(), Message::text(text));
    }
    assert_has!(visitor.socket("http://other.test").await.unwrap_err().to_string(), "401");
    drop(socket);

    // Visitors who take every connection keep the next one waiting, and no call.
    let crowd = futures::future::join_all((0..CONNECTIONS).map(|_| visitor.stream("/events"))).await;
    tokio::select! {
        _ = visitor.get("/") => panic!("there was room for one more"),
        said = agent.shell("curl -s localhost:8000/streams") => assert_eq!(said, CONNECTIONS.to_string()),
    }
    drop(crowd);
    visitor.text("/", 200).await;

    serve(&agent, 8006, "::1").await;
    let other = Visitor::new(&bridge, &link(&agent, json!({"port": 8006})).await);
    assert_has!(other.text("/", 200).await, "localhost:8006");

    agent.call("web_browse", json!({"url": "http://localhost:8000/"})).await;
    let chromium = agent.shell("ss -Hltnp | grep chrom | grep -oP '127.0.0.1:\\K\\d+'").await;
    for port in [61_999, chromium.trim().parse().unwrap()] {
        assert_has!(content(&agent.call("preview", json!({"port": port})).await), "itself uses this port");
    }
    assert_lacks!(bridge.install.log(), label);
}

#[tokio::test]
async fn a_preview_lasts_as_long_as_its_link_and_its_agent() {
    let setup = Setup::default().top("public_url = 'https://agents.example.test'");
    let mut bridge = setup.env("GANGWAY_PREVIEW_URL", "https://*.example.test").start().await;
    let lasting = link(&bridge.agent("ann"), json!({"port": 8000})).await;
    let visitor = Visitor::new(&bridge, &lasting);
    assert!(visitor.origin().starts_with("https://") && visitor.origin().ends_with(".example.test"));
    assert_has!(visitor.text("/", 502).await, "Nothing is running here");
    assert_eq!(bridge.agent("ann").sandbox().await["state"], "none");
    for (host, status) in [("agents.example.test", 200), ("other.example.test", 403)] {
        Visitor::new(&bridge, &json!({"url": format!("https://{host}")})).text("/healthz", status).await;
    }

    serve(&bridge.agent("ann"), 8000, "0.0.0.0").await;
    bridge.crash_and_restart().await;
    let (agent, visitor) = (bridge.agent("ann"), Visitor::new(&bridge, &lasting));
    visitor.text("/", 200).await;
    let unused = Visitor::new(&bridge, &link(&agent, json!({"port": 8001})).await);
    assert_has!(unused.text("/", 502).await, "Nothing is running here");

    // On a busy host a link can expire before it is opened, so the next one lasts longer.
    let mut lives = [1, 5, 30].into_iter();
    let (brief, socket) = loop {
        let request = json!({"port": 8000, "expires_in": lives.next().expect("no link opened")});
        let brief = Visitor::new(&bridge, &link(&agent, request).await);
        if let Ok(socket) = brief.socket(&brief.origin()).await {
            break (brief, socket);
        }
    };
    assert_ended(socket).await;
    eventually("the link expires", async || brief.get("/").await.status() == 403).await;
    assert_has!(brief.text("/", 403).await, "has expired");

    let (events, unmeasured) = (visitor.stream("/events").await, visitor.stream("/no-length").await);
    let socket = visitor.socket(&visitor.origin()).await.unwrap();
    agent.configure(json!({"suspended": true})).await;
    tokio::join!(assert_broken_off(events), assert_broken_off(unmeasured), assert_ended(socket));
    visitor.text("/", 403).await;
    agent.configure(json!({"suspended": false})).await;
    visitor.text("/", 502).await;
    assert_eq!(agent.sandbox().await["state"], "stopped");

    serve(&agent, 8000, "0.0.0.0").await;
    let events = visitor.stream("/events").await;
    bridge.client.ok(Method::DELETE, &agent.path, Value::Null).await;
    assert_broken_off(events).await;
    agent.configure(json!({})).await;
    visitor.text("/", 403).await;
}

#[tokio::test]
async fn traffic_keeps_a_sandbox_awake_and_a_silent_connection_does_not() {
    let bridge = Setup::default().sandbox("idle_stop_seconds = 3").start().await;
    let (agent, unvisited) = (bridge.agent("ann"), bridge.agent("bob"));
    let visitor = Visitor::new(&bridge, &link(&agent, json!({"port": 8000})).await);
    // A call holds the sandbox until the socket is open, however long that takes.
    let holding = agent.shell("until [ -e open ]; do sleep 0.1; done");
    let opening = async {
        serve(&agent, 8000, "127.0.0.1").await;
        let socket = visitor.socket(&visitor.origin()).await.unwrap();
        agent.upload("open", "").await;
        socket
    };
    let (_, mut socket) = tokio::join!(holding, opening);
    let talking = async {
        loop {
            socket.send(Message::text("hello")).await.unwrap();
            socket.next().await.unwrap().unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    let other_stops = async {
        unvisited.shell("true").await;
        eventually("the other sandbox stops", async || unvisited.sandbox().await["state"] == "stopped").await;
    };
    tokio::select! {
        () = talking => {}
        () = other_stops => {}
    }
    visitor.text("/", 200).await;
    // The answer to the last message may still be on its way.
    timeout(PATIENCE, async { while let Some(Ok(_)) = socket.next().await {} }).await.unwrap();
    eventually("the sandbox stops", async || agent.sandbox().await["state"] == "stopped").await;
}

#[tokio::test]
async fn an_agent_keys_link_to_a_port_counts_as_a_preview_call() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("ann");
    let user = new_user(&bridge, "ann").await;
    let ask = async |request: Value| user.send(Method::POST, "/v1/agents/ann/links", request).await;
    for request in [json!({"port": 0}), json!({"port": 65_536}), json!({"port": 80, "path": "a"})] {
        assert_eq!(ask(request).await.0, StatusCode::BAD_REQUEST);
    }
    let deny = |port: &str| json!({"rules": [{"tool": "preview", "match": port, "decision": "deny"}]});
    for (settings, status) in [
        (json!({}), 200),
        (json!({"permissions": "read-only"}), 403),
        (json!({"tools": ["*", "!preview"]}), 403),
        (deny("8000"), 403),
        (deny("8001"), 200),
        (json!({"permissions": "workspace"}), 409),
    ] {
        bridge.client.ok(Method::PUT, &agent.path, settings.clone()).await;
        assert_eq!(ask(json!({"port": 8000})).await.0, status, "{settings}");
        link(&agent, json!({"port": 8000})).await;
    }
    let pending = &user.get("/v1/agents/ann/pending").await["data"][0];
    assert_eq!(pending["summary"], "preview 8000");
    let answer = format!("/v1/agents/ann/pending/{}", pending["id"].as_str().unwrap());
    user.post(&answer, json!({"decision": "allow"})).await;
    assert_eq!(ask(json!({"port": 8000})).await.0, StatusCode::OK);
}

#[tokio::test]
async fn a_preview_passes_through_a_bridge_that_is_not_the_owner() {
    let owner = Setup::default().postgres().start().await;
    let front = owner.another().await;
    let agent = crate::bridges::owned_by(&owner, "ann", &front).await;
    serve(&agent, 8000, "127.0.0.1").await;
    let visitor = Visitor::new(&front, &link(&agent, json!({"port": 8000})).await);
    assert_events_flow(&visitor).await;
    let mut socket = visitor.socket(&visitor.origin()).await.unwrap();
    socket.send(Message::text("one")).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("one"));
}
