//! All the sandboxes of an install, as the rest of the bridge sees them.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gangway_core::agent::{Agent, SandboxId};
use gangway_core::sandbox::{ByteStream, Delivery, Home, SandboxError, SandboxStatus, Sandboxes};
use gangway_protocol::frames::{Call, Epoch, FileInfo, Output};
use gangway_protocol::id::BootId;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::docker::Containers;
use crate::egress::Egress;
use crate::sandbox::{Sandbox, Shared};

/// How long after a call's deadline the bridge stops waiting for the runner to enforce it.
const DEADLINE_MARGIN: Duration = Duration::from_secs(30);

/// How long the runner has to stop a cancelled call.
const CANCEL_PATIENCE: Duration = Duration::from_secs(20);

/// The pause before a call is asked for again on a new link.
const RELINK_PAUSE: Duration = Duration::from_millis(100);

/// How often in a row the link may fail to open before a call is given up: about half a minute.
const MAX_RELINK_FAILURES: u32 = 25;

pub struct Fleet {
    shared: Arc<Shared>,
    sandboxes: Mutex<HashMap<SandboxId, Arc<Sandbox>>>,
}

impl Fleet {
    pub fn new(containers: Containers, egress: Egress, epoch: Epoch) -> Self {
        Self { shared: Arc::new(Shared { containers, egress, epoch }), sandboxes: Mutex::default() }
    }

    /// A caller's copy of an agent may be stale, so only the first sight of it and [`Sandboxes::reconfigure`] set
    /// what the sandbox goes by.
    fn sandbox(&self, agent: &Agent) -> Arc<Sandbox> {
        let new = || Arc::new(Sandbox::new(self.shared.clone(), agent));
        self.sandboxes.lock().entry(agent.sandbox.clone()).or_insert_with(new).clone()
    }
}

#[async_trait]
impl Sandboxes for Fleet {
    async fn wake(&self, agent: &Agent) -> Result<BootId, SandboxError> {
        Ok(self.sandbox(agent).wake().await?.boot)
    }

    async fn call(
        &self,
        agent: &Agent,
        boot: &BootId,
        call: Call,
        cancel: &CancellationToken,
        on_output: &(dyn Fn(Output) + Send + Sync),
    ) -> Result<Delivery, SandboxError> {
        let sandbox = self.sandbox(agent);
        let deadline = call.context.deadline + DEADLINE_MARGIN;
        let asking = async {
            let mut failures = 0;
            loop {
                match sandbox.rejoin().await {
                    Ok(Some(session)) if session.boot == *boot => {
                        match session.call(&call, cancel, on_output).await {
                            Ok(delivery) => return Ok(delivery),
                            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                                tracing::warn!(agent = %agent.id, %error, "the runner sent nonsense");
                                return Err(SandboxError::Unresponsive);
                            }
                            Err(_) => failures = 1,
                        }
                    }
                    Ok(_) => return Err(SandboxError::Restarted),
                    Err(error) if failures >= MAX_RELINK_FAILURES => return Err(error),
                    Err(_) => failures += 1,
                }
                sleep(RELINK_PAUSE * failures).await;
            }
        };
        tokio::select! {
            outcome = asking => outcome,
            () = sleep(deadline) => Err(SandboxError::Unresponsive),
            () = async { cancel.cancelled().await; sleep(CANCEL_PATIENCE).await } => Err(SandboxError::Unresponsive),
        }
    }

    async fn upload(&self, agent: &Agent, path: &str, bytes: ByteStream) -> Result<FileInfo, SandboxError> {
        self.sandbox(agent).wake().await?.upload(path, bytes).await
    }

    async fn download(&self, agent: &Agent, path: &str) -> Result<(FileInfo, ByteStream), SandboxError> {
        self.sandbox(agent).wake().await?.download(path).await
    }

    async fn inspect(&self, agent: &Agent, path: &str) -> Result<FileInfo, SandboxError> {
        self.sandbox(agent).wake().await?.inspect(path).await
    }

    async fn status(&self, agent: &Agent) -> Result<SandboxStatus, SandboxError> {
        Ok(self.shared.containers.status(&agent.sandbox).await?)
    }

    async fn reconfigure(&self, agent: &Agent) {
        self.sandbox(agent).reconfigure(agent).await;
    }

    async fn stop(&self, agent: &Agent) -> Result<(), SandboxError> {
        self.sandbox(agent).stop().await
    }

    async fn reset(&self, agent: &Agent, home: Home) -> Result<(), SandboxError> {
        self.sandbox(agent).reset(home).await
    }

    async fn remove(&self, agent: &Agent) -> Result<(), SandboxError> {
        self.sandbox(agent).remove().await
    }
}
