//! Limits on how much of one kind an agent has under way at once, so that one cannot take what all share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::agent::AgentId;

#[derive(Default)]
pub struct Slots(Mutex<HashMap<(AgentId, u32), Weak<Semaphore>>>);

impl Slots {
    /// Waits in line for one of an agent's `limit` slots. A changed limit starts with all its slots free.
    pub async fn take(&self, agent: &AgentId, limit: u32) -> Option<OwnedSemaphorePermit> {
        let slots = {
            let mut all = self.0.lock();
            all.retain(|_, slots| slots.strong_count() > 0);
            let entry = all.entry((agent.clone(), limit)).or_default();
            let slots = entry.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(limit as usize)));
            *entry = Arc::downgrade(&slots);
            slots
        };
        slots.acquire_owned().await.ok()
    }
}
