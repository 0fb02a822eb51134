//! All the sandboxes of an install, as the rest of the bridge sees them.

mod call;
mod disk;
mod idle;
mod port;
mod upkeep;
mod wake;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::future::BoxFuture;
use gangway_core::agent::{Agent, AgentId, InstanceId};
use gangway_core::outbound::{Outbound, OutboundError};
use gangway_core::records::Records;
use gangway_core::sandbox::{
    ByteStream, Delivery, Home, Lease, PortConnection, PortError, SandboxError, SandboxStatus, Sandboxes,
    ShellChannel,
};
use gangway_protocol::frames::{Call, FileError, FileErrorKind, FileInfo, Output, Pipe, Shell};
use gangway_protocol::id::BootId;
use gangway_protocol::link::OpenChannel;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::SandboxConfig;
use crate::backend::Backend;
use crate::egress::Egress;
use crate::host::Host;
use crate::pool::Pool;
use crate::room::Room;
use crate::sandbox::losses::Cause;
use crate::sandbox::{Sandbox, State};
use crate::shape::Shape;

/// How long a new owner waits to hear whether a sandbox is running.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(3);

pub struct Fleet {
    host: Arc<Host>,
    pool: Arc<Pool>,
    sandboxes: Mutex<HashMap<InstanceId, Arc<Sandbox>>>,
}

impl Fleet {
    /// Checks that the engine enforces limits, adopts the sandboxes that are running, and starts to look after them.
    pub async fn start(
        config: SandboxConfig,
        backend: Box<dyn Backend>,
        egress: Egress,
        records: Arc<Records>,
    ) -> Result<Arc<Self>, SandboxError> {
        let defaults = &records.defaults.settings;
        let capacity = backend.probe(&Shape::of(defaults, &config), &config.allow_unenforced).await?;
        let room = Room::new(config.max_running(capacity.memory_bytes, defaults));
        tracing::info!(max_running = room.max_running, pool = config.pool, "sandboxes can start");
        let unenforced = capacity.unenforced;
        let host = Arc::new(Host { config, backend, egress, records, room, unenforced });
        let fleet = Arc::new(Self { pool: Pool::new(host.clone()), host, sandboxes: Mutex::default() });

        let orphans = fleet.reconcile().await;
        tokio::spawn(fleet.clone().keep_up(orphans));
        tokio::spawn(fleet.clone().stop_idle_sandboxes());
        tokio::spawn(fleet.clone().watch_disk());
        if fleet.host.config.pool > 0 {
            tokio::spawn(fleet.pool.clone().keep_filled());
        }
        Ok(fleet)
    }

    /// A caller's copy of an agent may be stale, so only the first sight of it and [`Sandboxes::reconfigure`] set
    /// what the sandbox goes by.
    fn sandbox(&self, agent: &Agent) -> Arc<Sandbox> {
        let new = || Sandbox::new(self.host.clone(), agent);
        self.sandboxes.lock().entry(agent.instance.clone()).or_insert_with(new).clone()
    }

    fn sandboxes_where(&self, is_wanted: impl Fn(&State) -> bool) -> Vec<Arc<Sandbox>> {
        self.sandboxes.lock().values().filter(|sandbox| is_wanted(&sandbox.state.lock())).cloned().collect()
    }
}

#[async_trait]
impl Outbound for Fleet {
    async fn send(
        &self,
        agent: &Agent,
        request: http::Request<bytes::Bytes>,
    ) -> Result<http::Response<ByteStream>, OutboundError> {
        self.host.egress.request(agent, &self.host.records, request).await
    }
}

#[async_trait]
impl Sandboxes for Fleet {
    fn lease(&self, agent: &Agent) -> Lease {
        Box::new(self.sandbox(agent).lease())
    }

    async fn wake(&self, agent: &Agent) -> Result<BootId, SandboxError> {
        Ok(self.open(agent).await?.0.boot)
    }

    async fn call(
        &self,
        agent: &Agent,
        boot: &BootId,
        call: Call,
        cancel: &CancellationToken,
        on_output: &(dyn Fn(Output) + Send + Sync),
    ) -> Result<Delivery, SandboxError> {
        call::deliver(&self.sandbox(agent).lease().0, boot, call, cancel, on_output).await
    }

    async fn upload(&self, agent: &Agent, path: &str, bytes: ByteStream) -> Result<FileInfo, SandboxError> {
        let excess = self.sandbox(agent).state.lock().quota.excess();
        if let Some(excess) = excess {
            let message = format!("{excess}: delete files first");
            return Err(FileError { kind: FileErrorKind::NoSpace, message }.into());
        }
        let (session, _lease) = self.open(agent).await?;
        session.upload(path, bytes).await
    }

    async fn download(&self, agent: &Agent, path: &str) -> Result<(FileInfo, ByteStream), SandboxError> {
        let (session, lease) = self.open(agent).await?;
        let (file, bytes) = session.download(path).await?;
        Ok((file, bytes.inspect(move |_| _ = &lease).boxed()))
    }

    async fn inspect(&self, agent: &Agent, path: &str) -> Result<FileInfo, SandboxError> {
        let (session, _lease) = self.open(agent).await?;
        session.inspect(path).await
    }

    async fn open_shell(&self, agent: &Agent, shell: Shell) -> Result<ShellChannel, SandboxError> {
        let (session, lease) = self.open(agent).await?;
        Ok(ShellChannel { channel: session.open_shell(shell).await?, lease: Box::new(lease) })
    }

    async fn connect(&self, agent: &Agent, port: u16) -> Result<PortConnection, PortError> {
        port::connect(self.sandbox(agent), port).await
    }

    async fn open_pipe(&self, agent: &Agent, pipe: Pipe) -> Result<OpenChannel, SandboxError> {
        let (session, _lease) = self.open(agent).await?;
        session.open_pipe(pipe).await
    }

    async fn status(&self, agent: &Agent) -> Result<SandboxStatus, SandboxError> {
        self.sandbox(agent).status().await
    }

    fn reconfigure(&self, agent: &Agent) -> BoxFuture<'static, ()> {
        self.sandbox(agent).reconfigure(agent)
    }

    async fn stop(&self, agent: &Agent) -> Result<(), SandboxError> {
        let sandbox = self.sandbox(agent);
        to_the_end(async move { sandbox.stop(Cause::Asked).await }).await
    }

    async fn reset(&self, agent: &Agent, home: Home) -> Result<(), SandboxError> {
        let sandbox = self.sandbox(agent);
        to_the_end(async move { sandbox.reset(home).await }).await
    }

    async fn remove(&self, agent: &Agent) -> Result<(), SandboxError> {
        let sandbox = self.sandbox(agent);
        to_the_end(async move { sandbox.remove().await }).await
    }

    async fn adopt(&self, agent: &Agent) {
        let Some(id) = &agent.sandbox else { return };
        // In doubt it counts as running, and the attempts to link it find out.
        if !matches!(
            tokio::time::timeout(ADOPTION_PATIENCE, self.host.backend.is_running(id)).await,
            Ok(Ok(false))
        ) {
            self.sandbox(agent).adopt(agent);
        }
    }

    fn agents_in_use(&self) -> HashSet<AgentId> {
        self.sandboxes_where(State::is_in_use).iter().map(|sandbox| sandbox.agent.clone()).collect()
    }

    fn forget(&self, agent: &Agent) {
        self.sandboxes.lock().remove(&agent.instance);
    }

    fn keeps_packages(&self) -> bool {
        self.host.backend.keeps_packages()
    }
}

/// Takes a step in a task of its own, so that a caller who gives up leaves nothing half done.
async fn to_the_end<T: Send + 'static>(
    step: impl Future<Output = Result<T, SandboxError>> + Send + 'static,
) -> Result<T, SandboxError> {
    tokio::spawn(step).await.map_err(|error| SandboxError::Unavailable(error.to_string()))?
}
