use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Subject, Tool};

/// Replace exact text in a file. All else stays as it is, including the encoding and line endings.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileEdit {
    pub file_path: String,
    /// As in the file, with its indentation and without line numbers. It must occur once.
    pub old_string: String,
    pub new_string: String,
    /// Replace every occurrence.
    #[serde(default)]
    pub replace_all: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileEditDetails {
    /// Absolute.
    pub path: String,
    pub replacements: usize,
    /// Where the first one starts, from 1.
    pub line: usize,
    /// The file's, before and after.
    pub encoding: &'static str,
}

impl Tool for FileEdit {
    const NAME: &'static str = "file_edit";
    const HAS_DIFF: bool = true;
    type Details = FileEditDetails;

    fn risk(&self) -> Risk {
        Risk::Write
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.file_path.clone())]
    }
}
