//! Looking at turns, and cancelling them.

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::State;
use gangway_core::Bridge;
use gangway_core::conversation::ConversationKey;
use gangway_core::turn::{Turn, TurnId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ApiError;
use super::extract::{Path, Query};
use super::list::List;
use super::openapi::about;
use super::{Result, Routes};

pub fn routes() -> Routes {
    let conversation = |rest| format!("/v1/agents/{{agent}}/conversations/{{conversation}}/{rest}");
    Routes::new()
        .api_route(&conversation("turns/{turn}"), get_with(get, about("get_turn", "Get a turn")))
        .api_route(
            &conversation("turns/{turn}/cancel"),
            post_with(cancel, about("cancel_turn", "Stop a turn, with its processes")),
        )
        .api_route(
            &conversation("cancel"),
            post_with(
                cancel_all,
                about("cancel_conversation", "Stop the running and queued turns, and direct calls"),
            ),
        )
}

#[derive(Deserialize, JsonSchema)]
struct TurnPath {
    #[serde(flatten)]
    key: ConversationKey,
    turn: String,
}

impl TurnPath {
    /// An id of the wrong form is one more id that no turn has.
    fn id(&self) -> Result<TurnId> {
        self.turn
            .clone()
            .try_into()
            .map_err(|_| ApiError::from(gangway_core::Error::NoSuchTurn(self.turn.clone())))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TurnQuery {
    /// Answer only once the turn has finished, or waits for a person.
    #[serde(default)]
    wait: bool,
}

async fn get(
    State(bridge): State<Bridge>,
    Path(path): Path<TurnPath>,
    Query(query): Query<TurnQuery>,
) -> Result<Json<Turn>> {
    let id = path.id()?;
    Ok(Json(if query.wait {
        bridge.wait(&path.key, &id).await?
    } else {
        bridge.turn(&path.key, &id).await?
    }))
}

async fn cancel(State(bridge): State<Bridge>, Path(path): Path<TurnPath>) -> Result<Json<Turn>> {
    Ok(Json(bridge.cancel_turn(&path.key, &path.id()?).await?))
}

async fn cancel_all(
    State(bridge): State<Bridge>,
    Path(key): Path<ConversationKey>,
) -> Result<Json<List<Turn>>> {
    Ok(Json(List::whole(bridge.cancel_conversation(&key).await?)))
}
