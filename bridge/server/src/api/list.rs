//! Lists, a page at a time.

use gangway_core::settings::Within;
use gangway_core::store::Page;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::ApiError;

pub const DEFAULT_LIMIT: u32 = 100;

pub type Limit = Within<1, 1_000>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PageQuery<Key> {
    /// The `next` of the page before.
    pub after: Option<Key>,
    /// 100 unless given.
    pub limit: Option<Limit>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ListOf{T}")]
pub struct List<T, Key = String> {
    pub data: Vec<T>,
    /// What to pass as `after` for the next page, or null on the last.
    pub next: Option<Key>,
}

impl<Key: Clone> PageQuery<Key> {
    pub fn limit(&self) -> u32 {
        self.limit.map_or(DEFAULT_LIMIT, Within::get)
    }

    /// Asks for one item too many, which tells whether there is a next page.
    pub fn page(&self) -> Page<Key> {
        Page { after: self.after.clone(), limit: self.limit() + 1 }
    }

    /// Makes the reply from what [`Self::page`] found.
    pub fn list<T>(&self, mut data: Vec<T>, key: impl Fn(&T) -> Key) -> List<T, Key> {
        let has_more = data.len() > self.limit() as usize;
        data.truncate(self.limit() as usize);
        List { next: data.last().filter(|_| has_more).map(key), data }
    }
}

impl PageQuery<String> {
    /// For a short list that is at hand whole.
    pub fn part_of<T>(&self, mut all: Vec<T>, key: impl Fn(&T) -> String) -> Result<List<T>, ApiError> {
        if let Some(after) = &self.after {
            let gone = || ApiError::bad_request("after: that is no longer in the list, so start again");
            all.drain(..=all.iter().position(|item| key(item) == *after).ok_or_else(gone)?);
        }
        Ok(self.list(all, key))
    }
}

impl<T> List<T> {
    pub fn whole(data: Vec<T>) -> Self {
        Self { data, next: None }
    }
}
