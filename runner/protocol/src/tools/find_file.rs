use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::search::{self, Coverage};
use super::{Offer, Risk, Subject, Tool};

/// Find a file whose name you only roughly know: a fuzzy search of paths, best match first.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindFile {
    /// Letters of the path in their order, such as `usrctl` for `user_controller.rb`. Words may come in any order.
    pub query: String,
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
pub struct FindFileDetails {
    /// Those that `content` shows.
    pub matches: Vec<RankedFile>,
    pub total: usize,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RankedFile {
    pub path: String,
    /// Higher is better.
    pub score: u32,
    /// Which characters of `path` matched, counted in code points from 0.
    pub positions: Vec<u32>,
}

impl Tool for FindFile {
    const NAME: &'static str = "find_file";
    const OFFER: Offer = Offer::OnDemand;
    type Details = FindFileDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(search::start(self.path.as_deref()).to_owned())]
    }
}
