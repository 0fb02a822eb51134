//! The tools that run in a sandbox: their arguments, risks and details.
//!
//! The comments on argument types are what models read, through the derived schemas.

pub mod file_edit;
pub mod file_list;
pub mod file_patch;
pub mod file_read;
pub mod file_write;
pub mod find_file;
pub mod git;
pub mod glob;
pub mod grep;
pub mod http_request;
pub mod lsp;
pub mod notebook_edit;
pub mod process;
pub mod repl;
pub mod search;
pub mod send_file;
pub mod terminal;
pub mod web_browse;
pub mod web_click_extract;
pub mod web_fetch;
pub mod web_page;
pub mod web_scrape;
pub mod web_screenshot;
pub mod web_snapshot;

use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

/// Lists every sandbox tool, in the order in which models see them, for a macro that builds a registry.
#[macro_export]
macro_rules! sandbox_tools {
    ($register:ident) => {
        [
            $register!($crate::tools::terminal::Terminal),
            $register!($crate::tools::file_read::FileRead),
            $register!($crate::tools::file_write::FileWrite),
            $register!($crate::tools::file_edit::FileEdit),
            $register!($crate::tools::file_patch::FilePatch),
            $register!($crate::tools::notebook_edit::NotebookEdit),
            $register!($crate::tools::file_list::FileList),
            $register!($crate::tools::glob::Glob),
            $register!($crate::tools::grep::Grep),
            $register!($crate::tools::find_file::FindFile),
            $register!($crate::tools::git::Git),
            $register!($crate::tools::web_browse::WebBrowse),
            $register!($crate::tools::web_scrape::WebScrape),
            $register!($crate::tools::web_screenshot::WebScreenshot),
            $register!($crate::tools::web_click_extract::WebClickExtract),
            $register!($crate::tools::http_request::HttpRequest),
            $register!($crate::tools::web_fetch::WebFetch),
            $register!($crate::tools::web_snapshot::WebSnapshot),
            $register!($crate::tools::send_file::SendFile),
            $register!($crate::tools::process::Process),
            $register!($crate::tools::repl::Repl),
            $register!($crate::tools::lsp::Lsp),
        ]
    };
}

/// A tool, as the type of its arguments.
pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;

    /// The outcome as fields, for programs.
    type Details: Serialize + JsonSchema;

    const OFFER: Offer = Offer::Listed;

    /// Whether the runner can say beforehand what a call would change.
    const HAS_DIFF: bool = false;

    fn risk(&self) -> Risk;

    /// What the call acts on, which is what rules are matched against.
    fn subjects(&self) -> Vec<Subject> {
        Vec::new()
    }

    /// Whether this call may run beside its neighbours in a round.
    fn parallel(&self) -> bool {
        self.risk() == Risk::Read
    }

    /// When the runner gives up on this call. A tool's own limits end it sooner, with a better result.
    fn deadline(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// Fits the schema of the arguments, which is also what they are checked against, to an agent's limits.
    fn fit_schema(_schema: &mut schemars::Schema, _limits: Limits) {}

    /// The details of a call that has no result from the runner, for a tool that can say so in fields.
    fn interrupted(_how: Interruption) -> Option<Self::Details> {
        None
    }
}

/// When a model has a tool in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    /// Even if its window is small.
    Core,
    Listed,
    /// It is only told the name, and goes through `tool_search` and `tool_call`.
    OnDemand,
}

/// What a call can do, at worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    Read,
    /// Changes files, or the agent's own records.
    Write,
    Execute,
    /// Acts on the world with the user's credentials.
    External,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// In bash.
    Script(String),
    /// In a language that rules cannot read, so it could run any command.
    Code(String),
    Path(String),
    /// A path, with what is in every file below it.
    Tree(String),
    Url(String),
    /// Such as `push origin main`, and the folders that it is done in.
    Action {
        words: String,
        folders: Vec<String>,
    },
}

impl Subject {
    pub fn text(&self) -> &str {
        let (Self::Script(text)
        | Self::Code(text)
        | Self::Path(text)
        | Self::Tree(text)
        | Self::Url(text)
        | Self::Action { words: text, .. }) = self;
        text
    }
}

/// The settings of an agent that show in tools' schemas.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_timeout_seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// Cancelled before it started.
    Cancelled,
    /// The sandbox went away, so the outcome is unknown.
    Lost,
}

/// Some models fill in every parameter, those that they do not need with blanks.
fn unless_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.filter(|text| !text.trim().is_empty()))
}

/// A default for serde, which only takes them from functions.
const fn yes() -> bool {
    true
}

/// See [`yes`].
const fn number<const N: u32>() -> u32 {
    N
}
