//! Conversations.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::conversation::{Conversation, ConversationId, ConversationKey};
use gangway_core::title::Title;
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
                .patch_with(patch, about("patch_conversation", "Rename it, or switch auto-approve on or off"))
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
    auto_approve: Option<bool>,
    title: Option<Title>,
}

async fn patch(
    State(bridge): State<Bridge>,
    Path(key): Path<ConversationKey>,
    Body(settings): Body<ConversationSettings>,
) -> Result<Json<Conversation>> {
    if let Some(title) = settings.title {
        bridge.rename_conversation(&key, title).await?;
    }
    Ok(Json(match settings.auto_approve {
        Some(is_on) => bridge.set_auto_approve(&key, is_on).await?,
        None => bridge.conversation(&key).await?,
    }))
}

async fn delete(State(bridge): State<Bridge>, Path(key): Path<ConversationKey>) -> Result<NoContent> {
    bridge.delete_conversation(&key).await?;
    Ok(NoContent)
}
