use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::schedule::{Job, Maker, NewJob};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{IdPath, agent_to_change};
use crate::api::auth::Holder;
use crate::api::extract::{Body, Path, Query};
use crate::api::list::{List, PageQuery};
use crate::api::openapi::about;
use crate::api::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/schedules",
            get_with(list, about("list_schedules", "List jobs, the next to run first"))
                .post_with(add, about("add_schedule", "Schedule a job")),
        )
        .api_route(
            "/v1/agents/{agent}/schedules/{id}",
            get_with(get, about("get_schedule", "Get a job"))
                .patch_with(patch, about("patch_schedule", "Pause a job, or resume it"))
                .delete_with(delete, about("delete_schedule", "Delete a job; a run that has begun goes on")),
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobChange {
    enabled: bool,
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<String>>,
) -> Result<Json<List<Job>>> {
    let jobs = bridge.shelf(&bridge.agent(&path.agent).await?).jobs().await?;
    Ok(Json(query.part_of(jobs, |job| job.id.to_string())?))
}

async fn get(State(bridge): State<Bridge>, Path(path): Path<IdPath>) -> Result<Json<Job>> {
    Ok(Json(bridge.shelf(&bridge.agent(&path.agent).await?).job(&path.id).await?))
}

async fn add(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(new): Body<NewJob>,
) -> Result<Json<Job>> {
    let agent = agent_to_change(&bridge, &holder, &path.agent, "cron", "create").await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    let job = shelf.add_job(new, Maker::default()).await?;
    shelf.commit().await?;
    Ok(Json(job))
}

async fn patch(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<IdPath>,
    Body(JobChange { enabled }): Body<JobChange>,
) -> Result<Json<Job>> {
    let agent = match enabled {
        true => agent_to_change(&bridge, &holder, &path.agent, "cron", "create").await?,
        false => bridge.agent(&path.agent).await?,
    };
    let mut shelf = bridge.hold_shelf(&agent).await;
    let job = shelf.enable_job(&path.id, enabled).await?;
    shelf.commit().await?;
    Ok(Json(job))
}

async fn delete(State(bridge): State<Bridge>, Path(path): Path<IdPath>) -> Result<NoContent> {
    let agent = bridge.agent(&path.agent).await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    shelf.delete_job(&path.id).await?;
    shelf.commit().await?;
    Ok(NoContent)
}
