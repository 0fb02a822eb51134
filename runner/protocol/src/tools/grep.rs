use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::search::{self, Coverage};
use super::{Risk, Subject, Tool};

/// Search in files, line by line, as ripgrep does.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    /// A regex.
    pub pattern: String,
    /// A file or folder; by default the working directory.
    pub path: Option<String>,
    /// Such as `*.{c,h}` or `!*.md`.
    pub glob: Option<String>,
    /// Such as `py` or `rust`.
    #[serde(rename = "type")]
    pub file_type: Option<String>,
    /// Lines around each match.
    #[serde(default)]
    #[schemars(range(max = 50))]
    pub context: u32,
    #[serde(default)]
    pub ignore_case: bool,
    /// Also search build folders and what .gitignore names.
    #[serde(default)]
    pub include_ignored: bool,
    #[serde(default)]
    pub mode: GrepMode,
    /// Results to skip.
    #[serde(default)]
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GrepMode {
    #[default]
    Content,
    Files,
    Count,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GrepDetails {
    /// Those that `content` shows.
    pub files: Vec<MatchingFile>,
    /// How many files match.
    pub total_files: usize,
    /// How many lines match. Null in mode `files`.
    pub total_lines: Option<usize>,
    pub files_searched: usize,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct MatchingFile {
    pub path: String,
    /// How many of its lines match. Null in mode `files`.
    pub count: Option<usize>,
    /// In mode `content`.
    pub lines: Vec<FoundLine>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FoundLine {
    /// From 1.
    pub number: u64,
    pub text: String,
    /// False for context.
    pub is_match: bool,
    /// Where `text` starts in the file, if it is only a part of a long line.
    pub byte_offset: Option<u64>,
}

impl Tool for Grep {
    const NAME: &'static str = "grep";
    type Details = GrepDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Tree(search::start(self.path.as_deref()).to_owned())]
    }
}
