use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Tool};

/// Act on a page in Chromium, step by step, then read it. Each step waits for its target.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebClickExtract {
    /// The page to open first. Leave it out to carry on in the current page.
    pub url: Option<String>,
    pub actions: Vec<Action>,
    /// A CSS selector: read only its matches rather than the whole page.
    pub extract_after: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Action {
    #[serde(rename = "type")]
    pub kind: ActionKind,
    pub selector: Option<String>,
    pub text: Option<String>,
    pub value: Option<String>,
    pub ms: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    Click,
    Type,
    Select,
    Wait,
    Scroll,
    Press,
    Hover,
    Upload,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WebClickExtractDetails {
    pub url: String,
}

impl Tool for WebClickExtract {
    const NAME: &'static str = "web_click_extract";
    type Details = WebClickExtractDetails;

    fn risk(&self) -> Risk {
        Risk::Execute
    }

    fn parallel(&self) -> bool {
        false
    }
}
