//! Sending and editing messages.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Markup;
use super::api::Api;
use crate::markup::{Dialect, Setting};
use crate::platform::{Button, Place, Post, Result, Tone};

pub async fn send(api: &Api, place: &Place, post: &Post) -> Result<String> {
    #[derive(Deserialize)]
    struct Sent {
        ts: String,
    }
    let blocks = blocks(post).to_string();
    let mut form = form_for(place, "channel");
    form.extend([
        ("text", text(post)),
        ("blocks", &blocks),
        ("mrkdwn", if post.is_plain { "false" } else { "true" }),
        ("unfurl_links", "false"),
        ("unfurl_media", "false"),
    ]);
    form.retain(|field| *field != ("blocks", "[]"));
    Ok(api.call::<Sent>("chat.postMessage", &form).await?.ts)
}

pub async fn edit(api: &Api, place: &Place, message: &str, post: &Post) -> Result<()> {
    // An empty list of blocks removes the buttons. Unlike a new message, an edit is parsed as if typed unless told not to be.
    let blocks = blocks(post).to_string();
    let form = [
        ("channel", &*place.chat),
        ("ts", message),
        ("text", text(post)),
        ("blocks", &blocks),
        ("parse", "none"),
    ];
    api.call::<IgnoredAny>("chat.update", &form).await.map(drop)
}

/// Shows plain text to one person alone.
pub async fn whisper(api: &Api, place: &Place, person: &str, line: &str) -> Result<()> {
    let line = Markup.escape(line, Setting::Prose);
    let mut form = form_for(place, "channel");
    form.extend([("user", person), ("text", &line)]);
    api.call::<IgnoredAny>("chat.postEphemeral", &form).await.map(drop)
}

/// The fields that name a place. Methods differ in what they call the chat.
pub fn form_for<'a>(place: &'a Place, chat_field: &'a str) -> Vec<(&'a str, &'a str)> {
    let thread = place.thread.as_deref().map(|thread| ("thread_ts", thread));
    [(chat_field, &*place.chat)].into_iter().chain(thread).collect()
}

fn text(post: &Post) -> &str {
    if post.is_plain { &post.text.plain } else { &post.text.markup }
}

/// None where the text alone will do, since Slack folds a long section away.
fn blocks(post: &Post) -> Value {
    let text = match post.is_plain {
        true => json!({"type": "plain_text", "text": text(post)}),
        // Without `verbatim`, a bare `@here` pings.
        false => json!({"type": "mrkdwn", "text": text(post), "verbatim": true}),
    };
    let section = json!({"type": "section", "text": text});
    match post.buttons.as_slice() {
        [] if post.is_plain => json!([section]),
        [] => json!([]),
        buttons => {
            json!([section, {"type": "actions", "elements": Value::from_iter(buttons.iter().map(button))}])
        }
    }
}

fn button(Button { label, data, tone }: &Button) -> Value {
    let mut button =
        json!({"type": "button", "action_id": data, "text": {"type": "plain_text", "text": label}});
    match tone {
        Tone::Primary => button["style"] = "primary".into(),
        Tone::Danger => button["style"] = "danger".into(),
        Tone::Neutral => {}
    }
    button
}
