//! Keeping to a service's rate limits, each of which holds for one account.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use gangway_core::agent::InstanceId;
use http::HeaderMap;
use jiff::Timestamp;
use parking_lot::Mutex;

/// A call that would have to wait for longer says so instead, and a model can go on with something else.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// A wrong header must not switch a tool off until the next start.
const MAX_HOLD: Duration = Duration::from_hours(24);

/// An agent's own, or with `None` the operator's.
pub type Account = Option<InstanceId>;

/// When the next request may go: of one tool, or with `None` of any.
#[derive(Default)]
pub struct Limits(Mutex<HashMap<(Account, Option<String>), Instant>>);

impl Limits {
    /// Waits for a request's turn, or fails with how long that would take.
    pub async fn wait(&self, account: &Account, tool: &str, per_second: Option<u16>) -> Result<(), Duration> {
        let start = {
            let (mut next, now) = (self.0.lock(), Instant::now());
            next.retain(|_, time| *time > now);
            let time_of = |tool: Option<&str>| {
                next.get(&(account.clone(), tool.map(str::to_owned))).copied().unwrap_or(now)
            };
            let (paced, held) = (time_of(None), time_of(Some(tool)));
            if paced.max(held) > now + MAX_WAIT {
                return Err(paced.max(held) - now);
            }
            let gap = per_second.and_then(|rate| Duration::from_secs(1).checked_div(rate.into()));
            next.extend(gap.map(|gap| ((account.clone(), None), paced + gap)));
            paced.max(held)
        };
        tokio::time::sleep_until(start.into()).await;
        Ok(())
    }

    pub fn hold(&self, account: &Account, tool: &str, length: Duration) {
        let (until, mut next) = (Instant::now() + length.min(MAX_HOLD), self.0.lock());
        let time = next.entry((account.clone(), Some(tool.to_owned()))).or_insert(until);
        *time = until.max(*time);
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    seconds(number(headers, &["retry-after"])?)
}

/// How long it is until more requests are allowed, if the headers say that none are left.
pub fn until_reset(headers: &HeaderMap) -> Option<Duration> {
    number(headers, &["x-ratelimit-remaining", "x-rate-limit-remaining"]).filter(|left| *left < 1.0)?;
    let from_clock = || {
        Some(
            number(headers, &["x-ratelimit-reset", "x-rate-limit-reset"])?
                - Timestamp::now().as_second() as f64,
        )
    };
    seconds(number(headers, &["x-ratelimit-reset-after"]).or_else(from_clock)?)
}

pub fn seconds(count: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(count.max(0.0)).ok()
}

fn number(headers: &HeaderMap, names: &[&str]) -> Option<f64> {
    names.iter().find_map(|name| headers.get(*name)?.to_str().ok()?.trim().parse().ok())
}
