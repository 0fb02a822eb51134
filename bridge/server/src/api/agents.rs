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

use super::auth::{Admin, Holder, forbidden};
use super::error::ApiError;
use super::extract::{self, Body, Path, Query};
use super::list::{List, PageQuery};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

/// All that an agent's own key may change.
const USERS_SETTINGS: [&str; 4] = ["instructions", "tools_md", "timezone", "model"];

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

impl AgentBody {
    fn shown_to(is_admin: bool, Agent { id, created_at, mut settings, mut overrides, .. }: Agent) -> Self {
        // Such a URL is often a credential.
        if !is_admin {
            (settings.webhook_url, overrides.webhook_url) = (None, None);
        }
        Self { id, created_at, settings, overrides }
    }
}

/// Left as JSON, in which a null can be told from an absence.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct SettingsBody(#[schemars(with = "Overrides")] Value);

impl SettingsBody {
    fn replaces(&self, name: &str) -> bool {
        self.0.get(name).is_some()
    }

    /// The settings, if the holder of the key may set them so.
    async fn read(&self, holder: &Holder, bridge: &Bridge) -> Result<Overrides> {
        let settings: Overrides = extract::from_value(&self.0)?;
        bridge
            .tools
            .check_settings(&settings, &bridge.records.defaults.integrations)
            .map_err(ApiError::bad_request)?;
        let Holder::Agent { id, .. } = holder else { return Ok(settings) };
        let mut names = self.0.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(name) = names.find(|name| !USERS_SETTINGS.contains(&name.as_str())) {
            return Err(forbidden(format!(
                "`{name}` takes the admin key; this one may set {}",
                USERS_SETTINGS.join(", ")
            )));
        }
        let agent = bridge.agent(id).await?;
        match &settings.model {
            Some(Some(model)) => agent.check_model(model)?,
            _ if agent.overrides.model.is_some() && self.replaces("model") => {
                bridge.check_default_model(&agent)?
            }
            _ => {}
        }
        Ok(settings)
    }
}

async fn list(
    holder: Holder,
    State(bridge): State<Bridge>,
    Query(query): Query<PageQuery<AgentId>>,
) -> Result<Json<List<AgentBody, AgentId>>> {
    let is_admin = holder.is_admin();
    let agents = match holder {
        Holder::Admin => bridge.agents(&query.page()).await?,
        Holder::Agent { id, .. } => vec![bridge.agent(&id).await?],
    };
    Ok(Json(
        query.list(agents.into_iter().map(|agent| AgentBody::shown_to(is_admin, agent)).collect(), |agent| {
            agent.id.clone()
        }),
    ))
}

async fn get(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
) -> Result<Json<AgentBody>> {
    Ok(Json(AgentBody::shown_to(holder.is_admin(), bridge.agent(&path.agent).await?)))
}

async fn put(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(body): Body<SettingsBody>,
) -> Result<Json<AgentBody>> {
    let (new, is_admin) = (body.read(&holder, &bridge).await?, holder.is_admin());
    bridge.ensure_agent(&path.agent).await?;
    // A model that the operator chose stays unless the user names another.
    let is_users =
        move |name: &str| USERS_SETTINGS.contains(&name) && (name != "model" || body.replaces(name));
    let replaces = move |name: &str| is_admin || is_users(name);
    Ok(Json(AgentBody::shown_to(
        is_admin,
        bridge.configure(&path.agent, |old| old.patched(new, replaces)).await?,
    )))
}

async fn patch(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(body): Body<SettingsBody>,
) -> Result<Json<AgentBody>> {
    let (new, is_admin) = (body.read(&holder, &bridge).await?, holder.is_admin());
    bridge.agent_for_write(&path.agent).await?;
    let replaces = move |name: &str| body.replaces(name);
    Ok(Json(AgentBody::shown_to(
        is_admin,
        bridge.configure(&path.agent, |old| old.patched(new, replaces)).await?,
    )))
}

async fn delete(_: Admin, State(bridge): State<Bridge>, Path(path): Path<AgentPath>) -> Result<NoContent> {
    bridge.delete_agent(&path.agent).await?;
    Ok(NoContent)
}
