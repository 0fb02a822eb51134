//! The `Idempotency-Key` header, on every POST that names an agent.

use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use gangway_core::idempotency::{Claim, Seed};
use gangway_core::{Bridge, Error};
use tracing::Instrument;

use super::auth::Holder;
use super::error::ApiError;
use super::extract::{LARGE_BODY_BYTES, Path, read_body};
use super::{AgentPath, Result};

const HEADER: &str = "idempotency-key";

const MAX_KEY_BYTES: usize = 256;

/// The seed of the request's idempotency key, if it has one. A handler that takes this finds its earlier work by
/// itself. Any other handler's answer is stored and repeated.
pub struct Repeatable(pub Option<Seed>);

/// Offers the seed to the handler, which takes it or leaves it.
#[derive(Clone)]
struct Offer(std::sync::Arc<std::sync::OnceLock<()>>, Seed);

pub async fn honour_key(
    State(bridge): State<Bridge>,
    holder: Holder,
    request: Request,
    next: Next,
) -> Result<Response> {
    let key = if request.method() == Method::POST { key_in(request.headers())? } else { None };
    let Some(key) = key else { return Ok(next.run(request).await) };
    let (mut parts, body) = request.into_parts();
    let Path(AgentPath { agent }) = Path::from_request_parts(&mut parts, &()).await?;
    let body = Bytes::from(read_body(body, LARGE_BODY_BYTES).await?);
    // An agent's key must not be able to fetch what the admin was answered.
    let asker: &[u8] = if matches!(holder, Holder::Admin) { b"admin" } else { b"agent" };
    let identity = [asker, parts.uri.query().unwrap_or_default().as_bytes(), &body];
    let claim = bridge.claim(&agent, parts.uri.path(), &key, &identity).await?;
    if let Some(outcome) = claim.outcome() {
        return Ok(([(CONTENT_TYPE, "application/json")], outcome).into_response());
    }
    // The claim must last as long as the work, and that goes on if the client hangs up.
    let answering = answer(claim, Request::from_parts(parts, body.into()), next);
    tokio::spawn(answering.in_current_span()).await.map_err(Error::from)?
}

pub fn key_in(headers: &HeaderMap) -> Result<Option<Vec<u8>>> {
    match headers.get(HEADER) {
        Some(key) if !(1..=MAX_KEY_BYTES).contains(&key.len()) => {
            Err(ApiError::bad_request(format!("Idempotency-Key: use 1 to {MAX_KEY_BYTES} bytes")))
        }
        key => Ok(key.map(|key| key.as_bytes().to_vec())),
    }
}

async fn answer(claim: Claim, mut request: Request, next: Next) -> Result<Response> {
    let offer = Offer(Default::default(), claim.seed());
    request.extensions_mut().insert(offer.clone());
    let response = next.run(request).await;
    if response.status().is_client_error() {
        claim.release().await?;
    } else if response.status() == StatusCode::OK && offer.0.get().is_none() {
        let (parts, body) = response.into_parts();
        let outcome = read_body(body, LARGE_BODY_BYTES).await?;
        claim.remember(&outcome).await?;
        return Ok(Response::from_parts(parts, Body::from(outcome)));
    }
    Ok(response)
}

impl<S: Sync> FromRequestParts<S> for Repeatable {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(parts.extensions.remove().map(|Offer(taken, seed)| {
            taken.get_or_init(|| ());
            seed
        })))
    }
}

impl aide::OperationInput for Repeatable {}
