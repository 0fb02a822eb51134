use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool, number};

/// Read a file: text with line numbers, an image as a picture, a PDF as text by page, a notebook as cells. A long
/// file stops early and says how to continue.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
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

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct FileReadDetails {
    /// Absolute.
    pub path: String,
    pub kind: FileKind,
    /// Of the whole file, in bytes.
    pub size: u64,
    /// Up to `max_bytes`, which can be more than `content` shows. It has the file's own line endings, and no numbers.
    pub text: Option<String>,
    /// The arguments that read on from the end of `text`. Null at the end of the file.
    pub next: Option<ReadOn>,
    /// Such as `UTF-8`, `UTF-16LE` or `Shift_JIS`.
    pub encoding: Option<&'static str>,
    /// Whether the file starts with a byte order mark, which `text` leaves out.
    pub bom: bool,
    pub line_ending: Option<LineEnding>,
    /// Null for a very large file.
    pub total_lines: Option<u64>,
    pub total_pages: Option<u32>,
    /// What the first bytes of an image or another binary file show it to be.
    pub media_type: Option<&'static str>,
    /// Of an image before it was scaled, in pixels.
    pub width: Option<u32>,
    pub height: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    #[default]
    Text,
    Image,
    Pdf,
    Notebook,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineEnding {
    Lf,
    Crlf,
    Cr,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ReadOn {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub byte_offset: Option<u64>,
}

impl Tool for FileRead {
    const NAME: &'static str = "file_read";
    const OFFER: Offer = Offer::Core;
    type Details = FileReadDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.file_path.clone())]
    }
}
