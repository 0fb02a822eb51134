//! What tools need from services on the web, which the bridge calls with keys of its own.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use crate::agent::Agent;

#[async_trait]
pub trait Web: Send + Sync {
    /// Whether agents have `web_search`.
    fn can_search(&self) -> bool;

    async fn search(&self, agent: &Agent, query: &Query) -> Result<Found, WebError>;

    /// Has a reading service fetch a page. `None` if there is none, or if this URL is not to be handed to it.
    async fn read(&self, agent: &Agent, url: &Url) -> Option<Result<Page, WebError>>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub text: String,
    /// Hints for the engine. The caller filters what comes back.
    pub allowed_domains: Vec<String>,
    pub blocked_domains: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Found {
    /// Best first. Empty only if the engine said that nothing matches.
    pub hits: Vec<Hit>,
    pub is_cached: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

pub struct Page {
    /// After any redirects.
    pub url: Url,
    pub title: String,
    /// As Markdown.
    pub text: String,
}

/// The cause and the remedy, for a model. It never holds a key.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WebError(pub String);
