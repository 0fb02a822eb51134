//! Which bridge does what. One owns an agent at a time, and it alone runs that agent's turns and holds its link.
//!
//! A bridge with a store of its own owns everything. Where several share a store, each has a lease, and owns what it was
//! first to claim for as long as that lease lasts. The store refuses the writes of one whose lease is over.

mod peers;
mod takeover;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use gangway_protocol::frames::Epoch;
use parking_lot::Mutex;

pub use self::peers::{Line, Peer, Purpose};
use crate::agent::AgentId;
use crate::slots::Slots;
use crate::store::StoreError;

type Result<T> = std::result::Result<T, StoreError>;

/// How often a bridge asks whether another has given up what it waits for.
const CLAIM_INTERVAL: Duration = Duration::from_millis(500);

/// What a store that several bridges share keeps of them.
#[async_trait]
pub trait Leases: Send + Sync {
    /// Takes the duty unless another bridge has it. The epoch is above that of any earlier owner.
    async fn claim(&self, duty: &Duty) -> Result<Owner<Epoch, Peer>>;

    async fn release(&self, duty: &Duty) -> Result<()>;

    /// Makes an agent that nobody owns an orphan.
    async fn mark_as_orphan(&self, agent: &AgentId) -> Result<()>;

    /// This bridge's share of the agents that need an owner, as those of a bridge that has ended do.
    async fn orphans(&self) -> Result<Vec<AgentId>>;

    /// Waits until this bridge's lease is known to have time left. Fails if it is over.
    async fn confirm(&self) -> Result<()>;

    /// Resolves once that bridge's lease is over.
    async fn outlast(&self, peer: &Peer);
}

/// What one bridge at a time does.
#[derive(Clone, Debug)]
pub enum Duty {
    Agent(AgentId),
    /// Their connections, inboxes and outboxes.
    Bots,
    /// Comparing all sandboxes with the store.
    Reconciliation,
    /// Renewing the operator's tokens for a service.
    Renewal(String),
}

#[derive(Debug, PartialEq)]
pub enum Owner<Here, Elsewhere> {
    Here(Here),
    Elsewhere(Elsewhere),
}

pub struct Ownership {
    /// That of the bridge itself, which is below that of each of its claims.
    epoch: Epoch,
    shared: Option<Shared>,
}

struct Shared {
    leases: Arc<dyn Leases>,
    /// How long an agent stays owned after its last use.
    release_after: Duration,
    owned: Mutex<HashMap<AgentId, Tenure>>,
    /// Held while an agent is claimed or released.
    changing: Slots,
}

struct Tenure {
    epoch: Epoch,
    holds: Arc<()>,
    last_used: Instant,
}

/// Keeps this bridge from releasing an agent. So does any work in its conversations or its sandbox.
#[derive(Default)]
pub struct Hold {
    _counted: Option<Arc<()>>,
}

impl Ownership {
    pub fn sole(epoch: Epoch) -> Self {
        Self { epoch, shared: None }
    }

    pub fn shared(epoch: Epoch, leases: Arc<dyn Leases>, release_after: Duration) -> Self {
        let (owned, changing) = Default::default();
        Self { epoch, shared: Some(Shared { leases, release_after, owned, changing }) }
    }

    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// For the link of a sandbox that has no agent yet.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// `None` unless this bridge owns the agent.
    pub fn epoch_of(&self, agent: &AgentId) -> Option<Epoch> {
        let Some(shared) = &self.shared else { return Some(self.epoch) };
        shared.owned.lock().get(agent).map(|tenure| tenure.epoch)
    }

    /// To be awaited before acting on anything outside the store. A bridge that was paused may no longer own what it
    /// remembers owning.
    pub async fn confirm(&self) -> Result<()> {
        match &self.shared {
            Some(shared) => shared.leases.confirm().await,
            None => Ok(()),
        }
    }

    /// Has some bridge take the agent up soon, unless one owns it.
    pub async fn ask_for_owner(&self, agent: &AgentId) -> Result<()> {
        match &self.shared {
            Some(shared) => shared.leases.mark_as_orphan(agent).await,
            None => Ok(()),
        }
    }

    /// Takes a duty other than an agent, unless another bridge has it. Returns whether this one does.
    pub async fn try_acquire(&self, duty: &Duty) -> Result<bool> {
        Ok(matches!(self.claim(duty).await?, Owner::Here(_)))
    }

    /// Waits until [`Self::try_acquire`] succeeds.
    pub async fn acquire(&self, duty: &Duty) -> Result<()> {
        while !self.try_acquire(duty).await? {
            tokio::time::sleep(CLAIM_INTERVAL).await;
        }
        Ok(())
    }

    /// Gives up what [`Self::acquire`] got.
    pub async fn release(&self, duty: &Duty) -> Result<()> {
        match &self.shared {
            Some(shared) => shared.leases.release(duty).await,
            None => Ok(()),
        }
    }

    async fn claim(&self, duty: &Duty) -> Result<Owner<Epoch, Peer>> {
        match &self.shared {
            Some(shared) => shared.leases.claim(duty).await,
            None => Ok(Owner::Here(self.epoch)),
        }
    }

    pub fn hold_if_owned(&self, agent: &AgentId) -> Option<Hold> {
        let Some(shared) = &self.shared else { return Some(Hold::default()) };
        shared.owned.lock().get_mut(agent).map(Tenure::hold)
    }
}

impl Tenure {
    fn hold(&mut self) -> Hold {
        self.last_used = Instant::now();
        Hold { _counted: Some(self.holds.clone()) }
    }

    fn is_unused_for(&self, time: Duration) -> bool {
        Arc::strong_count(&self.holds) == 1 && self.last_used.elapsed() >= time
    }
}
