use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Subject, Tool, number};

const MAX_CHARS: u32 = 100_000;

/// Time to receive a page and to convert it, which for a PDF is the longer part.
pub const FETCH_DEADLINE: Duration = Duration::from_secs(75);

/// For a model to read a whole window. After that, the page itself is the result.
pub const ANSWER_PATIENCE: Duration = Duration::from_secs(180);

/// Time to try a reading service, and to start a sandbox.
const START_ALLOWANCE: Duration = Duration::from_secs(120);

/// Read an external URL without a browser: a page's main content as Markdown, or JSON, text or a PDF.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebFetch {
    pub url: String,
    /// A question: get its answer, from the whole page, instead of the page.
    pub prompt: Option<String>,
    /// Get HTML unconverted.
    #[serde(default)]
    pub raw: bool,
    #[serde(default = "number::<MAX_CHARS>")]
    #[schemars(range(min = 1, max = MAX_CHARS))]
    pub max_chars: u32,
    /// Characters to skip.
    #[serde(default)]
    pub offset: u32,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct WebFetchDetails {
    /// After any redirects.
    pub url: String,
    /// The HTTP status. Null if a reading service fetched the page.
    pub status: Option<u16>,
    pub title: String,
    /// The part of the page that `content` shows. Empty if it shows an answer.
    pub text: String,
    /// Of the whole page, once converted.
    pub total_chars: u32,
    /// The `offset` of what was not shown, or not read for the answer.
    pub next_offset: Option<u32>,
    /// The model's answer to `prompt`.
    pub answer: Option<String>,
    /// What the text was decoded from.
    pub encoding: Option<String>,
    /// Whether the page shows next to nothing until its scripts have run.
    pub needs_browser: bool,
    /// The file in the sandbox that holds a body that is not text.
    pub path: Option<String>,
}

impl WebFetch {
    /// `url`, with HTTPS if it names no scheme.
    pub fn full_url(&self) -> String {
        let url = self.url.trim();
        if self.has_scheme() { url.to_owned() } else { format!("https://{}", url.trim_start_matches("//")) }
    }

    pub fn has_scheme(&self) -> bool {
        self.url.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']))
    }
}

impl WebFetchDetails {
    /// The lines that open a result.
    pub fn heading(&self) -> String {
        super::web_page::heading(&self.url, self.status, &self.title).trim_end().to_owned()
    }
}

impl Tool for WebFetch {
    const NAME: &'static str = "web_fetch";
    type Details = WebFetchDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    /// Unless HTTPS is asked for, either scheme may be used, so rules must let both pass.
    fn subjects(&self) -> Vec<Subject> {
        let url = self.full_url();
        match url.split_once("://") {
            Some((scheme, rest)) if !self.has_scheme() || scheme.eq_ignore_ascii_case("http") => {
                ["https", "http"].map(|scheme| Subject::Url(format!("{scheme}://{rest}"))).into()
            }
            _ => vec![Subject::Url(url)],
        }
    }

    fn deadline(&self) -> Duration {
        START_ALLOWANCE + FETCH_DEADLINE + ANSWER_PATIENCE
    }
}
