use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::web_page::{VISIT_DEADLINE, Visit};
use super::{Offer, Risk, Subject, Tool};

/// Outline a page in Chromium: its regions, headings, the start of each text, and every control with its state and
/// a ref, as in [e7 button "Send"]. Give that `ref` to an action of `web_click_extract`, without a `url`. A ref
/// lasts until its element goes or the page is loaded again. For whole texts and links' URLs use `web_browse`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebSnapshot {
    /// The page to open first. Leave it out for the current page.
    pub url: Option<String>,
    /// Characters of the outline to skip.
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WebSnapshotDetails {
    #[serde(flatten)]
    pub visit: Visit,
    /// The part of the outline that `content` shows.
    pub text: String,
    /// The `offset` of the next part.
    pub next_offset: Option<u32>,
}

impl Tool for WebSnapshot {
    const NAME: &'static str = "web_snapshot";
    const OFFER: Offer = Offer::OnDemand;
    type Details = WebSnapshotDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        self.url.clone().map(Subject::Url).into_iter().collect()
    }

    fn parallel(&self) -> bool {
        false
    }

    fn deadline(&self) -> Duration {
        VISIT_DEADLINE
    }
}
