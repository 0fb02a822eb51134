//! A server on loopback that gives canned answers, and a provider that points at it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Response, Uri};
use futures::{StreamExt, stream};
use gangway_core::message::Message;
use gangway_core::model::{Delta, Keys, ModelError, ModelRequest, Models, Reply, ToolChoice};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{EVENT_STREAM, events, model, prompt, set_up, user};
use crate::Providers;
use crate::wire::Protocol;

pub const KEY: &str = "the-key-of-the-test";

pub enum Canned {
    Stream(String),
    /// This much, and then silence.
    Stall(String),
    /// Comments for ever.
    Trickle,
    /// Not even a status.
    Silence,
    Json(u16, &'static [(&'static str, &'static str)], Value),
}

pub struct Server {
    pub providers: Providers,
    pub requests: Arc<Mutex<Vec<(Uri, HeaderMap, Value)>>>,
}

impl Server {
    /// Sets up the provider `local`, with `settings` laid over its table.
    pub async fn start(protocol: Protocol, settings: Value, answers: impl Into<VecDeque<Canned>>) -> Self {
        let (answers, requests) = (Arc::new(Mutex::new(answers.into())), Arc::<Mutex<Vec<_>>>::default());
        let log = requests.clone();
        let router = Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| {
            log.lock().push((uri, headers, serde_json::from_slice(&body).unwrap_or_default()));
            respond(answers.lock().pop_front().expect("one request too many"))
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());

        let mut table = json!({"protocol": protocol, "base_url": base_url, "api_key_env": "LOCAL_KEY"});
        table.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let tables = json!({"providers": {"local": table, "xai": table, "ollama": {"base_url": base_url}}});
        Self { providers: set_up(tables, &[("LOCAL_KEY", KEY)]).unwrap(), requests }
    }

    pub async fn ask(&self) -> (Result<Reply, ModelError>, Vec<Delta>) {
        self.ask_with("local/small", &[user("Hi", Vec::new())], ToolChoice::Auto).await
    }

    pub async fn ask_with(
        &self,
        name: &str,
        messages: &[Message],
        tool_choice: ToolChoice,
    ) -> (Result<Reply, ModelError>, Vec<Delta>) {
        let (model, prompt, deltas) = (&model(name), &prompt(), Mutex::new(Vec::new()));
        let request = ModelRequest { model, prompt, messages, tool_choice: &tool_choice, cache_key: "ann" };
        let reply = self.providers.reply(request, Keys::Operator, &|delta| deltas.lock().push(delta)).await;
        (reply, deltas.into_inner())
    }

    pub fn count(&self) -> usize {
        self.requests.lock().len()
    }
}

/// The start of a stream that says `text`, and its end.
pub fn saying(protocol: Protocol, text: &str) -> (String, String) {
    match protocol {
        Protocol::Anthropic => (
            events(&[
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text"}}),
                json!({
                    "type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text},
                }),
            ]),
            events(&[json!({"type": "message_stop"})]),
        ),
        Protocol::OpenaiResponses => (
            events(&[
                json!({"type": "response.output_text.delta", "delta": text}),
                json!({
                    "type": "response.output_item.done",
                    "item": {"type": "message", "content": [{"text": text}]},
                }),
            ]),
            events(&[json!({"type": "response.completed", "response": {}})]),
        ),
        Protocol::OpenaiChat => {
            (events(&[json!({"choices": [{"delta": {"content": text}}]})]), "data: [DONE]\n\n".into())
        }
    }
}

pub fn hello(protocol: Protocol) -> Canned {
    let (start, end) = saying(protocol, "Hello");
    Canned::Stream(start + &end)
}

async fn respond(answer: Canned) -> Response<Body> {
    let chunks = match answer {
        Canned::Stream(text) => stream::iter([text]).boxed(),
        Canned::Stall(text) => stream::iter([text]).chain(stream::pending()).boxed(),
        Canned::Trickle => {
            let comment = async |()| {
                tokio::time::sleep(Duration::from_millis(50)).await;
                ": busy\n\n".to_owned()
            };
            stream::repeat(()).then(comment).boxed()
        }
        Canned::Silence => std::future::pending().await,
        Canned::Json(status, headers, body) => {
            let mut response = Response::builder().status(status);
            for (name, value) in headers.iter().chain(&[("content-type", "application/json")]) {
                response = response.header(*name, *value);
            }
            return response.body(body.to_string().into()).unwrap();
        }
    };
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    Response::builder().header("content-type", EVENT_STREAM).body(body).unwrap()
}
