use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Risk, Tool};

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
}

impl Tool for HttpRequest {
    const NAME: &'static str = "http_request";
    type Details = HttpRequestDetails;

    fn risk(&self) -> Risk {
        match self.method {
            Method::Get | Method::Head => Risk::Read,
            Method::Post | Method::Put | Method::Delete | Method::Patch => Risk::Execute,
        }
    }
}
