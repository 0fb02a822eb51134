//! Looking up names, a few at a time for each agent.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Weak};

use gangway_core::agent::AgentId;
use gangway_core::host_pattern::Host;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Each takes a thread from a pool that the whole bridge shares. More wait their turn.
const MAX_LOOKUPS_PER_AGENT: usize = 8;

/// Half of that pool, so that slow name servers cannot hold up work on files.
const MAX_LOOKUPS: usize = 256;

pub struct Lookups {
    all: Arc<Semaphore>,
    /// By agent rather than by link, since a lookup cannot be stopped and so can outlast its link.
    by_agent: Mutex<HashMap<AgentId, Weak<Semaphore>>>,
}

impl Lookups {
    pub fn new() -> Self {
        Self { all: Arc::new(Semaphore::new(MAX_LOOKUPS)), by_agent: Mutex::default() }
    }

    /// IPv4 first, since many hosts have an IPv6 address that leads nowhere.
    pub async fn resolve(&self, agent: &AgentId, host: &Host) -> io::Result<Vec<IpAddr>> {
        let name = match host {
            Host::Address(address) => return Ok(vec![*address]),
            Host::Name(name) => name.clone(),
        };
        let found = self.in_turn(agent, move || (name, 0).to_socket_addrs()).await?;
        let found = found.map_err(|_| io::Error::other("the name does not resolve"))?;
        let mut addresses: Vec<_> = found.map(|address| address.ip().to_canonical()).collect();
        addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(addresses)
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        agent: &AgentId,
        look_up: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let own = self.places_of(agent).acquire_owned().await.map_err(io::Error::other)?;
        let shared = self.all.clone().acquire_owned().await.map_err(io::Error::other)?;
        let looking = tokio::task::spawn_blocking(move || {
            let _until_the_thread_is_free = (own, shared);
            look_up()
        });
        Ok(looking.await?)
    }

    fn places_of(&self, agent: &AgentId) -> Arc<Semaphore> {
        let mut by_agent = self.by_agent.lock();
        by_agent.get(agent).and_then(Weak::upgrade).unwrap_or_else(|| {
            by_agent.retain(|_, places| places.strong_count() > 0);
            let places = Arc::new(Semaphore::new(MAX_LOOKUPS_PER_AGENT));
            by_agent.insert(agent.clone(), Arc::downgrade(&places));
            places
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn abandoned_lookups_count_against_their_own_agent_until_they_end() {
        let (lookups, slow, other) = (Lookups::new(), "slow".parse().unwrap(), "other".parse().unwrap());
        let answers: Vec<_> = (0..MAX_LOOKUPS)
            .map(|_| {
                let (answer, answered) = oneshot::channel::<()>();
                let looking = tokio::task::unconstrained(lookups.in_turn(&slow, || answered.blocking_recv()));
                assert!(looking.now_or_never().is_none());
                answer
            })
            .collect();
        assert_eq!(answers.iter().filter(|answer| !answer.is_closed()).count(), MAX_LOOKUPS_PER_AGENT);
        assert_eq!(lookups.in_turn(&other, || 1).await.unwrap(), 1);
        drop(answers);
        assert_eq!(lookups.in_turn(&slow, || 2).await.unwrap(), 2);
    }
}
