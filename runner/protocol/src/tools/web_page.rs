//! What the browser tools have in common.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text;

/// Time to start the browser, wait for a slow server and a restless page, and read or picture it.
pub(super) const VISIT_DEADLINE: Duration = Duration::from_secs(120);

/// Where a call left the tab, and what happened on the way.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Visit {
    /// The final URL, after redirects and actions.
    pub url: String,
    /// The HTTP status. Null for a download, and for a page that did not come over HTTP.
    pub status: Option<u16>,
    pub title: String,
    /// False if the page was still fetching or changing when the wait for it ended.
    pub settled: bool,
    pub dialogs: Vec<Dialog>,
    pub downloads: Vec<Download>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Dialog {
    #[serde(rename = "type")]
    pub kind: DialogKind,
    pub message: String,
    pub accepted: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DialogKind {
    Alert,
    Confirm,
    Prompt,
    BeforeUnload,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Download {
    pub path: String,
    /// As the server gave it. Null for a file that the page saved by itself.
    pub media_type: Option<String>,
    /// In bytes.
    pub size: u64,
}

/// The lines that open every result.
pub fn heading(url: &str, status: Option<u16>, title: &str) -> String {
    let mut heading = format!("URL: {url}\n");
    if let Some(status) = status {
        heading += &format!("Status: {status}\n");
    }
    if !title.is_empty() {
        heading += &format!("Title: {title}\n");
    }
    heading
}

impl fmt::Display for Dialog {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, message, accepted } = self;
        let answer = if *accepted { "accepted" } else { "dismissed; `accept_dialogs` would accept it" };
        match kind {
            DialogKind::Alert => write!(formatter, "The alert {message:?} was {answer}."),
            DialogKind::Confirm => write!(formatter, "The confirm dialog {message:?} was {answer}."),
            DialogKind::Prompt => write!(formatter, "The prompt {message:?} was {answer}."),
            DialogKind::BeforeUnload => write!(formatter, "A warning about leaving the page was {answer}."),
        }
    }
}

impl fmt::Display for Download {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, size) = (&self.path, text::size(self.size));
        match &self.media_type {
            Some(media_type) => write!(formatter, "{path} ({media_type}, {size})"),
            None => write!(formatter, "{path} ({size})"),
        }
    }
}
