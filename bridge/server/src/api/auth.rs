//! Who may use the API.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, MatchedPath, RawPathParams, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::keys::KeyHash;
use gangway_core::pending::{Access, Answerer};
use gangway_core::slots::Slots;
use http_body_util::BodyExt;
use tokio::sync::oneshot;

use super::error::ApiError;
use super::{Result, openai};
use crate::cluster::FromPeer;

/// The routes that name no agent and yet take an agent's key. Any other such route is the admin's.
const OPEN_TO_ALL_KEYS: &[&str] =
    &["/v1/agents", "/v1/key", "/v1/tools", openai::COMPLETIONS, openai::MODELS, openai::MODEL];

/// How many requests with a larger body, or one of unknown size, an agent's keys can have under way. Others wait.
const MAX_LARGE_BODIES: u32 = 4;

const SMALL_BODY_BYTES: u64 = 256_000;

#[derive(Clone)]
pub struct Keys {
    bridge: Bridge,
    /// Hashes, so that the time that a comparison takes says nothing about a key.
    admin: Arc<[KeyHash]>,
    /// It counts only from another bridge.
    vouched: KeyHash,
    large_bodies: Arc<Slots>,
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
        Self {
            vouched: KeyHash::of(&key_among_bridges(&bridge)),
            bridge,
            admin: admin_keys.iter().map(|key| KeyHash::of(key)).collect(),
            large_bodies: Arc::default(),
        }
    }

    async fn holder(&self, headers: &HeaderMap, is_from_peer: bool) -> Result<Holder> {
        let header = headers.get(AUTHORIZATION).and_then(|header| str::from_utf8(header.as_bytes()).ok());
        let given = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let key = KeyHash::of(
            given.ok_or_else(|| unauthorized("send a key as `Authorization: Bearer KEY`"))?.1.trim(),
        );
        if self.admin.contains(&key) || (is_from_peer && key == self.vouched) {
            return Ok(Holder::Admin);
        }
        Ok(Holder::Agent { id: agent_of(&self.bridge, &key).await?, key })
    }
}

impl Holder {
    pub fn is_admin(&self) -> bool {
        matches!(self, Self::Admin)
    }

    pub fn answerer(&self) -> Answerer {
        let is_admin = self.is_admin();
        Answerer { name: if is_admin { "admin" } else { "user" }.to_owned(), is_admin }
    }

    /// Holds an agent's key to the agent's permissions.
    pub async fn may(&self, bridge: &Bridge, access: Access<'_>) -> Result<()> {
        let Self::Agent { id, .. } = self else { return Ok(()) };
        Ok(bridge.authorize(&bridge.agent(id).await?, access).await?)
    }

    /// Resolves once the key no longer works, for requests that could otherwise go on for ever.
    pub async fn lapsed(self, bridge: Bridge) {
        let Self::Agent { key, .. } = self else { return std::future::pending().await };
        super::lapse(async || agent_of(&bridge, &key).await.is_ok()).await;
    }
}

pub async fn require_key(
    State(keys): State<Keys>,
    route: MatchedPath,
    parameters: std::result::Result<RawPathParams, axum::extract::rejection::RawPathParamsRejection>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let holder = keys.holder(request.headers(), request.extensions().get::<FromPeer>().is_some()).await?;
    request.extensions_mut().insert(holder.clone());
    let Holder::Agent { id, key } = holder else { return Ok(next.run(request).await) };
    let is_own =
        parameters.is_ok_and(|parameters| parameters.iter().any(|named| named == ("agent", id.as_str())));
    if !is_own && !OPEN_TO_ALL_KEYS.contains(&route.as_str()) {
        return Err(forbidden(format!("this key reaches only /v1/agents/{id}")));
    }
    let is_large = request.body().size_hint().upper().is_none_or(|bytes| bytes > SMALL_BODY_BYTES);
    let is_kept_whole = request.method() != Method::PUT || !route.as_str().ends_with("/files");
    let _slot =
        if is_large && is_kept_whole { keys.large_bodies.take(&id, MAX_LARGE_BODIES).await } else { None };
    run_if_key_outlasts_body(keys.bridge, key, request, next).await
}

/// A body can take as long as its sender likes, so the key is checked again at its end. If that fails, the handler
/// sees a body that broke off, and none acts on such a one.
async fn run_if_key_outlasts_body(
    bridge: Bridge,
    key: KeyHash,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (refuse, mut refusal) = oneshot::channel();
    let check = async move {
        let _ = refuse.send(agent_of(&bridge, &key).await.err()?);
        Some(Err(axum::Error::new("the key no longer works")))
    };
    let response = next.run(request.map(|body| Body::new(body.with_trailers(check)))).await;
    refusal.try_recv().map_or(Ok(response), Err)
}

/// Has the agent's owner take a request as the admin's, though each bridge may have admin keys of its own.
pub fn vouch_for_admin(bridge: &Bridge, headers: &mut HeaderMap) {
    if let Ok(key) = format!("Bearer {}", key_among_bridges(bridge)).try_into() {
        headers.insert(AUTHORIZATION, key);
    }
}

fn key_among_bridges(bridge: &Bridge) -> String {
    hex::encode(bridge.records.admin_among_bridges())
}

/// The agent that a key reaches at this moment.
async fn agent_of(bridge: &Bridge, key: &KeyHash) -> Result<AgentId> {
    let agent = bridge.holder(key).await?;
    let agent = agent.ok_or_else(|| unauthorized("this key is unknown, revoked or expired"))?;
    agent.check_active()?;
    Ok(agent.id)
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
