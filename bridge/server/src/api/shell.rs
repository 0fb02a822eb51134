//! An interactive terminal, over a WebSocket.

use std::num::NonZeroU16;
use std::time::Duration;

use aide::axum::routing::get_with;
use aide::transform::TransformOperation;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use gangway_core::Bridge;
use gangway_core::pending::Access;
use gangway_core::sandbox::ShellChannel;
use gangway_protocol::channel::{Channel, Receiver, Sender};
use gangway_protocol::frames::{HEARTBEAT_PATIENCE, WindowSize};
use gangway_protocol::shell::{PIECE_BYTES, ShellEnd, ShellInput, ShellOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::auth::Holder;
use super::error::ApiError;
use super::extract::{Path, Query};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

/// Room for a long paste.
const MAX_MESSAGE_BYTES: usize = 1_000_000;

const MAX_TERM_BYTES: usize = 64;

/// How long a client has to take the last message and close its end.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

pub fn routes() -> Routes {
    Routes::new().api_route("/v1/agents/{agent}/shell", get_with(open, describe))
}

#[derive(Deserialize, JsonSchema)]
struct Terminal {
    /// 80 unless given.
    columns: Option<NonZeroU16>,
    /// 24 unless given.
    rows: Option<NonZeroU16>,
    /// The shell's `TERM`: `xterm-256color` unless given.
    term: Option<String>,
}

/// Refuses any other request in the API's own error shape.
struct Upgrade(WebSocketUpgrade);

async fn open(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(terminal): Query<Terminal>,
    Upgrade(upgrade): Upgrade,
) -> Result<Response> {
    let term = terminal.term.unwrap_or_else(|| "xterm-256color".to_owned());
    if term.len() > MAX_TERM_BYTES || !term.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(ApiError::bad_request("`term` must be a terminal's name, such as xterm-256color"));
    }
    let size = WindowSize {
        columns: terminal.columns.map_or(80, NonZeroU16::get),
        rows: terminal.rows.map_or(24, NonZeroU16::get),
    };
    holder.may(&bridge, Access::Shell).await?;
    let shell = bridge.open_shell(&path.agent, size, term).await?;
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(|socket| join(socket, shell, holder.lapsed(bridge))))
}

async fn join(socket: WebSocket, mut shell: ShellChannel, lapsed: impl Future<Output = ()>) {
    let (mut to_client, mut from_client) = socket.split();
    let Channel { sender, receiver } = &mut *shell.channel;
    let end = tokio::select! {
        end = pass_output(receiver, &mut to_client) => end,
        end = pass_input(&mut from_client, sender) => end,
        () = lapsed => failure("the key was revoked or has expired, or the agent was suspended"),
    };
    drop(shell);
    let closing = async {
        if let Some(json) = end.and_then(|end| serde_json::to_string(&end).ok()) {
            to_client.send(Message::text(json)).await?;
        }
        to_client.close().await?;
        // Input that is left unread would reset the connection, and could take the last message with it.
        while from_client.next().await.transpose()?.is_some() {}
        Ok::<_, axum::Error>(())
    };
    // The client may be gone already.
    let _ = timeout(CLOSE_PATIENCE, closing).await;
}

/// Returns what to tell the client last, unless it has left.
async fn pass_output(shell: &mut Receiver, client: &mut SplitSink<WebSocket, Message>) -> Option<ShellEnd> {
    loop {
        let message = match timeout(HEARTBEAT_PATIENCE, shell.receive()).await {
            Ok(Ok(ShellOutput::Printed(bytes))) => Message::binary(bytes),
            Ok(Ok(ShellOutput::Heartbeat)) => Message::Ping(Default::default()),
            Ok(Ok(ShellOutput::End(end))) => return Some(end),
            _ => return failure("the sandbox stopped, or its link dropped: open a new shell"),
        };
        client.send(message).await.ok()?;
    }
}

async fn pass_input(client: &mut SplitStream<WebSocket>, shell: &mut Sender) -> Option<ShellEnd> {
    loop {
        let inputs = match client.next().await? {
            Ok(Message::Binary(bytes)) => {
                bytes.chunks(PIECE_BYTES).map(|piece| ShellInput::Typed(piece.to_vec())).collect()
            }
            Ok(Message::Text(json)) => match serde_json::from_str(&json) {
                Ok(resize @ ShellInput::Resize(_)) => vec![resize],
                _ => {
                    return failure(
                        r#"send input as binary, and as text only {"resize": {"columns": 80, "rows": 24}}"#,
                    );
                }
            },
            Ok(Message::Ping(_) | Message::Pong(_)) => continue,
            Ok(Message::Close(_)) => return None,
            Err(error) => return failure(&format!("cannot read a message: {error}")),
        };
        for input in inputs {
            // This fails only as the shell ends, and its output says how.
            let _ = shell.send(&input).await;
        }
    }
}

fn failure(why: &str) -> Option<ShellEnd> {
    Some(ShellEnd::Error(why.to_owned()))
}

fn describe(operation: TransformOperation) -> TransformOperation {
    operation.with(about("open_shell", "Open an interactive terminal, as a WebSocket")).description(
        "Binary messages carry the terminal's bytes both ways. As text, the client may send \
         `{\"resize\": {\"columns\": 80, \"rows\": 24}}`, and the bridge ends with `{\"exit_code\": 0}` or \
         `{\"error\": \"…\"}`.",
    )
}

impl<S: Send + Sync> FromRequestParts<S> for Upgrade {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        WebSocketUpgrade::from_request_parts(parts, state).await.map(Self).map_err(|rejection| {
            let message = format!("open this route as a WebSocket, or use `gangway shell` ({rejection})");
            ApiError::new(StatusCode::BAD_REQUEST, "not_a_websocket", message)
        })
    }
}

impl aide::OperationInput for Upgrade {
    fn operation_input(context: &mut aide::generate::GenContext, operation: &mut aide::openapi::Operation) {
        WebSocketUpgrade::operation_input(context, operation);
    }
}
