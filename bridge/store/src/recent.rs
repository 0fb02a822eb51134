//! The agents that were last read from an SQLite store, which only this process writes. Every request begins with one.

use gangway_core::agent::AgentId;
use gangway_core::store::{AgentRecord, StoreError};
use hashlink::LruCache;
use parking_lot::Mutex;

const MAX_AGENTS: usize = 256;

pub struct RecentAgents(Mutex<Kept>);

struct Kept {
    agents: LruCache<AgentId, AgentRecord>,
    /// Rises when a change begins and when it ends, so it is odd while nothing may be kept.
    phase: u64,
}

impl RecentAgents {
    pub fn new() -> Self {
        Self(Mutex::new(Kept { agents: LruCache::new(MAX_AGENTS), phase: 0 }))
    }

    pub async fn get_or(
        &self,
        id: &AgentId,
        read: impl Future<Output = Result<Option<AgentRecord>, StoreError>>,
    ) -> Result<Option<AgentRecord>, StoreError> {
        let phase = {
            let mut kept = self.0.lock();
            if let Some(agent) = kept.agents.get(id) {
                return Ok(Some(agent.clone()));
            }
            kept.phase
        };
        let found = read.await?;
        let mut kept = self.0.lock();
        if let Some(agent) = found.as_ref().filter(|_| kept.phase == phase && phase.is_multiple_of(2)) {
            kept.agents.insert(id.clone(), agent.clone());
        }
        Ok(found)
    }

    /// For whoever holds the one connection that writes. A change that is dropped halfway may yet be committed, and
    /// so lasts until the next transaction.
    pub fn set_changing(&self, is_changing: bool) {
        let mut kept = self.0.lock();
        if is_changing == kept.phase.is_multiple_of(2) {
            kept.phase += 1;
            kept.agents.clear();
        }
    }
}
