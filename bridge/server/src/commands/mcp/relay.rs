//! Getting a message to the bridge and its replies back, also when the bridge has restarted since the last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::client::mcp::{Endpoint, Posted, own_version};
use crate::client::{Client, ClientError};
use crate::config::Config;

/// How long a message waits for a bridge that is restarting.
const RESTART_PATIENCE: Duration = Duration::from_secs(15);

const RETRY_PAUSE: Duration = Duration::from_millis(250);

type Replies = BoxStream<'static, Result<Value, ClientError>>;

pub struct Relay {
    config: Config,
    endpoint: Endpoint,
    client: Mutex<Arc<Client>>,
    session: Mutex<Option<Session>>,
    /// Held while a lost session is replaced, so that requests that notice together open only one.
    renewing: tokio::sync::Mutex<()>,
    output: mpsc::Sender<Value>,
}

#[derive(Clone)]
struct Session {
    id: String,
    /// The client's message that opened it.
    initialize: Value,
}

impl Relay {
    pub async fn connect(
        config: Config,
        endpoint: Endpoint,
        output: mpsc::Sender<Value>,
    ) -> anyhow::Result<Self> {
        let client = Mutex::new(Arc::new(Client::connect(&config).await?));
        Ok(Self { config, endpoint, client, session: Mutex::default(), renewing: Default::default(), output })
    }

    /// Sends a message, says so through `sent`, and writes its replies. A request always gets an answer.
    pub async fn pass(&self, message: &Value, sent: oneshot::Sender<()>) {
        let id = message.get("method").and(message.get("id"));
        let passing = async {
            let replies = self.send(message).await?;
            let _ = sent.send(());
            if id.is_some() { self.write_through_answer(replies).await } else { Ok(()) }
        };
        let Err(error) = passing.await else { return };
        let problem = match error.downcast_ref() {
            Some(ClientError::Broken(_)) => {
                format!("{error}. A call may have run in whole or in part, so check before you repeat it")
            }
            _ => format!("{error:#}"),
        };
        match id {
            Some(id) => self.refuse(id, ErrorCode::INTERNAL_ERROR, &problem).await,
            None => eprintln!("gangway: {}", crate::screen::plain(&problem)),
        }
    }

    pub async fn refuse(&self, id: &Value, code: ErrorCode, problem: &str) {
        self.write(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": problem}})).await;
    }

    pub fn has_session(&self) -> bool {
        self.session.lock().is_some()
    }

    pub async fn leave(&self) {
        let (client, session) = (self.client.lock().clone(), self.session.lock().take());
        if let Some(session) = session {
            // Otherwise it ends when it has been idle for long enough.
            let _ = client.end_mcp_session(&self.endpoint, &session.id).await;
        }
    }

    async fn send(&self, message: &Value) -> anyhow::Result<Replies> {
        let stands_alone = own_version(message).is_some() || message["method"] == "initialize";
        let Some(session) = self.session.lock().clone().filter(|_| !stands_alone) else {
            return self.post(None, message).await;
        };
        match self.post(Some(&session.id), message).await {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|error: &ClientError| error.has_code("no_such_session")) =>
            {
                self.post(self.renew(&session).await?.as_deref(), message).await
            }
            posted => posted,
        }
    }

    /// Repeats the client's greeting behind its back, and returns the new session.
    async fn renew(&self, lost: &Session) -> anyhow::Result<Option<String>> {
        let _alone = self.renewing.lock().await;
        let current = || self.session.lock().as_ref().map(|session| session.id.clone());
        if current().as_ref() == Some(&lost.id) {
            self.post(None, &lost.initialize).await?.try_next().await?;
            let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
            drop(self.post(current().as_deref(), &initialized).await?);
        }
        Ok(current())
    }

    async fn post(&self, session: Option<&str>, message: &Value) -> anyhow::Result<Replies> {
        let deadline = Instant::now() + RESTART_PATIENCE;
        loop {
            let client = self.client.lock().clone();
            let unsent = match client.post_mcp(&self.endpoint, session, message).await? {
                Posted::Taken { session, replies } => {
                    if let Some(id) = session {
                        *self.session.lock() = Some(Session { id, initialize: message.clone() });
                    }
                    return Ok(replies);
                }
                Posted::Unsent(error) => error,
            };
            tokio::time::sleep(RETRY_PAUSE).await;
            // It may have come back at another address.
            match Client::connect(&self.config).await {
                Ok(client) if Instant::now() < deadline => *self.client.lock() = Arc::new(client),
                Err(_) if Instant::now() < deadline => {}
                found => bail!("nothing was run: {:#}", found.err().unwrap_or_else(|| anyhow!("{unsent}"))),
            }
        }
    }

    async fn write_through_answer(&self, mut replies: Replies) -> anyhow::Result<()> {
        while let Some(reply) = replies.try_next().await? {
            let is_answer = reply.get("method").is_none();
            self.write(reply).await;
            if is_answer {
                return Ok(());
            }
        }
        Err(ClientError::Broken("no answer came".to_owned()).into())
    }

    async fn write(&self, message: Value) {
        // If nobody reads, the command is ending.
        let _ = self.output.send(message).await;
    }
}
