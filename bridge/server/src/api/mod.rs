//! The HTTP API. Handlers only translate: the work is [`Bridge`]'s.

mod agents;
mod auth;
mod conversations;
mod error;
mod events;
mod extract;
mod files;
mod health;
mod list;
mod messages;
mod openapi;
mod sandbox;
mod tools;
mod turns;

use aide::axum::ApiRouter;
use axum::extract::Request;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::Response;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_sandbox::docker::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use tracing::Instrument;

use self::error::ApiError;

type Routes = ApiRouter<Bridge>;

type Result<T> = std::result::Result<T, ApiError>;

#[derive(Deserialize, JsonSchema)]
struct AgentPath {
    agent: AgentId,
}

pub fn router(bridge: Bridge, engine: Engine, admin_keys: &[String]) -> axum::Router {
    openapi::prepare();
    let guarded = ApiRouter::new()
        .merge(agents::routes())
        .merge(conversations::routes())
        .merge(messages::routes())
        .merge(turns::routes())
        .merge(events::routes())
        .merge(tools::routes())
        .merge(files::routes())
        .merge(sandbox::routes())
        .with_path_items(|path| path.security_requirement(openapi::BEARER))
        .route_layer(middleware::from_fn_with_state(auth::AdminKeys::new(admin_keys), auth::require_key));
    openapi::finish(guarded.merge(health::routes(engine)), &bridge.tools)
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .layer(middleware::from_fn(log_request))
        .with_state(bridge)
}

async fn no_such_route(uri: Uri) -> ApiError {
    ApiError::new(
        StatusCode::NOT_FOUND,
        "no_such_route",
        format!("there is no route {}: see /openapi.json", uri.path()),
    )
}

async fn no_such_method(method: Method, uri: Uri) -> ApiError {
    let message = format!("{} does not take {method}: see /openapi.json", uri.path());
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}

/// Neither headers nor the query are logged, since they can hold keys.
async fn log_request(request: Request, next: Next) -> Response {
    let span = tracing::info_span!("request", method = %request.method(), path = request.uri().path());
    let started = std::time::Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let (status, milliseconds) = (response.status().as_u16(), started.elapsed().as_secs_f64() * 1e3);
    tracing::debug!(parent: &span, status, milliseconds, "answered");
    response
}
