use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::shelf::Name;
use gangway_core::shelf::skill::Skill;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{NamePath, agent_to_change};
use crate::api::auth::Holder;
use crate::api::extract::{Body, Path, Query};
use crate::api::list::{List, PageQuery};
use crate::api::openapi::about;
use crate::api::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/skills",
            get_with(list, about("list_skills", "List skills, with the bundled ones and the operator's"))
                .post_with(post, about("add_skill", "Save a skill under the name in its front matter")),
        )
        .api_route(
            "/v1/agents/{agent}/skills/{name}",
            get_with(get, about("get_skill", "Get a skill"))
                .put_with(put, about("put_skill", "Save a skill under this name"))
                .delete_with(delete, about("delete_skill", "Delete a skill; its folder stays")),
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SkillDraft {
    /// Markdown with front matter.
    content: String,
    /// Where in the sandbox its other files are.
    folder: Option<String>,
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<String>>,
) -> Result<Json<List<Skill>>> {
    Ok(Json(query.part_of(bridge.skills(&path.agent).await?, |skill| skill.name.to_string())?))
}

async fn get(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<Json<Skill>> {
    Ok(Json(bridge.shelf(&bridge.agent(&path.agent).await?).skill(&path.name).await?))
}

async fn post(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(draft): Body<SkillDraft>,
) -> Result<Json<Skill>> {
    save(&bridge, &holder, &path.agent, None, draft).await
}

async fn put(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<NamePath>,
    Body(draft): Body<SkillDraft>,
) -> Result<Json<Skill>> {
    save(&bridge, &holder, &path.agent, Some(&path.name), draft).await
}

async fn save(
    bridge: &Bridge,
    holder: &Holder,
    agent: &AgentId,
    name: Option<&Name>,
    draft: SkillDraft,
) -> Result<Json<Skill>> {
    let agent = agent_to_change(bridge, holder, agent, "skill", "save").await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    let skill = shelf.save_skill(name, &draft.content, draft.folder.as_deref()).await?;
    shelf.commit().await?;
    Ok(Json(skill))
}

async fn delete(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<NoContent> {
    let agent = bridge.agent(&path.agent).await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    shelf.delete_skill(&path.name).await?;
    shelf.commit().await?;
    Ok(NoContent)
}
