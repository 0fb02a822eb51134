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

use super::auth::Holder;
use super::error::ApiError;
use super::extract::{Path, Query};
use super::list::{List, PageQuery};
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
    // The header keeps nginx from holding the stream back.
    ([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(KeepAlive::default())).into_response()
}

/// A conversation's stream, from where the request resumes it and until `lapsed`.
pub async fn follow(
    bridge: &Bridge,
    key: &ConversationKey,
    headers: &HeaderMap,
    after: Option<Seq>,
    lapsed: impl Future<Output = ()> + Send + 'static,
) -> Result<Response> {
    let resumed = header(headers, "last-event-id").map(str::parse).transpose();
    let resumed =
        resumed.map_err(|_| ApiError::bad_request("Last-Event-ID must be the `seq` of an event"))?;
    Ok(stream(bridge.follow(key, resumed.or(after).unwrap_or(0)).await?.take_until(lapsed)))
}

async fn get(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(key): Path<ConversationKey>,
    Query(query): Query<PageQuery<Seq>>,
    headers: HeaderMap,
) -> Result<Response> {
    if header(&headers, ACCEPT.as_str()).is_some_and(|accept| accept.contains("text/event-stream")) {
        return follow(&bridge, &key, &headers, query.after, holder.lapsed(bridge.clone())).await;
    }
    let (data, next) = bridge.events(&key, Page { after: query.after, limit: query.limit() }).await?;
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
