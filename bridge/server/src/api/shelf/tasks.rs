use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::shelf::task::{NewTask, Task, TaskChange};

use super::{IdPath, agent_to_change};
use crate::api::auth::Holder;
use crate::api::extract::{Body, Path, Query};
use crate::api::list::{List, PageQuery};
use crate::api::openapi::about;
use crate::api::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/tasks",
            get_with(list, about("list_tasks", "List tasks, oldest first"))
                .post_with(add, about("add_task", "Add a task")),
        )
        .api_route(
            "/v1/agents/{agent}/tasks/{id}",
            get_with(get, about("get_task", "Get a task"))
                .patch_with(patch, about("patch_task", "Change the fields given"))
                .delete_with(delete, about("delete_task", "Delete a task")),
        )
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<String>>,
) -> Result<Json<List<Task>>> {
    let tasks = bridge.shelf(&bridge.agent(&path.agent).await?).tasks().await?;
    Ok(Json(query.part_of(tasks, |task| task.line.id.clone())?))
}

async fn get(State(bridge): State<Bridge>, Path(path): Path<IdPath>) -> Result<Json<Task>> {
    Ok(Json(bridge.shelf(&bridge.agent(&path.agent).await?).task(&path.id).await?))
}

async fn add(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(new): Body<NewTask>,
) -> Result<Json<Task>> {
    let agent = agent_to_change(&bridge, &holder, &path.agent, "task", "create").await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    let task = shelf.add_tasks(&[new], None).await?.swap_remove(0);
    shelf.commit().await?;
    Ok(Json(task))
}

async fn patch(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<IdPath>,
    Body(change): Body<TaskChange>,
) -> Result<Json<Task>> {
    let agent = agent_to_change(&bridge, &holder, &path.agent, "task", "update").await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    let task = shelf.change_task(&path.id, change, None).await?;
    shelf.commit().await?;
    Ok(Json(task))
}

async fn delete(State(bridge): State<Bridge>, Path(path): Path<IdPath>) -> Result<NoContent> {
    let agent = bridge.agent(&path.agent).await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    shelf.delete_task(&path.id).await?;
    shelf.commit().await?;
    Ok(NoContent)
}
