//! What the fleet needs from whatever runs its containers.

use std::collections::HashMap;

use async_trait::async_trait;
use gangway_core::agent::SandboxId;
use gangway_core::sandbox::{Home, SandboxError, SandboxStatus, SandboxUsage};
use gangway_protocol::link::Transport;
use gangway_protocol::text;

use crate::config::Limit;
use crate::shape::Shape;

pub type Result<T> = std::result::Result<T, SandboxError>;

/// Marks all that is made with the install that made it. The bridge touches nothing else.
pub const INSTALL_LABEL: &str = "gangway.install";

pub const SANDBOX_LABEL: &str = "gangway.sandbox";

const MAX_QUOTED_BYTES: usize = 400;

/// One install's sandboxes, on one engine or in one namespace.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Fails if a sandbox of this shape would be refused, or would lack a limit that is not `optional`.
    async fn probe(&self, shape: &Shape, optional: &[Limit]) -> Result<Capacity>;

    /// The sandboxes that have a container or a home, and whether each runs or has yet to be stopped.
    async fn list(&self) -> Result<HashMap<SandboxId, bool>>;

    async fn ensure_running(&self, id: &SandboxId, shape: &Shape) -> Result<Found>;

    async fn is_running(&self, id: &SandboxId) -> Result<bool>;

    /// Opens a byte stream to the runner.
    async fn connect(&self, id: &SandboxId) -> Result<Box<dyn Transport>>;

    async fn apply_limits(&self, id: &SandboxId, shape: &Shape) -> Result<()>;

    /// Whether the sandbox may use more of anything than this shape allows.
    async fn is_beyond(&self, id: &SandboxId, shape: &Shape) -> Result<bool>;

    async fn stop(&self, id: &SandboxId) -> Result<()>;

    async fn remove(&self, id: &SandboxId, home: Home) -> Result<()>;

    /// Without its usage.
    async fn status(&self, id: &SandboxId, shape: &Shape) -> Result<SandboxStatus>;

    /// The end of the runner's log, to explain a failure.
    async fn last_words(&self, id: &SandboxId) -> String;

    /// Without one, a sandbox is asked what it uses.
    fn meter(&self) -> Option<&dyn Meter>;

    /// Whether what is outside `/root` outlasts a stop.
    fn keeps_packages(&self) -> bool;
}

/// Measures sandboxes from outside them.
#[async_trait]
pub trait Meter: Send + Sync {
    async fn usage(&self, id: &SandboxId) -> Option<SandboxUsage>;

    /// `image` is one that has the usual programs.
    async fn measure_disk(&self, ids: &[SandboxId], image: &str) -> Result<Reading>;

    /// Waits until no home is mounted for measuring, not even by a bridge that has died.
    async fn clear(&self) -> Result<()>;
}

pub struct Capacity {
    /// `None` where a scheduler sees to it that sandboxes fit.
    pub memory_bytes: Option<u64>,
    pub unenforced: Vec<Limit>,
}

/// What there was of a sandbox that had to run.
pub enum Found {
    Running,
    Stopped,
    /// It was made, but never started.
    Unused,
    /// Only its `/root`.
    Home,
    Nothing,
}

pub struct Reading {
    pub free_bytes: u64,
    /// Home and writable layer together, in the order asked for. `None` if counting took too long.
    pub sandboxes: Vec<Option<u64>>,
}

#[derive(Debug)]
pub struct Purged {
    pub containers: usize,
    pub volumes: usize,
}

/// The name of a sandbox's container, and of its home.
pub fn name(id: &SandboxId) -> String {
    format!("gangway-{id}")
}

/// The end of what came out of a container, fit to be quoted in an error.
pub fn as_one_line(said: &str) -> String {
    text::tail(said.trim(), MAX_QUOTED_BYTES).replace(char::is_control, " ")
}
