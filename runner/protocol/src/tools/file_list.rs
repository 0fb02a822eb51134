use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Tool, number, yes};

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
    pub path: String,
}

impl Tool for FileList {
    const NAME: &'static str = "file_list";
    type Details = FileListDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }
}
