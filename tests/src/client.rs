//! The HTTP API, as a program uses it.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};

use crate::PATIENCE;

#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub http: reqwest::Client,
    key: String,
}

impl Client {
    pub fn new(url: &str, key: &str) -> Self {
        #[expect(deprecated, reason = "the other provider needs a long C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().read_timeout(2 * PATIENCE).build().unwrap();
        Self { url: url.to_owned(), http, key: key.to_owned() }
    }

    pub fn agent(&self, id: &str) -> Agent {
        Agent { client: self.clone(), path: format!("/v1/agents/{id}") }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.key)
    }

    /// Sends JSON, or nothing for `null`, and returns the status and the JSON of the reply.
    pub async fn send(&self, method: Method, path: &str, body: Value) -> (StatusCode, Value) {
        let request = self.request(method, path);
        outcome(if body.is_null() { request } else { request.json(&body) }).await
    }

    /// Like [`Self::send`], for a request that must succeed.
    pub async fn ok(&self, method: Method, path: &str, body: Value) -> Value {
        let (status, reply) = self.send(method, path, body).await;
        assert!(status.is_success(), "{path}: {status} {reply}");
        reply
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok(Method::GET, path, Value::Null).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.ok(Method::POST, path, body).await
    }

    async fn call(&self, path: &str, arguments: Value) -> Value {
        let result = self.post(path, arguments).await;
        assert!(!content(&result).is_empty(), "every result has text: {result}");
        result
    }
}

/// The status and the JSON of a reply, which is `null` for an empty one.
pub async fn outcome(request: RequestBuilder) -> (StatusCode, Value) {
    let response = request.send().await.unwrap();
    let (status, text) = (response.status(), response.text().await.unwrap());
    if text.is_empty() {
        return (status, Value::Null);
    }
    (status, serde_json::from_str(&text).unwrap_or_else(|_| panic!("{status} is not JSON: {text}")))
}

/// A result's text.
pub fn content(result: &Value) -> &str {
    result["content"].as_str().unwrap_or_else(|| panic!("not a result: {result}"))
}

#[derive(Clone)]
pub struct Agent {
    pub client: Client,
    pub path: String,
}

impl Agent {
    pub fn conversation(&self, id: &str) -> Conversation {
        Conversation {
            agent: self.clone(),
            id: id.to_owned(),
            path: format!("{}/conversations/{id}", self.path),
        }
    }

    /// Merges settings into the agent's own, making the agent if need be.
    pub async fn configure(&self, settings: Value) -> Value {
        self.client.ok(Method::PATCH, &self.path, settings).await
    }

    /// A direct call that names no conversation. Returns its result.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.client.call(&format!("{}/tools/{tool}", self.path), arguments).await
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub async fn shell(&self, command: &str) -> String {
        let result = self.call("terminal", json!({"command": command, "timeout": 120})).await;
        assert_eq!(result["is_error"], false, "{command}: {}", content(&result));
        result["details"]["stdout"].as_str().unwrap().to_owned()
    }

    /// Runs a command, and returns what a model would read of it.
    pub async fn said(&self, command: &str) -> String {
        content(&self.call("terminal", json!({"command": command, "timeout": 120})).await).to_owned()
    }

    /// A request to the files route.
    pub fn file(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, &format!("{}/files", self.path)).query(&[("path", path)])
    }

    pub async fn upload(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        let (status, reply) = outcome(self.file(Method::PUT, path).body(bytes.into())).await;
        assert!(status.is_success(), "{path}: {status} {reply}");
    }

    pub async fn download(&self, path: &str) -> Vec<u8> {
        let response = self.file(Method::GET, path).send().await.unwrap().error_for_status().unwrap();
        response.bytes().await.unwrap().into()
    }

    /// `state` and `container`.
    pub async fn sandbox(&self) -> Value {
        self.client.get(&format!("{}/sandbox", self.path)).await
    }

    pub async fn container(&self) -> String {
        self.sandbox().await["container"].as_str().expect("the agent has no container").to_owned()
    }

    /// Stops the container. The next call starts it again.
    pub async fn stop_sandbox(&self) {
        self.client.post(&format!("{}/sandbox/stop", self.path), Value::Null).await;
    }

    /// Replaces the container, and keeps `/root`.
    pub async fn reset_sandbox(&self) {
        self.client.post(&format!("{}/sandbox/reset", self.path), Value::Null).await;
    }
}

#[derive(Clone)]
pub struct Conversation {
    pub agent: Agent,
    pub id: String,
    pub path: String,
}

impl Conversation {
    /// A direct call in this conversation. Returns its result.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.agent
            .client
            .call(&format!("{}/tools/{tool}?conversation={}", self.agent.path, self.id), arguments)
            .await
    }

    /// Sends a message and returns its finished turn.
    pub async fn say(&self, text: &str) -> Value {
        self.send(json!({"text": text})).await
    }

    /// Sends a message without waiting, and returns its queued turn.
    pub async fn queue(&self, text: &str) -> Value {
        let message = json!({"text": text, "wait": false});
        let (status, turn) =
            self.agent.client.send(Method::POST, &format!("{}/messages", self.path), message).await;
        assert_eq!((status, &turn["status"]), (StatusCode::ACCEPTED, &json!("queued")), "{turn}");
        turn
    }

    /// Posts a whole message body and returns the turn.
    pub async fn send(&self, message: Value) -> Value {
        self.agent.client.post(&format!("{}/messages", self.path), message).await
    }

    /// Waits for a turn to finish.
    pub async fn wait(&self, turn: &Value) -> Value {
        self.agent
            .client
            .get(&format!("{}/turns/{}?wait=true", self.path, turn["id"].as_str().unwrap()))
            .await
    }

    /// The stored events.
    pub async fn events(&self) -> Vec<Value> {
        let page = self.agent.client.get(&format!("{}/events?limit=1000", self.path)).await;
        assert_eq!(page["next"], Value::Null);
        page["data"].as_array().unwrap().clone()
    }

    /// The live stream, from after this `seq`.
    pub async fn follow(&self, after: u64) -> Events {
        Events::new(self.stream(after).send().await.unwrap())
    }

    /// The request for [`Self::follow`].
    pub fn stream(&self, after: u64) -> RequestBuilder {
        let request = self.agent.client.request(Method::GET, &format!("{}/events", self.path));
        request.header("accept", "text/event-stream").header("last-event-id", after)
    }
}

/// A stream of server-sent events.
pub struct Events(BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>>);

impl Events {
    pub fn new(response: Response) -> Self {
        Self(
            sse_stream::SseStream::from_bytes_stream(response.error_for_status().unwrap().bytes_stream())
                .boxed(),
        )
    }

    /// The next event, checked against its SSE name and id, or `None` at the end of the stream.
    pub async fn next(&mut self) -> Option<Value> {
        self.try_next().await.unwrap()
    }

    /// Like [`Self::next`], for a stream that may break.
    pub async fn try_next(&mut self) -> Result<Option<Value>, sse_stream::Error> {
        while let Some(message) =
            tokio::time::timeout(PATIENCE, self.0.try_next()).await.expect("no event came")?
        {
            let Some(data) = message.data else { continue };
            let event: Value = serde_json::from_str(&data).unwrap();
            assert_eq!(message.event.as_deref(), event["type"].as_str());
            assert_eq!(message.id, event.get("seq").map(Value::to_string));
            return Ok(Some(event));
        }
        Ok(None)
    }

    /// The events up to and including the next of this type.
    pub async fn through(&mut self, kind: &str) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while events.last().is_none_or(|last| last["type"] != kind) {
            events.push(self.next().await.unwrap_or_else(|| panic!("the stream ended before {kind}")));
        }
        events
    }
}
