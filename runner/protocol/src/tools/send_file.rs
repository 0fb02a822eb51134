use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Subject, Tool};

/// Hand a file to the user, as it is now. They cannot see your computer, so send whatever they asked you to make.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendFile {
    /// One file of up to 100 MB. Pack a folder in an archive first.
    pub file_path: String,
    /// A line to show with it.
    pub caption: Option<String>,
}

/// A file that was handed to the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SentFile {
    pub name: String,
    /// Where in the sandbox a copy is kept, which later changes to the file do not touch.
    pub path: String,
    pub size: u64,
    pub caption: Option<String>,
}

impl SentFile {
    pub const MAX_BYTES: u64 = 100_000_000;
    pub const MAX_CAPTION_BYTES: usize = 1_000;
}

impl Tool for SendFile {
    const NAME: &'static str = "send_file";
    type Details = SentFile;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.file_path.clone())]
    }

    /// So that files arrive in the order given.
    fn parallel(&self) -> bool {
        false
    }
}
