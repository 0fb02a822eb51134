//! An agent's webhook.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use gangway_core::Bridge;
use gangway_core::webhook::Webhook;

use super::auth::Admin;
use super::extract::Path;
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new().api_route(
        "/v1/agents/{agent}/webhook",
        get_with(get, about("get_webhook", "Its URL, its signing secret and its newest deliveries")),
    )
}

async fn get(_: Admin, State(bridge): State<Bridge>, Path(path): Path<AgentPath>) -> Result<Json<Webhook>> {
    Ok(Json(bridge.webhook(&path.agent).await?))
}
