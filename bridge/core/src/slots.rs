//! Limits on how much of one kind an agent has under way at once, so that one cannot take what all share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::agent::AgentId;

pub struct Slots<Owner = AgentId>(Mutex<HashMap<(Owner, u32), Weak<Semaphore>>>);

impl<Owner> Default for Slots<Owner> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Owner: Clone + Eq + Hash> Slots<Owner> {
    /// Waits in line for one of an owner's `limit` slots. A changed limit starts with all its slots free.
    pub async fn take(&self, owner: &Owner, limit: u32) -> Option<OwnedSemaphorePermit> {
        self.of(owner, limit).acquire_owned().await.ok()
    }

    fn of(&self, owner: &Owner, limit: u32) -> Arc<Semaphore> {
        let mut all = self.0.lock();
        // Sweeping only a full map, and leaving it half empty, keeps the cost the same however many owners are busy.
        if all.len() == all.capacity() {
            all.retain(|_, slots| slots.strong_count() > 0);
            let in_use = all.len();
            all.reserve(in_use);
        }
        let entry = all.entry((owner.clone(), limit)).or_default();
        let slots = entry.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(limit as usize)));
        *entry = Arc::downgrade(&slots);
        slots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_owners_are_forgotten_and_a_busy_one_is_not() {
        let slots = Slots::<u32>::default();
        let held = slots.of(&0, 1).try_acquire_owned().unwrap();
        for owner in 1..10_000 {
            assert_eq!(slots.of(&owner, 1).available_permits(), 1);
        }
        assert!(slots.0.lock().len() < 100);
        assert_eq!(slots.of(&0, 1).available_permits(), 0);
        drop(held);
        assert_eq!(slots.of(&0, 1).available_permits(), 1);
    }
}
