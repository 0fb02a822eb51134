//! Probes, which need no key.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use gangway_core::Bridge;
use gangway_core::store::Page;
use gangway_sandbox::docker::Engine;
use schemars::JsonSchema;
use serde::Serialize;

use super::error::ApiError;
use super::openapi::about;
use super::{Result, Routes};

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
}

const HEALTHY: Json<Health> = Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") });

pub fn routes(engine: Engine) -> Routes {
    let ready = move |State(bridge): State<Bridge>| async move { ready(&bridge, &engine).await };
    Routes::new()
        .api_route("/healthz", get_with(async || HEALTHY, about("health", "Whether the bridge is running")))
        .api_route("/readyz", get_with(ready, about("readiness", "Whether its store and Docker answer")))
}

/// The causes go to the log alone, since anyone may ask.
async fn ready(bridge: &Bridge, engine: &Engine) -> Result<Json<Health>> {
    let not_ready = |part: &str, error: &dyn std::error::Error| {
        tracing::warn!(%error, "not ready");
        ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "not_ready",
            format!("{part} does not answer: see the bridge's log"),
        )
    };
    bridge.agents(&Page { after: None, limit: 1 }).await.map_err(|error| not_ready("the store", &error))?;
    engine.release().await.map_err(|error| not_ready("Docker", &error))?;
    Ok(HEALTHY)
}
