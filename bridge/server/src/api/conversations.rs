//! Conversations.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::conversation::{Conversation, ConversationId, ConversationKey};
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Body, Path, Query};
use super::list::{List, PageQuery};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/conversations",
            get_with(list, about("list_conversations", "List conversations")),
        )
        .api_route(
            "/v1/agents/{agent}/conversations/{conversation}",
            get_with(get, about("get_conversation", "Get a conversation"))
                .patch_with(patch, about("patch_conversation", "Switch auto-approve on or off"))
                .delete_with(
                    delete,
                    about("delete_conversation", "Cancel its turns and forget it; its files stay"),
                ),
        )
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<ConversationId>>,
) -> Result<Json<List<Conversation, ConversationId>>> {
    let conversations = bridge.conversations(&path.agent, &query.page()).await?;
    Ok(Json(query.list(conversations, |conversation| conversation.id.clone())))
}

async fn get(State(bridge): State<Bridge>, Path(key): Path<ConversationKey>) -> Result<Json<Conversation>> {
    Ok(Json(bridge.conversation(&key).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ConversationSettings {
    /// Run unasked the calls that the preset would ask about. The operator's rules still hold.
    auto_approve: bool,
}

async fn patch(
    State(bridge): State<Bridge>,
    Path(key): Path<ConversationKey>,
    Body(settings): Body<ConversationSettings>,
) -> Result<Json<Conversation>> {
    Ok(Json(bridge.set_auto_approve(&key, settings.auto_approve).await?))
}

async fn delete(State(bridge): State<Bridge>, Path(key): Path<ConversationKey>) -> Result<NoContent> {
    bridge.delete_conversation(&key).await?;
    Ok(NoContent)
}
