use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool};

/// Ask a language server about source code: where a name is defined, its references, its type and documentation
/// (`hover`), a file's outline (`symbols`), or a file's errors and warnings (`diagnostics`). The server is chosen by
/// the file's extension, and sees files as they are on disk now.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lsp {
    pub action: Action,
    pub file_path: String,
    /// From 1. Needed for `definition`, `references` and `hover`.
    #[schemars(range(min = 1))]
    pub line: Option<u32>,
    /// From 1, in characters. Without it, the line's first name that the server knows is used.
    #[schemars(range(min = 1))]
    pub column: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Definition,
    References,
    Hover,
    Symbols,
    Diagnostics,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LspDetails {
    /// The program that answered.
    pub server: String,
    /// The folder that it takes for the project.
    pub root: String,
    /// The first 500.
    pub results: Vec<LspResult>,
    pub total: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LspResult {
    pub path: String,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
    /// The line's text, if the file can be read.
    pub source: Option<String>,
    /// A symbol's kind and name, a problem's severity and message, or the text of a hover.
    pub text: Option<String>,
}

impl Tool for Lsp {
    const NAME: &'static str = "lsp";
    const OFFER: Offer = Offer::OnDemand;
    type Details = LspDetails;

    /// Servers run a project's build scripts and plugins.
    fn risk(&self) -> Risk {
        Risk::Execute
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Path(self.file_path.clone())]
    }

    /// A server may have to start, and load a large project.
    fn deadline(&self) -> Duration {
        Duration::from_secs(150)
    }
}
