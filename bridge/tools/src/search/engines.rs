//! What each engine is asked, and how it answers.

use gangway_core::web::{Hit, Query, WebError};
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder};
use scraper::Html;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;

use super::{Trouble, duckduckgo};
use crate::config::Engine;
use crate::service::{Facts, Reply, Service, one_line};

/// Always asked for, so that filters have something to choose from. No engine gives more at once.
const MAX_HITS: usize = 20;

/// Brave's limits, which are the tightest.
const MAX_QUERY_CHARS: usize = 400;
const MAX_QUERY_WORDS: usize = 50;

const MAX_REPLY_BYTES: usize = 1_000_000;
const MAX_TITLE_BYTES: usize = 200;
const MAX_SNIPPET_BYTES: usize = 500;
const MAX_URL_BYTES: usize = 2_000;

/// Jina's own status for a search without hits.
const JINA_NO_HITS: u32 = 42_206;

/// A result in any engine's JSON.
#[derive(Deserialize)]
struct Entry {
    title: Option<String>,
    url: Option<String>,
    description: Option<String>,
    content: Option<String>,
}

#[derive(Deserialize)]
struct Results {
    results: Vec<Entry>,
    /// SearXNG's.
    #[serde(default)]
    unresponsive_engines: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum BraveReply {
    Search { web: Option<Results> },
}

#[derive(Deserialize)]
struct JinaReply {
    data: Vec<Entry>,
}

impl Engine {
    pub(super) fn facts(self) -> Facts {
        let (name, base_url, url_variable, key_variable) = match self {
            Self::DuckDuckGo => {
                ("DuckDuckGo", Some("https://html.duckduckgo.com"), "DUCKDUCKGO_BASE_URL", None)
            }
            Self::Searxng => ("SearXNG", None, "SEARXNG_BASE_URL", None),
            Self::Brave => {
                ("Brave", Some("https://api.search.brave.com"), "BRAVE_BASE_URL", Some("BRAVE_API_KEY"))
            }
            Self::Tavily => {
                ("Tavily", Some("https://api.tavily.com"), "TAVILY_BASE_URL", Some("TAVILY_API_KEY"))
            }
            Self::Jina => ("Jina", Some("https://s.jina.ai"), "JINA_BASE_URL", Some("JINA_API_KEY")),
        };
        Facts { name, base_url, url_variable, key_variable, max_reply_bytes: MAX_REPLY_BYTES }
    }

    pub(super) fn request(self, service: &Service, query: &Query) -> RequestBuilder {
        let words = [("q", self.with_sites(query))];
        let get = |path| service.request(Method::GET, path).query(&words).header(ACCEPT, "application/json");
        match self {
            Self::DuckDuckGo => service.request(Method::POST, "/html/").form(&words),
            Self::Searxng => get("/search").query(&[("format", "json")]),
            Self::Brave => get("/res/v1/web/search")
                .query(&[("count", MAX_HITS)])
                .header("X-Subscription-Token", service.key()),
            Self::Tavily => {
                service.request(Method::POST, "/search").bearer_auth(service.key()).json(&json!({
                    "query": query.text,
                    "max_results": MAX_HITS,
                    "include_domains": query.allowed_domains,
                    "exclude_domains": query.blocked_domains,
                }))
            }
            Self::Jina => get("/").bearer_auth(service.key()).header("X-Respond-With", "no-content"),
        }
    }

    /// This blocks.
    pub(super) fn parse(self, reply: &Reply) -> Result<Vec<Hit>, Trouble> {
        let facts = self.facts();
        let failed = |why: &str| Err(WebError(why.to_owned()).into());
        let hits = |entries: Vec<Entry>| entries.into_iter().map(Entry::into_hit).collect::<Vec<_>>();
        let hits = match (self, reply.status.as_u16()) {
            (Self::DuckDuckGo, _) => duckduckgo::parse(reply, &facts)?,
            (Self::Searxng, 403) => {
                return failed(
                    "SearXNG answered HTTP 403. The operator should add `json` to its `search.formats`.",
                );
            }
            (Self::Searxng, 429) => return Err(Trouble::Blocked),
            (Self::Searxng | Self::Tavily, _) => match facts.json(reply)? {
                Results { results, unresponsive_engines }
                    if results.is_empty() && !unresponsive_engines.is_empty() =>
                {
                    return failed("The engines behind SearXNG did not answer it. Try again later.");
                }
                Results { results, .. } => hits(results),
            },
            (Self::Brave, 422) => {
                return failed(
                    "Brave answered HTTP 422: the query has over 50 words, or BRAVE_API_KEY is wrong.",
                );
            }
            (Self::Brave, _) => {
                let BraveReply::Search { web } = facts.json(reply)?;
                let plain = |hit: Hit| Hit { snippet: without_markup(&hit.snippet), ..hit };
                hits(web.map(|web| web.results).unwrap_or_default()).into_iter().map(plain).collect()
            }
            (Self::Jina, 422)
                if serde_json::from_str::<Value>(&reply.body)
                    .is_ok_and(|error| error["status"] == JINA_NO_HITS) =>
            {
                Vec::new()
            }
            (Self::Jina, _) => hits(facts.json::<JinaReply>(reply)?.data),
        };
        let had_any = !hits.is_empty();
        let hits: Vec<_> = hits.into_iter().filter_map(tidy).take(MAX_HITS).collect();
        if had_any && hits.is_empty() { Err(facts.not_understood().into()) } else { Ok(hits) }
    }

    /// The query's words, with as much of its filters as fits.
    fn with_sites(self, query: &Query) -> String {
        // To these, such a word is an order: to search elsewhere, to go to the first hit, or to change a setting.
        let signs: &[char] = match self {
            Self::DuckDuckGo => &['!', '\\'],
            Self::Searxng => &['!', ':', '<'],
            Self::Brave | Self::Tavily | Self::Jina => &[],
        };
        let is_order =
            |word: &str| word.starts_with(signs) || (self == Self::DuckDuckGo && word.ends_with('!'));
        let quote = |word: &str| if is_order(word) { format!("'{word}'") } else { word.to_owned() };
        let mut words = query.text.split(' ').map(quote).collect::<Vec<_>>().join(" ");
        let allowed: Vec<_> = query.allowed_domains.iter().map(|domain| format!("site:{domain}")).collect();
        let blocked = query.blocked_domains.iter().map(|domain| format!("-site:{domain}"));
        for filter in [allowed.join(" OR ")].into_iter().chain(blocked).filter(|filter| !filter.is_empty()) {
            let longer = format!("{words} {filter}");
            if longer.chars().count() <= MAX_QUERY_CHARS && longer.split(' ').count() <= MAX_QUERY_WORDS {
                words = longer;
            }
        }
        words
    }
}

impl Entry {
    fn into_hit(self) -> Hit {
        let snippet = self.description.filter(|description| !description.is_empty()).or(self.content);
        Hit {
            title: self.title.unwrap_or_default(),
            url: self.url.unwrap_or_default(),
            snippet: snippet.unwrap_or_default(),
        }
    }
}

fn without_markup(html: &str) -> String {
    Html::parse_fragment(&one_line(html, 4 * MAX_SNIPPET_BYTES)).root_element().text().collect()
}

/// `None` for what is not a page on the web.
fn tidy(Hit { title, url, snippet }: Hit) -> Option<Hit> {
    let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    (url.as_str().len() <= MAX_URL_BYTES).then(|| Hit {
        title: one_line(&title, MAX_TITLE_BYTES),
        url: url.into(),
        snippet: one_line(&snippet, MAX_SNIPPET_BYTES),
    })
}
