use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Tool};

/// Open a page in Chromium and read it as Markdown, after its JavaScript has run. The tab and its logins persist.
/// It can also open localhost and file:// URLs.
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
    pub url: String,
}

impl Tool for WebBrowse {
    const NAME: &'static str = "web_browse";
    type Details = WebBrowseDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn parallel(&self) -> bool {
        false
    }
}
