//! The models that a client can name.

use std::fmt;

use aide::axum::routing::get_with;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::model::ModelName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, identity};
use crate::api::auth::Holder;
use crate::api::error::ApiError;
use crate::api::extract::Path;
use crate::api::openapi::about;
use crate::api::{Result, Routes};

pub const MODELS: &str = "/v1/models";
pub const MODEL: &str = "/v1/models/{*model}";
/// Stands for whichever model the agent has.
const AGENTS_OWN: &str = "gangway";
const PLAIN: &str = ":plain";

pub fn routes() -> Routes {
    Routes::new()
        .api_route(MODELS, get_with(list, about("list_models", "List models, as OpenAI's API does")))
        .api_route(MODEL, get_with(get, about("get_model", "Get one of those models")))
}

pub struct Choice {
    pub model: ModelName,
    /// Whether it runs without tools.
    pub is_plain: bool,
}

#[derive(Serialize, JsonSchema)]
struct ModelList {
    object: &'static str,
    data: Vec<Model>,
}

#[derive(Serialize, JsonSchema)]
struct Model {
    id: String,
    object: &'static str,
    /// Always 0.
    created: u32,
    owned_by: &'static str,
}

#[derive(Deserialize, JsonSchema)]
struct ModelPath {
    model: String,
}

impl Choice {
    /// A name without a provider is that of a model on offer, or else means the agent's own. So a program that was
    /// written for another service needs no change but its base URL.
    pub async fn of(bridge: &Bridge, agent: &AgentId, name: Option<&str>) -> Result<Self> {
        let name = name.unwrap_or(AGENTS_OWN);
        let (name, is_plain) = name.strip_suffix(PLAIN).map_or((name, false), |name| (name, true));
        let agent = bridge.active_agent(agent).await?;
        let wanted = if name.contains('/') {
            Some(name.to_owned().try_into().map_err(no_such_model)?)
        } else {
            bridge.models_on_offer(&agent.id).await?.into_iter().find(|model| model.name() == name)
        };
        Ok(Self { model: bridge.choose_model(&agent, wanted)?, is_plain })
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.model, if self.is_plain { PLAIN } else { "" })
    }
}

async fn list(
    holder: Holder,
    State(bridge): State<Bridge>,
    Extension(config): Config,
    headers: HeaderMap,
) -> Result<Json<ModelList>> {
    let models = bridge.models_on_offer(&identity::agent(&holder, &config, &headers, None)?).await?;
    let names = || [AGENTS_OWN].into_iter().chain(models.iter().map(ModelName::as_str));
    let ids = names().map(str::to_owned).chain(names().map(|name| format!("{name}{PLAIN}")));
    let data = ids.map(|id| Model { id, object: "model", created: 0, owned_by: AGENTS_OWN }).collect();
    Ok(Json(ModelList { object: "list", data }))
}

async fn get(
    holder: Holder,
    bridge: State<Bridge>,
    config: Config,
    headers: HeaderMap,
    Path(path): Path<ModelPath>,
) -> Result<Json<Model>> {
    let Json(all) = list(holder, bridge, config, headers).await?;
    let model = all.data.into_iter().find(|model| model.id == path.model);
    model.map(Json).ok_or_else(|| no_such_model(format!("{MODELS} does not list {:?}", path.model)))
}

fn no_such_model(why: impl ToString) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "model_not_found", why)
}
