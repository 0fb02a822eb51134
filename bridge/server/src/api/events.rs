//! A conversation's events, as a list or as a stream.

use aide::axum::routing::get_with;
use aide::transform::TransformOperation;
use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use gangway_core::conversation::ConversationKey;
use gangway_core::event::{Event, Seq};
use gangway_core::store::Page;
use gangway_core::{Bridge, Error};
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Holder;
use super::error::ApiError;
use super::extract::{Path, Query};
use super::list::{DEFAULT_LIMIT, Limit, List};
use super::openapi::{about, or_event_stream};
use super::{Result, Routes};

pub fn routes() -> Routes {
    Routes::new().api_route("/v1/agents/{agent}/conversations/{conversation}/events", get_with(get, describe))
}

/// Server-sent events. A failure breaks the connection, and the client resumes from the last id that it saw.
pub fn stream(events: impl Stream<Item = std::result::Result<Event, Error>> + Send + 'static) -> Response {
    let messages = events.map(|event| {
        let event = event.inspect_err(|error| tracing::error!(%error, "an event stream broke"))?;
        let json = serde_json::to_value(&event)?;
        let message =
            sse::Event::default().event(json["type"].as_str().unwrap_or_default()).data(json.to_string());
        Ok::<_, axum::BoxError>(match event.seq {
            Some(seq) => message.id(seq.to_string()),
            None => message,
        })
    });
    respond(messages)
}

pub fn respond(
    messages: impl Stream<Item = std::result::Result<sse::Event, axum::BoxError>> + Send + 'static,
) -> Response {
    // The header keeps nginx from holding the stream back.
    ([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(KeepAlive::default())).into_response()
}

/// Where a stream begins.
pub struct Start {
    pub after: Option<Seq>,
    pub catch_up: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EventsQuery {
    /// The `seq` after which to start.
    after: Option<Seq>,
    /// For a list: 100 unless given.
    limit: Option<Limit>,
    /// For a stream: after the stored events, repeat the reply so far and the newest output of running calls.
    #[serde(default)]
    catch_up: bool,
}

/// A conversation's stream, from where the request resumes it and until `lapsed`.
pub async fn follow(
    bridge: &Bridge,
    key: &ConversationKey,
    headers: &HeaderMap,
    Start { after, catch_up }: Start,
    lapsed: impl Future<Output = ()> + Send + 'static,
) -> Result<Response> {
    let resumed = header(headers, "last-event-id").map(str::parse).transpose();
    let resumed =
        resumed.map_err(|_| ApiError::bad_request("Last-Event-ID must be the `seq` of an event"))?;
    let after = resumed.or(after).unwrap_or(0);
    let events =
        if catch_up { bridge.catch_up(key, after).await? } else { bridge.follow(key, after).await? };
    Ok(stream(events.take_until(lapsed)))
}

async fn get(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(key): Path<ConversationKey>,
    Query(EventsQuery { after, limit, catch_up }): Query<EventsQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    if header(&headers, ACCEPT.as_str()).is_some_and(|accept| accept.contains("text/event-stream")) {
        return follow(&bridge, &key, &headers, Start { after, catch_up }, holder.lapsed(bridge.clone()))
            .await;
    }
    let (data, next) =
        bridge.events(&key, Page { after, limit: limit.map_or(DEFAULT_LIMIT, Limit::get) }).await?;
    Ok(Json(List { data, next }).into_response())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

fn describe(operation: TransformOperation) -> TransformOperation {
    operation
        .with(about("list_events", "List a conversation's events, or follow them"))
        .response_with::<200, Json<List<Event, Seq>>, _>(|response| {
            response.description(
                "A list, or with `Accept: text/event-stream` a stream that resumes from `Last-Event-ID`.",
            )
        })
        .with(or_event_stream)
}
