//! Signed links, for browsers: an `<img>`, a download or an `EventSource` cannot send a key.

use std::num::NonZeroU16;
use std::time::Duration;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use gangway_core::Bridge;
use gangway_core::conversation::{ConversationId, ConversationKey};
use gangway_core::event::Seq;
use gangway_core::links::{DEFAULT_LIFE_SECONDS, MAX_LIFE_SECONDS, ROUTE, Target};
use gangway_core::pending::Access;
use gangway_core::settings::Within;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::Holder;
use super::error::ApiError;
use super::extract::{Body, Path, Query};
use super::openapi::{about, or_event_stream};
use super::{AgentPath, Result, Routes, events, files};

/// The longest path on Linux.
const MAX_PATH_BYTES: usize = 4_096;

pub fn routes() -> Routes {
    Routes::new().api_route(
        "/v1/agents/{agent}/links",
        post_with(make, about("make_link", "Make a link that needs no key")),
    )
}

/// The route that a link leads to, whose token stands in for a key.
pub fn open_routes() -> Routes {
    Routes::new().api_route(
        ROUTE,
        get_with(open, |operation| {
            operation
                .with(about("open_link", "Follow a link"))
                .with(files::describe_download)
                .with(or_event_stream)
        }),
    )
}

/// One of `path`, `conversation` and `port`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LinkRequest {
    /// A file in the sandbox, as it is when the link is followed.
    path: Option<String>,
    /// A conversation, for its event stream.
    conversation: Option<ConversationId>,
    /// A web server on the sandbox's loopback, for a preview.
    port: Option<NonZeroU16>,
    /// Seconds: an hour unless given, and a week at most.
    expires_in: Option<Within<1, MAX_LIFE_SECONDS>>,
}

#[derive(Serialize, JsonSchema)]
struct Link {
    url: String,
    #[schemars(with = "String")]
    expires_at: Timestamp,
}

/// Chat apps and trackers add parameters of their own, so unknown ones are let be.
#[derive(Deserialize, JsonSchema)]
pub struct LinkQuery {
    pub token: String,
    /// For an event stream, the `seq` after which it starts.
    after: Option<Seq>,
}

async fn make(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Body(body): Body<LinkRequest>,
) -> Result<Json<Link>> {
    let life = Duration::from_secs(body.expires_in.map_or(DEFAULT_LIFE_SECONDS, Within::get).into());
    let (url, expires_at) = match (body.path, body.conversation, body.port) {
        (Some(file), None, None) => {
            if !(1..=MAX_PATH_BYTES).contains(&file.len()) {
                return Err(ApiError::bad_request(format!("path: use 1 to {MAX_PATH_BYTES} bytes")));
            }
            holder.may(&bridge, Access::Read(&file)).await?;
            bridge.make_link(&path.agent, Target::File(file), life).await?
        }
        (None, Some(conversation), None) => {
            bridge.make_link(&path.agent, Target::Events(conversation), life).await?
        }
        (None, None, Some(port)) => {
            holder.may(&bridge, Access::Port(port.get())).await?;
            bridge.make_preview(&path.agent, port.get(), life).await?
        }
        _ => {
            return Err(ApiError::bad_request(
                "a link needs one of `path`, for a file, `conversation`, for its events, and `port`, for a preview",
            ));
        }
    };
    Ok(Json(Link { url, expires_at }))
}

async fn open(
    State(bridge): State<Bridge>,
    Query(query): Query<LinkQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let (agent, link) = bridge.open_link(&query.token).await?;
    match link.target {
        Target::File(path) => files::download(&bridge, &agent, &path).await,
        Target::Image { conversation, seq, index } => Ok(files::picture(
            bridge.image(&ConversationKey { agent: agent.id, conversation }, seq, index).await?,
        )),
        Target::Events(conversation) => {
            let (key, watcher) = (ConversationKey { agent: agent.id, conversation }, bridge.clone());
            let start = events::Start { after: query.after, catch_up: false };
            let lapsed =
                async move { super::lapse(async || watcher.open_link(&query.token).await.is_ok()).await };
            events::follow(&bridge, &key, &headers, start, lapsed).await
        }
    }
}
