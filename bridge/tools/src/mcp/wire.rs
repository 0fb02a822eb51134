//! What all transports share: the bounds on what a server sends, and the reason why a connection ended.

use std::sync::Arc;

use gangway_core::mcp::{Failure, Target};
use gangway_protocol::{channel, text};
use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification};
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;

/// One line, event or body.
pub const MAX_MESSAGE_BYTES: usize = 8_000_000;

/// Each takes a task until it is answered, and all that a server may ask of this client is a ping.
const MAX_SERVER_REQUESTS: usize = 1_000;

const MAX_ERRORS_BYTES: usize = 2_000;

/// rmcp reports most endings as "closed", so the transports leave the reason here.
#[derive(Default)]
pub struct Health {
    pub closed: CancellationToken,
    failure: Mutex<Option<Failure>>,
    errors: Mutex<String>,
}

impl Health {
    pub fn note(&self, failure: Failure) -> Failure {
        self.failure.lock().insert(failure).clone()
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failure.lock().clone()
    }

    /// Keeps the end of what a program writes beside its messages.
    pub fn add_errors(&self, bytes: &[u8]) {
        let mut errors = self.errors.lock();
        *errors += &String::from_utf8_lossy(bytes);
        *errors = text::tail(&errors, MAX_ERRORS_BYTES).to_owned();
    }

    /// To end a sentence with.
    pub fn errors(&self) -> String {
        let errors = self.errors.lock();
        if errors.trim().is_empty() { String::new() } else { format!(". It last wrote:\n{}", errors.trim()) }
    }
}

pub fn check_size(message: &[u8]) -> Result<(), Failure> {
    if message.len() > MAX_MESSAGE_BYTES || channel::has_too_many_values(message) {
        Err(too_large())
    } else {
        Ok(())
    }
}

pub fn too_large() -> Failure {
    Failure::Lost(format!(
        "it sent a message of over {}, or with too many values",
        text::size(MAX_MESSAGE_BYTES as u64)
    ))
}

/// Deals with notifications itself, since rmcp would start a task for each, without limit.
pub struct Watched<T> {
    transport: T,
    target: Target,
    health: Arc<Health>,
    requests: usize,
}

impl<T> Watched<T> {
    pub fn new(transport: T, target: &Target, health: &Arc<Health>) -> Self {
        Self { transport, target: target.clone(), health: health.clone(), requests: 0 }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while let Some(message) = self.transport.receive().await {
            self.requests += usize::from(matches!(message, JsonRpcMessage::Request(_)));
            match message {
                _ if self.requests > MAX_SERVER_REQUESTS => {
                    self.health.note(Failure::Lost("it sent too many requests of its own".to_owned()));
                    break;
                }
                JsonRpcMessage::Notification(told) => {
                    if let ServerNotification::ToolListChangedNotification(_) = told.notification {
                        self.target.doubt_tools();
                    }
                }
                message => return Some(message),
            }
        }
        self.health.closed.cancel();
        None
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
