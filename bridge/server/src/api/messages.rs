//! Sending a message, which starts a turn.

use aide::axum::routing::post_with;
use aide::transform::TransformOperation;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use gangway_core::attachment::{Attachment, MAX_ATTACHMENTS};
use gangway_core::conversation::ConversationKey;
use gangway_core::model::{ModelName, ToolChoice};
use gangway_core::output::OutputSchema;
use gangway_core::pending::Access;
use gangway_core::turn::Turn;
use gangway_core::{Bridge, NewMessage};
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Holder;
use super::error::ApiError;
use super::extract::{Body, LARGE_BODY_BYTES, Path, decode_base64};
use super::idempotency::Repeatable;
use super::openapi::{about, or_event_stream};
use super::{Result, Routes, events};

pub fn routes() -> Routes {
    Routes::new()
        .api_route("/v1/agents/{agent}/conversations/{conversation}/messages", post_with(send, describe))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Message")]
struct MessageBody {
    /// It may be left out if there are attachments.
    #[serde(default)]
    text: String,
    /// Who wrote it, for the model to know. A message from a waiting turn's author answers that turn.
    author: Option<String>,
    /// Saved in the sandbox. The model also sees those that are images.
    attachments: Option<Vec<AttachmentBody>>,
    /// The model for this turn, instead of the agent's.
    model: Option<ModelName>,
    /// For the first round.
    tool_choice: Option<ToolChoice>,
    /// A JSON Schema that the turn's `output` must fit.
    output_schema: Option<serde_json::Map<String, serde_json::Value>>,
    /// Answer with the turn's events, as they happen.
    stream: Option<bool>,
    /// With false, answer 202 and the queued turn at once.
    wait: Option<bool>,
}

/// Either `name` and `data`, or `path`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Attachment")]
struct AttachmentBody {
    name: Option<String>,
    /// The file's bytes, in base64.
    data: Option<String>,
    /// A file that is in the sandbox already.
    path: Option<String>,
}

async fn send(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(key): Path<ConversationKey>,
    Repeatable(seed): Repeatable,
    Body(body): Body<MessageBody, LARGE_BODY_BYTES>,
) -> Result<Response> {
    let MessageBody { text, author, attachments, model, tool_choice, output_schema, stream, wait } = body;
    let output_schema = output_schema.map(|schema| OutputSchema::new(schema.into())).transpose();
    let output_schema =
        output_schema.map_err(|why| ApiError::bad_request(format!("output_schema: {why}")))?;
    let (stream, wait) = (stream.unwrap_or(false), wait.unwrap_or(true));
    if stream && !wait {
        return Err(ApiError::bad_request(
            "`stream` waits for the turn: leave out either it or `\"wait\": false`",
        ));
    }
    let attachments: Vec<_> =
        attachments.into_iter().flatten().enumerate().map(attachment).collect::<Result<_>>()?;
    for attachment in attachments.iter().take(MAX_ATTACHMENTS) {
        if let Attachment::Path(path) = attachment {
            holder.may(&bridge, Access::Read(path)).await?;
        }
    }
    let message = NewMessage {
        text,
        author,
        attachments,
        model,
        tool_choice: tool_choice.unwrap_or_default(),
        output_schema,
        seed,
        ..NewMessage::default()
    };
    let accepted = bridge.send(&key, message).await?;
    Ok(if stream {
        events::stream(accepted.events().take_until(holder.lapsed(bridge)))
    } else if wait {
        Json(bridge.wait(&key, &accepted.turn.id).await?).into_response()
    } else {
        (StatusCode::ACCEPTED, Json(accepted.turn)).into_response()
    })
}

fn attachment((index, body): (usize, AttachmentBody)) -> Result<Attachment> {
    match body {
        AttachmentBody { name: None, data: None, path: Some(path) } => Ok(Attachment::Path(path)),
        AttachmentBody { name: Some(name), data: Some(data), path: None } => {
            let data = decode_base64(data).map_err(|error| {
                ApiError::bad_request(format!("attachments[{index}].data is not base64: {error}"))
            })?;
            Ok(Attachment::Data { name, data: data.into() })
        }
        _ => Err(ApiError::bad_request(format!(
            "attachments[{index}] needs either `name` and `data`, or `path`"
        ))),
    }
}

fn describe(operation: TransformOperation) -> TransformOperation {
    operation
        .with(about("send_message", "Send a message, and get its turn"))
        .response_with::<200, Json<Turn>, _>(|response| {
            response.description(
                "The turn once it has finished or waits for a person, or with `stream` its events.",
            )
        })
        .response_with::<202, Json<Turn>, _>(|response| response.description("The queued turn."))
        .with(or_event_stream)
}
