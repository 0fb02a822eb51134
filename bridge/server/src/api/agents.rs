//! Agents and their settings.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::agent::{Agent, AgentId};
use gangway_core::settings::{Overrides, Settings};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::extract::{self, Body, Path, Query};
use super::list::{List, PageQuery};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new().api_route("/v1/agents", get_with(list, about("list_agents", "List agents"))).api_route(
        "/v1/agents/{agent}",
        get_with(get, about("get_agent", "Get an agent, with the settings in force"))
            .put_with(put, about("put_agent", "Create an agent, or replace its own settings"))
            .patch_with(
                patch,
                about("patch_agent", "Change the settings named; null returns one to its default"),
            )
            .delete_with(delete, about("delete_agent", "Cancel its turns, and remove its sandbox and data")),
    )
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Agent")]
struct AgentBody {
    id: AgentId,
    #[schemars(with = "String")]
    created_at: Timestamp,
    #[serde(flatten)]
    settings: Settings,
    /// The settings that are this agent's own. The others follow the defaults.
    overrides: Overrides,
}

impl From<Agent> for AgentBody {
    fn from(Agent { id, created_at, settings, overrides, .. }: Agent) -> Self {
        Self { id, created_at, settings, overrides }
    }
}

/// Left as JSON, in which a null can be told from an absence.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Patch(#[schemars(with = "Overrides")] Value);

async fn list(
    State(bridge): State<Bridge>,
    Query(query): Query<PageQuery<AgentId>>,
) -> Result<Json<List<AgentBody, AgentId>>> {
    let agents = bridge.agents(&query.page()).await?.into_iter().map(AgentBody::from).collect();
    Ok(Json(query.list(agents, |agent| agent.id.clone())))
}

async fn get(State(bridge): State<Bridge>, Path(path): Path<AgentPath>) -> Result<Json<AgentBody>> {
    Ok(Json(bridge.agent(&path.agent).await?.into()))
}

async fn put(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(new): Body<Overrides>,
) -> Result<Json<AgentBody>> {
    bridge.ensure_agent(&path.agent).await?;
    Ok(Json(bridge.configure(&path.agent, |_| new).await?.into()))
}

async fn patch(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(Patch(body)): Body<Patch>,
) -> Result<Json<AgentBody>> {
    let patch = extract::from_value(&body)?;
    bridge.agent_for_write(&path.agent).await?;
    Ok(Json(
        bridge
            .configure(&path.agent, |old| old.patched(patch, |name| body.get(name).is_some()))
            .await?
            .into(),
    ))
}

async fn delete(State(bridge): State<Bridge>, Path(path): Path<AgentPath>) -> Result<NoContent> {
    bridge.delete_agent(&path.agent).await?;
    Ok(NoContent)
}
