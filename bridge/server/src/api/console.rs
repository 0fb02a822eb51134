//! The web console: the files of `bridge/server/console`, embedded. They hold no data, and so need no key.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use gangway_core::Bridge;
use sha2::{Digest, Sha256};

/// Each file's path from the crate's folder, and its bytes.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/console_files.rs"));

const PAGE: &str = "console/index.html";

/// Only these files run, and only the bridge is spoken to. With Trusted Types required and no policy allowed, no
/// string can become markup. `data:` is for the pictures in results.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    // A browser asks each time, so that an upgrade never mixes old files with new.
    (CACHE_CONTROL, "no-cache"),
];

pub fn routes() -> Router<Bridge> {
    FILES.iter().fold(Router::new(), |router, &(path, bytes)| {
        let tag = format!("\"{}\"", hex::encode(Sha256::digest(bytes)));
        let route = if path == PAGE { "/".to_owned() } else { format!("/{path}") };
        router.route(&route, get(async move |request: HeaderMap| serve(path, bytes, &tag, &request)))
    })
}

fn serve(path: &str, bytes: &'static [u8], tag: &str, request: &HeaderMap) -> Response {
    // A proxy that compresses puts `W/` before the tag.
    let known = request.get(IF_NONE_MATCH).and_then(|known| known.to_str().ok());
    if known.is_some_and(|known| known.contains(tag)) {
        return (StatusCode::NOT_MODIFIED, HEADERS, [(ETAG, tag)]).into_response();
    }
    let media_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    (HEADERS, [(ETAG, tag), (CONTENT_TYPE, media_type)], bytes).into_response()
}
