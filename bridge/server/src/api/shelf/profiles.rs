use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::shelf::Name;
use gangway_core::shelf::profile::Profile;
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
            "/v1/agents/{agent}/profiles",
            get_with(list, about("list_profiles", "List sub-agents' profiles, with the operator's"))
                .post_with(post, about("add_profile", "Save a profile under the name in its front matter")),
        )
        .api_route(
            "/v1/agents/{agent}/profiles/{name}",
            get_with(get, about("get_profile", "Get a profile"))
                .put_with(put, about("put_profile", "Save a profile under this name"))
                .delete_with(delete, about("delete_profile", "Delete a profile")),
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProfileDraft {
    /// Markdown with front matter.
    content: String,
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<String>>,
) -> Result<Json<List<Profile>>> {
    let profiles = bridge.shelf(&bridge.agent(&path.agent).await?).profiles().await?;
    Ok(Json(query.part_of(profiles, |profile| profile.name.to_string())?))
}

async fn get(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<Json<Profile>> {
    Ok(Json(bridge.shelf(&bridge.agent(&path.agent).await?).profile(&path.name).await?))
}

async fn post(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(draft): Body<ProfileDraft>,
) -> Result<Json<Profile>> {
    save(&bridge, &holder, &path.agent, None, draft).await
}

async fn put(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<NamePath>,
    Body(draft): Body<ProfileDraft>,
) -> Result<Json<Profile>> {
    save(&bridge, &holder, &path.agent, Some(&path.name), draft).await
}

async fn save(
    bridge: &Bridge,
    holder: &Holder,
    agent: &AgentId,
    name: Option<&Name>,
    draft: ProfileDraft,
) -> Result<Json<Profile>> {
    let agent = agent_to_change(bridge, holder, agent, "subagent_profile", "save").await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    let profile = shelf.save_profile(name, &draft.content, true).await?;
    shelf.commit().await?;
    Ok(Json(profile))
}

async fn delete(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<NoContent> {
    let agent = bridge.agent(&path.agent).await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    shelf.delete_profile(&path.name).await?;
    shelf.commit().await?;
    Ok(NoContent)
}
