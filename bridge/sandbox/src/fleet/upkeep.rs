//! Keeping the engine, the store and the ledger in step.

use std::sync::Arc;
use std::time::Duration;

use gangway_core::agent::SandboxId;
use gangway_core::ownership::Duty;
use gangway_core::sandbox::{Home, SandboxError};
use tokio::time::sleep;

use super::Fleet;
use crate::sandbox::{State, charge};

/// Far longer than any request can hold on to an agent that has been deleted.
const REMEMBER_REMOVED: Duration = Duration::from_secs(24 * 60 * 60);

impl Fleet {
    /// Brings the ledger up to now, which a bridge also does before it ends.
    pub async fn charge_running_time(&self) {
        let all = self.sandboxes_where(|_| true);
        charge(&self.host, &all.iter().map(Arc::as_ref).collect::<Vec<_>>()).await;
    }

    pub(super) async fn keep_up(self: Arc<Self>, mut orphans: Vec<SandboxId>) {
        loop {
            // The defaults may have changed with the bridge. Apart, since one may be in a long step.
            for sandbox in self.sandboxes_where(State::may_lack_limits) {
                tokio::spawn(async move { sandbox.apply_limits().await });
            }
            self.remove_leftovers(orphans).await;
            sleep(self.host.config.upkeep_seconds.get()).await;
            self.charge_running_time().await;
            self.sandboxes.lock().retain(|_, sandbox| {
                let state = sandbox.state.lock();
                !state.is_removed() || state.activity.last_used.elapsed() < REMEMBER_REMOVED
            });
            orphans = self.reconcile().await;
        }
    }

    /// Sees to it that running sandboxes are adopted, and returns the spares that nothing claims.
    pub(super) async fn reconcile(&self) -> Vec<SandboxId> {
        let mut orphans = Vec::new();
        let reconciling = async {
            let records = &self.host.records;
            // One bridge does that for all.
            let is_its_duty = records.ownership.try_acquire(&Duty::Reconciliation).await?;
            let ownerless = if is_its_duty { self.survey().await? } else { Vec::new() };
            // A store that is an old copy does not know newer agents, so having no agent is no reason to remove one.
            let spares = records.spares().await?;
            for unknown in ownerless.iter().filter(|id| spares.iter().all(|spare| spare.id != **id)) {
                tracing::warn!(sandbox = %unknown, "the store does not know this sandbox, so it is left alone");
            }
            for spare in
                spares.into_iter().filter(|spare| !spare.is_anothers && !self.pool.has_claim_on(&spare.id))
            {
                if records.owner(&spare.id).await?.is_none() {
                    orphans.push(spare.id);
                }
            }
            Ok::<_, SandboxError>(())
        };
        if let Err(error) = reconciling.await {
            tracing::warn!(%error, "cannot reconcile the sandboxes this time");
        }
        orphans
    }

    /// Goes through all of the install's sandboxes, and returns those that have no agent.
    async fn survey(&self) -> Result<Vec<SandboxId>, SandboxError> {
        let (records, mut ownerless) = (&self.host.records, Vec::new());
        for (id, is_running) in self.host.backend.list().await? {
            // In this order, since the pool gives up its claim only after the store has the agent.
            if self.pool.has_claim_on(&id) {
                continue;
            }
            match records.owner(&id).await? {
                None => ownerless.push(id),
                Some(_) if !is_running => {}
                Some(agent) if records.ownership.epoch_of(&agent.id).is_some() => {
                    self.sandbox(&agent).adopt(&agent)
                }
                Some(agent) => records.ownership.ask_for_owner(&agent.id).await?,
            }
        }
        Ok(ownerless)
    }

    async fn remove_leftovers(&self, orphans: Vec<SandboxId>) {
        if let Some(meter) = self.host.backend.meter()
            && let Err(error) = meter.clear().await
        {
            tracing::warn!(%error, "cannot remove the container that measures disk use");
        }
        for id in orphans {
            let removing = async {
                self.host.backend.remove(&id, Home::Wipe).await?;
                Ok::<_, SandboxError>(self.host.records.set_spare(&id, false).await?)
            };
            match removing.await {
                Ok(()) => tracing::info!(sandbox = %id, "removed a sandbox that has no agent"),
                Err(error) => {
                    tracing::warn!(sandbox = %id, %error, "cannot remove a sandbox that has no agent")
                }
            }
        }
    }
}
