//! One sandbox's life: made, started, linked, stopped and removed, one step at a time.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gangway_core::agent::{Agent, SandboxId};
use gangway_core::records::Records;
use gangway_core::sandbox::{Home, SandboxError};
use gangway_protocol::frames::Epoch;
use tokio::sync::{Mutex, watch};

use crate::SandboxConfig;
use crate::docker::{Containers, Shape};
use crate::egress::{Egress, Rules};
use crate::session::{Session, SessionError};

/// The pause before a link that dropped by itself is opened again, which keeps a loop of that slow.
const RELINK_PAUSE: Duration = Duration::from_secs(1);

pub struct Shared {
    pub config: SandboxConfig,
    pub containers: Containers,
    pub egress: Egress,
    pub epoch: Epoch,
    pub records: Arc<Records>,
}

pub struct Sandbox {
    shared: Arc<Shared>,
    pub id: SandboxId,
    shape: parking_lot::Mutex<Shape>,
    rules: watch::Sender<Option<Rules>>,
    state: Mutex<State>,
}

enum State {
    /// The container may be in any state.
    Unlinked,
    Linked(Session),
    /// Its agent was deleted, so a straggling call must not make it again.
    Removed,
}

impl State {
    fn session(&self) -> Option<Session> {
        match self {
            Self::Linked(session) if session.is_open() => Some(session.clone()),
            _ => None,
        }
    }

    fn unlink(&mut self) {
        if let Self::Linked(session) = self {
            session.close();
            *self = Self::Unlinked;
        }
    }
}

impl Sandbox {
    pub fn new(shared: Arc<Shared>, agent: &Agent) -> Self {
        let (shape, rules) =
            (Shape::of(&agent.settings, &shared.config).into(), watch::Sender::new(Some(Rules::of(agent))));
        Self {
            shared,
            id: agent.sandbox.clone().unwrap_or_else(SandboxId::random),
            shape,
            rules,
            state: Mutex::new(State::Unlinked),
        }
    }

    /// A link to the runner, after making or starting the container if need be.
    pub async fn wake(self: Arc<Self>) -> Result<Session, SandboxError> {
        if let Some(session) = self.state.lock().await.session() {
            return Ok(session);
        }
        // In a task of its own, so that a cancelled call leaves nothing half made.
        let waking = tokio::spawn(async move { self.start(&mut *self.state.lock().await).await });
        waking.await.map_err(|error| SandboxError::Unavailable(error.to_string()))?
    }

    /// A link to the runner, or `None` if the container is not running.
    pub async fn rejoin(self: &Arc<Self>) -> Result<Option<Session>, SandboxError> {
        let mut state = self.state.lock().await;
        if let Some(session) = state.session() {
            return Ok(Some(session));
        }
        if !self.shared.containers.is_running(&self.id).await? {
            return Ok(None);
        }
        match self.link(&mut state).await {
            Ok(session) => Ok(Some(session)),
            Err(error) => Err(self.explain(error).await),
        }
    }

    pub fn reconfigure(self: Arc<Self>, agent: &Agent) -> BoxFuture<'static, ()> {
        self.rules.send_replace(Some(Rules::of(agent)));
        let shape = Shape::of(&agent.settings, &self.shared.config);
        let is_changed = std::mem::replace(&mut *self.shape.lock(), shape.clone()) != shape;
        async move {
            let _one_step_at_a_time = self.state.lock().await;
            let shape = self.shape.lock().clone();
            if is_changed && let Err(error) = self.shared.containers.apply_limits(&self.id, &shape).await {
                tracing::warn!(sandbox = %self.id, %error, "the new limits will apply when the sandbox next starts");
            }
        }
        .boxed()
    }

    pub async fn stop(&self) -> Result<(), SandboxError> {
        let mut state = self.state.lock().await;
        state.unlink();
        Ok(self.shared.containers.stop(&self.id).await?)
    }

    pub async fn reset(&self, home: Home) -> Result<(), SandboxError> {
        let mut state = self.state.lock().await;
        state.unlink();
        Ok(self.shared.containers.remove(&self.id, home).await?)
    }

    pub async fn remove(&self) -> Result<(), SandboxError> {
        let mut state = self.state.lock().await;
        state.unlink();
        self.shared.containers.remove(&self.id, Home::Wipe).await?;
        *state = State::Removed;
        Ok(())
    }

    async fn start(self: &Arc<Self>, state: &mut State) -> Result<Session, SandboxError> {
        if let State::Removed = state {
            return Err(SandboxError::Unavailable("the agent was deleted".to_owned()));
        }
        if let Some(session) = state.session() {
            return Ok(session);
        }
        let (containers, shape) = (&self.shared.containers, self.shape.lock().clone());
        containers.ensure_running(&self.id, &shape).await?;
        let error = match self.link(state).await {
            Ok(session) => return Ok(session),
            Err(error @ SessionError::NewerOwner) => return Err(self.explain(error).await),
            Err(error) => error,
        };
        // It may have been stopping just then, be wedged, or run a runner that is too old. A restart mends each.
        tracing::warn!(sandbox = %self.id, %error, "restarting a sandbox that does not answer");
        containers.stop(&self.id).await?;
        containers.ensure_running(&self.id, &shape).await?;
        match self.link(state).await {
            Ok(session) => Ok(session),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn link(self: &Arc<Self>, state: &mut State) -> Result<Session, SessionError> {
        let transport = self.shared.containers.connect(&self.id).await?;
        let (shared, rules) = (self.shared.clone(), self.rules.subscribe());
        let serve_egress = move |channel| {
            let (shared, rules) = (shared.clone(), rules.clone());
            async move { shared.egress.serve(channel, rules, &shared.records).await }
        };
        let session = Session::open(transport, self.shared.epoch, serve_egress).await?;
        *state = State::Linked(session.clone());
        tokio::spawn(self.clone().keep_linked(session.clone()));
        Ok(session)
    }

    /// Background processes need the link for their connections, so one that drops is opened again unasked.
    fn keep_linked(self: Arc<Self>, session: Session) -> BoxFuture<'static, ()> {
        async move {
            session.keep_alive().await;
            tokio::time::sleep(RELINK_PAUSE).await;
            let was_meant = !matches!(*self.state.lock().await, State::Linked(_));
            if !was_meant && let Err(error) = self.rejoin().await {
                tracing::warn!(sandbox = %self.id, %error, "cannot open the link again until the next call");
            }
        }
        .boxed()
    }

    async fn explain(&self, error: SessionError) -> SandboxError {
        let said = self.shared.containers.last_words(&self.id).await;
        let said = if said.is_empty() { said } else { format!(" (its runner said: {said})") };
        SandboxError::Unavailable(format!("cannot reach the sandbox: {error}{said}"))
    }
}
