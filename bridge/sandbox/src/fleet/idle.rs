//! Stopping the sandboxes that nobody is using.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep;

use super::Fleet;
use crate::sandbox::activity::Activity;
use crate::sandbox::losses::Cause;
use crate::sandbox::{Sandbox, State};

const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(15);

/// So that a short `idle_stop_seconds` is kept to as well.
const MIN_CHECKS_PER_IDLE_TIME: u32 = 4;

const REQUESTS_AT_ONCE: usize = 16;

impl Fleet {
    pub(super) async fn stop_idle_sandboxes(self: Arc<Self>) {
        let config = &self.host.config;
        loop {
            sleep(MAX_CHECK_INTERVAL.min(config.idle_stop_seconds.get() / MIN_CHECKS_PER_IDLE_TIME)).await;
            let running = self.sandboxes_where(State::is_running);
            sample(&running).await;
            for batch in running.chunks(REQUESTS_AT_ONCE) {
                let is_idle = |activity: &Activity| activity.is_idle(Instant::now(), config);
                join_all(batch.iter().map(|sandbox| sandbox.stop_if(Cause::Idle, is_idle))).await;
            }
        }
    }
}

pub async fn sample(sandboxes: &[Arc<Sandbox>]) {
    for batch in sandboxes.chunks(REQUESTS_AT_ONCE) {
        join_all(batch.iter().map(|sandbox| sandbox.sample())).await;
    }
}
