//! The Web API's tokens, scopes and arguments, and its methods other than those for messages.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::{Form, Json};
use serde_json::{Value, json};

use super::{APP_TOKEN, BOT, BOT_TOKEN, Server, TICKET, Trouble, WORKSPACE, person_of, workspace_of};
use crate::chat::spec;

static SPEC: LazyLock<Option<Value>> = LazyLock::new(|| spec("slack-web.swagger.json.gz"));

/// It names every method, also those that are newer than the spec.
static TIERS: LazyLock<Option<Value>> = LazyLock::new(|| spec("slack-rate-tiers.json.gz"));

pub type Arguments = HashMap<String, String>;

/// Fails with Slack's code for a request that it refuses.
pub type Answer = Result<Response, &'static str>;

pub async fn call(
    State(server): State<Server>,
    Path(method): Path<String>,
    headers: HeaderMap,
    Form(arguments): Form<Arguments>,
) -> Response {
    if !bears(&headers, if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN }) {
        return refusal("invalid_auth");
    }
    let scopes = server.state().scopes.clone();
    if let Some(needed) = scope_for(&method).filter(|needed| !scopes.iter().any(|scope| scope == needed)) {
        return Json(json!({"ok": false, "error": "missing_scope", "needed": needed})).into_response();
    }
    if let Some(response) = server.trouble(&method).await {
        return response;
    }
    let answer = match check_against_spec(&method, &arguments) {
        Ok(()) if method == "chat.postMessage" => server.post_message(&arguments).await,
        Ok(()) => server.answer(&method, &arguments),
        Err(code) => Err(code),
    };
    let response = answer.unwrap_or_else(|code| {
        server.board.violation(format!("{method}: {code}: {arguments:?}"));
        refusal(code)
    });
    ([("x-oauth-scopes", scopes.join(","))], response).into_response()
}

pub async fn upload(State(server): State<Server>, Path(id): Path<String>, body: Bytes) -> Response {
    if let Some(response) = server.trouble("upload").await {
        return response;
    }
    match server.state().files.get_mut(&id) {
        Some((_, content)) if content.len() == body.len() => *content = body.to_vec(),
        _ => server.board.violation("an upload is not of the length that was announced"),
    }
    format!("OK - {}", body.len()).into_response()
}

pub async fn download(State(server): State<Server>, Path(id): Path<String>, headers: HeaderMap) -> Response {
    match server.trouble("download").await {
        Some(response) => response,
        None if bears(&headers, BOT_TOKEN) => server.state().files[&id].1.clone().into_response(),
        None => sign_in_page(),
    }
}

pub fn ok(mut fields: Value) -> Answer {
    fields["ok"] = true.into();
    Ok(Json(fields).into_response())
}

pub fn required<'a>(arguments: &'a Arguments, name: &str) -> Result<&'a str, &'static str> {
    arguments.get(name).map(String::as_str).filter(|value| !value.is_empty()).ok_or("invalid_arguments")
}

impl Server {
    fn answer(&self, method: &str, arguments: &Arguments) -> Answer {
        let (serial, address) = {
            let mut state = self.state();
            (state.next(), state.address.clone())
        };
        match method {
            "auth.test" => {
                ok(json!({"user": "gangway", "user_id": BOT, "team_id": WORKSPACE, "bot_id": "B0001"}))
            }
            "apps.connections.open" => {
                self.state().link.tickets.insert(format!("{TICKET}-{serial}"));
                ok(json!({"url": format!("ws://{address}/link?ticket={TICKET}-{serial}&app_id=A0001")}))
            }
            "users.info" => {
                let id = required(arguments, "user")?;
                let person = person_of(id).ok_or("user_not_found")?;
                let profile = json!({"display_name": "", "real_name": format!("Person {person}")});
                ok(
                    json!({"user": {"id": id, "team_id": workspace_of(person), "is_bot": false, "profile": profile}}),
                )
            }
            "reactions.add" | "reactions.remove" => {
                let (mut state, ts) = (self.state(), required(arguments, "timestamp")?);
                let spot = state.spots.get(ts).ok_or("message_not_found")?.clone();
                if method == "reactions.remove" {
                    return if state.reactions.remove(ts) {
                        ok(json!({}))
                    } else {
                        Ok(refusal("no_reaction"))
                    };
                }
                self.board.typing(spot);
                if state.reactions.insert(ts.to_owned()) {
                    ok(json!({}))
                } else {
                    Ok(refusal("already_reacted"))
                }
            }
            "files.info" => {
                let id = required(arguments, "file")?;
                let (name, content) = self.state().files.get(id).cloned().ok_or("file_not_found")?;
                let url = format!("http://{address}/files-pri/{id}");
                ok(
                    json!({"file": {"id": id, "name": name, "size": content.len(), "url_private_download": url}}),
                )
            }
            "files.getUploadURLExternal" => {
                let length = required(arguments, "length")?.parse().map_err(|_| "invalid_arguments")?;
                let (id, name) = (format!("F{serial:04}"), required(arguments, "filename")?);
                self.state().files.insert(id.clone(), (name.to_owned(), vec![0; length]));
                ok(json!({"upload_url": format!("http://{address}/upload/{id}"), "file_id": id}))
            }
            "files.completeUploadExternal" => self.share_file(arguments),
            "chat.update" => self.update(arguments),
            "chat.postEphemeral" => self.post_ephemeral(arguments),
            _ => Err("unknown_method"),
        }
    }

    /// Notes a request, and acts out what was planned for it.
    async fn trouble(&self, method: &str) -> Option<Response> {
        let trouble = {
            let mut state = self.state();
            state.calls.push(method.to_owned());
            let index = state.troubles.iter().position(|(planned, _)| *planned == method)?;
            state.troubles.remove(index).1
        };
        Some(match trouble {
            Trouble::Error(code) => refusal(code),
            Trouble::BadGateway => StatusCode::BAD_GATEWAY.into_response(),
            Trouble::Hang => std::future::pending().await,
            Trouble::SignInPage => sign_in_page(),
        })
    }
}

fn check_against_spec(method: &str, arguments: &Arguments) -> Result<(), &'static str> {
    let (Some(spec), Some(tiers)) = (&*SPEC, &*TIERS) else { return Ok(()) };
    let Some(operations) = spec["paths"][format!("/{method}")].as_object() else {
        return tiers.get(method).map(drop).ok_or("unknown_method");
    };
    let parameters = operations.values().next().unwrap()["parameters"].as_array().unwrap();
    for (name, value) in arguments {
        let parameter = parameters.iter().find(|one| one["name"] == *name).ok_or("invalid_arg_name")?;
        if name == "token" || (parameter["type"] == "boolean" && value.parse::<bool>().is_err()) {
            return Err("invalid_arguments");
        }
    }
    let mut needed = parameters.iter().filter(|one| one["required"] == true && one["name"] != "token");
    needed.try_for_each(|one| required(arguments, one["name"].as_str().unwrap()).map(drop))
}

fn scope_for(method: &str) -> Option<&'static str> {
    match method.split_once('.')? {
        ("chat", _) => Some("chat:write"),
        ("reactions", _) => Some("reactions:write"),
        ("users", _) => Some("users:read"),
        ("files", "info") => Some("files:read"),
        ("files", _) => Some("files:write"),
        _ => None,
    }
}

fn bears(headers: &HeaderMap, token: &str) -> bool {
    headers.get("authorization").is_some_and(|given| *given == format!("Bearer {token}"))
}

fn refusal(code: &str) -> Response {
    Json(json!({"ok": false, "error": code})).into_response()
}

fn sign_in_page() -> Response {
    Html("<!DOCTYPE html><title>Slack</title>Sign in to your workspace").into_response()
}
