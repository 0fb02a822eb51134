use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::web_page::{VISIT_DEADLINE, Visit};
use super::{Offer, Risk, Subject, Tool, yes};

/// Open a page in Chromium, save a PNG of it, and see it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebScreenshot {
    pub url: String,
    /// The whole page rather than the first screen.
    #[serde(default = "yes")]
    pub full_page: bool,
    /// Where to save it, instead of under /root/screenshots/.
    pub output_path: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct WebScreenshotDetails {
    #[serde(flatten)]
    pub visit: Visit,
    /// The PNG file in the sandbox.
    pub path: String,
    /// Of the file, in pixels.
    pub width: u32,
    /// Of the file, in pixels.
    pub height: u32,
}

impl Tool for WebScreenshot {
    const NAME: &'static str = "web_screenshot";
    const OFFER: Offer = Offer::Core;
    type Details = WebScreenshotDetails;

    fn risk(&self) -> Risk {
        if self.output_path.is_some() { Risk::Write } else { Risk::Read }
    }

    fn subjects(&self) -> Vec<Subject> {
        [Subject::Url(self.url.clone())]
            .into_iter()
            .chain(self.output_path.clone().map(Subject::Path))
            .collect()
    }

    fn parallel(&self) -> bool {
        false
    }

    fn deadline(&self) -> Duration {
        VISIT_DEADLINE
    }
}
