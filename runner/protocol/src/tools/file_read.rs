use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Tool, number};

/// Read a file: text with line numbers, an image as a picture, a PDF as text by page, a notebook as cells. A long
/// file stops early and says how to continue.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileRead {
    /// Absolute, or relative to the working directory.
    pub file_path: String,
    /// The most bytes of text to read.
    #[serde(default = "number::<50_000>")]
    #[schemars(range(min = 1, max = 512_000))]
    pub max_bytes: u32,
    /// The first line to read, from 1.
    pub offset: Option<u64>,
    /// The most lines to read.
    #[serde(default = "number::<2_000>")]
    #[schemars(range(min = 1))]
    pub limit: u32,
    /// Start at this byte of the file instead, to page through a very long line.
    pub byte_offset: Option<u64>,
    /// For a PDF, such as "3" or "2-5".
    pub pages: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileReadDetails {
    pub path: String,
}

impl Tool for FileRead {
    const NAME: &'static str = "file_read";
    type Details = FileReadDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }
}
