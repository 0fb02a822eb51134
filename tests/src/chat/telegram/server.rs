//! The Bot API's methods.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Mishap, PEOPLE, TOKEN, World, bot, own_message, rules};
use crate::chat::{Fault, Posted, Spot};

const MAX_UPLOAD_BYTES: usize = 50 * 1024 * 1024;

const MAX_DOWNLOAD_BYTES: usize = 20 * 1024 * 1024;

const WEBHOOK_CONFLICT: &str = "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first";

const POLLER_CONFLICT: &str =
    "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running";

type File = (String, Vec<u8>);

enum Failure {
    Refusal(Value),
    Mishap(Mishap),
}

pub fn router(world: Arc<World>) -> Router {
    Router::new()
        .route("/{bot}/{method}", post(call))
        .route("/file/{bot}/documents/{id}", get(download))
        .layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES))
        .with_state(world)
}

pub fn refusal(code: u16, description: &str) -> Value {
    json!({"ok": false, "error_code": code, "description": description})
}

fn refuse<T>(code: u16, description: &str) -> Result<T, Failure> {
    Err(Failure::Refusal(refusal(code, description)))
}

async fn call(
    State(world): State<Arc<World>>,
    Path((bot, method)): Path<(String, String)>,
    request: Request,
) -> Response {
    let (fields, file) = read(request).await;
    let is_known = bot == format!("bot{TOKEN}");
    match if is_known { world.answer(&method, &fields, file).await } else { refuse(401, "Unauthorized") } {
        Ok(result) => Json(json!({"ok": true, "result": result})).into_response(),
        Err(Failure::Refusal(refusal)) => {
            let status = StatusCode::from_u16(refusal["error_code"].as_u64().unwrap() as u16).unwrap();
            (status, Json(refusal)).into_response()
        }
        Err(Failure::Mishap(Mishap::Hang)) => std::future::pending().await,
        Err(Failure::Mishap(Mishap::Drop)) => {
            Body::from_stream(futures::stream::iter([Err::<&str, _>(std::io::Error::other("dropped"))]))
                .into_response()
        }
    }
}

async fn download(State(world): State<Arc<World>>, Path((bot, id)): Path<(String, String)>) -> Response {
    let bytes = world.state.lock().files.get(&id).filter(|_| bot == format!("bot{TOKEN}")).cloned();
    bytes.ok_or(StatusCode::NOT_FOUND).into_response()
}

/// A file's field holds its name.
async fn read(request: Request) -> (Value, Option<File>) {
    if request.headers()["content-type"] == "application/json" {
        return (Json::<Value>::from_request(request, &()).await.unwrap().0, None);
    }
    let (mut form, mut fields, mut file) =
        (Multipart::from_request(request, &()).await.unwrap(), json!({}), None);
    while let Some(part) = form.next_field().await.unwrap() {
        let (field, name) = (part.name().unwrap().to_owned(), part.file_name().map(str::to_owned));
        let bytes = part.bytes().await.unwrap();
        fields[field] = name.clone().map_or_else(|| serde_json::from_slice(&bytes).unwrap(), Value::from);
        file = name.map(|name| (name, bytes.into())).or(file);
    }
    (fields, file)
}

impl World {
    async fn answer(&self, method: &str, fields: &Value, file: Option<File>) -> Result<Value, Failure> {
        self.obeys(rules::check(self.spec.as_ref(), method, fields))?;
        {
            let state = &mut *self.state.lock();
            state.requests.push((method.to_owned(), fields.clone()));
            if let Some(index) = state.refusals.iter().position(|(own, _)| own == method) {
                return Err(Failure::Refusal(state.refusals.remove(index).1));
            }
        }
        let text = |name: &str| fields[name].as_str().unwrap_or_default();
        match method {
            "getMe" => {
                let mut me = bot();
                (me["can_join_groups"], me["can_read_all_group_messages"]) = (true.into(), false.into());
                return Ok(me);
            }
            "getWebhookInfo" => {
                let url = if self.state.lock().has_webhook { "https://elsewhere.test/hook" } else { "" };
                return Ok(json!({"url": url, "has_custom_certificate": false, "pending_update_count": 0}));
            }
            "getUpdates" => return self.poll(fields).await,
            "getFile" => return self.locate(text("file_id")),
            "sendMessage" | "sendPhoto" | "sendDocument" => return self.post(fields, file),
            "editMessageText" => return self.edit(fields),
            "sendChatAction" => self.board.typing(spot(fields)),
            "answerCallbackQuery" => match self.state.lock().presses.remove(text("callback_query_id")) {
                Some(person) => self.board.whisper(person, text("text")),
                None => return refuse(400, "Bad Request: query is too old and response timeout expired"),
            },
            "setMyCommands" => {}
            _ => self.obeys(Err(format!("{method} is not a call that the bot should make")))?,
        }
        Ok(true.into())
    }

    async fn poll(&self, fields: &Value) -> Result<Value, Failure> {
        let deadline = Instant::now() + Duration::from_secs(fields["timeout"].as_u64().unwrap_or(0));
        loop {
            if let Some(outcome) = self.look(fields, Instant::now() >= deadline) {
                self.state.lock().is_connected = outcome.is_ok();
                return outcome;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// How a poll ends, if it does now.
    fn look(&self, fields: &Value, is_due: bool) -> Option<Result<Value, Failure>> {
        let state = &mut *self.state.lock();
        if let Some(mishap) = state.mishap.take() {
            return Some(Err(Failure::Mishap(mishap)));
        }
        if state.has_webhook || state.conflicts > 0 {
            state.conflicts = state.conflicts.saturating_sub(1);
            return Some(refuse(409, if state.has_webhook { WEBHOOK_CONFLICT } else { POLLER_CONFLICT }));
        }
        if !std::mem::replace(&mut state.is_connected, true) {
            self.board.connected();
        }
        state.updates.retain(|update| update["update_id"].as_i64() >= fields["offset"].as_i64());
        (is_due || !state.updates.is_empty()).then(|| Ok(state.updates.iter().take(100).cloned().collect()))
    }

    fn locate(&self, id: &str) -> Result<Value, Failure> {
        match self.state.lock().files.get(id).map(Vec::len) {
            None => refuse(400, "Bad Request: invalid file_id"),
            Some(size) if size > MAX_DOWNLOAD_BYTES => refuse(400, "Bad Request: file is too big"),
            Some(_) => {
                Ok(json!({"file_id": id, "file_unique_id": id, "file_path": format!("documents/{id}")}))
            }
        }
    }

    fn post(&self, fields: &Value, file: Option<File>) -> Result<Value, Failure> {
        let id = self.state.lock().next_id();
        let posted = Posted { file, ..self.draft(id, fields)? };
        let fault = self.board.fault_for(&posted.spot, &posted.text);
        if let Some(Fault::RateLimit(wait)) = fault {
            let mut refusal = refusal(429, &format!("Too Many Requests: retry after {}", wait.as_secs()));
            refusal["parameters"] = json!({"retry_after": wait.as_secs()});
            return Err(Failure::Refusal(refusal));
        }
        self.count_send(fields)?;
        let mut message = own_message(&posted);
        message["chat"]["id"] = fields["chat_id"].clone();
        self.board.post(posted);
        match fault {
            Some(Fault::TakeAndDrop) => Err(Failure::Mishap(Mishap::Drop)),
            Some(Fault::TakeAndHang) => Err(Failure::Mishap(Mishap::Hang)),
            _ => Ok(message),
        }
    }

    fn edit(&self, fields: &Value) -> Result<Value, Failure> {
        let new = self.draft(fields["message_id"].as_i64().unwrap(), fields)?;
        let is_same =
            |old: &Posted| (&old.id, &old.markup, &old.buttons) == (&new.id, &new.markup, &new.buttons);
        if self.board.posts().iter().any(is_same) {
            return refuse(
                400,
                "Bad Request: message is not modified: specified new message content is the same",
            );
        }
        self.count_send(fields)?;
        let message = own_message(&new);
        self.obeys(self.board.edit(new).then_some(message).ok_or("message to edit not found".to_owned()))
    }

    fn draft(&self, id: i64, fields: &Value) -> Result<Posted, Failure> {
        let markup = fields["text"].as_str().unwrap_or_default().to_owned();
        let text = if fields["text"].is_null() { String::new() } else { self.obeys(rules::shown(fields))? };
        let buttons = rules::buttons(fields);
        Ok(Posted { id: id.to_string(), spot: spot(fields), markup, text, buttons, file: None, edits: 0 })
    }

    fn count_send(&self, fields: &Value) -> Result<(), Failure> {
        let (chat, sends) = (fields["chat_id"].as_i64().unwrap(), &mut self.state.lock().sends);
        sends.push((chat, Instant::now()));
        self.obeys(rules::check_pace(chat, sends))
    }

    fn obeys<T>(&self, verdict: Result<T, String>) -> Result<T, Failure> {
        verdict.or_else(|breach| {
            self.board.violation(&breach);
            refuse(400, &format!("Bad Request: {breach}"))
        })
    }
}

fn spot(fields: &Value) -> Spot {
    match (fields["chat_id"].as_i64().unwrap(), fields.get("message_thread_id")) {
        (person @ 0.., _) => Spot::Direct((person - PEOPLE).try_into().unwrap()),
        (_, Some(topic)) => Spot::Thread(topic.to_string()),
        (_, None) => Spot::Channel,
    }
}
