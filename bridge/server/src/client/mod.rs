//! The HTTP API, as the commands use it.

mod address;
pub mod mcp;
pub mod pending;
pub mod shell;
pub mod shell_result;
mod upload;

use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use gangway_core::agent::AgentId;
use gangway_core::conversation::{Conversation, ConversationKey};
use gangway_core::event::{Event, Seq};
use gangway_core::message::ToolResult;
use gangway_core::model::ModelName;
use gangway_core::pending::PendingId;
use gangway_core::turn::{Turn, TurnId};
use gangway_protocol::text;
use gangway_protocol::tools::Tool;
use gangway_protocol::tools::terminal::Terminal;
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::address::Address;
use crate::config::Config;

/// For a connection, and for the first sign of life.
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

/// For a request that runs nothing. The slowest is a cancel, which waits for processes to end.
const REQUEST_PATIENCE: Duration = Duration::from_secs(60);

/// For a request that may pull an image, start a sandbox and run the longest command.
const SANDBOX_PATIENCE: Duration = Duration::from_secs(30 * 60);

/// How long a body may be silent. An idle stream of events has a heartbeat four times as often.
const SILENCE_PATIENCE: Duration = Duration::from_secs(60);

/// The most that the API gives at once.
const PAGE_ITEMS: u32 = 1_000;

pub type Events = BoxStream<'static, Result<Event>>;

/// A file's bytes. It fails if it ends before the file does.
pub type Download = BoxStream<'static, Result<Bytes>>;

type Result<T> = std::result::Result<T, ClientError>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// Trying again may help.
    #[error("the connection to the bridge broke ({0})")]
    Broken(String),
    #[error("{message}")]
    Refused {
        code: String,
        message: String,
        /// What must be answered before the request is repeated.
        pending: Option<PendingId>,
    },
    #[error("cannot read the bridge's answer ({0}). Use the `gangway` of the same version as the bridge")]
    Unreadable(#[from] serde_json::Error),
}

impl ClientError {
    pub fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    fn broken(error: impl Into<anyhow::Error>) -> Self {
        Self::Broken(error.into().root_cause().to_string())
    }
}

pub struct Client {
    http: reqwest::Client,
    address: Address,
}

impl Client {
    /// Finds the bridge, and sees that it answers before any key is sent.
    pub async fn connect(config: &Config) -> anyhow::Result<Self> {
        let address = Address::find(config)?;
        let mut http = reqwest::Client::builder()
            .connect_timeout(CONNECT_PATIENCE)
            // A TLS proxy would choose HTTP/2, in which a shell cannot upgrade its connection.
            .http1_only()
            .redirect(reqwest::redirect::Policy::none());
        if address.is_local {
            http = http.no_proxy();
        }
        if address.is_local && address.url.scheme() == "http" {
            // Loading the system's certificates takes longer than most commands do.
            http = http.tls_certs_only([]);
        }
        let client = Self { http: http.build().context("cannot set up TLS")?, address };
        client.probe().await.map_err(|cause| {
            anyhow!(
                "no bridge answers at {} ({}). Start one with `gangway serve`, or set GANGWAY_URL to where it is",
                client.address.url,
                cause.root_cause()
            )
        })?;
        Ok(client)
    }

    /// Starts a turn, and streams its events.
    pub async fn say(&self, key: &ConversationKey, text: &str, model: Option<&ModelName>) -> Result<Events> {
        let message = json!({"text": text, "model": model, "stream": true});
        let request = self.in_conversation(Method::POST, key, "/messages").json(&message);
        send(request, REQUEST_PATIENCE).await.map(events)
    }

    /// Streams all of a conversation's events after this one.
    pub async fn follow(&self, key: &ConversationKey, after: Seq) -> Result<Events> {
        let request = self.in_conversation(Method::GET, key, "/events").header(ACCEPT, "text/event-stream");
        send(request.header("last-event-id", after), REQUEST_PATIENCE).await.map(events)
    }

    /// `None` if nothing has been said in it.
    pub async fn conversation(&self, key: &ConversationKey) -> Result<Option<Conversation>> {
        match fetch(self.in_conversation(Method::GET, key, ""), REQUEST_PATIENCE).await {
            Err(error) if error.has_code("no_such_conversation") || error.has_code("no_such_agent") => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    pub async fn turn(&self, key: &ConversationKey, turn: &TurnId) -> Result<Turn> {
        fetch(self.in_conversation(Method::GET, key, &format!("/turns/{turn}")), REQUEST_PATIENCE).await
    }

    pub async fn cancel_turn(&self, key: &ConversationKey, turn: &TurnId) -> Result<Turn> {
        fetch(self.in_conversation(Method::POST, key, &format!("/turns/{turn}/cancel")), REQUEST_PATIENCE)
            .await
    }

    pub async fn cancel_conversation(&self, key: &ConversationKey) -> Result<()> {
        send(self.in_conversation(Method::POST, key, "/cancel"), REQUEST_PATIENCE).await.map(drop)
    }

    pub async fn delete_conversation(&self, key: &ConversationKey) -> Result<()> {
        send(self.in_conversation(Method::DELETE, key, ""), REQUEST_PATIENCE).await.map(drop)
    }

    /// The seconds that a command may take, if the agent may run any. The schema tells it also of an agent that is
    /// yet to be made.
    pub async fn max_timeout(&self, agent: &AgentId) -> Result<Option<u64>> {
        let tools: Value =
            fetch(self.in_agent(Method::GET, agent, "/tools?format=anthropic"), REQUEST_PATIENCE).await?;
        let terminal =
            tools["data"].as_array().into_iter().flatten().find(|tool| tool["name"] == Terminal::NAME);
        Ok(terminal.and_then(|tool| tool["input_schema"]["properties"]["timeout"]["maximum"].as_u64()))
    }

    /// As the key holder's own act, which needs nobody's approval but theirs.
    pub async fn call(&self, key: &ConversationKey, tool: &str, arguments: &Value) -> Result<ToolResult> {
        let attempt = || {
            let request = self.in_agent(Method::POST, &key.agent, &format!("/tools/{tool}"));
            fetch(request.query(&[("conversation", &key.conversation)]).json(arguments), SANDBOX_PATIENCE)
        };
        let result: ToolResult = attempt().await?;
        let Some(id) = result.details.get("pending") else { return Ok(result) };
        self.allow(&key.agent, &PendingId::deserialize(id)?).await?;
        attempt().await
    }

    pub async fn download(&self, agent: &AgentId, path: &str) -> Result<Download> {
        let get = async || send(self.file(Method::GET, agent, path), SANDBOX_PATIENCE).await;
        Ok(pieces(self.as_own_act(agent, get).await?).boxed())
    }

    pub async fn download_text(
        &self,
        agent: &AgentId,
        path: &str,
        max_bytes: usize,
    ) -> anyhow::Result<String> {
        let (mut pieces, mut bytes) = (self.download(agent, path).await?, Vec::new());
        while let Some(piece) = pieces.try_next().await? {
            bytes.extend_from_slice(&piece);
            let limit = text::size(max_bytes as u64);
            anyhow::ensure!(bytes.len() <= max_bytes, "{path} is over {limit}, so copy it to a file");
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Any route that runs nothing. An answer with no body is null.
    pub async fn ask(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let request = self.request(method, path);
        let request = if let Some(body) = body { request.json(&body) } else { request };
        let response = send(request, REQUEST_PATIENCE).await?;
        if response.status() == StatusCode::NO_CONTENT { Ok(Value::Null) } else { read(response).await }
    }

    /// All the pages of a list.
    pub fn pages<'a>(&'a self, path: &str) -> impl Stream<Item = Result<Vec<Value>>> + use<'a> {
        #[derive(Deserialize)]
        struct Page {
            data: Vec<Value>,
            next: Option<Value>,
        }

        let path = path.to_owned();
        futures::stream::try_unfold(Some(json!({"limit": PAGE_ITEMS})), move |query| {
            let request = query.map(|query| self.request(Method::GET, &path).query(&query));
            async {
                let Some(request) = request else { return Ok(None) };
                let Page { data, next } = fetch(request, REQUEST_PATIENCE).await?;
                Ok(Some((data, next.map(|after| json!({"limit": PAGE_ITEMS, "after": after})))))
            }
        })
    }

    /// All of one of an agent's lists, such as its `tasks`. An agent that is yet to be made has none.
    pub async fn all<T: DeserializeOwned>(&self, agent: &AgentId, list: &str) -> Result<Vec<T>> {
        match self.pages(&format!("/v1/agents/{agent}/{list}")).try_concat().await {
            Err(error) if error.has_code("no_such_agent") => Ok(Vec::new()),
            items => Ok(serde_json::from_value(items?.into())?),
        }
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let response = self.http.get(self.url("/healthz")).timeout(CONNECT_PATIENCE).send().await?;
        let status = response.status();
        let health: Value = response.json().await.unwrap_or_default();
        anyhow::ensure!(health["status"] == "ok", "something else does, with {status}");
        Ok(())
    }

    fn file(&self, method: Method, agent: &AgentId, path: &str) -> RequestBuilder {
        self.in_agent(method, agent, "/files").query(&[("path", path)])
    }

    fn in_conversation(&self, method: Method, key: &ConversationKey, rest: &str) -> RequestBuilder {
        self.in_agent(method, &key.agent, &format!("/conversations/{}{rest}", key.conversation))
    }

    fn in_agent(&self, method: Method, agent: &AgentId, rest: &str) -> RequestBuilder {
        self.request(method, &format!("/v1/agents/{agent}{rest}"))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url(path)).bearer_auth(&self.address.key)
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.address.url.as_str().trim_end_matches('/'))
    }
}

async fn send(request: RequestBuilder, patience: Duration) -> Result<Response> {
    let sent = timeout(patience, request.send()).await.map_err(ClientError::broken)?;
    let response = sent.map_err(ClientError::broken)?;
    let status = response.status();
    if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
        return Ok(response);
    }
    Err(refusal(status, read(response).await.unwrap_or_default()))
}

fn refusal(status: StatusCode, body: Value) -> ClientError {
    #[derive(Deserialize)]
    struct Refusal {
        error: Problem,
    }
    #[derive(Deserialize)]
    struct Problem {
        code: String,
        message: String,
        #[serde(default)]
        pending: Vec<PendingId>,
    }

    // Any other body is from a proxy in between.
    let Ok(Refusal { error: Problem { code, mut message, mut pending } }) = serde_json::from_value(body)
    else {
        return ClientError::Broken(status.to_string());
    };
    if status == StatusCode::UNAUTHORIZED {
        message =
            "the bridge does not know this key. Set GANGWAY_API_KEY to its admin key, or unset it if the \
                   bridge runs on this host"
                .to_owned();
    }
    ClientError::Refused { code, message, pending: pending.pop() }
}

async fn fetch<T: DeserializeOwned>(request: RequestBuilder, patience: Duration) -> Result<T> {
    read(send(request, patience).await?).await
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T> {
    Ok(serde_json::from_slice(&pieces(response).map_ok(Vec::from).try_concat().await?)?)
}

fn pieces(response: Response) -> impl Stream<Item = Result<Bytes>> {
    futures::stream::try_unfold(response, |mut response| async {
        let piece = timeout(SILENCE_PATIENCE, response.chunk()).await.map_err(ClientError::broken)?;
        Ok(piece.map_err(ClientError::broken)?.map(|piece| (piece, response)))
    })
}

/// The JSON in a stream of server-sent events.
fn events<T: DeserializeOwned + Send + 'static>(response: Response) -> BoxStream<'static, Result<T>> {
    sse_stream::SseStream::from_bytes_stream(pieces(response))
        .map_err(ClientError::broken)
        .try_filter_map(async |event| {
            let data = event.data.filter(|data| !data.is_empty());
            Ok(data.as_deref().map(serde_json::from_str).transpose()?)
        })
        .boxed()
}
