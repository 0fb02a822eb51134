//! Approvals and questions, and the answers that an agent remembers.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationId;
use gangway_core::pending::{Answer, Closing, Decision, Pending, PendingId, PendingRecord};
use gangway_core::permissions::Remembered;
use gangway_core::turn::TurnId;
use gangway_core::{Bridge, Error};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::Holder;
use super::error::ApiError;
use super::extract::{Body, Path, Query};
use super::list::{List, PageQuery};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/pending",
            get_with(list, about("list_pending", "List the approvals and questions that wait for a person")),
        )
        .api_route(
            "/v1/agents/{agent}/pending/{id}",
            post_with(answer, about("answer_pending", "Answer an approval or a question")),
        )
        .api_route(
            "/v1/agents/{agent}/rules",
            get_with(list_rules, about("list_rules", "List the remembered answers: always and never")),
        )
        .api_route(
            "/v1/agents/{agent}/rules/{id}",
            delete_with(delete_rule, about("delete_rule", "Forget a remembered answer")),
        )
}

#[derive(Deserialize, JsonSchema)]
struct ItemPath {
    agent: AgentId,
    id: String,
}

#[derive(Serialize, JsonSchema)]
struct OpenPending {
    #[serde(flatten)]
    pending: Pending,
    conversation: Option<ConversationId>,
    /// Null for a direct call.
    turn: Option<TurnId>,
}

/// Either `decision` or `answer`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Answer")]
struct AnswerBody {
    /// For an approval.
    decision: Option<Decision>,
    /// For a question.
    answer: Option<String>,
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<PendingId>>,
) -> Result<Json<List<OpenPending, PendingId>>> {
    let open = bridge.open_pending(&path.agent, &query.page()).await?.into_iter();
    let open = open.map(|PendingRecord { pending, conversation, turn, .. }| OpenPending {
        pending,
        conversation,
        turn,
    });
    Ok(Json(query.list(open.collect(), |open| open.pending.id.clone())))
}

async fn answer(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(ItemPath { agent, id }): Path<ItemPath>,
    Body(body): Body<AnswerBody>,
) -> Result<Json<Closing>> {
    let answer = match (body.decision, body.answer) {
        (Some(decision), None) => Answer::Decision(decision),
        (None, Some(text)) => Answer::Text(text),
        _ => {
            return Err(ApiError::bad_request(
                "send either `decision`, for an approval, or `answer`, for a question",
            ));
        }
    };
    let id = id.clone().try_into().map_err(|_| Error::NoSuchPending(id))?;
    Ok(Json(bridge.answer(&agent, &id, answer, holder.answerer()).await?))
}

async fn list_rules(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
) -> Result<Json<List<Remembered>>> {
    Ok(Json(List::whole(bridge.agent(&path.agent).await?.remembered)))
}

async fn delete_rule(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(ItemPath { agent, id }): Path<ItemPath>,
) -> Result<NoContent> {
    match bridge.forget_rules(&agent, holder.is_admin(), |rule| rule.id.as_str() == id).await? {
        0 => Err(Error::NoSuchRule(id).into()),
        _ => Ok(NoContent),
    }
}
