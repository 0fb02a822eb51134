//! One session with one server, over any transport.

use std::sync::Arc;
use std::time::Duration;

use gangway_core::mcp::{Endpoint, Failure, Target};
use gangway_core::sandbox::Lease;
use gangway_protocol::id::BootId;
use rmcp::model::{
    CancelledNotificationParam, ClientCapabilities, ClientConfig, ClientRequest, Implementation,
    ProtocolVersion, RequestId,
};
use rmcp::service::{ClientInitializeError, PeerRequestOptions, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{DynamicTransportError, Transport};
use rmcp::{Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::http::Http;
use super::tokens::Tokens;
use super::wire::{Health, Watched};
use super::{Result, sse, stdio, streamable};

/// A server in a sandbox may first have to download itself.
const START_PATIENCE: Duration = Duration::from_secs(90);

const CONNECT_PATIENCE: Duration = Duration::from_secs(30);

const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

type Service = RunningService<RoleClient, ClientConfig>;

/// Dropping it ends the session.
pub struct Connection {
    service: Service,
    endpoint: Endpoint,
    /// Of the sandbox that the server runs in.
    boot: Option<BootId>,
    health: Arc<Health>,
    capabilities: Value,
}

/// Tells the server to stop working on a request, unless it was answered.
struct Unanswered(Option<(Arc<Connection>, RequestId)>);

/// Held only during a request, so that a server which merely runs keeps no sandbox awake.
pub fn lease(target: &Target) -> Option<Lease> {
    matches!(target.endpoint, Endpoint::Stdio(_)).then(|| target.bridge.sandboxes.lease(&target.agent))
}

impl Connection {
    pub async fn open(target: &Target, tokens: &Arc<Tokens>) -> Result<Self> {
        let health = Arc::<Health>::default();
        let (boot, started) = match &target.endpoint {
            Endpoint::Stdio(pipe) => {
                let (boot, transport) = stdio::open(target, pipe, &health).await?;
                (Some(boot), timeout(START_PATIENCE, greet(transport, target, &health)).await)
            }
            Endpoint::Remote(remote) => {
                let http = Http::new(target, remote, tokens, &health);
                let connecting = async {
                    match remote.is_sse {
                        true => greet(sse::open(http).await?, target, &health).await,
                        false => greet(streamable::open(http), target, &health).await,
                    }
                };
                (None, timeout(CONNECT_PATIENCE, connecting).await)
            }
        };
        let silent = || Failure::Unavailable(format!("it did not answer in time{}", health.errors()));
        let service = started.map_err(|_| silent())?.map_err(|failure| match failure {
            // Nothing was asked of it yet.
            Failure::Lost(why) => Failure::Unavailable(why),
            other => other,
        })?;
        let capabilities = service.peer_info().map_or(Value::Null, |about| json!(about.capabilities));
        Ok(Self { service, endpoint: target.endpoint.clone(), boot, health, capabilities })
    }

    /// Whether it is still open, and to the server as that is now set up.
    pub async fn serves(&self, target: &Target) -> bool {
        // A stop is known here sooner than its link is seen to close.
        let is_same_boot = match &self.boot {
            Some(boot) => target.bridge.sandboxes.wake(&target.agent).await.is_ok_and(|now| now == *boot),
            None => true,
        };
        is_same_boot
            && self.endpoint == target.endpoint
            && !self.health.closed.is_cancelled()
            && !self.service.is_transport_closed()
    }

    pub fn offers(&self, capability: &str) -> bool {
        !self.capabilities[capability].is_null()
    }

    pub async fn request(
        self: Arc<Self>,
        method: &str,
        parameters: Value,
        patience: Duration,
    ) -> Result<Value> {
        let request: ClientRequest = serde_json::from_value(json!({"method": method, "params": parameters}))
            .map_err(|error| Failure::Unavailable(format!("the request cannot be written: {error}")))?;
        let asking = async {
            let handle =
                self.peer().send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
            let mut unanswered = Unanswered(Some((self.clone(), handle.id.clone())));
            let answer = handle.await_response().await;
            unanswered.0 = None;
            answer
        };
        match timeout(patience, asking).await {
            Ok(Ok(result)) => Ok(json!(result)),
            Ok(Err(ServiceError::McpError(error))) => Err(Failure::Refused(error.message.into_owned())),
            Ok(Err(error)) => {
                // The next request starts afresh.
                self.health.closed.cancel();
                let own = if let ServiceError::TransportSend(cause) = &error { inner(cause) } else { None };
                Err(own.or_else(|| self.health.failure()).unwrap_or_else(|| Failure::Lost(error.to_string())))
            }
            Err(_) => Err(Failure::Lost(format!(
                "it was told to stop after {} s, which is its `timeout_seconds`",
                patience.as_secs()
            ))),
        }
    }

    fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        let Some((connection, id)) = self.0.take() else { return };
        tokio::spawn(async move {
            let notice = CancelledNotificationParam::new(Some(id), None);
            if !matches!(
                timeout(CANCEL_PATIENCE, connection.peer().notify_cancelled(notice)).await,
                Ok(Ok(()))
            ) {
                connection.health.closed.cancel();
            }
        });
    }
}

async fn greet(
    transport: impl Transport<RoleClient> + 'static,
    target: &Target,
    health: &Arc<Health>,
) -> Result<Service> {
    let us = Implementation::new("gangway", env!("CARGO_PKG_VERSION"));
    let client = ClientConfig::new(ClientCapabilities::default(), us)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    client.serve(Watched::new(transport, target, health)).await.map_err(|error| {
        let own = match &error {
            ClientInitializeError::TransportError { error, .. } => inner(error),
            _ => None,
        };
        own.or_else(|| health.failure()).unwrap_or_else(|| Failure::Unavailable(error.to_string()))
    })
}

/// What one of our transports said, from inside rmcp's error.
fn inner(error: &DynamicTransportError) -> Option<Failure> {
    match error.error.downcast_ref::<StreamableHttpError<Failure>>() {
        Some(StreamableHttpError::Client(failure)) => Some(failure.clone()),
        _ => error.error.downcast_ref().cloned(),
    }
}
