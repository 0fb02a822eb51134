use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool};

/// Write text to a file, replacing it or appending to it. Missing folders are made, and an existing file keeps its
/// mode and encoding.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileWrite {
    /// Absolute, or relative to the working directory.
    pub file_path: String,
    /// The whole text, up to 50 MB.
    pub content: String,
    /// Add to the end instead of replacing.
    #[serde(default)]
    pub append: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileWriteDetails {
    /// Absolute.
    pub path: String,
    pub outcome: WriteOutcome,
    pub bytes_written: u64,
    /// Of the whole file afterwards, in bytes.
    pub size: u64,
    /// `UTF-8`, unless the file had another encoding and kept it.
    pub encoding: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteOutcome {
    Created,
    Replaced,
    Appended,
    Unchanged,
}

impl Tool for FileWrite {
    const NAME: &'static str = "file_write";
    const OFFER: Offer = Offer::Core;
    const HAS_DIFF: bool = true;
    type Details = FileWriteDetails;

    fn risk(&self) -> Risk {
        Risk::Write
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.file_path.clone())]
    }
}
