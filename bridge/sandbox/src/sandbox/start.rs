//! The ways in which a sandbox comes to be running and linked.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gangway_core::agent::{Agent, SandboxId};
use gangway_core::sandbox::{Home, SandboxError};
use tokio::time::sleep;

use super::losses::{Cause, Loss};
use super::{Age, Sandbox};
use crate::backend::Found;
use crate::host::Link;
use crate::pool::Spare;
use crate::room::Place;
use crate::session::{Session, SessionError};

/// The pause before a link that dropped by itself is opened again, which keeps a loop of that slow.
const RELINK_PAUSE: Duration = Duration::from_secs(1);

/// The pause doubles up to this while the engine is away.
const MAX_RELINK_PAUSE: Duration = Duration::from_secs(15);

impl Sandbox {
    /// Takes over the spare, or else makes or starts the container, in the place given.
    pub async fn start(
        self: &Arc<Self>,
        agent: &Agent,
        place: Arc<Place>,
        spare: Option<Spare>,
    ) -> Result<Session, SandboxError> {
        let _step = self.steps.lock().await;
        if self.state.lock().is_removed() {
            return Err(SandboxError::Unavailable("the agent was deleted".to_owned()));
        }
        if let Some(spare) = spare {
            self.take_over(agent, spare).await?;
        }
        if let Some(session) = self.session() {
            return Ok(session);
        }
        let id = match self.id() {
            Some(id) => id,
            // The store knows it before the engine does, so reconciliation never takes it for an orphan.
            None => self.assign(agent, &SandboxId::random()).await?,
        };
        let link = self.boot(&id, &place).await?;
        let is_new = self.state.lock().age == Age::New;
        if is_new && let Err(error) = link.probe_home().await {
            self.end(Cause::Unknown, self.host.backend.remove(&id, Home::Keep)).await?;
            return Err(error);
        }
        Ok(self.use_link(link))
    }

    /// A link to the runner, or `None` if the container is not running.
    pub async fn rejoin(self: &Arc<Self>) -> Result<Option<Session>, SandboxError> {
        if let Some(session) = self.session() {
            return Ok(Some(session));
        }
        let _step = self.steps.lock().await;
        self.relink().await
    }

    /// Counts a container that was found running, and links it so that its background processes have egress.
    pub fn adopt(self: Arc<Self>, agent: &Agent) {
        {
            // One that is in the middle of a step is in good hands.
            let Ok(_step) = self.steps.try_lock() else { return };
            let mut state = self.state.lock();
            if state.is_running() {
                return;
            }
            state.begin_run(|| self.host.room.occupy());
            state.quota.is_stale = true;
        }
        metrics::counter!("gangway_sandbox_starts_total", "from" => "adopted").increment(1);
        // The last bridge may have died between storing a suspension and acting on it.
        let is_suspended = agent.settings.suspended;
        tokio::spawn(async move {
            if !is_suspended || self.stop(Cause::Asked).await.is_err() {
                self.mend_link().await;
            }
        });
    }

    async fn take_over(self: &Arc<Self>, agent: &Agent, spare: Spare) -> Result<(), SandboxError> {
        let (Spare { claim, place, link, shape }, wanted) = (spare, self.shape());
        let fits = wanted == shape
            || (shape.can_become(&wanted)
                && self.host.backend.apply_limits(&claim.id, &wanted).await.is_ok());
        if fits && self.assign(agent, &claim.id).await? == claim.id {
            self.state.lock().begin_run(|| place);
            self.use_link(link);
            metrics::counter!("gangway_sandbox_starts_total", "from" => "pool").increment(1);
        } else {
            claim.discard(&self.host).await;
        }
        Ok(())
    }

    async fn assign(&self, agent: &Agent, offered: &SandboxId) -> Result<SandboxId, SandboxError> {
        let id = self.host.records.assign(agent, offered).await?;
        self.state.lock().id = Some(id.clone());
        Ok(id)
    }

    async fn boot(&self, id: &SandboxId, place: &Arc<Place>) -> Result<Link, SandboxError> {
        self.ensure_running(id, place).await?;
        let error = match self.link(id).await {
            Ok(link) => return Ok(link),
            Err(error @ SessionError::NewerOwner) => return Err(self.host.explain(id, error).await),
            // The fault may as well be the network's, and a restart would cost all that is outside `/root`.
            Err(SessionError::Backend(error @ SandboxError::Unavailable(_)))
                if !self.host.backend.keeps_packages() =>
            {
                return Err(error);
            }
            Err(error) => error,
        };
        // It may have been stopping just then, be wedged, or run a runner that is too old. A restart mends each.
        tracing::warn!(sandbox = %id, %error, "restarting a sandbox that does not answer");
        self.end(Cause::Unknown, self.host.backend.stop(id)).await?;
        self.ensure_running(id, place).await?;
        match self.link(id).await {
            Ok(link) => Ok(link),
            Err(error) => Err(self.host.explain(id, error).await),
        }
    }

    async fn ensure_running(&self, id: &SandboxId, place: &Arc<Place>) -> Result<(), SandboxError> {
        self.confirm_owner().await?;
        let found = self.host.backend.ensure_running(id, &self.shape()).await?;
        let (from, loss) = match found {
            Found::Running => (None, None),
            Found::Unused => (Some("new"), None),
            Found::Stopped => (Some("stopped"), Some(Loss::Processes)),
            Found::Home => (Some("new"), Some(Loss::Packages)),
            // A bridge may have died between naming the sandbox and making it, and then nothing is lost.
            Found::Nothing => {
                (Some("new"), self.host.records.has_called(&self.agent).await?.then_some(Loss::Everything))
            }
        };
        if let Some(from) = from {
            metrics::counter!("gangway_sandbox_starts_total", "from" => from).increment(1);
        }
        let mut state = self.state.lock();
        state.begin_run(|| place.clone());
        if let Some(loss) = loss.filter(|_| state.age == Age::Used) {
            state.losses.add(loss);
        }
        Ok(())
    }

    async fn relink(self: &Arc<Self>) -> Result<Option<Session>, SandboxError> {
        let (None, Some(id)) = (self.session(), self.id()) else { return Ok(self.session()) };
        if !self.host.backend.is_running(&id).await? {
            // A pod that has ended, or cannot start, would keep its room on its node.
            return self.end(Cause::Unknown, self.host.backend.stop(&id)).await.map(|()| None);
        }
        match self.link(&id).await {
            Ok(link) => Ok(Some(self.use_link(link))),
            Err(error) => Err(self.host.explain(&id, error).await),
        }
    }

    async fn link(&self, id: &SandboxId) -> Result<Link, SessionError> {
        let epoch = self.confirm_owner().await?;
        let rules = self.state.lock().rules.clone();
        self.host.link(id, epoch, Some(rules)).await
    }

    fn use_link(self: &Arc<Self>, link: Link) -> Session {
        let (session, ended, sandbox) = (link.session.clone(), link.ended.clone(), self.clone());
        let mut state = self.state.lock();
        state.age = Age::Used;
        state.losses.linked(&session.boot);
        state.begin_run(|| self.host.room.occupy()).link = Some(link);
        state.send_rules();
        tokio::spawn(async move {
            ended.cancelled().await;
            sleep(RELINK_PAUSE).await;
            sandbox.mend_link().await;
        });
        session
    }

    /// Tries until the sandbox is linked or known to have stopped, since background processes need the link too.
    fn mend_link(self: Arc<Self>) -> BoxFuture<'static, ()> {
        async move {
            let mut pause = RELINK_PAUSE;
            loop {
                let step = self.steps.lock().await;
                if !self.state.lock().is_running() {
                    return;
                }
                let Err(error) = self.relink().await else { return };
                drop(step);
                tracing::warn!(agent = %self.agent, %error, "cannot open the link yet");
                sleep(pause).await;
                pause = MAX_RELINK_PAUSE.min(2 * pause);
            }
        }
        .boxed()
    }
}
