//! What the bridge needs from sandboxes.

use std::collections::HashSet;
use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use gangway_protocol::frames::{Call, FileError, FileInfo, Finished, Output, Pipe, Shell};
use gangway_protocol::id::BootId;
use gangway_protocol::link::{OpenChannel, Transport};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, AgentId};
use crate::outbound::Outbound;
use crate::store::StoreError;

type Result<T, E = SandboxError> = std::result::Result<T, E>;

pub type ByteStream = BoxStream<'static, io::Result<Bytes>>;

/// Whatever holds the sandboxes also holds their way out.
#[async_trait]
pub trait Sandboxes: Outbound {
    /// Keeps the agent's sandbox from being stopped as idle while the lease is held. It does not wake it.
    fn lease(&self, agent: &Agent) -> Lease;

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

    async fn open_shell(&self, agent: &Agent, shell: Shell) -> Result<ShellChannel>;

    /// Connects to a server on the sandbox's own loopback. It does not wake it.
    async fn connect(&self, agent: &Agent, port: u16) -> Result<PortConnection, PortError>;

    /// Starts a program that takes a byte stream, and ends when the channel is dropped. It holds no lease.
    async fn open_pipe(&self, agent: &Agent, pipe: Pipe) -> Result<OpenChannel>;

    /// Does not wake it.
    async fn status(&self, agent: &Agent) -> Result<SandboxStatus>;

    /// Takes the agent's changed settings at once, and returns the work of applying them to its container.
    fn reconfigure(&self, agent: &Agent) -> BoxFuture<'static, ()>;

    async fn stop(&self, agent: &Agent) -> Result<()>;

    /// Removes the container, so that the next call gets a new one.
    async fn reset(&self, agent: &Agent, home: Home) -> Result<()>;

    /// Removes the sandbox for good.
    async fn remove(&self, agent: &Agent) -> Result<()>;

    /// Links the sandbox of an agent that was another bridge's, if it is running.
    async fn adopt(&self, agent: &Agent);

    /// The agents of whose sandboxes something would be lost by [`Self::forget`].
    fn agents_in_use(&self) -> HashSet<AgentId>;

    /// Drops what is known of a sandbox that another bridge may have next.
    fn forget(&self, agent: &Agent);

    /// Whether what is outside `/root` outlasts a stop.
    fn keeps_packages(&self) -> bool;
}

pub type Lease = Box<dyn Send + Sync>;

/// An interactive terminal, which ends when this is dropped.
pub struct ShellChannel {
    pub channel: OpenChannel,
    pub lease: Lease,
}

pub struct PortConnection {
    pub stream: Box<dyn Transport>,
    /// To be polled while the stream is used, and before it. It keeps the sandbox awake during traffic, and ends when
    /// the link is lost or the stream has long been silent.
    pub upkeep: BoxFuture<'static, ()>,
}

#[derive(Debug, thiserror::Error)]
pub enum PortError {
    #[error("the sandbox is not running")]
    Stopped,
    #[error("nothing listens on this port")]
    Closed,
    #[error("the sandbox itself uses this port, so choose another")]
    Reserved,
    #[error("the server takes no more connections, so try again later")]
    Busy,
    #[error("the link to the sandbox broke, so try again")]
    Broken,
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
    /// Docker's id for the container, or the name of the pod.
    pub container: Option<String>,
    /// Null unless it is running.
    pub usage: Option<SandboxUsage>,
    /// The image that the next reset applies, if the container has another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_image: Option<String>,
}

impl SandboxStatus {
    pub const NONE: Self =
        Self { state: SandboxState::None, container: None, usage: None, pending_image: None };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// Its files, in `/root` and elsewhere, when they were last measured.
    pub disk_bytes: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    /// It could not be started or reached. The text names the cause and the remedy.
    #[error("{0}")]
    Unavailable(String),
    /// The host is running all the sandboxes that it may, and none came free in time.
    #[error("{0}")]
    NoRoom(String),
    #[error("the sandbox stopped or restarted")]
    Restarted,
    #[error("the sandbox stopped answering")]
    Unresponsive,
    #[error("the upload broke off, and the file was left as it was: {0}")]
    BrokenUpload(io::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why a stream could not be read whole. It reads on from the name of what was read.
#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("is over {}", gangway_protocol::text::size(*.0 as u64))]
    TooLarge(usize),
    #[error("broke off: {0}")]
    Broken(#[from] io::Error),
}

pub async fn read_whole(mut pieces: ByteStream, max_bytes: usize) -> Result<Bytes, Unread> {
    let mut whole = Vec::new();
    while let Some(piece) = pieces.try_next().await? {
        if whole.len() + piece.len() > max_bytes {
            return Err(Unread::TooLarge(max_bytes));
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.into())
}
