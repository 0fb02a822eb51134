//! The parts of servers' answers that are used. Whatever else a server adds or leaves out does no harm.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use url::Url;

/// The names of the kinds of symbol, which the protocol numbers from 1.
const SYMBOL_KINDS: &str = "file module namespace package class method property field constructor enum interface \
    function variable constant string number boolean array object key null variant struct event operator parameter";

/// From 0, and in UTF-16 units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize)]
pub struct Position {
    pub line: u32,
    pub character: u32,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub struct Range {
    pub start: Position,
}

#[derive(Deserialize)]
pub struct Location {
    #[serde(alias = "targetUri")]
    pub uri: String,
    #[serde(alias = "targetSelectionRange")]
    pub range: Range,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

#[derive(Deserialize)]
pub struct Hover {
    pub contents: OneOrMany<Markup>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Markup {
    Plain(String),
    Marked { value: String },
}

/// Of a tree, or of a flat list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Symbol {
    pub name: String,
    kind: usize,
    selection_range: Option<Range>,
    location: Option<Location>,
    pub container_name: Option<String>,
    pub children: Option<Vec<Symbol>>,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Diagnostic {
    pub range: Range,
    pub severity: Option<u8>,
    pub message: String,
    pub source: Option<String>,
}

#[derive(Deserialize)]
pub struct DiagnosticReport {
    pub items: Vec<Diagnostic>,
}

impl<T> OneOrMany<T> {
    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::Many(many) => many,
            Self::One(one) => vec![one],
        }
    }
}

impl Hover {
    pub fn text(self) -> String {
        let parts = self
            .contents
            .into_vec()
            .into_iter()
            .map(|(Markup::Plain(value) | Markup::Marked { value })| value);
        parts.collect::<Vec<_>>().join("\n\n").trim().to_owned()
    }
}

impl Symbol {
    pub fn kind(&self) -> &'static str {
        SYMBOL_KINDS.split(' ').nth(self.kind.wrapping_sub(1)).unwrap_or("symbol")
    }

    pub fn start(&self) -> Position {
        let range = self.selection_range.or(self.location.as_ref().map(|location| location.range));
        range.map(|range| range.start).unwrap_or_default()
    }
}

impl Diagnostic {
    pub fn describe(&self) -> String {
        let severity = match self.severity {
            Some(2) => "warning",
            Some(3) => "note",
            Some(4) => "hint",
            _ => "error",
        };
        let source = self.source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
        format!("{severity}: {}{source}", self.message.trim())
    }
}

/// The path must be absolute.
pub fn uri_of(path: &Path) -> String {
    Url::from_file_path(path).map(String::from).unwrap_or_default()
}

/// Servers differ in what they escape, so it is paths that are compared.
pub fn path_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}
