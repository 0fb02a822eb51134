//! HTTP requests that the bridge makes for an agent, to a URL that the operator's own settings do not vouch for.

use async_trait::async_trait;
use bytes::Bytes;

use crate::agent::Agent;
use crate::sandbox::ByteStream;

#[async_trait]
pub trait Outbound: Send + Sync {
    /// Sends it under the agent's egress policy, on a connection of its own, and follows no redirect. The caller bounds
    /// the wait and the body. Dropping the body closes the connection.
    async fn send(
        &self,
        agent: &Agent,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<ByteStream>, OutboundError>;
}

/// Each is a sentence that names the host, and nothing else of the URL.
#[derive(Clone, Debug, thiserror::Error)]
pub enum OutboundError {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

/// As an extension of a request: it holds a secret, so it goes unencrypted only by one of the operator's routes.
#[derive(Clone, Copy)]
pub struct Confidential;
