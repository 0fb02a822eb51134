//! The count of running sandboxes, and the queue for a place among them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

/// A background process that goes quiet sends no word, so the first in the queue looks again this often.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Room {
    pub max_running: usize,
    taken: AtomicUsize,
    /// Held by the first in the queue. It is handed on in the order of asking.
    queue: Mutex<()>,
    changed: Notify,
}

/// One sandbox's right to run, which is given back when dropped.
pub struct Place(Arc<Room>);

/// Counts one thing in a gauge until it is dropped.
pub struct Counted(metrics::Gauge);

impl Room {
    pub fn new(max_running: usize) -> Arc<Self> {
        let (taken, queue, changed) = Default::default();
        Arc::new(Self { max_running, taken, queue, changed })
    }

    /// Waits its turn for a place. `make_room` tries to free one, and says whether it did.
    pub async fn queue<F: Future<Output = bool>>(self: &Arc<Self>, make_room: impl Fn() -> F) -> Arc<Place> {
        let _queued = Counted::new(metrics::gauge!("gangway_sandboxes_queued"));
        let _first = self.queue.lock().await;
        if self.is_full() {
            tracing::info!(max_running = self.max_running, "a sandbox needs room");
        }
        while self.is_full() {
            if !make_room().await {
                let _ = timeout(RECHECK_INTERVAL, self.changed.notified()).await;
            }
        }
        self.occupy()
    }

    /// A place that nobody is waiting for.
    pub fn spare_place(self: &Arc<Self>) -> Option<Arc<Place>> {
        let _first = self.queue.try_lock().ok()?;
        (!self.is_full()).then(|| self.occupy())
    }

    /// A place whether or not one is free, for a sandbox that is running already.
    pub fn occupy(self: &Arc<Self>) -> Arc<Place> {
        self.taken.fetch_add(1, Ordering::SeqCst);
        Arc::new(Place(self.clone()))
    }

    /// Tells the first in the queue that there may be room to be made now.
    pub fn nudge(&self) {
        self.changed.notify_one();
    }

    fn is_full(&self) -> bool {
        self.taken.load(Ordering::SeqCst) >= self.max_running
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Ordering::SeqCst);
        self.0.nudge();
    }
}

impl Counted {
    pub fn new(gauge: metrics::Gauge) -> Self {
        gauge.increment(1);
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn places_go_in_the_order_of_asking_and_never_to_the_pool_first() {
        let room = Room::new(1);
        let held = room.spare_place().unwrap();
        let [mut quitter, mut first, mut second] = [(); 3].map(|()| room.queue(|| async { false }).boxed());
        for waiting in [&mut quitter, &mut first, &mut second] {
            assert!(poll!(waiting).is_pending());
        }
        drop((quitter, held));
        assert!(room.spare_place().is_none() && poll!(&mut second).is_pending());
        let held = first.await;
        assert!(poll!(&mut second).is_pending());
        drop(held);
        second.await;
    }
}
