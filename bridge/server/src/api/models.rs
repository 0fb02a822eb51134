//! The models that an agent's user can choose from.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use gangway_core::Bridge;
use gangway_core::model::ModelName;
use schemars::JsonSchema;
use serde::Serialize;

use super::extract::Path;
use super::list::List;
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new().api_route(
        "/v1/agents/{agent}/models",
        get_with(list, about("list_agent_models", "The known models that this agent may use")),
    )
}

#[derive(Serialize, JsonSchema)]
struct ModelOnOffer {
    id: ModelName,
    /// Whether a message that names no model gets this one.
    is_default: bool,
}

async fn list(State(bridge): State<Bridge>, Path(path): Path<AgentPath>) -> Result<Json<List<ModelOnOffer>>> {
    let own = bridge.settings_for_write(&path.agent).await?.model;
    let models = bridge.models_on_offer(&path.agent).await?;
    let default = own.or_else(|| models.first().cloned());
    let offer = |id| ModelOnOffer { is_default: default.as_ref() == Some(&id), id };
    Ok(Json(List::whole(models.into_iter().map(offer).collect())))
}
