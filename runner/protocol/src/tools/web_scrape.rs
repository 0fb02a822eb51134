use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::web_page::{VISIT_DEADLINE, Visit};
use super::{Offer, Risk, Subject, Tool};

/// Open a page in Chromium and get the elements that match a CSS selector: their text, or one attribute.
/// A table comes as rows.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebScrape {
    pub url: String,
    /// A CSS selector.
    pub selector: String,
    /// Get this attribute, such as href, instead of the text.
    pub attribute: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WebScrapeDetails {
    #[serde(flatten)]
    pub visit: Visit,
    /// The text or the attribute of each match. A table is one string with a line for each row.
    pub matches: Vec<String>,
}

impl Tool for WebScrape {
    const NAME: &'static str = "web_scrape";
    const OFFER: Offer = Offer::Core;
    type Details = WebScrapeDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Url(self.url.clone())]
    }

    fn parallel(&self) -> bool {
        false
    }

    fn deadline(&self) -> Duration {
        VISIT_DEADLINE
    }
}
