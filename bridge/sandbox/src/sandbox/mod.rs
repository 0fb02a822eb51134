//! One agent's sandbox: what the bridge knows of it, and who is using it.

pub mod activity;
pub mod losses;
pub mod quota;
mod start;
mod stop;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use gangway_core::agent::{Agent, AgentId, SandboxId};
use gangway_core::sandbox::{SandboxError, SandboxState, SandboxStatus, SandboxUsage};
use gangway_core::store::StoreError;
use gangway_protocol::frames::Epoch;
use parking_lot::Mutex;

use self::activity::Activity;
use self::losses::{Cause, Losses};
use self::quota::Quota;
use crate::egress::Rules;
use crate::host::{Host, Link};
use crate::room::{Counted, Place};
use crate::session::Session;
use crate::shape::Shape;

/// The share of one processor from which it may have been writing. The link's heartbeats stay below.
const WORKING_SHARE: f64 = 0.002;

/// In one commit, for which every model's reply in the install has to wait.
const MAX_CHARGES_AT_ONCE: usize = 50;

pub struct Sandbox {
    host: Arc<Host>,
    pub agent: AgentId,
    pub state: Mutex<State>,
    /// Held by the one caller that is waking it, also while that one queues for room.
    pub waking: Arc<tokio::sync::Mutex<()>>,
    /// Held for each step that changes the container, and never while queueing.
    steps: tokio::sync::Mutex<()>,
}

pub struct State {
    /// `None` until it is first needed.
    pub id: Option<SandboxId>,
    pub shape: Shape,
    pub activity: Activity,
    pub losses: Losses,
    pub quota: Quota,
    /// Running time that is not in the ledger yet, up to the run's `counted_until`.
    pub uncharged: Duration,
    /// The shape whose limits this bridge last saw its container take.
    applied: Option<Shape>,
    rules: Rules,
    age: Age,
    run: Option<Run>,
}

#[derive(Clone, Copy, PartialEq)]
enum Age {
    /// No call has reached it, so it has nothing to lose.
    New,
    Used,
    /// Its agent was deleted, so a straggling call must not make it again.
    Removed,
}

/// A container that is running, as far as the bridge knows.
struct Run {
    place: Arc<Place>,
    link: Option<Link>,
    counted_until: Instant,
    _running: Counted,
}

/// Keeps a sandbox from being stopped as idle.
pub struct Lease(pub Arc<Sandbox>);

impl Sandbox {
    pub fn new(host: Arc<Host>, agent: &Agent) -> Arc<Self> {
        let state = State {
            id: agent.sandbox.clone(),
            shape: host.shape(&agent.settings),
            activity: Activity::new(Instant::now()),
            losses: Losses::default(),
            quota: Quota::new(&agent.settings),
            uncharged: Duration::ZERO,
            applied: None,
            rules: Rules::of(agent),
            age: if agent.sandbox.is_some() { Age::Used } else { Age::New },
            run: None,
        };
        let (waking, steps) = Default::default();
        Arc::new(Self { host, agent: agent.id.clone(), state: state.into(), waking, steps })
    }

    pub fn lease(self: Arc<Self>) -> Lease {
        self.state.lock().activity.lease();
        Lease(self)
    }

    pub fn id(&self) -> Option<SandboxId> {
        self.state.lock().id.clone()
    }

    /// The link, if one is open.
    pub fn session(&self) -> Option<Session> {
        let state = self.state.lock();
        state.link().map(|link| link.session.clone()).filter(Session::is_open)
    }

    pub async fn status(&self) -> Result<SandboxStatus, SandboxError> {
        let Some(id) = self.id() else { return Ok(SandboxStatus::NONE) };
        let shape = self.shape();
        let mut status = self.host.backend.status(&id, &shape).await?;
        if status.state == SandboxState::Running {
            let usage = self.usage(&id).await;
            status.usage =
                usage.map(|usage| SandboxUsage { disk_bytes: self.state.lock().quota.used(), ..usage });
        }
        Ok(status)
    }

    pub fn reconfigure(self: Arc<Self>, agent: &Agent) -> BoxFuture<'static, ()> {
        let shape = self.host.shape(&agent.settings);
        let is_changed = {
            let mut state = self.state.lock();
            state.quota.reconfigure(&agent.settings);
            state.rules = Rules::of(agent);
            state.send_rules();
            std::mem::replace(&mut state.shape, shape.clone()) != shape
        };
        async move {
            if is_changed {
                self.apply_limits().await;
            }
        }
        .boxed()
    }

    /// Finds out how much of the processor it has used, unless a lease says that it is in use anyway.
    pub async fn sample(&self) {
        let id = Some(self.state.lock())
            .filter(|state| !state.activity.is_leased())
            .and_then(|state| state.id.clone());
        let Some(id) = id else { return };
        if let Some(seconds) = self.usage(&id).await.and_then(|usage| usage.cpu_seconds) {
            let mut state = self.state.lock();
            state.activity.sample(Instant::now(), Duration::from_secs_f64(seconds));
            state.quota.is_stale |= state.activity.load.is_some_and(|load| load >= WORKING_SHARE);
        }
    }

    /// Gives its container the limits that it should have. What fails here is tried again at each upkeep.
    pub async fn apply_limits(&self) {
        let _step = self.steps.lock().await;
        let (Some(id), shape) = (self.id(), self.shape()) else { return };
        let backend = &self.host.backend;
        let applied = self.confirm_owner().and_then(|_| backend.apply_limits(&id, &shape)).await;
        self.state.lock().applied = applied.is_ok().then(|| shape.clone());
        let Err(error) = applied else { return };
        tracing::warn!(sandbox = %id, %error, "the new limits will apply when the sandbox next starts");
        // Otherwise it could keep its memory limit by staying full and busy.
        if backend.is_beyond(&id, &shape).await.unwrap_or(false)
            && let Err(error) = self.end(Cause::Limits, backend.stop(&id)).await
        {
            tracing::error!(sandbox = %id, %error, "cannot stop a sandbox whose limits are too high");
        }
    }

    async fn usage(&self, id: &SandboxId) -> Option<SandboxUsage> {
        match self.host.backend.meter() {
            Some(meter) => meter.usage(id).await,
            None => self.session()?.usage().await,
        }
    }

    /// Comes before each step that touches the container, which may be another bridge's by now.
    async fn confirm_owner(&self) -> Result<Epoch, SandboxError> {
        let ownership = &self.host.records.ownership;
        ownership.confirm().await?;
        Ok(ownership.epoch_of(&self.agent).ok_or(StoreError::Superseded)?)
    }

    fn shape(&self) -> Shape {
        self.state.lock().shape.clone()
    }
}

impl State {
    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// Whether there is more to it than the store and the engine know.
    pub fn is_in_use(&self) -> bool {
        let is_over = self.quota.is_over() && !self.is_removed();
        self.is_running() || self.activity.is_leased() || is_over || !self.uncharged.is_zero()
    }

    pub fn is_removed(&self) -> bool {
        self.age == Age::Removed
    }

    pub fn may_lack_limits(&self) -> bool {
        self.is_running() && self.applied.as_ref() != Some(&self.shape)
    }

    pub fn place(&self) -> Option<Arc<Place>> {
        self.run.as_ref().map(|run| run.place.clone())
    }

    /// Takes the running time that is not in the ledger yet.
    fn take_uncharged(&mut self) -> Duration {
        let now = Instant::now();
        let running = self.run.as_mut().map(|run| now - std::mem::replace(&mut run.counted_until, now));
        std::mem::take(&mut self.uncharged) + running.unwrap_or_default()
    }

    fn begin_run(&mut self, place: impl FnOnce() -> Arc<Place>) -> &mut Run {
        self.run.get_or_insert_with(|| Run {
            place: place(),
            link: None,
            counted_until: Instant::now(),
            _running: Counted::new(metrics::gauge!("gangway_sandboxes_running")),
        })
    }

    fn link(&self) -> Option<&Link> {
        self.run.as_ref()?.link.as_ref()
    }

    fn send_rules(&self) {
        if let Some(link) = self.link() {
            link.rules.send_replace(Some(self.rules.clone()));
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.activity.release(Instant::now());
        state.quota.is_stale |= state.is_running();
        self.0.host.room.nudge();
    }
}

/// Writes to the ledger how long these sandboxes have run. What cannot be written is kept for the next time.
pub async fn charge(host: &Host, sandboxes: &[&Sandbox]) {
    let times = sandboxes.iter().map(|sandbox| (*sandbox, sandbox.state.lock().take_uncharged()));
    let times: Vec<_> = times.filter(|(_, time)| !time.is_zero()).collect();
    for (number, batch) in times.chunks(MAX_CHARGES_AT_ONCE).enumerate() {
        let charges = batch.iter().map(|(sandbox, time)| (sandbox.agent.clone(), *time)).collect();
        if let Err(error) = host.records.charge_running_time(charges).await {
            tracing::error!(%error, "cannot charge the running time of sandboxes yet");
            let left = &times[number * MAX_CHARGES_AT_ONCE..];
            return left.iter().for_each(|(sandbox, time)| sandbox.state.lock().uncharged += *time);
        }
    }
}
