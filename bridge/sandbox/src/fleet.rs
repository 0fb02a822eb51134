//! All the sandboxes of an install, as the rest of the bridge sees them.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use gangway_core::agent::{Agent, InstanceId};
use gangway_core::records::Records;
use gangway_core::sandbox::{
    ByteStream, Delivery, Home, Lease, SandboxError, SandboxStatus, Sandboxes, ShellChannel,
};
use gangway_protocol::frames::{Call, Epoch, FileInfo, Output, Shell};
use gangway_protocol::id::BootId;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::SandboxConfig;
use crate::docker::Containers;
use crate::egress::Egress;
use crate::sandbox::{Sandbox, Shared};
use crate::session::Session;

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
    sandboxes: Mutex<HashMap<InstanceId, Arc<Sandbox>>>,
}

impl Fleet {
    pub async fn start(
        config: SandboxConfig,
        containers: Containers,
        egress: Egress,
        epoch: Epoch,
        records: Arc<Records>,
    ) -> Result<Arc<Self>, SandboxError> {
        Ok(Arc::new(Self {
            shared: Arc::new(Shared { config, containers, egress, epoch, records }),
            sandboxes: Mutex::default(),
        }))
    }

    /// A caller's copy of an agent may be stale, so only the first sight of it and [`Sandboxes::reconfigure`] set
    /// what the sandbox goes by.
    fn sandbox(&self, agent: &Agent) -> Arc<Sandbox> {
        let new = || Arc::new(Sandbox::new(self.shared.clone(), agent));
        self.sandboxes.lock().entry(agent.instance.clone()).or_insert_with(new).clone()
    }

    async fn wake_session(&self, agent: &Agent) -> Result<Session, SandboxError> {
        let sandbox = self.sandbox(agent);
        if agent.sandbox.is_none() {
            self.shared.records.assign(agent, &sandbox.id).await?;
        }
        sandbox.wake().await
    }
}

#[async_trait]
impl Sandboxes for Fleet {
    fn lease(&self, _agent: &Agent) -> Lease {
        Box::new(())
    }

    async fn wake(&self, agent: &Agent) -> Result<BootId, SandboxError> {
        Ok(self.wake_session(agent).await?.boot)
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
        self.wake_session(agent).await?.upload(path, bytes).await
    }

    async fn download(&self, agent: &Agent, path: &str) -> Result<(FileInfo, ByteStream), SandboxError> {
        self.wake_session(agent).await?.download(path).await
    }

    async fn inspect(&self, agent: &Agent, path: &str) -> Result<FileInfo, SandboxError> {
        self.wake_session(agent).await?.inspect(path).await
    }

    async fn open_shell(&self, agent: &Agent, shell: Shell) -> Result<ShellChannel, SandboxError> {
        Ok(ShellChannel {
            lease: self.lease(agent),
            channel: self.wake_session(agent).await?.open_shell(shell).await?,
        })
    }

    async fn status(&self, agent: &Agent) -> Result<SandboxStatus, SandboxError> {
        Ok(self.shared.containers.status(&self.sandbox(agent).id).await?)
    }

    fn reconfigure(&self, agent: &Agent) -> BoxFuture<'static, ()> {
        self.sandbox(agent).reconfigure(agent)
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
