//! Waking a sandbox, which takes a spare from the pool or a place among those that run.

use std::sync::Arc;
use std::time::Instant;

use gangway_core::agent::Agent;
use gangway_core::sandbox::SandboxError;
use tokio::time::{sleep, timeout_at};

use super::idle::sample;
use super::{Fleet, to_the_end};
use crate::pool::Spare;
use crate::room::Place;
use crate::sandbox::activity::MIN_SAMPLE_SPAN;
use crate::sandbox::losses::Cause;
use crate::sandbox::{Lease, Sandbox};
use crate::session::Session;

impl Fleet {
    /// A link to the agent's sandbox, which is made or started if need be.
    pub(super) async fn open(&self, agent: &Agent) -> Result<(Session, Lease), SandboxError> {
        let sandbox = self.sandbox(agent);
        let lease = sandbox.clone().lease();
        if let Some(session) = sandbox.session() {
            return Ok((session, lease));
        }
        let deadline = tokio::time::Instant::now() + self.host.config.queue_seconds.get();
        let waking = sandbox.waking.clone().lock_owned().await;
        if let Some(reason) = sandbox.state.lock().quota.bar() {
            return Err(SandboxError::Unavailable(reason));
        }
        let (place, spare) =
            timeout_at(deadline, self.find_place(&sandbox)).await.map_err(|_| self.no_room())?;
        let agent = agent.clone();
        to_the_end(async move {
            let _waking = waking;
            Ok((sandbox.start(&agent, place, spare).await?, lease))
        })
        .await
    }

    async fn find_place(&self, sandbox: &Sandbox) -> (Arc<Place>, Option<Spare>) {
        {
            let state = sandbox.state.lock();
            if let Some(place) = state.place() {
                return (place, None);
            }
            if state.id.is_none()
                && let Some(spare) = self.pool.take(&state.shape)
            {
                return (spare.place.clone(), Some(spare));
            }
        }
        (self.host.room.queue(|| self.make_room()).await, None)
    }

    /// Removes a spare, or else stops the sandbox that has been idle longest. Says whether it did either.
    async fn make_room(&self) -> bool {
        let host = self.host.clone();
        if let Some(Spare { claim, place, .. }) = self.pool.take_any() {
            let discarding = async move {
                claim.discard(&host).await;
                drop(place);
            };
            return tokio::spawn(discarding).await.is_ok();
        }
        // A spare that is still starting gives way first too.
        if self.pool.has_claims() {
            return false;
        }
        if self.longest_idle().is_none() {
            // Those that were used a moment ago have not been judged yet.
            let unleased = self.sandboxes_where(|state| state.is_running() && !state.activity.is_leased());
            sample(&unleased).await;
            sleep(MIN_SAMPLE_SPAN).await;
            sample(&unleased).await;
        }
        let Some(sandbox) = self.longest_idle() else { return false };
        let stopping = async move {
            sandbox.stop_if(Cause::Room, |activity| activity.can_give_way(Instant::now(), &host.config)).await
        };
        tokio::spawn(stopping).await.unwrap_or(false)
    }

    fn longest_idle(&self) -> Option<Arc<Sandbox>> {
        let now = Instant::now();
        self.sandboxes_where(|state| {
            state.is_running() && state.activity.can_give_way(now, &self.host.config)
        })
        .into_iter()
        .min_by_key(|sandbox| sandbox.state.lock().activity.last_used)
    }

    fn no_room(&self) -> SandboxError {
        metrics::counter!("gangway_sandbox_queue_timeouts_total").increment(1);
        SandboxError::NoRoom(format!(
            "the host is running all the sandboxes that it may (`max_running` is {}), and none came free in {} s: \
             try again later",
            self.host.room.max_running,
            self.host.config.queue_seconds.get().as_secs()
        ))
    }
}
