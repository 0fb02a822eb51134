use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use gangway_protocol::text;
use gangway_protocol::tools::{Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{BridgeTool, Scope, Task, Work};
use crate::host_pattern::Host;
use crate::message::ToolResult;
use crate::web::{Found, Hit, Query};

/// The least that any engine takes.
const MAX_QUERY_CHARS: usize = 400;

const MAX_DOMAINS: usize = 20;

/// Room for the lines after the results.
const NOTES_BYTES: usize = 200;

/// Search the web: titles, URLs and snippets.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebSearch {
    query: String,
    /// Only these, with their subdomains.
    #[schemars(length(max = MAX_DOMAINS))]
    allowed_domains: Option<Vec<String>>,
    #[schemars(length(max = MAX_DOMAINS))]
    blocked_domains: Option<Vec<String>>,
    #[serde(default = "default_count")]
    #[schemars(range(min = 1, max = 20))]
    count: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WebSearchDetails {
    /// Best first.
    pub results: Vec<Hit>,
    /// Whether they are those of an earlier search.
    pub cached: bool,
}

#[derive(Debug)]
struct Search {
    query: Query,
    count: usize,
}

const fn default_count() -> u32 {
    8
}

impl Tool for WebSearch {
    const NAME: &'static str = "web_search";
    type Details = WebSearchDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }
}

impl BridgeTool for WebSearch {
    fn work(self) -> Result<Work, String> {
        let text = self.query.split_whitespace().collect::<Vec<_>>().join(" ");
        if !(1..=MAX_QUERY_CHARS).contains(&text.chars().count()) {
            return Err(format!("`query` takes 1 to {MAX_QUERY_CHARS} characters"));
        }
        let query = Query {
            text,
            allowed_domains: domains("allowed_domains", self.allowed_domains)?,
            blocked_domains: domains("blocked_domains", self.blocked_domains)?,
        };
        Ok(Work::Task(Arc::new(Search { query, count: self.count as usize })))
    }
}

#[async_trait]
impl Task for Search {
    async fn run(&self, scope: &Scope<'_>) -> ToolResult {
        let text = scope.agent.secrets.redactor().text(self.query.text.clone());
        match scope.bridge.web.search(scope.agent, &Query { text, ..self.query.clone() }).await {
            Ok(found) => self.show(found, scope.max_bytes),
            Err(error) => ToolResult::error(format!("The search failed. {error}")),
        }
    }
}

impl Search {
    fn show(&self, Found { mut hits, is_cached }: Found, max_bytes: usize) -> ToolResult {
        let (found, mut seen) = (hits.len(), HashSet::new());
        hits.retain(|hit| self.admits(&hit.url) && seen.insert(hit.url.clone()));
        hits.truncate(self.count);
        let (mut content, mut shown) = (String::new(), 0);
        for (number, Hit { title, url, snippet }) in (1..).zip(&hits) {
            let entry = format!("{}\n\n", format!("{number}. {title}\n{url}\n{snippet}").trim_end());
            if shown > 0 && content.len() + entry.len() + NOTES_BYTES > max_bytes {
                content += &text::cut_notice(&format!("{} more; narrow the search", hits.len() - shown));
                break;
            }
            (content, shown) = (content + &entry, number);
        }
        let mut content = match found {
            0 => "No results. Try fewer or other words.".to_owned(),
            _ if hits.is_empty() => format!("The domain filters left none of the {found} results."),
            _ => content.trim_end().to_owned(),
        };
        if is_cached {
            content += "\n[These are the results of an earlier, equal search.]";
        }
        let truncated = shown < hits.len();
        ToolResult {
            truncated,
            ..ToolResult::new(content, &WebSearchDetails { results: hits, cached: is_cached })
        }
    }

    fn admits(&self, url: &str) -> bool {
        let Some(host) = host_of(url) else { return false };
        let covers = |domain: &String| {
            host.strip_suffix(domain).is_some_and(|start| start.is_empty() || start.ends_with('.'))
        };
        let Query { allowed_domains, blocked_domains, .. } = &self.query;
        (allowed_domains.is_empty() || allowed_domains.iter().any(covers))
            && !blocked_domains.iter().any(covers)
    }
}

/// Takes a domain as models write it: also as a URL, or after `*.` or `www.`.
fn domains(parameter: &str, given: Option<Vec<String>>) -> Result<Vec<String>, String> {
    let parse = |given: &String| {
        let bare = given.trim().split_once("://").map_or(given.trim(), |(_, rest)| rest);
        let host = host_of(&format!("https://{}", bare.trim_start_matches(['*', '.'])));
        let host = host.filter(|host| Host::parse(host).is_some());
        host.map(|host| host.trim_start_matches("www.").to_owned()).ok_or_else(|| {
            format!("`{parameter}` takes domains such as example.com, not {:?}", text::preview(given, 80))
        })
    };
    given.iter().flatten().filter(|given| !given.trim().is_empty()).map(parse).collect()
}

fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_end_matches('.').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_covers_itself_and_what_is_below_it() {
        let list =
            |given: &[&str]| domains("list", Some(given.iter().map(|&domain| domain.to_owned()).collect()));
        let query = Query {
            text: String::new(),
            allowed_domains: list(&["https://www.A.test/docs", "*.bücher.test", " "]).unwrap(),
            blocked_domains: list(&["ads.a.test"]).unwrap(),
        };
        let search = Search { query, count: 1 };
        for host in ["a.test", "b.A.test.", "xn--bcher-kva.test"] {
            assert!(search.admits(&format!("https://{host}/")), "{host}");
        }
        for host in ["nota.test", "a.test.b.test", "a.test@b.test", "b.test/a.test", "x.ads.a.test."] {
            assert!(!search.admits(&format!("https://{host}/")), "{host}");
        }
        assert!(list(&["a.test OR b"]).unwrap_err().contains("takes domains"));
    }
}
