//! Each vendor's address, key and errors.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{CUSTOMER_KEY, KEY};

#[derive(Clone, Copy, PartialEq)]
pub enum Vendor {
    Anthropic,
    Openai,
    Gemini,
    Xai,
    /// A compatible server, such as llama.cpp.
    Local,
}

impl Vendor {
    pub const HOSTED: [Self; 4] = [Self::Anthropic, Self::Openai, Self::Gemini, Self::Xai];

    pub fn named(name: &str) -> Option<Self> {
        Self::HOSTED.into_iter().chain([Self::Local]).find(|vendor| vendor.name() == name)
    }

    pub fn name(self) -> &'static str {
        ["anthropic", "openai", "gemini", "xai", "local"][self as usize]
    }

    pub fn version(self) -> &'static str {
        if self == Self::Gemini { "v1beta/openai" } else { "v1" }
    }

    pub fn key(self) -> String {
        format!("{}-{KEY}", self.name())
    }

    pub fn given_key(self, headers: &HeaderMap) -> &str {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match self {
            Self::Anthropic if headers.contains_key("x-api-key") => header("x-api-key"),
            _ => header("authorization").strip_prefix("Bearer ").unwrap_or_default(),
        }
    }

    /// The refusal quotes the wrong key, as careless servers do.
    pub fn refuse_key(self, headers: &HeaderMap) -> Option<Response> {
        let given = self.given_key(headers);
        match self {
            _ if given == self.key() || given == CUSTOMER_KEY => None,
            Self::Local => None,
            Self::Anthropic => Some(self.error(401, &format!("invalid x-api-key {given}"))),
            Self::Openai => Some(self.error(401, &format!("Incorrect API key provided: {given}"))),
            Self::Gemini => Some(self.error(400, &format!("Please pass a valid API key, not {given}"))),
            Self::Xai => Some(self.error(400, &format!("Incorrect API key provided: {given}"))),
        }
    }

    pub fn overflow(self, tokens: u64, window: u64) -> String {
        match self {
            Self::Anthropic => format!("prompt is too long: {tokens} tokens > {window} maximum"),
            Self::Openai | Self::Local => format!("This model's maximum context length is {window} tokens"),
            Self::Gemini => {
                format!("The input token count ({tokens}) exceeds the maximum allowed ({window})")
            }
            Self::Xai => format!("This model's maximum prompt length is {window}"),
        }
    }

    pub fn error(self, status: u16, message: &str) -> Response {
        let (kind, google_status) = match status {
            401 => ("authentication_error", "UNAUTHENTICATED"),
            403 => ("permission_error", "PERMISSION_DENIED"),
            404 => ("not_found_error", "NOT_FOUND"),
            429 => ("rate_limit_error", "RESOURCE_EXHAUSTED"),
            500.. => ("api_error", "UNAVAILABLE"),
            _ => ("invalid_request_error", "INVALID_ARGUMENT"),
        };
        let body = match self {
            Self::Anthropic => json!({"type": "error", "error": {"type": kind, "message": message}}),
            Self::Openai | Self::Local => json!({"error": {"message": message, "type": kind, "code": null}}),
            Self::Xai => json!({"code": google_status.to_lowercase().replace('_', "-"), "error": message}),
            Self::Gemini => {
                let details =
                    [json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.001s"})];
                json!([{
                    "error": {"code": status, "message": message, "status": google_status, "details": details},
                }])
            }
        };
        let wait = (self != Self::Gemini).then_some([("retry-after-ms", "1")]);
        (StatusCode::from_u16(status).unwrap(), wait, Json(body)).into_response()
    }
}
