//! The bot's messages: Discord's rules for them, and how they look to a person.

use serde_json::{Value, json};

use super::rest::{File, Reply};
use super::{World, objects};
use crate::chat::{Board, Fault, Posted, Spot};

const MAX_CHARACTERS: usize = 2_000;

const MAX_FILE_BYTES: usize = 10 << 20;

const SUPPRESS_EMBEDS: u64 = 1 << 2;

impl World {
    pub(super) fn create_message(
        &mut self,
        board: &Board,
        spot: Spot,
        body: &Value,
        file: Option<File>,
    ) -> Reply {
        let posted = posted(board, self.new_id(), spot, body, file);
        let nonce = body["nonce"].as_str().filter(|_| body["enforce_nonce"] == true);
        let reference = body.get("message_reference");
        if nonce.is_none() || reference.is_some_and(|reference| reference["fail_if_not_exists"] != false) {
            board.violation(format!("this message could arrive twice, or not at all: {body}"));
        }
        if reference.is_some() && !self.settings.may_read_history {
            return Reply::Error(400, 160_002, "Cannot reply without permission to read message history");
        }
        let fault = board.fault_for(&posted.spot, &posted.text);
        if let Some(fault @ Fault::RateLimit(_)) = fault {
            return Reply::Fault(fault);
        }
        let id =
            self.nonces.entry(nonce.unwrap_or(&posted.id).to_owned()).or_insert(posted.id.clone()).clone();
        if id == posted.id {
            let mut message = objects::message(&id, &posted.spot, objects::bot(), &posted.markup);
            if let Some(earlier) = reference.and_then(|it| self.messages.get(it["message_id"].as_str()?)) {
                if earlier["channel_id"] != message["channel_id"] {
                    board.violation("a reply is to a message in another channel");
                }
                objects::make_reply(&mut message, earlier);
            }
            self.publish(message);
            board.post(posted);
        }
        fault.map_or_else(|| Reply::Json(200, self.messages[&id].clone()), Reply::Fault)
    }

    pub(super) fn edit_message(&mut self, board: &Board, spot: Spot, id: &str, body: &Value) -> Reply {
        let channel = objects::channel_id(&spot);
        let known = self.messages.get_mut(id).filter(|message| message["channel_id"] == channel);
        let Some(message) = known.filter(|_| board.edit(posted(board, id.to_owned(), spot, body, None)))
        else {
            board.violation(format!("the bot has no message {id} to edit in {channel}"));
            return Reply::Error(404, 10_008, "Unknown Message");
        };
        if body.get("components").is_none() {
            board.violation("an edit without components leaves the old buttons");
        }
        message["content"] = body["content"].clone();
        let message = message.clone();
        self.dispatch("MESSAGE_UPDATE", message.clone());
        Reply::Json(200, message)
    }
}

/// The content as a person reads it.
pub fn checked_text(board: &Board, body: &Value) -> String {
    let content = body["content"].as_str().unwrap_or_default();
    if content.chars().count() > MAX_CHARACTERS {
        board.violation(format!("a message has {} characters", content.chars().count()));
    }
    if body["allowed_mentions"] != json!({"parse": [], "replied_user": false}) {
        board.violation(format!("a message could ping: {body}"));
    }
    let (mut text, mut is_code, mut characters) = (String::new(), false, content.chars().peekable());
    while let Some(next) = characters.next() {
        match next {
            '\u{200b}' => {}
            '\\' if !is_code => text.extend(characters.next_if(char::is_ascii_punctuation).or(Some(next))),
            '`' => {
                is_code = !is_code;
                text.push(next);
                text.extend(std::iter::from_fn(|| characters.next_if_eq(&'`')));
            }
            _ => text.push(next),
        }
    }
    text
}

fn posted(board: &Board, id: String, spot: Spot, body: &Value, file: Option<File>) -> Posted {
    let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let children = |parent: &Value| parent["components"].as_array().cloned().unwrap_or_default();
    let (markup, rows) = (string(&body["content"]), children(body));
    for (is_broken, rule) in [
        (markup.trim().is_empty() && file.is_none(), "is empty"),
        (rows.len() > 5, "has over five rows"),
        (body["flags"] != SUPPRESS_EMBEDS, "shows link previews"),
        (file.as_ref().is_some_and(|(_, bytes)| bytes.len() > MAX_FILE_BYTES), "has too large a file"),
    ] {
        if is_broken {
            board.violation(format!("a message {rule}: {body}"));
        }
    }
    let buttons = rows.iter().flat_map(children).map(|it| (string(&it["label"]), string(&it["custom_id"])));
    Posted { id, spot, markup, text: checked_text(board, body), buttons: buttons.collect(), file, edits: 0 }
}
