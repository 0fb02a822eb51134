use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::web_page::{VISIT_DEADLINE, Visit};
use super::{Offer, Risk, Subject, Tool};

/// Open a page in Chromium and read it as Markdown, after its JavaScript has run. Controls show their CSS
/// selectors. The tab and its logins persist. It also opens localhost and file:// URLs, and saves downloads.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebBrowse {
    pub url: String,
    /// Also list every link.
    #[serde(default)]
    pub extract_links: bool,
    /// A CSS selector to wait for first.
    pub wait_for: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WebBrowseDetails {
    #[serde(flatten)]
    pub visit: Visit,
    /// The start of the visible content, as Markdown: at most 50,000 bytes.
    pub text: String,
    /// Empty unless `extract_links` was set.
    pub links: Vec<Link>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub text: String,
    /// Absolute.
    pub url: String,
}

impl Tool for WebBrowse {
    const NAME: &'static str = "web_browse";
    const OFFER: Offer = Offer::Core;
    type Details = WebBrowseDetails;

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
