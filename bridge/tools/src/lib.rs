//! The outside services that tools use: search engines, a service that reads pages, MCP servers and
//! integrations. Their keys stay here.

mod config;
pub mod integrations;
mod locks;
mod mcp;
mod oauth;
mod reader;
mod search;
mod service;

use async_trait::async_trait;
use gangway_core::agent::Agent;
use gangway_core::web::{Found, Page, Query, Web, WebError};
use url::Url;

pub use self::config::{ConfigError, FetchConfig, SearchConfig, Variables};
pub use self::mcp::Mcp;
pub use self::reader::IsOutside;
use self::reader::Reader;
use self::search::Search;

/// By default it has neither.
#[derive(Default)]
pub struct Services {
    search: Option<Search>,
    reader: Option<Reader>,
}

impl Services {
    pub fn new(
        search: &SearchConfig,
        fetch: &FetchConfig,
        variables: Variables,
        is_outside: IsOutside,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            search: Search::new(search, variables)?,
            reader: Reader::new(fetch, variables, is_outside)?,
        })
    }
}

#[async_trait]
impl Web for Services {
    fn can_search(&self) -> bool {
        self.search.is_some()
    }

    async fn search(&self, agent: &Agent, query: &Query) -> Result<Found, WebError> {
        let search = self.search.as_ref().ok_or_else(|| WebError("Search is switched off.".to_owned()))?;
        search.run(&agent.instance, query).await
    }

    async fn read(&self, agent: &Agent, url: &Url) -> Option<Result<Page, WebError>> {
        self.reader.as_ref()?.read(agent, url).await
    }
}
