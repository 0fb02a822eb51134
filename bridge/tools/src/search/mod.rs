//! Searching: from the cache if that is on, and not at all while the engine blocks the bridge.

mod cache;
mod duckduckgo;
mod engines;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use gangway_core::agent::InstanceId;
use gangway_core::web::{Found, Hit, Query, WebError};
use parking_lot::Mutex;

use self::cache::Cache;
use crate::config::{ConfigError, Engine, Mode, SearchConfig, Variables};
use crate::service::Service;

/// Asking on prolongs a block. The pause doubles with each block in a row.
const FIRST_PAUSE: Duration = Duration::from_secs(60);

const MAX_PAUSE: Duration = Duration::from_secs(15 * 60);

pub struct Search {
    engine: Engine,
    service: Service,
    cache: Option<Mutex<Cache>>,
    /// When the engine last blocked the bridge's address, which all agents share, and how long it is left alone.
    block: Mutex<Option<(Instant, Duration)>>,
}

/// Why a reply holds no results.
#[derive(Debug)]
enum Trouble {
    /// The engine takes the bridge for a bot.
    Blocked,
    Failed(WebError),
}

impl Search {
    pub fn new(config: &SearchConfig, variables: Variables) -> Result<Option<Self>, ConfigError> {
        if config.mode == Mode::Off {
            return Ok(None);
        }
        Ok(Some(Self {
            engine: config.backend,
            service: Service::new(config.backend.facts(), config.base_url.as_deref(), variables)?,
            cache: (config.mode == Mode::Cached).then(Mutex::default),
            block: Mutex::default(),
        }))
    }

    pub async fn run(&self, agent: &InstanceId, query: &Query) -> Result<Found, WebError> {
        if let Some(hits) =
            self.cache.as_ref().and_then(|cache| cache.lock().get(agent, query, Instant::now()))
        {
            return Ok(Found { hits, is_cached: true });
        }
        let hits = self.ask_engine(query).await?;
        if let Some(cache) = &self.cache {
            cache.lock().put(agent, query, hits.clone(), Instant::now());
        }
        Ok(Found { hits, is_cached: false })
    }

    async fn ask_engine(&self, query: &Query) -> Result<Vec<Hit>, WebError> {
        let earlier_block = *self.block.lock();
        if let Some(left) = earlier_block.and_then(|(since, pause)| pause.checked_sub(since.elapsed())) {
            return Err(self.blocked(left));
        }
        let (engine, reply) =
            (self.engine, self.service.send(self.engine.request(&self.service, query)).await?);
        let parsing = tokio::task::spawn_blocking(move || engine.parse(&reply));
        match parsing.await.map_err(|_| self.service.facts.not_understood())? {
            Ok(hits) => {
                // A block that came meanwhile stands.
                self.block.lock().take_if(|block| Some(*block) == earlier_block);
                Ok(hits)
            }
            Err(Trouble::Blocked) => {
                let pause = earlier_block.map_or(FIRST_PAUSE, |(_, pause)| MAX_PAUSE.min(pause * 2));
                *self.block.lock() = Some((Instant::now(), pause));
                Err(self.blocked(pause))
            }
            Err(Trouble::Failed(error)) => Err(error),
        }
    }

    fn blocked(&self, left: Duration) -> WebError {
        WebError(format!(
            "{} has blocked this server as a bot, and is not asked again for {} s. Meanwhile `web_fetch` can read \
             a site that you know. The operator can choose another `backend` under `[search]`.",
            self.service.facts.name,
            left.as_secs().max(1)
        ))
    }
}

impl From<WebError> for Trouble {
    fn from(error: WebError) -> Self {
        Self::Failed(error)
    }
}
