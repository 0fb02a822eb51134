//! Work that keeps its order within a lane, while lanes run side by side.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tracing::Instrument;

type Job = BoxFuture<'static, ()>;

/// A lane costs nothing while it is empty.
#[derive(Clone, Default)]
pub struct Lanes(Arc<Mutex<HashMap<String, VecDeque<Job>>>>);

impl Lanes {
    /// It refuses nothing, so the caller bounds the lane by [`Self::waiting`].
    pub fn push(&self, lane: &str, job: impl Future<Output = ()> + Send + 'static) {
        self.add(lane, Box::pin(job.in_current_span()), usize::MAX);
    }

    /// For a job that does all that there is to do, so that one waiting is enough.
    pub fn nudge(&self, lane: &str, job: impl Future<Output = ()> + Send + 'static) {
        self.add(lane, Box::pin(job.in_current_span()), 1);
    }

    /// How many of the lane's jobs have not begun.
    pub fn waiting(&self, lane: &str) -> usize {
        self.0.lock().get(lane).map_or(0, VecDeque::len)
    }

    fn add(&self, lane: &str, job: Job, max_waiting: usize) {
        let mut lanes = self.0.lock();
        match lanes.get_mut(lane) {
            Some(waiting) => waiting.extend((waiting.len() < max_waiting).then_some(job)),
            None => {
                lanes.insert(lane.to_owned(), VecDeque::from([job]));
                tokio::spawn(self.clone().work_through(lane.to_owned()));
            }
        }
    }

    async fn work_through(self, lane: String) {
        while let Some(job) = self.next(&lane) {
            // In a task of its own, so that a panic does not block the lane for good.
            let _ = tokio::spawn(job).await;
        }
    }

    fn next(&self, lane: &str) -> Option<Job> {
        let mut lanes = self.0.lock();
        lanes.get_mut(lane)?.pop_front().or_else(|| lanes.remove(lane).and(None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lane_counts_what_waits_and_is_gone_once_it_is_empty() {
        let lanes = Lanes::default();
        for _ in 0..3 {
            lanes.push("pushed", async {});
            lanes.nudge("nudged", async {});
        }
        assert_eq!(["pushed", "nudged", "unused"].map(|lane| lanes.waiting(lane)), [3, 1, 0]);
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        assert!(lanes.0.lock().is_empty());
    }
}
