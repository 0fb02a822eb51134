use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Tool};

/// Write text to a file, replacing it or appending to it. Missing folders are made.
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
    pub path: String,
}

impl Tool for FileWrite {
    const NAME: &'static str = "file_write";
    type Details = FileWriteDetails;

    fn risk(&self) -> Risk {
        Risk::Write
    }
}
