//! The warm pool: sandboxes that are started and linked before their agents are known. None ever comes back to it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gangway_core::agent::SandboxId;
use gangway_core::sandbox::{Home, SandboxError};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::host::{Host, Link};
use crate::room::{Counted, Place};
use crate::shape::Shape;

/// Refilling at once would slow the very call that has just taken a spare.
const REFILL_INTERVAL: Duration = Duration::from_millis(250);

const RETRY_PAUSE: Duration = Duration::from_secs(10);

pub struct Pool {
    host: Arc<Host>,
    shape: Shape,
    ready: Mutex<VecDeque<(Spare, Counted)>>,
    claims: Arc<Mutex<HashSet<SandboxId>>>,
}

pub struct Spare {
    pub claim: Claim,
    pub place: Arc<Place>,
    pub link: Link,
    pub shape: Shape,
}

/// Shields a sandbox from reconciliation, from before it is made until the store knows its agent.
pub struct Claim {
    pub id: SandboxId,
    claims: Arc<Mutex<HashSet<SandboxId>>>,
}

impl Pool {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self { shape: host.default_shape(), host, ready: Mutex::default(), claims: Arc::default() })
    }

    /// A spare that a change of limits can give this shape.
    pub fn take(&self, shape: &Shape) -> Option<Spare> {
        self.take_where(|spare| spare.link.session.is_open() && spare.shape.can_become(shape))
    }

    pub fn take_any(&self) -> Option<Spare> {
        self.take_where(|_| true)
    }

    pub fn has_claim_on(&self, id: &SandboxId) -> bool {
        self.claims.lock().contains(id)
    }

    /// Whether any sandbox is the pool's, be it half made or half handed over.
    pub fn has_claims(&self) -> bool {
        !self.claims.lock().is_empty()
    }

    pub async fn keep_filled(self: Arc<Self>) {
        loop {
            while let Some(dead) = self.take_where(|spare| !spare.link.session.is_open()) {
                dead.claim.discard(&self.host).await;
            }
            let is_short = self.ready.lock().len() < usize::from(self.host.config.pool);
            let place = is_short.then(|| self.host.room.spare_place()).flatten();
            let pause = match place {
                Some(place) => self.add(place).await.map(|()| Duration::ZERO).unwrap_or_else(|error| {
                    tracing::warn!(%error, "cannot fill the pool");
                    RETRY_PAUSE
                }),
                None => REFILL_INTERVAL,
            };
            sleep(pause).await;
        }
    }

    async fn add(&self, place: Arc<Place>) -> Result<(), SandboxError> {
        let claim = Claim { id: SandboxId::random(), claims: self.claims.clone() };
        self.claims.lock().insert(claim.id.clone());
        self.host.records.set_spare(&claim.id, true).await?;
        let link = match self.start(&claim.id).await {
            Ok(link) => link,
            Err(error) => {
                claim.discard(&self.host).await;
                return Err(error);
            }
        };
        let spare = Spare { claim, place, link, shape: self.shape.clone() };
        self.ready.lock().push_back((spare, Counted::new(metrics::gauge!("gangway_sandboxes_pooled"))));
        tracing::info!("a spare sandbox is ready");
        self.host.room.nudge();
        Ok(())
    }

    async fn start(&self, id: &SandboxId) -> Result<Link, SandboxError> {
        self.host.backend.ensure_running(id, &self.shape).await?;
        match self.host.link(id, self.host.records.ownership.epoch(), None).await {
            Ok(link) => link.probe_home().await.map(|()| link),
            Err(error) => Err(self.host.explain(id, error).await),
        }
    }

    fn take_where(&self, is_wanted: impl Fn(&Spare) -> bool) -> Option<Spare> {
        let mut ready = self.ready.lock();
        let position = ready.iter().position(|(spare, _)| is_wanted(spare))?;
        ready.remove(position).map(|(spare, _)| spare)
    }
}

impl Claim {
    /// Removes a sandbox that no agent was given.
    pub async fn discard(self, host: &Host) {
        if let Err(error) = host.backend.remove(&self.id, Home::Wipe).await {
            tracing::warn!(sandbox = %self.id, %error, "a spare sandbox is left for reconciliation to remove");
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claims.lock().remove(&self.id);
    }
}
