//! The sessions of clients that open with `initialize`. Each belongs to one agent and one key.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use gangway_core::agent::AgentId;
use gangway_core::keys::KeyHash;
use gangway_core::ownership::Hold;
use parking_lot::Mutex;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{
    SessionId, SessionManager, StreamableHttpServerConfig, StreamableHttpService,
};
use tokio_util::sync::CancellationToken;

use super::server::{Scope, Server};
use crate::api::auth::Holder;
use crate::api::error::ApiError;
use crate::api::{Result, lapse};

/// Many clients never end their sessions, so at either limit the one that was used longest ago makes room.
const MAX_PER_AGENT: usize = 32;
const MAX_IN_ALL: usize = 4_096;

/// With no request and no open stream. Some clients cannot open a new session by themselves, so it is long.
const IDLE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Sessions {
    service: StreamableHttpService<Server, LocalSessionManager>,
    manager: Arc<LocalSessionManager>,
    open: Mutex<HashMap<SessionId, Session>>,
}

struct Session {
    owner: Owner,
    used_at: Instant,
    end: CancellationToken,
    /// Another bridge would not know the session.
    _hold: Option<Hold>,
}

#[derive(PartialEq)]
struct Owner {
    agent: AgentId,
    /// None for the admin.
    key: Option<KeyHash>,
}

impl Sessions {
    pub fn new(config: StreamableHttpServerConfig) -> Arc<Self> {
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(IDLE_LIFE);
        // Clients from before 2025-11-25 fail on the empty event that announces it.
        manager.session_config.sse_retry = None;
        let manager = Arc::new(manager);
        let service = StreamableHttpService::new(|| Ok(Server), manager.clone(), config.with_sse_retry(None));
        Arc::new(Self { service, manager, open: Mutex::default() })
    }

    pub async fn open(self: Arc<Self>, scope: Scope, initialize: Request<String>) -> Response {
        let response = self.service.handle(initialize).await.into_response();
        if let Some(id) = session_id(response.headers()) {
            let session = Session {
                owner: Owner::of(&scope),
                used_at: Instant::now(),
                end: scope.session_end.clone(),
                _hold: scope.bridge.records.ownership.hold_if_owned(&scope.agent),
            };
            self.admit(id.clone(), session);
            tokio::spawn(self.close_in_time(id, scope));
        }
        response
    }

    /// Another's session looks like none at all.
    pub async fn serve(&self, scope: Scope, mut request: Request<String>) -> Result<Response> {
        let end = session_id(request.headers()).and_then(|id| self.touch(&id, &Owner::of(&scope)));
        let end = end.ok_or_else(no_such_session)?;
        let is_last = request.method() == Method::DELETE;
        request.extensions_mut().insert(Scope { is_in_session: true, session_end: end.clone(), ..scope });
        let response = self.service.handle(request).await.into_response();
        if is_last && response.status().is_success() {
            end.cancel();
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        Ok(response)
    }

    fn touch(&self, id: &SessionId, owner: &Owner) -> Option<CancellationToken> {
        let mut open = self.open.lock();
        let session = open.get_mut(id).filter(|session| session.owner == *owner)?;
        session.used_at = Instant::now();
        Some(session.end.clone())
    }

    fn admit(&self, id: SessionId, session: Session) {
        let mut open = self.open.lock();
        let is_sibling = |other: &Session| other.owner.agent == session.owner.agent;
        let is_agent_full = open.values().filter(|other| is_sibling(other)).count() >= MAX_PER_AGENT;
        if is_agent_full || open.len() >= MAX_IN_ALL {
            let rivals = open.iter().filter(|(_, other)| !is_agent_full || is_sibling(other));
            let stalest = rivals.min_by_key(|(_, other)| other.used_at).map(|(id, _)| id.clone());
            if let Some(stalest) = stalest.and_then(|id| open.remove(&id)) {
                stalest.end.cancel();
            }
        }
        open.insert(id, session);
    }

    async fn close_in_time(self: Arc<Self>, id: SessionId, scope: Scope) {
        tokio::select! {
            () = scope.ended() => {}
            // The SDK closes idle sessions, and tells nobody.
            () = lapse(|| async { self.manager.has_session(&id).await.unwrap_or_default() }) => {}
        }
        self.open.lock().remove(&id);
        scope.session_end.cancel();
        if let Err(error) = self.manager.close_session(&id).await {
            tracing::warn!(%error, "cannot close an MCP session");
        }
    }
}

impl Owner {
    fn of(scope: &Scope) -> Self {
        let key = if let Holder::Agent { key, .. } = &scope.holder { Some(key.clone()) } else { None };
        Self { agent: scope.agent.clone(), key }
    }
}

pub fn no_such_session() -> ApiError {
    let message = "this MCP session has ended, or is not this key's: open another with `initialize`";
    ApiError::new(StatusCode::NOT_FOUND, "no_such_session", message)
}

fn session_id(headers: &HeaderMap) -> Option<SessionId> {
    Some(headers.get(HEADER_SESSION_ID)?.to_str().ok()?.into())
}
