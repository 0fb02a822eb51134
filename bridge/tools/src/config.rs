//! The `[search]` and `[fetch]` tables.

use serde::Deserialize;

/// Gives a variable's value.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchConfig {
    pub(crate) backend: Engine,
    pub(crate) mode: Mode,
    pub(crate) base_url: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    DuckDuckGo,
    Searxng,
    Brave,
    Tavily,
    Jina,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Live,
    /// An agent that repeats a search gets its earlier results.
    Cached,
    Off,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FetchConfig {
    pub(crate) backend: Fetcher,
    pub(crate) base_url: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fetcher {
    #[default]
    Sandbox,
    Jina,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{service} needs a key: set {variable}")]
    NoKey { service: &'static str, variable: &'static str },
    #[error("{service} needs a URL such as https://host.example: set its `base_url` or {variable}")]
    BadUrl { service: &'static str, variable: &'static str },
    #[error("cannot make an HTTP client: {0}")]
    Client(#[from] reqwest::Error),
}
