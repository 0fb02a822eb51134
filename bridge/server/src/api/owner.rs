//! Telling which agent a request is about, so that the agent's owner answers it.

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::mcp::Callback;
use gangway_core::ownership::Duty;

use super::auth::Holder;
use super::extract::{Path, Query};
use super::{AgentPath, Result, links};
use crate::cluster::forward;

/// For routes that need a key, and after its check. Those that name no agent only read the store.
pub async fn by_path(State(bridge): State<Bridge>, request: Request, next: Next) -> Result<Response> {
    if !bridge.records.ownership.is_shared() {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let path = Path::<AgentPath>::from_request_parts(&mut parts, &()).await;
    answer(&bridge, path.ok().map(|path| Duty::Agent(path.0.agent)), Request::from_parts(parts, body), next)
        .await
}

/// For routes whose query stands in for a key. What names no agent truly is refused by its handler.
pub async fn by_token(
    State(bridge): State<Bridge>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    if !bridge.records.ownership.is_shared() {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let agent = agent_in_query(&bridge, route.as_str(), &mut parts).await;
    answer(&bridge, agent.map(Duty::Agent), Request::from_parts(parts, body), next).await
}

pub async fn answer(
    bridge: &Bridge,
    duty: Option<Duty>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let Some(duty) = duty else { return Ok(next.run(request).await) };
    if request.extensions().get().is_some_and(Holder::is_admin) {
        super::auth::vouch_for_admin(bridge, request.headers_mut());
    }
    Ok(forward::at_owner(bridge, &duty, request, |request| next.run(request)).await?)
}

async fn agent_in_query(bridge: &Bridge, route: &str, parts: &mut Parts) -> Option<AgentId> {
    let agent = if route == gangway_core::links::ROUTE {
        let Query(links::LinkQuery { token, .. }) = Query::from_request_parts(parts, &()).await.ok()?;
        bridge.open_link(&token).await.ok()?.0
    } else {
        let Query(callback) = Query::<Callback>::from_request_parts(parts, &()).await.ok()?;
        match route {
            gangway_core::mcp::CALLBACK_ROUTE => bridge.agent(&callback.agent_and_secret()?.0).await.ok()?,
            gangway_tools::integrations::CALLBACK_ROUTE => bridge.redeem(&callback.state).await.ok()?.0,
            _ => return None,
        }
    };
    Some(agent.id)
}
