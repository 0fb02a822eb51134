//! Reading a unified diff as git, `diff` and models write it.
//!
//! Bridge and runner both read it here, so the paths that rules are matched against are the ones that get changed.

mod header;
mod hunk;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Deserialize;

pub use self::hunk::{Hunk, Line, Sign};
use crate::text;

/// Each is held open until all can be saved.
const MAX_FILES: usize = 500;

/// The bridge reads a patch too, and each line costs memory.
const MAX_LINES: usize = 500_000;

const MAX_QUOTED_LINE_BYTES: usize = 100;

/// It has at least one section.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Patch {
    pub sections: Vec<Section>,
}

/// What a patch says about one file.
#[derive(Debug)]
pub struct Section {
    pub operation: Operation,
    /// Whether the file is to be executable, if the patch says.
    pub executable: Option<bool>,
    pub hunks: Vec<Hunk>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Operation {
    Change(String),
    Create(String),
    Delete(String),
    Rename { from: String, to: String },
    Copy { from: String, to: String },
}

impl Patch {
    /// All that it reads or writes.
    pub fn paths(&self) -> BTreeSet<&str> {
        self.sections.iter().flat_map(|section| section.operation.paths()).collect()
    }
}

impl Operation {
    /// The file's path before and after.
    pub fn paths(&self) -> [&str; 2] {
        match self {
            Self::Change(path) | Self::Create(path) | Self::Delete(path) => [path, path],
            Self::Rename { from, to } | Self::Copy { from, to } => [from, to],
        }
    }
}

impl TryFrom<String> for Patch {
    type Error = String;

    fn try_from(patch: String) -> Result<Self, String> {
        let mut reader = Reader::new(&patch)?;
        let mut sections: Vec<Section> = Vec::new();
        let mut place = Place::Introduction;
        while let Some(line) = reader.peek(0) {
            if reader.is_at_section() {
                if sections.len() == MAX_FILES {
                    return Err(format!(
                        "the patch has over {MAX_FILES} files. Use `git apply` in `terminal`"
                    ));
                }
                sections.push(header::read(&mut reader)?);
                place = Place::Diff;
            } else if line.starts_with("@@") {
                let section = sections.last_mut().ok_or_else(|| {
                    reader.problem(
                        "is a hunk of no file. Put the lines `--- a/path` and `+++ b/path` before it",
                    )
                })?;
                section.hunks.push(hunk::read(&mut reader)?);
                place = Place::Diff;
            } else if line.starts_with("Binary files ") || line == "GIT binary patch" {
                return Err(reader.problem("is about a binary file. Use `git apply` in `terminal`"));
            } else if line == "*** Begin Patch" || line == "***************" {
                return Err(reader.problem(NOT_UNIFIED));
            } else {
                if reader.is_at_signature() {
                    place = Place::Introduction;
                } else if is_fence(line) && place == Place::Diff {
                    place = Place::AfterFence;
                } else if place.takes_for_change(line) {
                    return Err(reader.problem("is a change outside any hunk. Put a line `@@` before it"));
                }
                reader.advance();
            }
        }
        check(&sections)?;
        Ok(Self { sections })
    }
}

/// Where a line stands that is neither in a header nor in a hunk.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// A reply's first words, or a commit message.
    Introduction,
    Diff,
    /// A reply's last words, unless the fence was a Markdown file's own and had lost its sign.
    AfterFence,
}

impl Place {
    /// Whether to skip this line might be to lose a change.
    fn takes_for_change(self, line: &str) -> bool {
        let is_list_item = line.strip_prefix("- ").is_some_and(|item| !item.starts_with(' '));
        line.starts_with(['+', '-']) && (self == Self::Diff || self == Self::AfterFence && !is_list_item)
    }
}

const NOT_UNIFIED: &str = "is not part of a unified diff. Write `--- a/path` and `+++ b/path` for each file, and `@@` before each hunk";

fn check(sections: &[Section]) -> Result<(), String> {
    if sections.is_empty() {
        return Err(
            "the patch names no file. Start each with the lines `--- a/path` and `+++ b/path`".to_owned()
        );
    }
    for section in sections {
        if let Section { operation: Operation::Change(path), executable: None, hunks } = section
            && hunks.is_empty()
        {
            return Err(format!("the patch has no hunk for {}", text::preview(path, MAX_QUOTED_LINE_BYTES)));
        }
    }
    Ok(())
}

fn is_fence(line: &str) -> bool {
    line.starts_with("```") || line.starts_with("~~~")
}

struct Reader<'a> {
    lines: Vec<&'a str>,
    next: usize,
}

impl<'a> Reader<'a> {
    fn new(patch: &'a str) -> Result<Self, String> {
        let patch = patch.trim_start_matches('\u{feff}');
        let ending = if patch.contains('\n') { '\n' } else { '\r' };
        let mut lines: Vec<_> = patch.split_terminator(ending).take(MAX_LINES + 1).collect();
        if lines.len() > MAX_LINES {
            return Err(format!("the patch has over {MAX_LINES} lines. Use `git apply` in `terminal`"));
        }
        // A CR after a header was added to the whole patch on its way. Any other belongs to a file.
        if lines.iter().find(|line| line.starts_with("+++ ")).is_some_and(|line| line.ends_with('\r')) {
            lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
        }
        Ok(Self { lines, next: 0 })
    }

    /// A line with any CR at its end.
    fn raw(&self, ahead: usize) -> Option<&'a str> {
        self.lines.get(self.next + ahead).copied()
    }

    fn peek(&self, ahead: usize) -> Option<&'a str> {
        self.raw(ahead).map(|line| line.trim_end_matches('\r'))
    }

    fn advance(&mut self) {
        self.next += 1;
    }

    /// Of the next line, from 1.
    fn number(&self) -> usize {
        self.next + 1
    }

    /// What follows `---` and `+++`, if those lines are next.
    fn names(&self) -> Option<(&'a str, &'a str)> {
        Some((self.peek(0)?.strip_prefix("--- ")?, self.peek(1)?.strip_prefix("+++ ")?))
    }

    fn is_at_section(&self) -> bool {
        self.names().is_some() || self.peek(0).is_some_and(|line| line.starts_with(header::GIT))
    }

    /// `git format-patch` ends a mail with `-- ` and its version.
    fn is_at_signature(&self) -> bool {
        self.peek(0).is_some_and(|line| line.trim_end() == "--")
            && self.peek(1).is_some_and(|line| line.starts_with(|first: char| first.is_ascii_digit()))
    }

    /// A clause on what is wrong with the next line.
    fn problem(&self, problem: &str) -> String {
        let line = text::preview(self.peek(0).unwrap_or_default(), MAX_QUOTED_LINE_BYTES);
        format!("line {} of the patch, `{line}`, {problem}", self.number())
    }
}
