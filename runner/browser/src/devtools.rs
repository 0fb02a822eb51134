//! The DevTools connection: commands with deadlines, and events in the order in which they happened.
//!
//! This uses chromiumoxide's socket and command types but not its `Page`, which spreads events over unordered
//! streams, drops those that a newer Chromium has added to, and cannot hold a new tab until it is set up.

use std::collections::HashMap;
use std::time::Duration;

use chromiumoxide::error::CdpError;
use chromiumoxide::types::{CallId, Message, MethodId};
use chromiumoxide::{Command, Connection};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::events::Notification;

/// How long a command may take, unless its caller knows better.
const COMMAND_PATIENCE: Duration = Duration::from_secs(15);

/// Far more than the few tabs ever have under way.
const MAX_QUEUED_COMMANDS: usize = 1_024;

/// A way to give commands to the browser, or to one of its pages.
#[derive(Clone)]
pub struct Session {
    id: Option<String>,
    requests: mpsc::Sender<Request>,
    ended: CancellationToken,
}

struct Request {
    method: MethodId,
    session: Option<String>,
    parameters: Value,
    reply: oneshot::Sender<Result<Value>>,
}

impl Session {
    /// Connects to the browser. `listen` hears every event, and must not block.
    pub async fn connect(url: &str, listen: impl Fn(&Self, Notification) + Send + 'static) -> Result<Self> {
        let connection = timeout(COMMAND_PATIENCE, Connection::connect(url))
            .await
            .map_err(|_| Error::Launch("it accepts no connection".to_owned()))?
            .map_err(|error| Error::Launch(error.to_string()))?;
        let (requests, queue) = mpsc::channel(MAX_QUEUED_COMMANDS);
        let browser = Self { id: None, requests, ended: CancellationToken::new() };
        tokio::spawn(browser.clone().exchange(connection, queue, listen));
        Ok(browser)
    }

    /// A session within this one, which ends with it at the latest.
    pub fn child(&self, id: String) -> Self {
        Self { id: Some(id), requests: self.requests.clone(), ended: self.ended.child_token() }
    }

    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// Fails the commands that are under way, and all later ones.
    pub fn end(&self) {
        self.ended.cancel();
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub async fn call<C: Command>(&self, command: C) -> Result<C::Response> {
        self.call_within(COMMAND_PATIENCE, command).await
    }

    /// Reads the reply as a type with only the fields that are needed, which a newer Chromium cannot break.
    pub async fn call_for<T: DeserializeOwned>(&self, command: impl Command) -> Result<T> {
        self.call_within(COMMAND_PATIENCE, command).await
    }

    pub async fn call_within<T: DeserializeOwned>(
        &self,
        patience: Duration,
        command: impl Command,
    ) -> Result<T> {
        let reply = self.submit(&command)?;
        match timeout(patience, self.ended.run_until_cancelled(reply)).await {
            Ok(Some(Ok(reply))) => Ok(serde_json::from_value(reply?)?),
            Ok(_) => Err(Error::Gone),
            Err(_) => Err(Error::Unresponsive(patience)),
        }
    }

    /// Gives a command, ahead of all later ones, without waiting to hear how it went.
    pub fn send(&self, command: impl Command) {
        // If the browser is gone, the next call finds out.
        let _ = self.submit(&command);
    }

    fn submit(&self, command: &impl Command) -> Result<oneshot::Receiver<Result<Value>>> {
        let (reply, receiver) = oneshot::channel();
        let (method, parameters) = (command.identifier(), serde_json::to_value(command)?);
        let request = Request { method, session: self.id.clone(), parameters, reply };
        self.requests.try_send(request).map_err(|_| Error::Gone)?;
        Ok(receiver)
    }

    async fn exchange(
        self,
        mut connection: Connection<Notification>,
        mut queue: mpsc::Receiver<Request>,
        listen: impl Fn(&Self, Notification),
    ) {
        let _end_with_the_connection = self.ended.clone().drop_guard();
        let mut waiting: HashMap<CallId, oneshot::Sender<Result<Value>>> = HashMap::new();
        loop {
            let received = tokio::select! {
                Some(Request { method, session, parameters, reply }) = queue.recv() => {
                    waiting.retain(|_, reply| !reply.is_closed());
                    if let Ok(id) = connection.submit_command(method, session.map(Into::into), parameters) {
                        waiting.insert(id, reply);
                    }
                    continue;
                }
                received = connection.next() => received,
            };
            let message = match received {
                Some(Ok(message)) => Some(message),
                Some(Err(CdpError::InvalidMessage(text, _))) => {
                    serde_json::from_str(&without_surrogates(text)).ok()
                }
                Some(Err(_)) | None => return,
            };
            match message {
                Some(Message::Event(notification)) => listen(&self, notification),
                Some(Message::Response(response)) => {
                    let outcome = match response.error {
                        Some(error) => Err(Error::Refused(error.message)),
                        None => Ok(response.result.unwrap_or_default()),
                    };
                    // Whoever asked may have been cancelled since.
                    let _ = waiting.remove(&response.id).map(|reply| reply.send(outcome));
                }
                None => tracing::warn!("Chromium sent a message that cannot be read"),
            }
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Refused(format!("its reply made no sense ({error})"))
    }
}

/// A page's string may hold half a character, which Rust's may not. A garbled dialog beats an unheard one.
fn without_surrogates(json: String) -> String {
    "89abcdef".chars().fold(json, |json, digit| json.replace(&format!("\\ud{digit}"), "\\ufffd"))
}
