//! The HTTP API. Handlers only translate: the work is [`Bridge`]'s.

mod agents;
mod auth;
mod channels;
mod console;
mod conversations;
mod cors;
mod error;
mod events;
mod extract;
mod files;
mod health;
mod idempotency;
mod integrations;
mod keep_alive;
mod keys;
mod links;
mod list;
mod mcp;
mod mcp_servers;
mod messages;
mod models;
mod observe;
mod openai;
mod openapi;
mod owner;
mod pending;
mod sandbox;
mod secrets;
mod shelf;
mod shell;
mod tools;
mod turns;
mod usage;
mod webhook;

use std::time::Duration;

use aide::axum::ApiRouter;
use axum::http::{Method, StatusCode, Uri};
use axum::{Extension, middleware};
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_tools::integrations::Catalog;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::cors::Origin;
use self::error::ApiError;
pub use self::health::Essentials;
pub use self::openai::OpenaiConfig;
use crate::prometheus::Metrics;

/// How long a stream can outlive the key or the link that opened it.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

type Routes = ApiRouter<Bridge>;

type Result<T> = std::result::Result<T, ApiError>;

#[derive(Deserialize, JsonSchema)]
struct AgentPath {
    agent: AgentId,
}

/// Who reaches the API, and from where.
pub struct Access {
    pub admin_keys: Vec<String>,
    pub cors_origins: Vec<Origin>,
    pub openai: OpenaiConfig,
}

pub fn router(
    bridge: Bridge,
    access: Access,
    essentials: Essentials,
    metrics: Metrics,
    channels: gangway_channels::Channels,
    catalog: Catalog,
) -> axum::Router {
    openapi::prepare();
    let keys = auth::Keys::new(bridge.clone(), &access.admin_keys);
    let guard = |routes: Routes| {
        routes
            .with_path_items(|path| path.security_requirement(openapi::BEARER))
            .route_layer(middleware::from_fn_with_state(keys.clone(), auth::require_key))
    };
    let guarded = ApiRouter::new()
        .merge(agents::routes())
        .merge(conversations::routes())
        .merge(messages::routes())
        .merge(models::routes())
        .merge(turns::routes())
        .merge(pending::routes())
        .merge(events::routes())
        .merge(tools::routes())
        .merge(mcp::routes())
        .merge(mcp_servers::routes())
        .merge(integrations::routes())
        .merge(files::routes())
        .merge(sandbox::routes())
        .merge(shell::routes())
        .merge(keys::routes())
        .merge(secrets::routes())
        .merge(shelf::routes())
        .merge(links::routes())
        .merge(usage::routes())
        .merge(webhook::routes())
        .merge(channels::routes(&bridge, channels))
        .merge(observe::routes(metrics))
        .route_layer(middleware::from_fn_with_state(bridge.clone(), idempotency::honour_key))
        .route_layer(middleware::from_fn_with_state(bridge.clone(), owner::by_path));
    let guarded = guard(guarded).merge(
        guard(openai::routes(&bridge, access.openai))
            .route_layer(middleware::map_response(openai::reshape_error)),
    );
    let open = links::open_routes()
        .merge(mcp_servers::open_routes())
        .merge(integrations::open_routes())
        .route_layer(middleware::from_fn_with_state(bridge.clone(), owner::by_token));
    let open = health::routes(essentials).merge(open);
    openapi::finish(guarded.merge(open), &bridge.tools)
        .merge(console::routes())
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .layer(Extension(catalog))
        .layer(cors::layer(access.cors_origins))
        .layer(middleware::from_fn(keep_alive::end_after_refusal))
        .layer(middleware::from_fn(observe::request))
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

/// Resolves once `is_valid` no longer holds.
async fn lapse<F: Future<Output = bool>>(is_valid: impl Fn() -> F) {
    loop {
        tokio::time::sleep(RECHECK_INTERVAL).await;
        if !is_valid().await {
            return;
        }
    }
}
