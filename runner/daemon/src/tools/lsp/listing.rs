//! A server's findings as lines for a model, each with the source that it points at.

use std::path::{Path, PathBuf};

use gangway_protocol::text;
use gangway_protocol::tools::lsp::{Action, LspResult};

use super::place;
use crate::file::name;
use crate::language_server::disk;
use crate::language_server::messages::Position;

/// More than fit in a result, and each may cost reading a file.
pub const MAX_RESULTS: usize = 500;

const MAX_SOURCE_CHARACTERS: usize = 200;

/// Of one message, which for a type error can run to pages.
const MAX_TEXT_BYTES: usize = 2_000;

const MAX_HOVER_BYTES: usize = 100_000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// Or a URI, for what is not a file.
    pub path: PathBuf,
    pub position: Position,
    pub text: Option<String>,
}

/// Reads the files, so it blocks.
pub fn resolve(findings: Vec<Finding>, action: Action) -> Vec<LspResult> {
    let max_text_bytes = if action == Action::Hover { MAX_HOVER_BYTES } else { MAX_TEXT_BYTES };
    let mut results = Vec::new();
    for of_file in findings[..findings.len().min(MAX_RESULTS)].chunk_by(|one, next| one.path == next.path) {
        let file = disk::read_source(&of_file[0].path).unwrap_or_default();
        results.extend(of_file.iter().map(|Finding { path, position, text }| {
            let line = file.lines().nth(position.line as usize);
            let column =
                line.map_or(position.character.saturating_add(1), |line| place::column_of(*position, line));
            LspResult {
                path: name::show(path),
                line: position.line.saturating_add(1),
                column,
                source: line.map(|line| excerpt(line, column)),
                text: text.as_ref().map(|text| text::preview(text, max_text_bytes)),
            }
        }));
    }
    results
}

/// Paths below `folder` are shown from there.
pub fn show(result: &LspResult, action: Action, folder: &Path) -> String {
    let LspResult { path, line, column, .. } = result;
    let path = Path::new(path).strip_prefix(folder).unwrap_or(Path::new(path)).display();
    let (source, text) =
        (result.source.as_deref().unwrap_or_default(), result.text.as_deref().unwrap_or_default());
    match action {
        Action::Definition | Action::References => format!("{path}:{line}:{column}: {source}"),
        Action::Hover => text.to_owned(),
        Action::Symbols => format!("{line}:{column} {text}: {source}"),
        Action::Diagnostics => format!("{path}:{line}:{column}: {text}\n    {source}").trim_end().to_owned(),
    }
}

/// The line, or of a long one the part around the column.
fn excerpt(line: &str, column: u32) -> String {
    let is_long = line.chars().nth(MAX_SOURCE_CHARACTERS).is_some();
    let skipped = if is_long { (column as usize).saturating_sub(MAX_SOURCE_CHARACTERS / 2) } else { 0 };
    let mut rest = line.chars().skip(skipped);
    let part: String = rest.by_ref().take(MAX_SOURCE_CHARACTERS).collect();
    [if skipped > 0 { "…" } else { "" }, part.trim(), if rest.next().is_some() { "…" } else { "" }].concat()
}
