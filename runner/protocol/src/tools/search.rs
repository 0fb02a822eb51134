//! What `glob`, `grep` and `find_file` share.

use schemars::JsonSchema;
use serde::Serialize;

/// What a search looked at, and what it did not.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Coverage {
    /// The folder that the other paths start from. Absolute, with links resolved.
    pub path: String,
    pub skipped: Vec<Skipped>,
    /// The limit that ended the search early. There may then be more than it found.
    pub stopped_by: Option<SearchLimit>,
    /// The `offset` that continues. Null if there are no more.
    pub next_offset: Option<usize>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Skipped {
    pub reason: SkipReason,
    /// A folder counts as one.
    pub count: usize,
    /// The shallowest few. A folder ends in a slash.
    pub examples: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    Ignored,
    LinkedFolder,
    Binary,
    Special,
    Unreadable,
    LineTooLong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SearchLimit {
    Entries,
    Time,
}

/// The `path` of a search, which is the working directory unless it is given.
pub fn start(path: Option<&str>) -> &str {
    path.filter(|path| !path.is_empty()).unwrap_or(".")
}
