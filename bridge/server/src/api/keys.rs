//! Agent keys.

use std::time::Duration;

use aide::axum::routing::{delete_with, get_with};
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::keys::{Key, KeyId};
use gangway_core::settings::Within;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::{Admin, Holder};
use super::extract::{Body, Path, Query};
use super::list::{List, PageQuery};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route("/v1/key", get_with(own, about("get_own_key", "Say whose key this is")))
        .api_route(
            "/v1/agents/{agent}/keys",
            get_with(list, about("list_keys", "List an agent's keys"))
                .post_with(add, about("add_key", "Make a key that reaches only this agent")),
        )
        .api_route("/v1/agents/{agent}/keys/{id}", delete_with(revoke, about("revoke_key", "Revoke a key")))
}

#[derive(Deserialize, JsonSchema)]
struct KeyPath {
    agent: AgentId,
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeyRequest {
    /// Seconds. Without it, the key lasts until it is revoked.
    expires_in: Option<Within<1, 1_000_000_000>>,
}

#[derive(Serialize, JsonSchema)]
struct NewKey {
    #[serde(flatten)]
    record: Key,
    /// Shown only now.
    key: String,
}

#[derive(Serialize, JsonSchema)]
struct KeyHolder {
    is_admin: bool,
    /// The one agent that it reaches. Null for the admin key.
    agent: Option<AgentId>,
}

async fn own(holder: Holder) -> Json<KeyHolder> {
    Json(match holder {
        Holder::Admin => KeyHolder { is_admin: true, agent: None },
        Holder::Agent { id, .. } => KeyHolder { is_admin: false, agent: Some(id) },
    })
}

async fn add(
    _: Admin,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(body): Body<KeyRequest>,
) -> Result<Json<NewKey>> {
    let life = body.expires_in.map(|seconds| Duration::from_secs(seconds.get().into()));
    let (record, key) = bridge.add_key(&path.agent, life).await?;
    Ok(Json(NewKey { record, key }))
}

async fn list(
    _: Admin,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<KeyId>>,
) -> Result<Json<List<Key, KeyId>>> {
    Ok(Json(query.list(bridge.keys(&path.agent, &query.page()).await?, |key| key.id.clone())))
}

async fn revoke(_: Admin, State(bridge): State<Bridge>, Path(path): Path<KeyPath>) -> Result<NoContent> {
    bridge.revoke_key(&path.agent, &path.id).await?;
    Ok(NoContent)
}
