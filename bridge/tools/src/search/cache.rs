//! Recent results. Each agent has its own, since a hit on another's would tell what that one searched for.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use gangway_core::agent::InstanceId;
use gangway_core::web::{Hit, Query};

const LIFE: Duration = Duration::from_secs(60 * 60);

/// A search has about 10 KB of results, and at most 60 KB.
const MAX_ENTRIES: usize = 1_000;

/// So that one agent cannot push out all the others'.
const MAX_ENTRIES_OF_AGENT: usize = 50;

/// The oldest comes first.
#[derive(Default)]
pub struct Cache(VecDeque<Entry>);

struct Entry {
    agent: InstanceId,
    query: Query,
    hits: Vec<Hit>,
    at: Instant,
}

impl Cache {
    pub fn get(&mut self, agent: &InstanceId, query: &Query, now: Instant) -> Option<Vec<Hit>> {
        self.0.retain(|entry| now.duration_since(entry.at) < LIFE);
        self.0
            .iter()
            .find(|entry| entry.agent == *agent && entry.query == *query)
            .map(|entry| entry.hits.clone())
    }

    pub fn put(&mut self, agent: &InstanceId, query: &Query, hits: Vec<Hit>, now: Instant) {
        let own: Vec<_> = (0..self.0.len()).filter(|index| self.0[*index].agent == *agent).collect();
        if own.len() >= MAX_ENTRIES_OF_AGENT {
            self.0.remove(own[0]);
        } else if self.0.len() >= MAX_ENTRIES {
            self.0.pop_front();
        }
        self.0.push_back(Entry { agent: agent.clone(), query: query.clone(), hits, at: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_an_agents_own_and_few_and_expire() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        let (quiet, busy) = (InstanceId::random(), InstanceId::random());
        let query = |number: usize| Query { text: number.to_string(), ..Query::default() };
        cache.put(&quiet, &query(0), Vec::new(), now);
        assert_eq!(cache.get(&busy, &query(0), now), None);
        for number in 0..2 * MAX_ENTRIES {
            cache.put(&busy, &query(number), Vec::new(), now);
        }
        assert_eq!(cache.0.len(), 1 + MAX_ENTRIES_OF_AGENT);
        assert!(cache.get(&quiet, &query(0), now + LIFE / 2).is_some());
        assert_eq!(cache.get(&quiet, &query(0), now + LIFE), None);
        for _ in 0..2 * MAX_ENTRIES {
            cache.put(&InstanceId::random(), &query(0), Vec::new(), now);
        }
        assert_eq!(cache.0.len(), MAX_ENTRIES);
    }
}
