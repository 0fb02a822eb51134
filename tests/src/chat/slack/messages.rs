//! The bot's messages: Slack's limits on them, what would ping, and what a person sees.

use std::collections::HashSet;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::web::{Answer, Arguments, ok, required};
use super::{BOT, CHANNEL, Server, message_event, person_of};
use crate::chat::{Fault, Posted, Spot};

/// An edit refuses more, and a new message is split.
const MAX_TEXT_BYTES: usize = 4_000;

const MAX_SECTION_BYTES: usize = 3_000;

const MAX_LABEL_CHARACTERS: usize = 75;

const MAX_ACTION_BYTES: usize = 255;

const MAX_BUTTONS: usize = 25;

impl Server {
    pub(super) async fn post_message(&self, arguments: &Arguments) -> Answer {
        if ["unfurl_links", "unfurl_media"].iter().any(|name| required(arguments, name) != Ok("false")) {
            return Err("would_unfurl");
        }
        let ts = self.state().next_ts();
        let posted = read(ts.clone(), self.spot(arguments, "channel")?, arguments)?;
        let fault = self.board.fault_for(&posted.spot, &posted.text);
        if let Some(Fault::RateLimit(wait)) = fault {
            let (wait, body) = (wait.as_secs().to_string(), json!({"ok": false, "error": "ratelimited"}));
            return Ok((StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)], Json(body)).into_response());
        }
        let event = message_event(BOT, &posted.spot, &ts, &posted.markup);
        self.board.post(posted);
        self.state().publish(event.clone());
        match fault {
            Some(Fault::TakeAndHang) => std::future::pending().await,
            Some(_) => {
                let broken = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("dropped"))]);
                Ok(Body::from_stream(broken).into_response())
            }
            None => ok(json!({"channel": event["channel"], "ts": ts, "message": event})),
        }
    }

    pub(super) fn update(&self, arguments: &Arguments) -> Answer {
        let ts = required(arguments, "ts")?;
        let old = self.board.posts().into_iter().find(|old| old.id == ts).ok_or("message_not_found")?;
        if required(arguments, "parse") != Ok("none") {
            return Err("would_be_parsed_as_typed");
        }
        let mut new = read(old.id, old.spot, arguments)?;
        if !arguments.contains_key("blocks") {
            new.buttons = old.buttons;
        }
        self.state().publish_change(message_event(BOT, &new.spot, ts, &new.markup));
        self.board.edit(new);
        ok(json!({"ts": ts}))
    }

    pub(super) fn post_ephemeral(&self, arguments: &Arguments) -> Answer {
        let ts = self.state().next_ts();
        let posted = read(ts.clone(), self.spot(arguments, "channel")?, arguments)?;
        self.board.whisper(person_of(required(arguments, "user")?).ok_or("user_not_found")?, &posted.text);
        ok(json!({"message_ts": ts}))
    }

    pub(super) fn share_file(&self, arguments: &Arguments) -> Answer {
        let files: Value =
            serde_json::from_str(required(arguments, "files")?).map_err(|_| "invalid_arguments")?;
        let (spot, mut state) = (self.spot(arguments, "channel_id")?, self.state());
        let file = files[0]["id"].as_str().and_then(|id| state.files.remove(id)).ok_or("file_not_found")?;
        let id = state.next_ts();
        let mut event = message_event(BOT, &spot, &id, "");
        (event["subtype"], event["files"], event["bot_id"]) =
            ("file_share".into(), files.clone(), Value::Null);
        state.publish(event);
        let (markup, text, buttons, edits) = Default::default();
        self.board.post(Posted { id, spot, markup, text, buttons, file: Some(file), edits });
        ok(json!({"files": files}))
    }

    fn spot(&self, arguments: &Arguments, chat_field: &str) -> Result<Spot, &'static str> {
        match (required(arguments, chat_field)?, arguments.get("thread_ts")) {
            (CHANNEL, None) => Ok(Spot::Channel),
            (CHANNEL, Some(ts)) if self.state().spots.contains_key(ts) => Ok(Spot::Thread(ts.clone())),
            (_, Some(_)) => Err("thread_not_found"),
            (chat, None) => person_of(chat).map(Spot::Direct).ok_or("channel_not_found"),
        }
    }
}

fn read(id: String, spot: Spot, arguments: &Arguments) -> Result<Posted, &'static str> {
    let mut markup = required(arguments, "text")?.to_owned();
    if markup.len() > MAX_TEXT_BYTES {
        return Err("msg_too_long");
    }
    if matches!(required(arguments, "link_names"), Ok("true" | "1"))
        || required(arguments, "parse") == Ok("full")
    {
        return Err("would_ping");
    }
    // Notifications show the text even where there are blocks.
    let (mut text, mut buttons) = (shown(&markup)?, Vec::new());
    let blocks: Vec<Value> = serde_json::from_str(required(arguments, "blocks").unwrap_or("[]"))
        .map_err(|_| "invalid_blocks_format")?;
    for block in &blocks {
        match block["type"].as_str() {
            Some("section") => {
                markup = sized(&block["text"]["text"], str::len, MAX_SECTION_BYTES)?;
                if block["text"]["type"] != "plain_text" && block["text"]["verbatim"] != true {
                    return Err("would_ping");
                }
                text = shown(&markup)?;
            }
            Some("actions") => buttons = read_buttons(block["elements"].as_array().ok_or("invalid_blocks")?)?,
            _ => return Err("invalid_blocks"),
        }
    }
    Ok(Posted { id, spot, markup, text, buttons, file: None, edits: 0 })
}

fn read_buttons(elements: &[Value]) -> Result<Vec<(String, String)>, &'static str> {
    let actions: HashSet<_> = elements.iter().map(|button| button["action_id"].as_str()).collect();
    let is_button = |one: &Value| {
        one["type"] == "button"
            && one["text"]["type"] == "plain_text"
            && one.get("style").is_none_or(|style| style == "primary" || style == "danger")
    };
    if !(1..=MAX_BUTTONS).contains(&elements.len())
        || actions.len() < elements.len()
        || !elements.iter().all(is_button)
    {
        return Err("invalid_blocks");
    }
    let read = |button: &Value| {
        let label = sized(&button["text"]["text"], |label| label.chars().count(), MAX_LABEL_CHARACTERS)?;
        Ok((label, sized(&button["action_id"], str::len, MAX_ACTION_BYTES)?))
    };
    elements.iter().map(read).collect()
}

fn sized(text: &Value, size: fn(&str) -> usize, max: usize) -> Result<String, &'static str> {
    text.as_str().filter(|text| (1..=max).contains(&size(text))).map(str::to_owned).ok_or("invalid_blocks")
}

/// Every `<` starts a control sequence, and all of those but links can ping.
fn shown(markup: &str) -> Result<String, &'static str> {
    let mut pieces = markup.split('<');
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (link, after) =
            piece.split_once('>').filter(|_| piece.starts_with("http")).ok_or("would_ping")?;
        text.extend([link.split_once('|').map_or(link, |(_, label)| label), after]);
    }
    Ok(text.replace('\u{200b}', "").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}
