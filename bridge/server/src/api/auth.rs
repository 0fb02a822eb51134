//! Who may use the API.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::error::ApiError;

/// Hashes, so that the time that a comparison takes says nothing about a key.
#[derive(Clone)]
pub struct AdminKeys(Arc<[[u8; 32]]>);

impl AdminKeys {
    pub fn new(keys: &[String]) -> Self {
        Self(keys.iter().map(|key| Sha256::digest(key).into()).collect())
    }
}

pub async fn require_key(State(keys): State<AdminKeys>, request: Request, next: Next) -> Response {
    let header =
        request.headers().get(AUTHORIZATION).and_then(|header| str::from_utf8(header.as_bytes()).ok());
    let given = header
        .and_then(|header| header.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let problem = match given {
        Some((_, key)) if keys.0.contains(&Sha256::digest(key.trim()).into()) => {
            return next.run(request).await;
        }
        Some(_) => "this key is not known",
        None => "send a key as `Authorization: Bearer KEY`",
    };
    let message = format!(
        "{problem}; the admin key is GANGWAY_API_KEY, or else in admin.key in the bridge's data folder"
    );
    ([(WWW_AUTHENTICATE, "Bearer")], ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message))
        .into_response()
}
