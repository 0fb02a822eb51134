//! The HTTP API.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Multipart, Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::objects::{self, APPLICATION, SERVER};
use super::{Server, TOKEN, World, messages, schema};
use crate::chat::{Board, Fault, Spot};

const EPHEMERAL: u64 = 1 << 6;

pub enum Reply {
    Json(u16, Value),
    /// A status, and Discord's code and message.
    Error(u16, u32, &'static str),
    Fault(Fault),
}

/// A file's name and bytes.
pub type File = (String, Vec<u8>);

pub async fn attachment(
    State(server): State<Arc<Server>>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Vec<u8> {
    if headers.contains_key("authorization") {
        server.board.violation("the token went to the server of attachments");
    }
    server.world.lock().files[&id].clone()
}

pub async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (method, uri, board) = (request.method().to_string(), request.uri().clone(), &server.board);
    let [agent, authorization, kind] = ["user-agent", "authorization", "content-type"]
        .map(|name| request.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned());
    if !agent.starts_with("DiscordBot (") {
        board.violation(format!("the user agent is {agent:?}"));
    }
    let path: Vec<_> = uri.path().strip_prefix("/api/v10/").unwrap_or_default().split('/').collect();
    // The bridge can be killed in the middle of a request.
    let Some((body, file)) = read(request, &kind).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    for fault in schema::faults(&method, &path, &body) {
        board.violation(format!("{method} {uri}: {fault}"));
    }
    let reply = match authorization.strip_prefix("Bot ") {
        Some(TOKEN) => server.change(|world| world.route(board, &method, &path, &body, file)),
        _ => Reply::Error(401, 0, "401: Unauthorized"),
    };
    reply.deliver().await
}

async fn read(request: Request, kind: &str) -> Option<(Value, Option<File>)> {
    let (mut json, mut file) = (Bytes::new(), None);
    if kind.starts_with("multipart/form-data") {
        let mut form = Multipart::from_request(request, &()).await.ok()?;
        while let Some(field) = form.next_field().await.ok()? {
            match field.name()? {
                "payload_json" => json = field.bytes().await.ok()?,
                "files[0]" => {
                    file = Some((field.file_name()?.to_owned(), field.bytes().await.ok()?.to_vec()))
                }
                _ => return None,
            }
        }
    } else if kind == "application/json" {
        json = Bytes::from_request(request, &()).await.ok()?;
    }
    Some((serde_json::from_slice(&json).unwrap_or_default(), file))
}

impl World {
    fn route(
        &mut self,
        board: &Board,
        method: &str,
        path: &[&str],
        body: &Value,
        file: Option<File>,
    ) -> Reply {
        let ok = |json| Reply::Json(200, json);
        match (method, path) {
            ("GET", ["users", "@me"]) => ok(objects::bot()),
            ("GET", ["users", "@me", "guilds"]) if self.settings.is_in_server => ok(json!([{"id": SERVER}])),
            ("GET", ["users", "@me", "guilds"]) => ok(json!([])),
            ("GET", ["applications", "@me"]) => ok(objects::application(&self.settings)),
            ("GET", ["guilds", SERVER, "roles"]) => ok(objects::roles()),
            ("GET", ["gateway", "bot"]) => ok(json!({
                "url": format!("ws://{}/gateway", self.address), "shards": 1,
                "session_start_limit": {"total": 1000, "remaining": 999, "reset_after": 1000, "max_concurrency": 1},
            })),
            ("PUT", ["applications", APPLICATION, "commands"]) => {
                self.commands = body.as_array().cloned().unwrap_or_default();
                ok(body.clone())
            }
            ("POST", ["interactions", _, token, "callback"]) => match self.interactions.get_mut(*token) {
                None => Reply::Error(404, 10_062, "Unknown interaction"),
                Some(known) if known.is_deferred => Reply::Error(400, 40_060, "Already acknowledged"),
                Some(known) => {
                    let is_quiet = body["type"] == 5 && body["data"]["flags"] == EPHEMERAL;
                    if !(if known.is_press { body["type"] == 6 } else { is_quiet }) {
                        board.violation(format!(
                            "the fake knows only deferrals that others do not see, and not {body}"
                        ));
                    }
                    known.is_deferred = true;
                    Reply::Json(204, Value::Null)
                }
            },
            ("PATCH", ["webhooks", APPLICATION, token, "messages", "@original"])
            | ("POST", ["webhooks", APPLICATION, token]) => {
                let Some(known) = self.interactions.get(*token).filter(|known| known.is_deferred) else {
                    board.violation("an answer was edited that was never given");
                    return Reply::Error(404, 10_015, "Unknown Webhook");
                };
                // After a press, the original is the message with the buttons.
                if known.is_press != (method == "POST" && body["flags"] == EPHEMERAL) {
                    board.violation(format!("others would see {body}"));
                }
                board.whisper(known.person, &messages::checked_text(board, body));
                ok(body.clone())
            }
            (_, ["channels", channel, rest @ ..]) => {
                let Some(spot) = objects::spot(channel, &self.threads) else {
                    return Reply::Error(404, 10_003, "Unknown Channel");
                };
                match (method, rest) {
                    ("GET", []) => ok(objects::channel(&spot)),
                    ("POST", ["typing"]) => {
                        board.typing(spot);
                        Reply::Json(204, Value::Null)
                    }
                    ("POST", ["messages"]) => self.create_message(board, spot, body, file),
                    ("PATCH", ["messages", id]) => self.edit_message(board, spot, id, body),
                    ("POST", ["messages", id, "threads"]) if spot == Spot::Channel => self.start_thread(id),
                    _ => unknown(board, method, path),
                }
            }
            _ => unknown(board, method, path),
        }
    }

    fn start_thread(&mut self, message: &str) -> Reply {
        if !self.settings.may_start_threads {
            Reply::Error(403, 50_013, "Missing Permissions")
        } else if !self.messages.contains_key(message) {
            Reply::Error(404, 10_008, "Unknown Message")
        } else if self.threads.iter().any(|thread| thread == message) {
            Reply::Error(400, 160_004, "A thread has already been created for this message")
        } else {
            self.threads.push(message.to_owned());
            let thread = Spot::Thread(message.to_owned());
            self.dispatch("THREAD_CREATE", objects::channel(&thread));
            // The system message that opens a thread bears the name of a person.
            let mut opener =
                objects::message(&self.new_id(), &thread, self.messages[message]["author"].clone(), "");
            (opener["type"], opener["referenced_message"]) = (21.into(), self.messages[message].clone());
            self.publish(opener);
            Reply::Json(201, objects::channel(&thread))
        }
    }
}

fn unknown(board: &Board, method: &str, path: &[&str]) -> Reply {
    board.violation(format!("the fake does not know {method} {path:?}"));
    Reply::Error(404, 0, "404: Not Found")
}

impl Reply {
    async fn deliver(self) -> Response {
        let json = |status, json| (StatusCode::from_u16(status).unwrap(), Json::<Value>(json));
        match self {
            Self::Json(204, _) => StatusCode::NO_CONTENT.into_response(),
            Self::Json(status, body) => json(status, body).into_response(),
            Self::Error(status, code, message) => {
                json(status, json!({"code": code, "message": message})).into_response()
            }
            Self::Fault(Fault::RateLimit(wait)) => {
                let wait = wait.as_secs_f64();
                let headers =
                    [("retry-after", wait.ceil().to_string()), ("x-ratelimit-scope", "user".to_owned())];
                let body =
                    json!({"message": "You are being rate limited.", "retry_after": wait, "global": false});
                (headers, json(429, body)).into_response()
            }
            Self::Fault(Fault::TakeAndDrop) => {
                let broken = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("dropped"))]);
                Body::from_stream(broken).into_response()
            }
            Self::Fault(Fault::TakeAndHang) => std::future::pending().await,
        }
    }
}
