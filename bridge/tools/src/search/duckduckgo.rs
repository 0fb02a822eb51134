//! Reading DuckDuckGo's page for browsers without JavaScript. It has no API for results.

use gangway_core::web::Hit;
use scraper::{ElementRef, Html, Selector};
use url::Url;

use super::Trouble;
use crate::service::{Facts, Reply};

pub(super) fn parse(reply: &Reply, facts: &Facts) -> Result<Vec<Hit>, Trouble> {
    let page = Html::parse_document(&reply.body);
    let has = |selector| !select(page.root_element(), selector).is_empty();
    if has("#challenge-form") || matches!(reply.status.as_u16(), 202 | 403 | 418 | 429) {
        return Err(Trouble::Blocked);
    }
    facts.check(reply.status)?;
    let hits: Vec<_> =
        select(page.root_element(), ".web-result:not(.result--ad)").into_iter().filter_map(hit).collect();
    if hits.is_empty() && !has(".no-results, .result--no-result, .no-results__message") {
        return Err(facts.not_understood().into());
    }
    Ok(hits)
}

fn hit(result: ElementRef) -> Option<Hit> {
    let link = *select(result, ".result__a").first()?;
    let snippet = select(result, ".result__snippet").first().map(|snippet| snippet.text().collect());
    Some(Hit {
        title: link.text().collect(),
        url: destination(link.attr("href")?)?,
        snippet: snippet.unwrap_or_default(),
    })
}

/// Unwraps a link that counts clicks. `None` for one that leads to an advert.
fn destination(link: &str) -> Option<String> {
    let is_own = |url: &Url, path| url.host_str() == Some("duckduckgo.com") && url.path() == path;
    let mut url = Url::parse("https://duckduckgo.com").ok()?.join(link).ok()?;
    if is_own(&url, "/l/") {
        url = Url::parse(&url.query_pairs().find(|(name, _)| name == "uddg")?.1).ok()?;
    }
    (!is_own(&url, "/y.js")).then(|| url.into())
}

fn select<'a>(within: ElementRef<'a>, selector: &str) -> Vec<ElementRef<'a>> {
    Selector::parse(selector).map(|selector| within.select(&selector).collect()).unwrap_or_default()
}
