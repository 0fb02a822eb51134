//! Which pages on other origins may call the API.

use std::time::Duration;

use axum::http::header::{CONTENT_DISPOSITION, RETRY_AFTER};
use axum::http::{HeaderName, HeaderValue};
use serde::Deserialize;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

const PREFLIGHT_LIFE: Duration = Duration::from_secs(10 * 60);

/// An entry of `cors_origins`: `*`, or an origin as browsers send it.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(String);

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = url::Url::parse(&text).ok().filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
        match url {
            _ if text == "*" => Ok(Self(text)),
            Some(url) if url.origin().is_tuple() => Ok(Self(url.origin().ascii_serialization())),
            // Such as an app's own scheme, which has no canonical form.
            Some(_) => Ok(Self(text.trim_end_matches('/').to_owned())),
            None => Err(format!("{text:?} is not an origin: write it like https://app.example.com")),
        }
    }
}

/// Keys travel in a header and never in a cookie, so allowing an origin gives its pages no access by itself.
pub fn layer(origins: Vec<Origin>) -> CorsLayer {
    let is_allowed = move |origin: &HeaderValue, _: &_| {
        origins.iter().any(|Origin(allowed)| allowed == "*" || allowed == origin)
    };
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_allowed))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            CONTENT_DISPOSITION,
            RETRY_AFTER,
            HeaderName::from_static("x-request-id"),
            HeaderName::from_static("mcp-session-id"),
        ])
        .max_age(PREFLIGHT_LIFE)
}
