//! Lists, a page at a time. However a service pages, a model gives a `limit` and gets a `page` to go on from.

use std::fmt;
use std::ops::RangeInclusive;

use futures::{StreamExt, TryStreamExt};
use gangway_core::integrations::{Inbox, Whose};
use gangway_core::reply::{Part, Reply};
use http::HeaderMap;
use http::header::LINK;
use serde_json::{Map, Value, json};
use url::Url;

use super::call::{check_is_json, pick};
use super::exchange::{Exchange, Received};
use super::manifest::{Paging, Tool};
use super::template::{Scope, items_of};

pub const DEFAULT_LIMIT: usize = 20;
pub const MAX_LIMIT: usize = 500;
/// A service can give empty pages without end.
const MAX_PAGES: usize = 10;
/// Requests of `each` that run at once.
const AT_ONCE: usize = 5;
/// Room for the line on how to go on, beside its cursor.
const NOTICE_BYTES: usize = 200;

/// A place in a list. It names the size of the service's pages, since that decides what a page's number means.
#[derive(Clone)]
pub struct Place {
    size: usize,
    /// How many items of the service's page come before it.
    skip: usize,
    cursor: Option<String>,
}

/// One of the service's pages.
struct Page {
    reply: Value,
    items: Vec<Value>,
    next: Option<String>,
}

struct Listing<'a> {
    exchange: &'a Exchange<'a>,
    tool: &'a Tool,
    call: &'a Value,
    paging: &'a Paging,
    limit: usize,
    shown: Vec<Value>,
    /// How many more bytes of items fit.
    room: usize,
}

pub async fn list(exchange: &Exchange<'_>, tool: &Tool, call: &Value) -> Result<Reply, String> {
    let (none, limit) =
        (Paging::default(), call["limit"].as_u64().map_or(DEFAULT_LIMIT, |limit| limit as usize));
    let paging = exchange.service.manifest.paging_of(tool).unwrap_or(&none);
    let given = call["page"].as_str().and_then(Place::parse);
    let mut place = given.unwrap_or(Place { size: limit, skip: 0, cursor: None });
    place.size = place.size.clamp(*paging.sizes().start(), *paging.sizes().end());
    let room = exchange.order.max_bytes.saturating_sub(NOTICE_BYTES);
    let mut listing = Listing { exchange, tool, call, paging, limit, shown: Vec::new(), room };
    let next = listing.fill(place).await?.map(|place| place.to_string());
    let mut lines: Vec<_> = listing.shown.iter().map(Value::to_string).collect();
    lines.extend(match &next {
        Some(page) => {
            Some(format!("[There may be more: call again with the same arguments and page={page:?}]"))
        }
        None => lines.is_empty().then(|| "There are none.".to_owned()),
    });
    let structured = Some(json!({"items": listing.shown, "page": next}));
    Ok(Reply { parts: vec![Part::Text(lines.join("\n"))], structured, is_error: false })
}

impl Listing<'_> {
    /// Returns where to go on, unless the list has ended.
    async fn fill(&mut self, mut place: Place) -> Result<Option<Place>, String> {
        for _ in 0..MAX_PAGES {
            let page = match self.fetch(&place).await {
                // What has been found is worth more than the error, which the next call will meet.
                Err(_) if !self.shown.is_empty() => break,
                page => page?,
            };
            if let Some(skip) = self.take(&page, &place).await? {
                return Ok(Some(Place { skip, ..place }));
            }
            let Some(next) = page.next.filter(|next| Some(next) != place.cursor.as_ref()) else {
                return Ok(None);
            };
            place = Place { skip: 0, cursor: Some(next), ..place };
            if self.shown.len() >= self.limit {
                break;
            }
        }
        Ok(Some(place))
    }

    /// Shows a page's items, and returns the index of the first that there is no room for.
    async fn take(&mut self, page: &Page, place: &Place) -> Result<Option<usize>, String> {
        let Self { exchange, tool, call, .. } = *self;
        let scope = exchange.scope(call, &page.reply);
        let mut kept = Vec::new();
        for (index, item) in page.items.iter().enumerate().skip(place.skip) {
            if tool.keep.as_ref().map_or(Ok(true), |keep| keep.holds(scope.at(item)))? {
                kept.push((index, item));
            }
        }
        let (wanted, rest) = kept.split_at(kept.len().min(self.limit - self.shown.len()));
        let looks: Vec<_> =
            wanted.iter().map(|(index, item)| look_closer(exchange, tool, scope, (*index, item))).collect();
        let mut looks = futures::stream::iter(looks).buffered(AT_ONCE);
        let cursor_bytes =
            [&place.cursor, &page.next].into_iter().flatten().map(String::len).max().unwrap_or(0);
        while let Some((index, shown)) = looks.try_next().await? {
            // It was deleted after it was listed.
            if shown.is_null() {
                continue;
            }
            let bytes = shown.to_string().len() + 1;
            if bytes + cursor_bytes > self.room && !self.shown.is_empty() {
                return Ok(Some(index));
            }
            self.room = self.room.saturating_sub(bytes);
            self.shown.push(shown);
        }
        Ok(rest.first().map(|(index, _)| *index))
    }

    async fn fetch(&self, place: &Place) -> Result<Page, String> {
        let Self { exchange, tool, call, paging, .. } = *self;
        let (reply, headers) = if tool.inbox {
            (inbox(exchange).await?, HeaderMap::new())
        } else {
            let size = paging.size.clone().map(|name| (name, place.size.into()));
            let fields: Map<_, _> = size
                .into_iter()
                .chain(paging.cursor.clone().zip(place.cursor.clone().map(Value::from)))
                .collect();
            let Received { reply, answer } = exchange.send(tool, call, &fields).await?;
            check_is_json(exchange, &reply)?;
            (reply, answer.headers)
        };
        let scope = exchange.scope(call, &reply);
        let items =
            items_of(tool.items.as_ref().map_or(Ok(None), |items| items.fill(scope))?.unwrap_or_default());
        let next = match (&paging.next, &paging.last, items.last()) {
            (Some(next), ..) => next.text(scope)?,
            (_, Some(last), Some(item)) if items.len() >= place.size => last.text(scope.at(item))?,
            _ => paging.cursor.as_ref().filter(|_| paging.link).and_then(|name| next_in_link(&headers, name)),
        };
        Ok(Page { reply, items, next: next.filter(|next| !next.is_empty()) })
    }
}

/// The fields of an item, or of the reply to the request that is made for each.
async fn look_closer(
    exchange: &Exchange<'_>,
    tool: &Tool,
    scope: Scope<'_>,
    (index, item): (usize, &Value),
) -> Result<(usize, Value), String> {
    let Some(each) = &tool.each else { return Ok((index, pick(tool, scope.at(item))?)) };
    let mut call = scope.call.clone();
    call["item"] = item.clone();
    let closer = exchange.send(each, &call, &Map::new()).await?.reply;
    Ok((index, if closer.is_null() { closer } else { pick(tool, scope.at(&closer))? }))
}

async fn inbox(exchange: &Exchange<'_>) -> Result<Value, String> {
    let order = exchange.order;
    let inbox = Inbox {
        service: &exchange.service.name,
        agent: (order.whose == Whose::Own).then_some(&order.agent.id),
    };
    let entries =
        order.bridge.service_records().inbox(inbox).await.map_err(|error| format!("Not run: {error}."))?;
    Ok(entries.iter().filter_map(|entry| serde_json::from_str::<Value>(entry).ok()).collect())
}

/// Only this parameter is taken from the link, so a model cannot make a `page` of an address.
fn next_in_link(headers: &HeaderMap, name: &str) -> Option<String> {
    let links =
        headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok()).flat_map(|all| all.split('<'));
    let (target, _) = links
        .filter_map(|link| link.split_once('>'))
        .find(|(_, about)| about.replace('"', "").contains("rel=next"))?;
    let url = Url::parse("https://base.invalid").and_then(|base| base.join(target)).ok()?;
    url.query_pairs().find(|(given, _)| given == name).map(|(_, value)| value.into_owned())
}

impl Paging {
    /// How many items a page can have.
    pub fn sizes(&self) -> RangeInclusive<usize> {
        self.min.unwrap_or(1)..=self.max.unwrap_or(100)
    }
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        let [size, skip, cursor] = text.splitn(3, '.').collect::<Vec<_>>()[..] else { return None };
        let cursor = Some(cursor.to_owned()).filter(|cursor| !cursor.is_empty());
        Some(Self { size: size.parse().ok()?, skip: skip.parse().ok()?, cursor })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.size, self.skip, self.cursor.as_deref().unwrap_or_default())
    }
}
