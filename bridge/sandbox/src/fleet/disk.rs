//! Measuring sandboxes' files in the background, and stopping those that must not grow.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use gangway_core::agent::SandboxId;
use gangway_core::sandbox::SandboxError;
use tokio::time::sleep;

use super::Fleet;
use crate::config::MEBIBYTE;
use crate::sandbox::losses::Cause;
use crate::sandbox::{Sandbox, State};

/// How soon a sandbox is measured again when it is over its limit, or the host is short of space.
const URGENT_INTERVAL: Duration = Duration::from_secs(1);

/// Space can be taken with next to no work, so a running sandbox that seems quiet skips only this many checks.
const MAX_SKIPPED_CHECKS: u32 = 10;

const SANDBOXES_AT_ONCE: usize = 32;

impl Fleet {
    pub(super) async fn watch_disk(self: Arc<Self>) {
        let interval = self.host.config.disk_check_seconds.get();
        let (mut last_check, mut took, mut is_host_short) = (Instant::now(), Duration::ZERO, false);
        loop {
            // However many files there are, measuring them takes at most half of the time.
            sleep(URGENT_INTERVAL.max(took)).await;
            let start = Instant::now();
            let is_time = start - last_check >= interval;
            if is_time {
                last_check = start;
            }
            let due = self.sandboxes_where(|state| {
                (is_time || is_host_short || state.quota.is_over()) && may_have_changed(state, interval)
            });
            if !due.is_empty() {
                is_host_short = self.check_disk(&due).await;
            }
            took = start.elapsed();
        }
    }

    /// Returns whether the host is short of space.
    async fn check_disk(&self, due: &[Arc<Sandbox>]) -> bool {
        let floor = u64::from(self.host.config.min_free_disk_mb) * MEBIBYTE;
        let (mut growers, mut is_host_short) = (Vec::new(), false);
        let (slow, usual): (Vec<_>, Vec<_>) =
            due.iter().cloned().partition(|sandbox| sandbox.state.lock().quota.is_slow_to_measure());
        for batch in usual.chunks(SANDBOXES_AT_ONCE).chain(slow.chunks(1)) {
            match self.measure(batch, &mut growers).await {
                Ok(free_bytes) => is_host_short = free_bytes < floor,
                Err(error) => {
                    tracing::warn!(%error, "cannot measure disk use, so `disk_mb` is not enforced now");
                    batch.iter().for_each(|sandbox| sandbox.state.lock().quota.is_stale = true);
                }
            }
            // Mounting the volume of an agent that was deleted meanwhile has made it again.
            for deleted in batch.iter().filter(|sandbox| sandbox.state.lock().is_removed()) {
                if let Err(error) = deleted.remove().await {
                    tracing::warn!(agent = %deleted.agent, %error, "cannot remove a deleted agent's empty volume");
                }
            }
        }
        if is_host_short && let Some((_, fastest)) = growers.iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            stop(fastest, Cause::DiskFloor).await;
        }
        is_host_short
    }

    /// Stops those that grow over their limit, lists the others that grow, and returns the host's free bytes.
    async fn measure(
        &self,
        batch: &[Arc<Sandbox>],
        growers: &mut Vec<(f64, Arc<Sandbox>)>,
    ) -> Result<u64, SandboxError> {
        batch.iter().for_each(|sandbox| sandbox.state.lock().quota.is_stale = false);
        let (free_bytes, sizes) = match self.host.backend.meter() {
            Some(meter) => {
                let ids: Vec<SandboxId> = batch.iter().filter_map(|sandbox| sandbox.id()).collect();
                let reading = meter.measure_disk(&ids, &self.host.default_shape().image).await?;
                metrics::gauge!("gangway_host_free_disk_bytes").set(reading.free_bytes as f64);
                (reading.free_bytes, batch.iter().zip(reading.sandboxes).collect())
            }
            None => (u64::MAX, ask_runners(batch).await),
        };
        for (sandbox, bytes) in sizes {
            let is_running = sandbox.state.lock().is_running();
            let growth = match bytes {
                Some(bytes) => sandbox.state.lock().quota.record(Instant::now(), bytes),
                None => {
                    tracing::warn!(agent = %sandbox.agent, "a sandbox's files could not be measured in time");
                    sandbox.state.lock().quota.miss(is_running)
                }
            };
            if growth.is_defiant {
                stop(sandbox, Cause::DiskLimit).await;
            } else if growth.bytes_per_second > 0.0 && is_running {
                growers.push((growth.bytes_per_second, sandbox.clone()));
            }
        }
        Ok(free_bytes)
    }
}

/// The sizes of the homes of those that are linked.
async fn ask_runners(batch: &[Arc<Sandbox>]) -> Vec<(&Arc<Sandbox>, Option<u64>)> {
    let sizes =
        join_all(batch.iter().map(|sandbox| async { sandbox.session()?.size_of_home().await.ok() })).await;
    batch.iter().zip(sizes).filter_map(|(sandbox, size)| Some((sandbox, size?))).collect()
}

fn may_have_changed(state: &State, interval: Duration) -> bool {
    let may_be_writing =
        state.activity.is_leased() || state.quota.is_older_than(interval * MAX_SKIPPED_CHECKS);
    state.id.is_some()
        && !state.is_removed()
        && (state.quota.is_stale || (state.is_running() && may_be_writing))
}

async fn stop(sandbox: &Sandbox, cause: Cause) {
    if let Err(error) = sandbox.stop(cause).await {
        tracing::error!(agent = %sandbox.agent, %error, "cannot stop a sandbox that is filling the disk");
    }
}
