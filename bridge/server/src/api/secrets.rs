//! An agent's secrets. Their values go in and never come out.

use aide::axum::routing::{get_with, put_with};
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::secrets::{NewSecret, SecretName, SecretSummary};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Body, Path};
use super::list::List;
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/secrets",
            get_with(list, about("list_secrets", "List an agent's secrets, without their values")),
        )
        .api_route(
            "/v1/agents/{agent}/secrets/{name}",
            put_with(put, about("put_secret", "Set a secret"))
                .delete_with(delete, about("delete_secret", "Delete a secret")),
        )
}

#[derive(Deserialize, JsonSchema)]
struct SecretPath {
    agent: AgentId,
    name: SecretName,
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
) -> Result<Json<List<SecretSummary>>> {
    Ok(Json(List::whole(bridge.agent(&path.agent).await?.secrets.summaries())))
}

async fn put(
    State(bridge): State<Bridge>,
    Path(path): Path<SecretPath>,
    Body(new): Body<NewSecret>,
) -> Result<Json<SecretSummary>> {
    Ok(Json(bridge.set_secret(&path.agent, path.name, new).await?))
}

async fn delete(State(bridge): State<Bridge>, Path(path): Path<SecretPath>) -> Result<NoContent> {
    bridge.delete_secret(&path.agent, path.name).await?;
    Ok(NoContent)
}
