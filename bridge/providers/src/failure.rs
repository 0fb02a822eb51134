//! Why a request failed, and whether asking again can help.

use std::time::{Duration, SystemTime};

use gangway_core::model::ModelErrorKind as Kind;
use gangway_core::root_cause;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub kind: Kind,
    /// It may quote the server, and so the key.
    pub cause: String,
    pub status: Option<u16>,
    pub may_pass: bool,
    /// How long the server asked to be left alone.
    pub wait: Option<Duration>,
}

/// Most of these causes come as a plain 400 or 429, and only some vendors give them a code, so each is known
/// by the codes and phrases of all. The first that fits wins.
const SIGNS: &[(Kind, &[&str])] = &[
    (
        Kind::Quota,
        &[
            "insufficient_quota",
            "credit_balance",
            "credit balance",
            "spend_limit",
            "spending limit",
            "perday",
        ],
    ),
    (Kind::BadKey, &["api_key_invalid", "incorrect api key", "valid api key", "api key not valid"]),
    (
        Kind::ContextOverflow,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "prompt is too long",
            "exceed context limit",
            "input token count",
            "maximum prompt length",
            "maximum context length",
            "max context length",
            "context size has been exceeded",
        ],
    ),
    (
        Kind::ReasoningRejected,
        &["signature", "`thinking`", "encrypted_content", "encrypted content", "'reasoning' item", "'rs_"],
    ),
];

impl Failure {
    /// The connection or the stream broke, or went silent.
    pub fn broken(cause: impl Into<String>) -> Self {
        Self { kind: Kind::Unavailable, cause: cause.into(), status: None, may_pass: true, wait: None }
    }

    /// The answer is of no use, and would be the same again.
    pub fn unusable(cause: impl Into<String>) -> Self {
        Self { kind: Kind::Rejected, may_pass: false, ..Self::broken(cause) }
    }

    pub fn transport(error: reqwest::Error) -> Self {
        let what = if error.is_connect() { "cannot connect" } else { "the connection broke" };
        Self::broken(format!("{what} ({})", root_cause(&error.without_url())))
    }

    /// From an answer whose status is not a success.
    pub fn refused(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let body =
            serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).trim().into());
        let mut failure = Self::reported(Some(status.as_u16()), &body);
        failure.cause = match failure.cause.as_str() {
            "" => format!("HTTP {status}"),
            message => format!("HTTP {}: {message}", status.as_u16()),
        };
        failure.wait = wait_in_headers(headers).or(failure.wait);
        if let Some(should_retry) = header(headers, "x-should-retry").and_then(|text| text.parse().ok()) {
            failure.may_pass = should_retry && failure.kind != Kind::Quota;
        }
        failure
    }

    /// Finds an error in an event or a body that came with status 200.
    pub fn check(event: &Value) -> Result<(), Self> {
        let body = event.get(0).unwrap_or(event);
        let is_error = body["type"] == "error" || body["error"].is_object() || body["error"].is_string();
        if is_error { Err(Self::reported(None, body)) } else { Ok(()) }
    }

    /// For a request that held images: blames them if leaving them out may help.
    pub fn suspecting_images(self) -> Self {
        let cause = self.cause.to_lowercase();
        let names_images = cause.contains("image") || cause.contains("multimodal");
        // Local servers answer 500 when the model cannot see.
        let is_refusal =
            self.kind == Kind::Rejected || (self.kind, self.status) == (Kind::Unavailable, Some(500));
        if (names_images && is_refusal) || self.status == Some(413) {
            return Self { kind: Kind::ImageRejected, may_pass: false, ..self };
        }
        self
    }

    fn reported(status: Option<u16>, body: &Value) -> Self {
        // Gemini wraps its errors in a list, and some servers wrap them in nothing.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let status = status.or_else(|| implied_status(error));
        let mut cause = match error.as_str().or(error["message"].as_str()) {
            Some(message) => message.to_owned(),
            None => error.to_string(),
        };
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            cause = format!("{cause}: {upstream}");
        }
        let kind = classify(status, &error.to_string().to_lowercase());
        Self { kind, cause, status, may_pass: kind == Kind::Unavailable, wait: wait_in_details(error) }
    }
}

fn classify(status: Option<u16>, error: &str) -> Kind {
    let found = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| error.contains(sign)));
    match (status, found.map(|(kind, _)| *kind)) {
        (Some(402), _) | (_, Some(Kind::Quota)) => Kind::Quota,
        (Some(401 | 403), _) => Kind::BadKey,
        (Some(408 | 409 | 429), _) => Kind::Unavailable,
        (Some(413), _) => Kind::ContextOverflow,
        (_, Some(kind)) => kind,
        // llama.cpp reports this lasting mistake in its set-up as a 500.
        _ if error.contains("--jinja") => Kind::Rejected,
        (Some(500..) | None, _) => Kind::Unavailable,
        (Some(_), _) => Kind::Rejected,
    }
}

/// The status that an error inside a stream would have had on its own.
fn implied_status(error: &Value) -> Option<u16> {
    let number = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    number.filter(|code| (400..600).contains(code)).or_else(|| {
        [&error["code"], &error["type"]].into_iter().find_map(|name| match name.as_str()? {
            "authentication_error" | "permission_error" | "invalid_api_key" => Some(401),
            "billing_error" => Some(402),
            "rate_limit_error" | "rate_limit_exceeded" => Some(429),
            name if name.starts_with("invalid_") => Some(400),
            _ => None,
        })
    })
}

fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let milliseconds = header(headers, "retry-after-ms").and_then(seconds).map(|wait| wait / 1_000);
    milliseconds.or_else(|| {
        let text = header(headers, "retry-after")?;
        seconds(text).or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
    })
}

/// Gemini sends no header.
fn wait_in_details(error: &Value) -> Option<Duration> {
    let mut details = error["details"].as_array()?.iter();
    details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
