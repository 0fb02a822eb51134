//! An agent's sandbox.

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::State;
use gangway_core::Bridge;
use gangway_core::pending::Access;
use gangway_core::sandbox::{Home, SandboxStatus};
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Holder;
use super::extract::{Body, Path};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/sandbox",
            get_with(get, about("get_sandbox", "Its state, without waking it")),
        )
        .api_route(
            "/v1/agents/{agent}/sandbox/stop",
            post_with(stop, about("stop_sandbox", "Stop it until the next call")),
        )
        .api_route(
            "/v1/agents/{agent}/sandbox/reset",
            post_with(
                reset,
                about("reset_sandbox", "Remove its container, so that the next call gets a new one"),
            ),
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reset {
    /// Also empty /root.
    #[serde(default)]
    wipe: bool,
}

async fn get(State(bridge): State<Bridge>, Path(path): Path<AgentPath>) -> Result<Json<SandboxStatus>> {
    Ok(Json(bridge.sandboxes.status(&bridge.agent(&path.agent).await?).await?))
}

async fn stop(State(bridge): State<Bridge>, Path(path): Path<AgentPath>) -> Result<Json<SandboxStatus>> {
    let agent = bridge.agent(&path.agent).await?;
    bridge.stop_sandbox(agent.clone()).await?;
    Ok(Json(bridge.sandboxes.status(&agent).await?))
}

async fn reset(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(reset): Body<Reset>,
) -> Result<Json<SandboxStatus>> {
    let agent = bridge.agent(&path.agent).await?;
    if reset.wipe {
        holder.may(&bridge, Access::Write(gangway_protocol::HOME)).await?;
    }
    bridge.reset_sandbox(agent.clone(), if reset.wipe { Home::Wipe } else { Home::Keep }).await?;
    Ok(Json(bridge.sandboxes.status(&agent).await?))
}
