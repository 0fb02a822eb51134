//! Whether a sandbox is in use, judged by its leases and, from outside, by its use of the processor.

use std::time::{Duration, Instant};

use crate::SandboxConfig;

/// The shortest time over which use of the processor means anything.
pub const MIN_SAMPLE_SPAN: Duration = Duration::from_millis(200);

/// The share of one processor from which it is busy. A waiting server or browser stays well below.
const BUSY_SHARE: f64 = 0.05;

pub struct Activity {
    leases: usize,
    /// When the last lease ended.
    pub last_used: Instant,
    last_busy: Instant,
    sample: Option<(Instant, Duration)>,
    /// The share of one processor between the last two samples, if both came after the last lease.
    pub load: Option<f64>,
}

impl Activity {
    pub fn new(now: Instant) -> Self {
        Self { leases: 0, last_used: now, last_busy: now, sample: None, load: None }
    }

    pub fn lease(&mut self) {
        self.leases += 1;
    }

    pub fn release(&mut self, now: Instant) {
        *self = Self { leases: self.leases - 1, ..Self::new(now) };
    }

    pub fn is_leased(&self) -> bool {
        self.leases > 0
    }

    /// Takes the processor time that it has used since it started.
    pub fn sample(&mut self, now: Instant, used: Duration) {
        if let Some((then, used_then)) = self.sample {
            if now - then < MIN_SAMPLE_SPAN {
                return;
            }
            let load = used.saturating_sub(used_then).div_duration_f64(now - then);
            self.load = Some(load);
            if load >= BUSY_SHARE {
                self.last_busy = now;
            }
        }
        self.sample = Some((now, used));
    }

    /// Whether it may be stopped for another that needs the room.
    pub fn can_give_way(&self, now: Instant, config: &SandboxConfig) -> bool {
        let is_quiet = self.load.is_some_and(|load| load < BUSY_SHARE);
        !self.is_leased() && (is_quiet || self.is_out_of_background_time(now, config))
    }

    pub fn is_idle(&self, now: Instant, config: &SandboxConfig) -> bool {
        let since = if self.is_out_of_background_time(now, config) { self.last_used } else { self.last_busy };
        self.can_give_way(now, config) && now - since >= config.idle_stop_seconds.get()
    }

    fn is_out_of_background_time(&self, now: Instant, config: &SandboxConfig) -> bool {
        now - self.last_used >= config.max_background_seconds.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first minute at which it is idle, when it is leased and then busy until these minutes.
    fn idle_at(leased_until: u64, busy_until: u64) -> Option<u64> {
        let (start, config) = (Instant::now(), SandboxConfig::default());
        let mut activity = Activity::new(start);
        activity.lease();
        (0..600).find(|&minute| {
            let now = start + Duration::from_secs(60 * minute);
            if minute == leased_until {
                activity.release(now);
            }
            activity.sample(now, Duration::from_secs(60 * minute.min(busy_until)));
            activity.is_idle(now, &config)
        })
    }

    #[test]
    fn idle_time_starts_after_the_last_lease_and_the_last_work_up_to_the_limit_on_that() {
        assert_eq!(idle_at(0, 0), Some(15));
        assert_eq!(idle_at(100, 0), Some(115));
        assert_eq!(idle_at(10, 30), Some(45));
        assert_eq!(idle_at(10, 600), Some(70));
        assert_eq!(idle_at(600, 0), None);
    }
}
