use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool};
use crate::patch::Patch;

/// Apply a unified diff that changes, creates, deletes or renames any number of files: all of it, or nothing. Hunks are
/// found by their text, so line numbers may be wrong or missing. Files keep their encodings and line endings.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FilePatch {
    /// For each file `--- a/path` and `+++ b/path`, with `/dev/null` on one side to create or delete it. Then hunks: a
    /// line `@@`, and lines that start with a space (context), `-` or `+`. Paths start at the working directory.
    #[schemars(with = "String")]
    pub patch: Patch,
    /// Only say whether it would apply.
    #[serde(default)]
    pub check: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FilePatchDetails {
    /// False with `check`.
    pub applied: bool,
    pub files: Vec<PatchedFile>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PatchedFile {
    /// Absolute.
    pub path: String,
    pub outcome: PatchOutcome,
    /// The path that it was renamed or copied from.
    pub from: Option<String>,
    pub lines_added: usize,
    pub lines_removed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PatchOutcome {
    Changed,
    Created,
    Deleted,
    Renamed,
    Copied,
}

impl Tool for FilePatch {
    const NAME: &'static str = "file_patch";
    const OFFER: Offer = Offer::OnDemand;
    const HAS_DIFF: bool = true;
    type Details = FilePatchDetails;

    fn risk(&self) -> Risk {
        if self.check { Risk::Read } else { Risk::Write }
    }

    fn subjects(&self) -> Vec<Subject> {
        self.patch.paths().into_iter().map(|path| Subject::Path(path.to_owned())).collect()
    }
}
