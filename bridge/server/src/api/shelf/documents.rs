//! Skills and profiles, both of which are Markdown with front matter.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use futures::FutureExt;
use futures::future::BoxFuture;
use gangway_core::agent::AgentId;
use gangway_core::shelf::profile::Profile;
use gangway_core::shelf::skill::Skill;
use gangway_core::shelf::{Name, Shelf};
use gangway_core::{Bridge, Error};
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
            get_with(
                list::<Skill>,
                about("list_skills", "List skills, with the bundled ones and the operator's"),
            )
            .post_with(post::<Skill>, about("add_skill", "Save a skill under the name in its front matter")),
        )
        .api_route(
            "/v1/agents/{agent}/skills/{name}",
            get_with(get::<Skill>, about("get_skill", "Get a skill"))
                .put_with(put::<Skill>, about("put_skill", "Save a skill under this name"))
                .delete_with(delete::<Skill>, about("delete_skill", "Delete a skill; its folder stays")),
        )
        .api_route(
            "/v1/agents/{agent}/profiles",
            get_with(
                list::<Profile>,
                about("list_profiles", "List sub-agents' profiles, with the operator's"),
            )
            .post_with(
                post::<Profile>,
                about("add_profile", "Save a profile under the name in its front matter"),
            ),
        )
        .api_route(
            "/v1/agents/{agent}/profiles/{name}",
            get_with(get::<Profile>, about("get_profile", "Get a profile"))
                .put_with(put::<Profile>, about("put_profile", "Save a profile under this name"))
                .delete_with(delete::<Profile>, about("delete_profile", "Delete a profile")),
        )
}

type Work<'a, T> = BoxFuture<'a, std::result::Result<T, Error>>;

trait Document: Sized {
    /// The tool whose permissions hold for a user who saves one.
    const TOOL: &'static str;
    type Draft;

    fn key(&self) -> String;
    fn all<'a>(bridge: &'a Bridge, agent: &'a AgentId) -> Work<'a, Vec<Self>>;
    fn read<'a>(shelf: &'a Shelf<'_>, name: &'a Name) -> Work<'a, Self>;
    fn write<'a>(shelf: &'a mut Shelf<'_>, name: Option<&'a Name>, draft: &'a Self::Draft) -> Work<'a, Self>;
    fn remove<'a>(shelf: &'a mut Shelf<'_>, name: &'a Name) -> Work<'a, Self>;
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SkillDraft {
    /// Markdown with front matter.
    content: String,
    /// Where in the sandbox its other files are.
    folder: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProfileDraft {
    /// Markdown with front matter.
    content: String,
}

impl Document for Skill {
    const TOOL: &'static str = "skill";
    type Draft = SkillDraft;

    fn key(&self) -> String {
        self.name.to_string()
    }

    fn all<'a>(bridge: &'a Bridge, agent: &'a AgentId) -> Work<'a, Vec<Self>> {
        bridge.skills(agent).boxed()
    }

    fn read<'a>(shelf: &'a Shelf<'_>, name: &'a Name) -> Work<'a, Self> {
        shelf.skill(name).boxed()
    }

    fn write<'a>(shelf: &'a mut Shelf<'_>, name: Option<&'a Name>, draft: &'a Self::Draft) -> Work<'a, Self> {
        shelf.save_skill(name, &draft.content, draft.folder.as_deref()).boxed()
    }

    fn remove<'a>(shelf: &'a mut Shelf<'_>, name: &'a Name) -> Work<'a, Self> {
        shelf.delete_skill(name).boxed()
    }
}

impl Document for Profile {
    const TOOL: &'static str = "subagent_profile";
    type Draft = ProfileDraft;

    fn key(&self) -> String {
        self.name.to_string()
    }

    fn all<'a>(bridge: &'a Bridge, agent: &'a AgentId) -> Work<'a, Vec<Self>> {
        Box::pin(async move {
            let agent = bridge.agent(agent).await?;
            bridge.shelf(&agent).profiles().await
        })
    }

    fn read<'a>(shelf: &'a Shelf<'_>, name: &'a Name) -> Work<'a, Self> {
        shelf.profile(name).boxed()
    }

    fn write<'a>(shelf: &'a mut Shelf<'_>, name: Option<&'a Name>, draft: &'a Self::Draft) -> Work<'a, Self> {
        shelf.save_profile(name, &draft.content, true).boxed()
    }

    fn remove<'a>(shelf: &'a mut Shelf<'_>, name: &'a Name) -> Work<'a, Self> {
        shelf.delete_profile(name).boxed()
    }
}

async fn list<D: Document>(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<String>>,
) -> Result<Json<List<D>>> {
    let all = D::all(&bridge, &path.agent).await?;
    Ok(Json(query.part_of(all, D::key)?))
}

async fn get<D: Document>(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<Json<D>> {
    let agent = bridge.agent(&path.agent).await?;
    let shelf = bridge.shelf(&agent);
    Ok(Json(D::read(&shelf, &path.name).await?))
}

async fn post<D: Document>(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(draft): Body<D::Draft>,
) -> Result<Json<D>> {
    save::<D>(&bridge, &holder, &path.agent, None, draft).await
}

async fn put<D: Document>(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<NamePath>,
    Body(draft): Body<D::Draft>,
) -> Result<Json<D>> {
    save::<D>(&bridge, &holder, &path.agent, Some(&path.name), draft).await
}

async fn save<D: Document>(
    bridge: &Bridge,
    holder: &Holder,
    agent: &AgentId,
    name: Option<&Name>,
    draft: D::Draft,
) -> Result<Json<D>> {
    let agent = agent_to_change(bridge, holder, agent, D::TOOL, "save").await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    let saved = D::write(&mut shelf, name, &draft).await?;
    shelf.commit().await?;
    Ok(Json(saved))
}

async fn delete<D: Document>(State(bridge): State<Bridge>, Path(path): Path<NamePath>) -> Result<NoContent> {
    let agent = bridge.agent(&path.agent).await?;
    let mut shelf = bridge.hold_shelf(&agent).await;
    D::remove(&mut shelf, &path.name).await?;
    shelf.commit().await?;
    Ok(NoContent)
}
