//! The OpenAI-compatible entrance, by which a chat app or an SDK gets a model with a computer.

mod config;
mod identity;
mod models;
mod narrator;
mod prompts;
mod reply;
mod request;

use std::sync::Arc;

use aide::axum::routing::post_with;
use aide::transform::TransformOperation;
use axum::extract::State;
use axum::http::header::TRANSFER_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, middleware};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::AgentId;
use gangway_core::event::Event;
use gangway_core::ownership::Duty;
use gangway_core::resent::{ExchangeRecord, ResentChat, Taken};
use gangway_core::{Bridge, Error};
use schemars::json_schema;
use serde_json::{Value, json};
use tracing::Instrument;

pub use self::config::OpenaiConfig;
use self::models::Choice;
use self::narrator::{Narrator, Piece};
use self::reply::{Chunk, Completion, Heading};
use self::request::Request;
use super::auth::Holder;
use super::error::{ApiError, ErrorBody, Problem};
use super::extract::{Body, LARGE_BODY_BYTES, parse, read_body};
use super::openapi::{about, json_text, or_stream_of, schema_of};
use super::{Result, Routes, idempotency, owner};

pub const COMPLETIONS: &str = "/v1/chat/completions";
pub use self::models::{MODEL, MODELS};

type Config = Extension<Arc<OpenaiConfig>>;
type Pieces = BoxStream<'static, Result<Piece>>;

pub fn routes(bridge: &Bridge, config: OpenaiConfig) -> Routes {
    let completions = Routes::new().api_route(COMPLETIONS, post_with(complete, describe));
    let completions = completions.route_layer(middleware::from_fn_with_state(bridge.clone(), at_owner));
    completions.merge(models::routes()).layer(Extension(Arc::new(config)))
}

/// Gives an error the fields that OpenAI's have.
pub async fn reshape_error(response: Response) -> Response {
    let Some(problem) = response.extensions().get::<Problem>().cloned() else { return response };
    let (parts, _) = response.into_parts();
    let body = Json(error_body(parts.status, &problem));
    (parts, body).into_response()
}

fn error_body(status: StatusCode, problem: &Problem) -> Value {
    let kind = match status.as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        429 if problem.code == "insufficient_quota" => "insufficient_quota",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    json!({"error": {"message": problem.message, "type": kind, "param": null, "code": problem.code}})
}

/// The agent may be named in the body. What is wrong with that is left for the handler to say.
async fn at_owner(
    holder: Holder,
    State(bridge): State<Bridge>,
    Extension(config): Config,
    request: axum::extract::Request,
    next: Next,
) -> Result<Response> {
    #[derive(serde::Deserialize)]
    struct Named {
        user: Option<Value>,
    }

    if !bridge.records.ownership.is_shared() {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let body = read_body(body, LARGE_BODY_BYTES).await?;
    let agent = parse(&body)
        .and_then(|Named { user }| identity::agent(&holder, &config, &parts.headers, user.as_ref()));
    parts.headers.remove(TRANSFER_ENCODING);
    let request = axum::extract::Request::from_parts(parts, body.into());
    owner::answer(&bridge, agent.ok().map(Duty::Agent), request, next).await
}

async fn complete(
    holder: Holder,
    State(bridge): State<Bridge>,
    Extension(config): Config,
    headers: HeaderMap,
    Body(body): Body<request::Unread, LARGE_BODY_BYTES>,
) -> Result<Response> {
    let request: Request = super::extract::from_value(&body.0)?;
    let agent = identity::agent(&holder, &config, &headers, request.user.as_ref())?;
    let (is_streamed, wants_usage) = (request.is_streamed(), request.wants_usage());
    let (instructions, earlier, message) = request.read()?;
    let output_schema = request.output_schema()?;
    let choice = Choice::of(&bridge, &agent, request.model.as_deref()).await?;
    let is_retry = headers.get("x-stainless-retry-count").is_some_and(|count| count != "0");
    let narrator = Narrator::new(bridge.clone(), config, is_streamed, output_schema.is_some());
    let chat = ResentChat {
        instructions,
        earlier,
        message,
        model: choice.model.clone(),
        output_schema,
        seed: None,
        is_retry,
    };

    let pieces = if choice.is_plain {
        let events = bridge.ask_plainly(&agent, chat).await?;
        narrator.tell(events.map(|kind| Ok(Event::live(None, kind))).boxed(), None)
    } else {
        let key = idempotency::key_in(&headers)?.map(|key| (key, body.0.to_string()));
        // In a task of its own, so that a client that leaves meanwhile leaves no exchange half begun.
        let taking = take(bridge.clone(), agent, chat, key, narrator);
        tokio::spawn(taking.in_current_span()).await.map_err(Error::from)??
    };
    let heading = Heading::new(choice.to_string());
    if is_streamed {
        Ok(reply::streamed(heading, pieces.take_until(holder.lapsed(bridge)).boxed(), wants_usage))
    } else {
        Ok(Json(reply::whole(heading, pieces.try_collect().await?)).into_response())
    }
}

/// `key` is the request's idempotency key, with its body.
async fn take(
    bridge: Bridge,
    agent: AgentId,
    mut chat: ResentChat,
    key: Option<(Vec<u8>, String)>,
    narrator: Narrator,
) -> Result<Pieces> {
    let claim = match &key {
        Some((key, body)) => Some(bridge.claim(&agent, COMPLETIONS, key, &[body.as_bytes()]).await?),
        None => None,
    };
    chat.seed = claim.as_ref().map(|claim| claim.seed());
    let taken = bridge.take_chat(&agent, chat).await;
    if let (Err(_), Some(claim)) = (&taken, claim) {
        claim.release().await?;
    }
    let Taken { record, remark } = taken?;
    // A chat app's Stop button only hangs up. A client that waits for the whole answer may be about to try again.
    let mut stop = Stop((narrator.is_streamed() && key.is_none()).then(|| (bridge.clone(), record.clone())));
    let events = bridge.exchange_events(&record).await?;
    let pieces = narrator.of_exchange(record).tell(events, remark).inspect(move |piece| {
        if matches!(piece, Ok(Piece::End { .. }) | Err(_)) {
            stop.disarm();
        }
    });
    Ok(pieces.boxed())
}

/// Cancels an exchange's turn when dropped.
struct Stop(Option<(Bridge, ExchangeRecord)>);

impl Stop {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        let Some((bridge, record)) = self.0.take() else { return };
        tokio::spawn(async move {
            if let Err(error) = bridge.cancel_turn(&record.key, &record.turn).await {
                tracing::warn!(%error, "cannot stop a turn whose client has left");
            }
        });
    }
}

fn not_supported(what: &str) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, "unsupported_value", what)
}

fn describe(operation: TransformOperation) -> TransformOperation {
    let chunk = json_text(json_schema!({"anyOf": [schema_of::<Chunk>(), schema_of::<ErrorBody>()]}));
    let data = json_schema!({"anyOf": [{"const": "[DONE]"}, chunk]});
    operation
        .with(about("create_chat_completion", "Answer a chat, as OpenAI's API does, with the agent's tools"))
        .response_with::<200, Json<Completion>, _>(|response| {
            response.description("The answer, or with `stream` its chunks and then `[DONE]`.")
        })
        .with(|operation| or_stream_of(operation, data))
}
