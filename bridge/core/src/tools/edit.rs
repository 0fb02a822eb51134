//! Tools that only read and change the store.

use std::sync::Arc;

use async_trait::async_trait;
use gangway_protocol::tools::{Subject, Tool};
use serde::Serialize;

use super::{BridgeTool, Scope, Work};
use crate::Error;
use crate::message::ToolResult;
use crate::shelf::{Name, Shelf, Source};

/// Its changes are committed with its result, or not at all, so after a crash it can simply be done again.
#[async_trait]
pub(crate) trait Edit: std::fmt::Debug + Send + Sync {
    async fn apply(&self, shelf: &mut Shelf<'_>, scope: &Scope<'_>) -> Result<ToolResult, Error>;
}

impl<T: Tool + Edit> BridgeTool for T {
    fn work(self) -> Result<Work, String> {
        Ok(Work::Edit(Arc::new(self)))
    }
}

/// Rules match the action alone, so that "always" holds for the next name too.
pub(super) fn subjects(action: impl Serialize) -> Vec<Subject> {
    vec![Subject::Action { words: word(action), folders: Vec::new() }]
}

/// A parameter that only some actions need.
pub(super) fn needed<'a>(name: &str, given: &'a Option<String>) -> Result<&'a str, Error> {
    given.as_deref().ok_or_else(|| Error::Invalid(format!("this action needs `{name}`")))
}

/// Many models fill in every parameter, and leave empty those that they do not mean.
pub(super) fn filled(given: Option<&str>) -> Option<&str> {
    given.filter(|text| !text.trim().is_empty())
}

pub(super) fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.reduce(|list, line| list + "\n" + &line).unwrap_or_else(|| "There are none.".to_owned())
}

/// A skill's or a profile's line in a list.
pub(super) fn entry(name: &Name, source: Source, description: &str) -> String {
    format!("- {name} ({}): {description}", word(source))
}

/// A variant's name, as the API writes it.
pub(super) fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}
