//! The programs that tools run, which an operator can place elsewhere.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Paths in the sandbox. A program that is not here is looked up on the image's `PATH`.
pub type Programs = BTreeMap<Program, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Chromium,
    Git,
    Node,
    Pdfinfo,
    Pdftotext,
    Pwsh,
    Python,
}

/// A language server that speaks on its standard streams.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LanguageServer {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Of the files that it serves, such as `py`.
    pub extensions: Vec<String>,
    /// As the server knows the language. By default, the file's extension.
    pub language_id: Option<String>,
    /// The command that installs it, for a model that finds it missing.
    pub install: Option<String>,
}

impl Program {
    pub fn usual_name(self) -> &'static str {
        match self {
            Self::Chromium => "chromium-headless-shell",
            Self::Git => "git",
            Self::Node => "node",
            Self::Pdfinfo => "pdfinfo",
            Self::Pdftotext => "pdftotext",
            Self::Pwsh => "pwsh",
            Self::Python => "python3",
        }
    }

    /// How to get it on Debian.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Chromium => "run `apt-get update && apt-get install chromium-headless-shell`",
            Self::Git => "run `apt-get update && apt-get install git`",
            Self::Node => "run `apt-get update && apt-get install nodejs`",
            Self::Pdfinfo | Self::Pdftotext => "run `apt-get update && apt-get install poppler-utils`",
            Self::Pwsh => "install PowerShell from Microsoft's packages or from conda-forge",
            Self::Python => "run `apt-get update && apt-get install python3`",
        }
    }
}
