//! What the bridge needs from sandboxes.

use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use gangway_protocol::frames::{Call, FileError, FileInfo, Finished, Output};
use gangway_protocol::id::BootId;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;

type Result<T> = std::result::Result<T, SandboxError>;

pub type ByteStream = BoxStream<'static, io::Result<Bytes>>;

#[async_trait]
pub trait Sandboxes: Send + Sync {
    /// Makes or starts the agent's sandbox if need be, and says which boot of its runner is up.
    async fn wake(&self, agent: &Agent) -> Result<BootId>;

    /// Gets a call's result from that boot, asking again by id whenever the link drops.
    async fn call(
        &self,
        agent: &Agent,
        boot: &BootId,
        call: Call,
        cancel: &CancellationToken,
        on_output: &(dyn Fn(Output) + Send + Sync),
    ) -> Result<Delivery>;

    async fn upload(&self, agent: &Agent, path: &str, bytes: ByteStream) -> Result<FileInfo>;

    async fn download(&self, agent: &Agent, path: &str) -> Result<(FileInfo, ByteStream)>;

    /// Describes a file, with the picture that it holds.
    async fn inspect(&self, agent: &Agent, path: &str) -> Result<FileInfo>;

    /// Does not wake it.
    async fn status(&self, agent: &Agent) -> Result<SandboxStatus>;

    /// Applies the agent's changed settings to its sandbox, if that is running.
    async fn reconfigure(&self, agent: &Agent);

    async fn stop(&self, agent: &Agent) -> Result<()>;

    /// Removes the container, so that the next call gets a new one.
    async fn reset(&self, agent: &Agent, home: Home) -> Result<()>;

    /// Removes the sandbox for good.
    async fn remove(&self, agent: &Agent) -> Result<()>;
}

/// A result that the runner keeps until it hears that it is stored.
pub struct Delivery {
    pub finished: Finished,
    pub stored: oneshot::Sender<()>,
}

/// What a reset does with `/root`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Keep,
    Wipe,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct SandboxStatus {
    pub state: SandboxState,
    /// The engine's id for the container.
    pub container: Option<String>,
    /// Null unless it is running.
    pub usage: Option<SandboxUsage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxState {
    None,
    Running,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct SandboxUsage {
    pub memory_bytes: Option<u64>,
    /// Processes and threads.
    pub pids: Option<u64>,
    /// Since it last started.
    pub cpu_seconds: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    /// It could not be started or reached. The text names the cause and the remedy.
    #[error("{0}")]
    Unavailable(String),
    #[error("the sandbox stopped or restarted")]
    Restarted,
    #[error("the sandbox stopped answering")]
    Unresponsive,
    #[error("the upload broke off, and the file was left as it was: {0}")]
    BrokenUpload(io::Error),
    #[error(transparent)]
    File(#[from] FileError),
}
