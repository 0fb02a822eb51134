//! Timing several ways to do one thing. They take turns, so that a noisy host slows them all alike.

use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use rand::seq::SliceRandom;

use crate::table;

/// What each way does when it is its turn: it pauses, then makes a burst of attempts.
#[derive(Clone, Copy)]
pub struct Pace {
    pause: Duration,
    untimed: usize,
    timed: usize,
}

impl Pace {
    /// No model answers sooner, and the runner has long had its spare shell ready by then.
    pub const OF_A_MODEL: Self = Self { pause: Duration::from_millis(50), untimed: 0, timed: 1 };

    /// The first attempts of a burst would find the spare shells, which flatters them.
    pub const BACK_TO_BACK: Self = Self { pause: Duration::from_millis(50), untimed: 3, timed: 20 };

    /// For work that leaves something to clear away, such as a tab or a page cache.
    pub const RESTED: Self = Self { pause: Duration::from_millis(300), untimed: 0, timed: 1 };
}

pub struct Way<'a> {
    name: &'static str,
    attempt: Box<dyn Fn() -> LocalBoxFuture<'a, Duration> + 'a>,
}

impl<'a> Way<'a> {
    /// An attempt checks its own outcome.
    pub fn new<F: Future<Output = ()> + 'a>(name: &'static str, attempt: impl Fn() -> F + 'a) -> Self {
        Self::timing_itself(name, move || time(attempt()))
    }

    pub fn timing_itself<F: Future<Output = Duration> + 'a>(
        name: &'static str,
        attempt: impl Fn() -> F + 'a,
    ) -> Self {
        Self { name, attempt: Box::new(move || attempt().boxed_local()) }
    }
}

/// Prints a table, with ratios to the first way. Each has one attempt to warm up.
pub async fn race(title: &str, ways: &[Way<'_>], pace: Pace, samples: usize) {
    let mut times = vec![Vec::new(); ways.len()];
    for way in ways {
        (way.attempt)().await;
    }
    for _ in 0..samples.div_ceil(pace.timed) {
        // In a fixed order, one way would always run in the wake of the same other.
        let mut order: Vec<_> = ways.iter().zip(&mut times).collect();
        order.shuffle(&mut rand::rng());
        for (way, times) in order {
            tokio::time::sleep(pace.pause).await;
            for _ in 0..pace.untimed {
                (way.attempt)().await;
            }
            for _ in 0..pace.timed.min(samples - times.len()) {
                times.push((way.attempt)().await);
            }
        }
    }
    table::print(&format!("{title}; {samples} samples"), ways.iter().map(|way| way.name).zip(times));
}

pub async fn time(work: impl Future) -> Duration {
    let start = Instant::now();
    work.await;
    start.elapsed()
}

/// Something new for each attempt to produce, so that no stale output can pass.
pub fn fresh_word() -> String {
    rand::random::<u64>().to_string()
}
