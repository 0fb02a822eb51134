use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool, number, yes};

/// List a folder, sorted, with each entry's type and size.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileList {
    /// Absolute, or relative to the working directory.
    pub directory_path: String,
    /// Include subfolders, shallow levels first.
    #[serde(default)]
    pub recursive: bool,
    /// The most entries to list.
    #[serde(default = "number::<200>")]
    #[schemars(range(min = 1, max = 5_000))]
    pub max_entries: u32,
    /// Include names that start with a dot.
    #[serde(default = "yes")]
    pub include_hidden: bool,
    /// Entries to skip, to continue a listing.
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileListDetails {
    /// Absolute.
    pub path: String,
    /// Up to `max_entries`, which can be more than `content` shows.
    pub entries: Vec<Entry>,
    /// The `offset` that lists on from the end of `entries`. Null if there are no more.
    pub next_offset: Option<usize>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Entry {
    /// The path from the listed folder. A control character, or a byte that is not UTF-8, is written as an escape.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: EntryKind,
    /// Of a file, in bytes.
    pub size: Option<u64>,
    /// Where a symbolic link points.
    pub target: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Directory,
    Symlink,
    Pipe,
    Socket,
    Device,
}

impl Tool for FileList {
    const NAME: &'static str = "file_list";
    const OFFER: Offer = Offer::Core;
    type Details = FileListDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.directory_path.clone())]
    }
}
