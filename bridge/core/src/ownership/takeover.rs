//! Coming to own an agent, which includes taking up what its last owner left, and giving one up that is idle.

use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt};

use super::{Duty, Hold, Owner, Peer, Shared, Tenure};
use crate::Bridge;
use crate::agent::{Agent, AgentId};
use crate::conversation::ConversationKey;
use crate::queue::STORE_RETRY;
use crate::store::{CallRecord, StoreError};

type Result<T> = std::result::Result<T, StoreError>;

/// Each may ask the engine about a sandbox.
const TAKEOVERS_AT_ONCE: usize = 16;

/// What an earlier owner has left.
struct Unfinished {
    calls: Vec<CallRecord>,
    conversations: Vec<ConversationKey>,
}

impl Bridge {
    /// Makes this bridge the agent's owner, unless another is. The agent need not exist.
    pub(crate) async fn hold(&self, agent: &AgentId) -> Result<Owner<Hold, Peer>> {
        if let Some(hold) = self.records.ownership.hold_if_owned(agent) {
            return Ok(Owner::Here(hold));
        }
        // In a task of its own, since a claim that was dropped halfway would leave turns that nobody runs.
        let (bridge, agent) = (self.clone(), agent.clone());
        let claiming = self.tasks.spawn(async move { bridge.claim_agent(&agent).await });
        claiming.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    /// For work that is found in the store, which every bridge finds and only the owner does.
    pub(crate) async fn hold_unless_elsewhere(&self, agent: &AgentId) -> Result<Option<Hold>> {
        Ok(match self.hold(agent).await? {
            Owner::Here(hold) => Some(hold),
            Owner::Elsewhere(_) => None,
        })
    }

    /// For a bridge that owns every agent from its start.
    pub(crate) async fn take_up_all(&self) -> Result<()> {
        self.take_up(self.unfinished(None).await?).await;
        Ok(())
    }

    pub(crate) async fn adopt_orphans(&self) -> Result<()> {
        let Some(shared) = &self.records.ownership.shared else { return Ok(()) };
        let orphans = futures::stream::iter(shared.leases.orphans().await?).map(Ok);
        orphans
            .try_for_each_concurrent(
                TAKEOVERS_AT_ONCE,
                |agent| async move { self.hold(&agent).await.map(drop) },
            )
            .await
    }

    /// So that a bridge's memory follows its active agents, and a new bridge comes to have its share.
    pub(crate) async fn release_idle_agents(&self) -> Result<()> {
        let Some(shared) = &self.records.ownership.shared else { return Ok(()) };
        let idle: Vec<_> = {
            let busy = [self.feeds.agents(), self.sandboxes.agents_in_use()];
            let mut owned = shared.owned.lock();
            for agent in busy.iter().flatten() {
                owned.get_mut(agent).map(Tenure::hold);
            }
            metrics::gauge!("gangway_agents_owned").set(owned.len() as f64);
            let idle = owned.iter().filter(|(_, tenure)| tenure.is_unused_for(shared.release_after));
            idle.map(|(agent, _)| agent.clone()).collect()
        };
        for agent in idle {
            self.release_if_idle(shared, agent).await?;
        }
        Ok(())
    }

    async fn claim_agent(&self, id: &AgentId) -> Result<Owner<Hold, Peer>> {
        let ownership = &self.records.ownership;
        let Some(shared) = &ownership.shared else { return Ok(Owner::Here(Hold::default())) };
        let _one_at_a_time = shared.changing.take(id, 1).await;
        if let Some(hold) = ownership.hold_if_owned(id) {
            return Ok(Owner::Here(hold));
        }
        let epoch = match shared.leases.claim(&Duty::Agent(id.clone())).await? {
            Owner::Here(epoch) => epoch,
            Owner::Elsewhere(peer) => return Ok(Owner::Elsewhere(peer)),
        };
        // Read before any request is let through, whose calls would otherwise pass for the last owner's.
        let (unfinished, agent) = loop {
            match futures::try_join!(self.unfinished(Some(id)), self.agent_if_any(id)) {
                Err(error @ StoreError::Unavailable(_)) => {
                    tracing::error!(%error, "cannot take an agent over yet")
                }
                found => break found?,
            }
            tokio::time::sleep(STORE_RETRY).await;
        };
        let tenure = Tenure { epoch, holds: Arc::default(), last_used: Instant::now() };
        let hold = shared.owned.lock().entry(id.clone()).or_insert(tenure).hold();
        if !unfinished.calls.is_empty() || !unfinished.conversations.is_empty() {
            tracing::info!(agent = %id, "taking over unfinished work");
        }
        self.take_up(unfinished).await;
        if let Some(agent) = agent {
            self.sandboxes.adopt(&agent).await;
        }
        Ok(Owner::Here(hold))
    }

    async fn release_if_idle(&self, shared: &Shared, id: AgentId) -> Result<()> {
        let _one_at_a_time = shared.changing.take(&id, 1).await;
        let agent = self.agent_if_any(&id).await?;
        {
            let mut owned = shared.owned.lock();
            if !owned.get(&id).is_some_and(|tenure| tenure.is_unused_for(shared.release_after)) {
                return Ok(());
            }
            owned.remove(&id);
        }
        agent.inspect(|agent| self.sandboxes.forget(agent));
        shared.leases.release(&Duty::Agent(id)).await
    }

    async fn agent_if_any(&self, id: &AgentId) -> Result<Option<Agent>> {
        self.store.agent(id).await?.map(|record| self.records.agent_from(record)).transpose()
    }

    async fn unfinished(&self, agent: Option<&AgentId>) -> Result<Unfinished> {
        Ok(Unfinished {
            calls: self.store.unfinished_direct_calls(agent).await?,
            conversations: self.store.conversations_with_unfinished_turns(agent).await?,
        })
    }

    async fn take_up(&self, Unfinished { calls, conversations }: Unfinished) {
        for call in calls {
            let bridge = self.clone();
            self.tasks.spawn(async move {
                if let Err(error) = bridge.collect_direct_call(call).await {
                    tracing::error!(%error, "cannot collect the result of an earlier call");
                }
            });
        }
        for key in conversations {
            let feed = self.feeds.get(&key);
            self.ensure_worker(&feed, &mut *feed.work.lock().await);
        }
    }
}
