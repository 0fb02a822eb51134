//! The bot's own messages and threads.

use gangway_protocol::text;
use reqwest::multipart::Form;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use twilight_model::channel::message::MessageFlags;
use twilight_model::channel::message::component::{ButtonStyle, ComponentType};

use super::api::{Api, Error, parse, patiently};
use crate::http::TRANSFER_PATIENCE;
use crate::platform::{Address, Button, Message, Place, Post, Result, Tone, Upload};

const BUTTONS_PER_ROW: usize = 5;

/// Discord takes 100 characters, but its list of threads shows fewer.
const MAX_THREAD_NAME_BYTES: usize = 80;

/// Discord's code for a reply by a bot that may not read the channel's history.
const CANNOT_REPLY: u32 = 160_002;

/// Discord's code for a message that has a thread already.
const THREAD_EXISTS: u32 = 160_004;

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Post(&'a Post),
    File(&'a Upload),
}

#[derive(Deserialize)]
struct Sent {
    id: String,
}

/// To Discord, a thread is a channel.
pub fn channel(place: &Place) -> &str {
    place.thread.as_ref().unwrap_or(&place.chat)
}

pub fn no_mentions() -> Value {
    json!({"parse": [], "replied_user": false})
}

pub async fn create(api: &Api, to: &Address, content: Content<'_>, nonce: &str) -> Result<String> {
    let path = format!("channels/{}/messages", channel(&to.place));
    let send =
        |reply_to| api.call(Method::POST, &path, move |request| content.fill(request, reply_to, nonce));
    let answer = match send(to.reply_to.as_deref()).await {
        Err(Error { code: Some(CANNOT_REPLY), .. }) => send(None).await,
        outcome => outcome,
    };
    Ok(parse::<Sent>(&answer?)?.id)
}

pub async fn edit(api: &Api, place: &Place, message: &str, post: &Post) -> Result<()> {
    let path = format!("channels/{}/messages/{message}", channel(place));
    Ok(api.tell(Method::PATCH, &path, &Content::Post(post).body()).await?)
}

/// Returns the thread's id, which is that of its message. `None` where the bot cannot have one.
pub async fn start_thread(api: &Api, message: &Message) -> Option<String> {
    let topic = message.text.lines().find(|line| !line.trim().is_empty()).unwrap_or(&message.from.name);
    let body = json!({"name": text::preview(topic.trim(), MAX_THREAD_NAME_BYTES)});
    let path = format!("channels/{}/messages/{}/threads", message.place.chat, message.id);
    match patiently(|| api.tell(Method::POST, &path, &body)).await {
        Ok(()) | Err(Error { code: Some(THREAD_EXISTS), .. }) => Some(message.id.clone()),
        Err(Error { failure, .. }) => {
            tracing::info!(%failure, "cannot start a thread, so the answer goes to the channel");
            None
        }
    }
}

impl Content<'_> {
    fn fill(self, request: RequestBuilder, reply_to: Option<&str>, nonce: &str) -> RequestBuilder {
        let mut body = self.body();
        body["nonce"] = nonce.into();
        body["enforce_nonce"] = true.into();
        if let Some(message) = reply_to {
            body["message_reference"] = json!({"message_id": message, "fail_if_not_exists": false});
        }
        let Self::File(file) = self else { return request.json(&body) };
        let form = Form::new().text("payload_json", body.to_string()).part("files[0]", file.as_part());
        request.multipart(form).timeout(TRANSFER_PATIENCE)
    }

    fn body(self) -> Value {
        let mut body = match self {
            Self::Post(Post { text, is_plain, buttons }) => json!({
                "content": if *is_plain { &text.plain } else { &text.markup },
                "components": buttons.chunks(BUTTONS_PER_ROW).map(row).collect::<Value>(),
            }),
            Self::File(file) => json!({"attachments": [{"id": "0", "filename": file.safe_name()}]}),
        };
        body["allowed_mentions"] = no_mentions();
        body["flags"] = json!(MessageFlags::SUPPRESS_EMBEDS);
        body
    }
}

fn row(buttons: &[Button]) -> Value {
    let button = |Button { label, data, tone }: &Button| {
        let style = match tone {
            Tone::Primary => ButtonStyle::Primary,
            Tone::Neutral => ButtonStyle::Secondary,
            Tone::Danger => ButtonStyle::Danger,
        };
        json!({"type": ComponentType::Button, "style": style, "label": label, "custom_id": data})
    };
    json!({"type": ComponentType::ActionRow, "components": buttons.iter().map(button).collect::<Value>()})
}
