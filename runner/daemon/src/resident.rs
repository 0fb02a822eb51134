//! Programs that tools keep running from call to call, such as interpreters and language servers.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::process::Child;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout};

use crate::shell::ending::Ending;
use crate::system::{self, Session};

/// How long a process that has closed its streams gets to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// A process that leads a session, all of which is killed when this is dropped.
pub struct Resident {
    pub child: Child,
    pub session: Session,
    memory_kills: u64,
}

impl Resident {
    pub fn new(child: Child) -> io::Result<Self> {
        let session = child.id().map(Session).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { child, session, memory_kills: system::memory_kills() })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// How it ended, in sentences.
    pub async fn ending(&mut self) -> String {
        match timeout(EXIT_PATIENCE, self.child.wait()).await {
            Ok(Ok(status)) => Ending::of_long_lived(status, "", self.memory_kills).describe(),
            _ => "It was killed.".to_owned(),
        }
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.session.signal(Signal::KILL);
    }
}

type Slot<V> = tokio::sync::Mutex<Option<V>>;

/// At most `MAX` values beside those in use, each of which serves one call at a time.
pub struct Pool<K, V, const MAX: usize> {
    /// The least recently used first.
    slots: Mutex<Vec<(K, Arc<Slot<V>>)>>,
}

impl<K, V, const MAX: usize> Default for Pool<K, V, MAX> {
    fn default() -> Self {
        Self { slots: Mutex::default() }
    }
}

impl<K: PartialEq, V: Send + 'static, const MAX: usize> Pool<K, V, MAX> {
    /// Waits for its turn at a key's value.
    pub async fn lease(&self, key: K) -> OwnedMutexGuard<Option<V>> {
        let slot = {
            let mut slots = self.slots.lock();
            slots.retain(|(_, slot)| is_in_use(slot) || slot.try_lock().is_ok_and(|value| value.is_some()));
            let known = slots.iter().position(|(other, _)| *other == key);
            let slot = known.map(|at| slots.remove(at).1).unwrap_or_default();
            slots.push((key, slot.clone()));
            slot
        };
        slot.lock_owned().await
    }

    /// Call this once a new value has been made, so that a failure to make one costs no other.
    pub fn make_room(&self) {
        let mut slots = self.slots.lock();
        while slots.len() > MAX
            && let Some(oldest) = slots.iter().position(|(_, slot)| !is_in_use(slot))
        {
            slots.remove(oldest);
        }
    }
}

/// Takes a lease's value out of its pool once `is_idle` holds, and hands it to `close`.
pub fn close_when_idle<V: Send + 'static, Closing: Future<Output = ()> + Send>(
    lease: &OwnedMutexGuard<Option<V>>,
    interval: Duration,
    is_idle: fn(&V) -> bool,
    close: fn(V) -> Closing,
) -> impl Future<Output = ()> + use<V, Closing> {
    let slot: Weak<Slot<V>> = Arc::downgrade(OwnedMutexGuard::mutex(lease));
    async move {
        loop {
            sleep(interval).await;
            let Some(slot) = slot.upgrade() else { return };
            let mut lease = slot.lock().await;
            if lease.as_ref().is_none_or(is_idle) {
                let Some(value) = lease.take() else { return };
                return close(value).await;
            }
        }
    }
}

fn is_in_use<V>(slot: &Arc<Slot<V>>) -> bool {
    Arc::strong_count(slot) > 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_least_recently_used_makes_room_unless_it_is_in_use() {
        let pool = Pool::<u8, (), 3>::default();
        let mut busy = pool.lease(0).await;
        *busy = Some(());
        for key in [1, 2, 1, 3] {
            *pool.lease(key).await = Some(());
            pool.make_room();
        }
        drop(busy);
        for (key, is_kept) in [(0, true), (1, true), (2, false), (3, true)] {
            assert_eq!(pool.lease(key).await.is_some(), is_kept, "{key}");
        }
    }

    #[tokio::test]
    async fn an_idle_value_is_closed() {
        let pool = Pool::<u8, tokio::sync::oneshot::Sender<()>, 1>::default();
        let (close, closed) = tokio::sync::oneshot::channel();
        let mut lease = pool.lease(0).await;
        *lease = Some(close);
        tokio::spawn(close_when_idle(
            &lease,
            Duration::ZERO,
            |_| true,
            |close| async { close.send(()).unwrap() },
        ));
        drop(lease);
        closed.await.unwrap();
        assert!(pool.lease(0).await.is_none());
    }
}
