//! The settings `messages_per_minute` and `calls_per_minute`. They are counted in memory, so a restart forgives the last minute.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Error;
use crate::agent::AgentId;
use crate::settings::PerMinute;

const WINDOW: Duration = Duration::from_secs(60);

/// When each agent's messages or calls of the last minute came.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<AgentId, VecDeque<Instant>>>);

impl Rates {
    /// Counts one against the setting of this name, if that has a limit.
    pub fn count(
        &self,
        agent: &AgentId,
        setting: &'static str,
        limit: Option<PerMinute>,
    ) -> Result<(), Error> {
        let Some(limit) = limit else { return Ok(()) };
        let too_fast = |wait: Duration| Error::TooFast { setting, wait_seconds: wait.as_secs() + 1 };
        self.admit(agent, limit.get() as usize, Instant::now()).map_err(too_fast)
    }

    /// Counts one, or says how long it has to wait.
    fn admit(&self, agent: &AgentId, per_minute: usize, now: Instant) -> Result<(), Duration> {
        let mut agents = self.0.lock();
        let times = agents.entry(agent.clone()).or_default();
        times.drain(..times.partition_point(|time| *time + WINDOW <= now));
        if let Some(in_the_way) = times.len().checked_sub(per_minute).and_then(|index| times.get(index)) {
            return Err(*in_the_way + WINDOW - now);
        }
        times.push_back(now);
        Ok(())
    }

    pub fn forget_quiet_agents(&self, now: Instant) {
        self.0.lock().retain(|_, times| times.back().is_some_and(|time| *time + WINDOW > now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_minute_slides_and_refused_messages_do_not_count() {
        let (rates, start) = (Rates::default(), Instant::now());
        let admit = |agent: &str, second| {
            rates
                .admit(&agent.parse().unwrap(), 2, start + Duration::from_secs(second))
                .map_err(|wait| wait.as_secs())
        };
        let verdicts =
            [admit("a", 0), admit("a", 20), admit("a", 45), admit("b", 45), admit("a", 60), admit("a", 61)];
        assert_eq!(verdicts, [Ok(()), Ok(()), Err(15), Ok(()), Ok(()), Err(19)]);
    }
}
