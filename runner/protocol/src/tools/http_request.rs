use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool, number, unless_blank};

/// Time to decode and save a body that came until the last moment.
const SAVE_ALLOWANCE: Duration = Duration::from_secs(15);

/// Make an HTTP request to an external URL and get the status, headers and body, whatever the status. It runs no
/// JavaScript. For localhost use curl in `terminal`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpRequest {
    /// With http:// or https://.
    pub url: String,
    #[serde(default)]
    pub method: Method,
    /// Names and values.
    pub headers: Option<BTreeMap<String, String>>,
    /// The text to send.
    pub body: Option<String>,
    /// A secret's name. It goes as a bearer token, or in place of {secret} in a header or the URL.
    #[serde(default, deserialize_with = "unless_blank")]
    #[schemars(with = "Option<String>", !default)]
    pub secret: Option<String>,
    /// Seconds for the whole exchange.
    #[serde(default = "number::<30>")]
    #[schemars(range(min = 1, max = 120))]
    pub timeout: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
    Put,
    Delete,
    Patch,
    Head,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct HttpRequestDetails {
    pub status: u16,
    /// After any redirects.
    pub url: String,
    /// By lower-case name. The values of a repeated header are on lines of their own.
    pub headers: BTreeMap<String, String>,
    /// A text body, which can be more than `content` shows. Past about 1 MB it is cut, and `size` is then larger.
    pub body: Option<String>,
    /// Of the body in bytes, once decompressed.
    pub size: u64,
    /// What a text body was decoded from.
    pub encoding: Option<&'static str>,
    /// The file in the sandbox that holds a binary body, or a text that is too long for `content`.
    pub path: Option<String>,
    /// Why this is only the start of the body.
    pub incomplete: Option<Incomplete>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Incomplete {
    TimedOut,
    TooLarge,
    /// The connection ended early, or the compressed data is damaged.
    Broken,
}

impl Tool for HttpRequest {
    const NAME: &'static str = "http_request";
    const OFFER: Offer = Offer::Core;
    type Details = HttpRequestDetails;

    fn risk(&self) -> Risk {
        match self.method {
            _ if self.secret.is_some() => Risk::External,
            Method::Get | Method::Head => Risk::Read,
            Method::Post | Method::Put | Method::Delete | Method::Patch => Risk::Execute,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        let secret = |name| Subject::Action { words: format!("secret {name}"), folders: Vec::new() };
        [Subject::Url(self.url.clone())].into_iter().chain(self.secret.as_ref().map(secret)).collect()
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(self.timeout.into()) + SAVE_ALLOWANCE
    }
}
