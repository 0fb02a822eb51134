use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::web_page::{VISIT_DEADLINE, Visit};
use super::{Offer, Risk, Subject, Tool};

const MAX_ACTIONS: usize = 50;

const DEFAULT_MS: u32 = 10_000;

const MAX_MS: u32 = 60_000;

/// Time for one step's input, and for the page to react to it.
const STEP_ALLOWANCE: Duration = Duration::from_secs(5);

const MAX_DEADLINE: Duration = Duration::from_secs(600);

/// Act on a page in Chromium, step by step, then read it. Each step waits for its target.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebClickExtract {
    /// The page to open first. Leave it out to carry on in the current page.
    pub url: Option<String>,
    #[schemars(length(max = MAX_ACTIONS))]
    pub actions: Vec<Action>,
    /// A CSS selector: read only its matches rather than the whole page.
    pub extract_after: Option<String>,
    /// Accept confirm and prompt dialogs rather than dismiss them.
    #[serde(default)]
    pub accept_dialogs: bool,
    /// The answer to a prompt dialog.
    pub prompt_text: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Action {
    #[serde(rename = "type")]
    pub kind: ActionKind,
    /// The target, as a CSS selector. Frames and shadow roots are searched too.
    pub selector: Option<String>,
    /// Or its ref from `web_snapshot`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// type: the field's new text. press: a key, such as Enter or Control+a. click, hover, wait: text that the
    /// target shows.
    pub text: Option<String>,
    /// select: an option's value or label. upload: a file's path. scroll: up, down, top, bottom or pixels.
    pub value: Option<String>,
    /// Milliseconds to wait for the target (10000), or to pause in a wait that has none.
    #[schemars(range(max = MAX_MS))]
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
    #[serde(flatten)]
    pub visit: Visit,
    /// The step that failed, counted from 1. Those before it were done, and those after it were not tried.
    pub failed_step: Option<usize>,
    /// The start of what was read, at most 50,000 bytes: the page as Markdown, or the matches.
    pub text: String,
    /// The text of each match of `extract_after`.
    pub matches: Vec<String>,
}

impl Action {
    /// How long this step pauses, or waits for its target.
    pub fn patience(&self) -> Duration {
        Duration::from_millis(self.ms.unwrap_or(DEFAULT_MS).min(MAX_MS).into())
    }
}

impl Tool for WebClickExtract {
    const NAME: &'static str = "web_click_extract";
    const OFFER: Offer = Offer::Core;
    type Details = WebClickExtractDetails;

    fn risk(&self) -> Risk {
        Risk::Execute
    }

    fn subjects(&self) -> Vec<Subject> {
        let uploads = self.actions.iter().filter(|action| action.kind == ActionKind::Upload);
        let files = uploads
            .filter_map(|action| action.value.clone().or_else(|| action.text.clone()))
            .map(Subject::Path);
        self.url.clone().map(Subject::Url).into_iter().chain(files).collect()
    }

    fn parallel(&self) -> bool {
        false
    }

    fn deadline(&self) -> Duration {
        let steps: Duration = self.actions.iter().map(|action| action.patience() + STEP_ALLOWANCE).sum();
        (VISIT_DEADLINE + steps).min(MAX_DEADLINE)
    }
}
