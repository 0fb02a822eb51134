use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::shelf::memory::{Memory, MemoryDraft};

use super::{NamePath, agent_to_change};
use crate::api::auth::Holder;
use crate::api::extract::{Body, Path, Query};
use crate::api::list::{List, PageQuery};
use crate::api::openapi::about;
use crate::api::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route("/v1/agents/{agent}/memories", get_with(list, about("list_memories", "List memories")))
        .api_route(
            "/v1/agents/{agent}/memories/{name}",
            get_with(get, about("get_memory", "Get a memory"))
                .put_with(put, about("put_memory", "Save a memory, or change the fields given"))
                .delete_with(delete, about("delete_memory", "Delete a memory")),
        )
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<String>>,
) -> Result<Json<List<Memory>>> {
    let memories = bridge.shelf(&bridge.agent(&path.agent).await?).memories(None).await?;
    Ok(Json(query.part_of(memories, |memory| memory.name.to_string())?))
}

async fn get(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<Json<Memory>> {
    Ok(Json(bridge.shelf(&bridge.agent(&path.agent).await?).memory(&path.name).await?))
}

async fn put(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<NamePath>,
    Body(draft): Body<MemoryDraft>,
) -> Result<Json<Memory>> {
    let agent = agent_to_change(&bridge, &holder, &path.agent, "memory", "save").await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    let (memory, _) = shelf.save_memory(path.name, draft).await?;
    shelf.commit().await?;
    Ok(Json(memory))
}

async fn delete(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<NoContent> {
    let agent = bridge.agent(&path.agent).await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    shelf.delete_memory(&path.name).await?;
    shelf.commit().await?;
    Ok(NoContent)
}
