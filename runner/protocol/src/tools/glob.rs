use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::search::{self, Coverage};
use super::{Risk, Subject, Tool};

/// Find files by name, newest first.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    /// Such as `src/**/*.{ts,tsx}`. Without a slash it matches at any depth.
    pub pattern: String,
    /// A folder; by default the working directory.
    pub path: Option<String>,
    /// Also search build folders and what .gitignore names.
    #[serde(default)]
    pub include_ignored: bool,
    /// Results to skip.
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GlobDetails {
    /// Those that `content` shows. A folder ends in a slash.
    pub files: Vec<String>,
    pub total: usize,
    #[serde(flatten)]
    pub coverage: Coverage,
}

impl Glob {
    /// Where the search starts, and the pattern from there. Folders that the pattern names outright belong to the
    /// former, so that rules see them.
    pub fn folder_and_pattern(&self) -> (String, String) {
        let (path, pattern) = (search::start(self.path.as_deref()), self.pattern.as_str());
        let plain =
            pattern.trim_end_matches('/').split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let Some(slash) = plain.rfind('/') else { return (path.to_owned(), pattern.to_owned()) };
        let (folders, rest) = pattern.split_at(slash + 1);
        let base = if folders.starts_with("~/") { "" } else { path };
        (Path::new(base).join(folders).display().to_string(), format!("/{rest}"))
    }
}

impl Tool for Glob {
    const NAME: &'static str = "glob";
    type Details = GlobDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.folder_and_pattern().0)]
    }
}
