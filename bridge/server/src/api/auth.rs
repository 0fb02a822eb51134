//! Who may use the API.

use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, RawPathParams, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::keys::KeyHash;

use super::Result;
use super::error::ApiError;

/// The routes that name no agent and yet take an agent's key. Any other such route is the admin's.
const OPEN_TO_ALL_KEYS: [&str; 2] = ["/v1/agents", "/v1/tools"];

#[derive(Clone)]
pub struct Keys {
    bridge: Bridge,
    /// Hashes, so that the time that a comparison takes says nothing about a key.
    admin: Arc<[KeyHash]>,
}

/// Whose key a request came with. A handler can rely on an agent's key being for the agent in the path.
#[derive(Clone)]
pub enum Holder {
    Admin,
    Agent { id: AgentId, key: KeyHash },
}

/// A handler that takes this is for the admin alone.
pub struct Admin;

impl Keys {
    pub fn new(bridge: Bridge, admin_keys: &[String]) -> Self {
        Self { bridge, admin: admin_keys.iter().map(|key| KeyHash::of(key)).collect() }
    }

    async fn holder(&self, headers: &HeaderMap) -> Result<Holder> {
        let header = headers.get(AUTHORIZATION).and_then(|header| str::from_utf8(header.as_bytes()).ok());
        let given = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let key = KeyHash::of(
            given.ok_or_else(|| unauthorized("send a key as `Authorization: Bearer KEY`"))?.1.trim(),
        );
        if self.admin.contains(&key) {
            return Ok(Holder::Admin);
        }
        let agent = self
            .bridge
            .holder(&key)
            .await?
            .ok_or_else(|| unauthorized("this key is unknown, revoked or expired"))?;
        agent.check_active()?;
        Ok(Holder::Agent { id: agent.id, key })
    }
}

impl Holder {
    /// Resolves once the key no longer works, for requests that could otherwise go on for ever.
    pub async fn lapsed(self, bridge: Bridge) {
        let Self::Agent { key, .. } = self else { return std::future::pending().await };
        super::lapse(async || {
            bridge.holder(&key).await.is_ok_and(|agent| agent.is_some_and(|agent| !agent.settings.suspended))
        })
        .await;
    }
}

pub async fn require_key(
    State(keys): State<Keys>,
    route: MatchedPath,
    parameters: std::result::Result<RawPathParams, axum::extract::rejection::RawPathParamsRejection>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let holder = keys.holder(request.headers()).await?;
    if let Holder::Agent { id, .. } = &holder {
        let is_own =
            parameters.is_ok_and(|parameters| parameters.iter().any(|named| named == ("agent", id.as_str())));
        if !is_own && !OPEN_TO_ALL_KEYS.contains(&route.as_str()) {
            return Err(forbidden(format!("this key reaches only /v1/agents/{id}")));
        }
    }
    request.extensions_mut().insert(holder);
    Ok(next.run(request).await)
}

pub fn forbidden(message: impl ToString) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", message)
}

fn unauthorized(problem: &str) -> ApiError {
    let message = format!(
        "{problem}; the admin key is GANGWAY_API_KEY, or else in admin.key in the bridge's data folder"
    );
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message).with_header("www-authenticate", "Bearer")
}

impl<S: Sync> FromRequestParts<S> for Holder {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().cloned().ok_or_else(|| unauthorized("this route needs a key"))
    }
}

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match Holder::from_request_parts(parts, state).await? {
            Holder::Admin => Ok(Self),
            Holder::Agent { .. } => Err(forbidden("this takes the admin key")),
        }
    }
}

impl aide::OperationInput for Holder {}

impl aide::OperationInput for Admin {
    fn operation_input(_: &mut aide::generate::GenContext, operation: &mut aide::openapi::Operation) {
        operation.description = Some("This takes the admin key.".to_owned());
    }
}
