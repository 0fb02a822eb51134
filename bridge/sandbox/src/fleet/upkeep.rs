//! Keeping the engine, the store and the ledger in step.

use std::sync::Arc;
use std::time::Duration;

use gangway_core::agent::SandboxId;
use gangway_core::sandbox::{Home, SandboxError};
use tokio::time::sleep;

use super::Fleet;
use crate::sandbox::losses::Cause;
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

    /// Adopts the running sandboxes that have an agent, and returns the spares that nothing claims.
    pub(super) async fn reconcile(&self) -> Vec<SandboxId> {
        let mut orphans = Vec::new();
        let reconciling = async {
            let mut ownerless = Vec::new();
            for (id, is_running) in self.host.containers.list().await? {
                // In this order, since the pool gives up its claim only after the store has the agent.
                if self.pool.has_claim_on(&id) {
                    continue;
                }
                match self.host.records.owner(&id).await? {
                    None => ownerless.push(id),
                    Some(agent) if is_running => {
                        let sandbox = self.sandbox(&agent);
                        sandbox.clone().adopt();
                        // The last bridge may have died between storing that and acting on it.
                        if agent.settings.suspended {
                            sandbox.stop(Cause::Asked).await?;
                        }
                    }
                    Some(_) => {}
                }
            }
            // A store that is an old copy does not know newer agents, so having no agent is no reason to remove one.
            let spares = self.host.records.spares().await?;
            for unknown in ownerless.iter().filter(|id| !spares.contains(id)) {
                tracing::warn!(sandbox = %unknown, "the store does not know this sandbox, so it is left alone");
            }
            for id in spares.into_iter().filter(|id| !self.pool.has_claim_on(id)) {
                if self.host.records.owner(&id).await?.is_none() {
                    orphans.push(id);
                }
            }
            Ok::<_, SandboxError>(())
        };
        if let Err(error) = reconciling.await {
            tracing::warn!(%error, "cannot reconcile the sandboxes this time");
        }
        orphans
    }

    async fn remove_leftovers(&self, orphans: Vec<SandboxId>) {
        if let Err(error) = self.host.containers.clear_meter().await {
            tracing::warn!(%error, "cannot remove the container that measures disk use");
        }
        for id in orphans {
            let removing = async {
                self.host.containers.remove(&id, Home::Wipe).await?;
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
