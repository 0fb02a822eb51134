//! What Telegram demands of a request: the spec's types, the limits that it gives only in words, and its HTML.

use std::time::{Duration, Instant};

use serde_json::Value;

type Verdict<T = ()> = Result<T, String>;

const TAGS: [&str; 7] = ["b", "i", "s", "code", "pre", "blockquote", "a"];

const ESCAPES: [(&str, char); 4] = [("&lt;", '<'), ("&gt;", '>'), ("&amp;", '&'), ("&quot;", '"')];

pub fn check(spec: Option<&Value>, method: &str, fields: &Value) -> Verdict {
    if let Some(spec) = spec {
        check_fields(spec, &spec["methods"][method], fields)
            .map_err(|breach| format!("{method}: {breach}"))?;
    }
    let length = |text: &Value| text.as_str().unwrap_or_default().chars().count();
    match method {
        "getUpdates" => {
            require(fields["allowed_updates"].is_array(), "the filter of an earlier poller applies")
        }
        "answerCallbackQuery" => require(length(&fields["text"]) <= 200, "MESSAGE_TOO_LONG"),
        "setMyCommands" => list(&fields["commands"]).try_for_each(|command| {
            let is_name = command["command"].as_str().unwrap().chars().all(|next| next.is_ascii_lowercase());
            require(is_name && (1..=256).contains(&length(&command["description"])), "BOT_COMMAND_INVALID")
        }),
        "sendMessage" | "editMessageText" => {
            require(fields["link_preview_options"]["is_disabled"] == true, "a link would get a preview")?;
            let is_sound =
                |(label, data): &(String, String)| !label.is_empty() && (1..=64).contains(&data.len());
            require(buttons(fields).iter().all(is_sound), "BUTTON_DATA_INVALID")
        }
        _ => Ok(()),
    }
}

/// One more than the limit passes, as a short burst does on Telegram. A restarted bridge can cause one.
pub fn check_pace(chat: i64, sends: &[(i64, Instant)]) -> Verdict {
    let within = |seconds| {
        sends.iter().filter(|(to, at)| *to == chat && at.elapsed() < Duration::from_secs(seconds)).count()
    };
    require(within(1) <= 2 && (chat > 0 || within(60) <= 21), "too many messages in one chat")
}

pub fn buttons(fields: &Value) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let keys = list(&fields["reply_markup"]["inline_keyboard"]).flat_map(list);
    keys.map(|key| (text(&key["text"]), text(&key["callback_data"]))).collect()
}

/// A message's text as a person reads it.
pub fn shown(fields: &Value) -> Verdict<String> {
    let text = fields["text"].as_str().unwrap();
    let (shown, prose) = match fields["parse_mode"].as_str() {
        None => (text.to_owned(), text.to_owned()),
        Some("HTML") => parse(text).map_err(|why| format!("can't parse entities: {why} in {text}"))?,
        Some(other) => return Err(format!("the fake cannot read {other}")),
    };
    require(!shown.trim().is_empty(), "message text is empty")?;
    require(shown.encode_utf16().count() <= 4_096, "message is too long")?;
    let is_in_name = |next: char| next.is_ascii_alphanumeric() || next == '_';
    let pings = prose
        .match_indices('@')
        .map(|(at, _)| prose.split_at(at))
        .any(|(before, after)| !before.ends_with(is_in_name) && after.chars().nth(1).is_some_and(is_in_name));
    require(!pings, &format!("this would ping someone: {text}"))?;
    Ok(shown.replace('\u{2060}', ""))
}

/// All the text, and that which is outside code.
fn parse(mut html: &str) -> Verdict<(String, String)> {
    let (mut shown, mut prose, mut open) = (String::new(), String::new(), Vec::new());
    while let Some(first) = html.chars().next() {
        if let Some(rest) = html.strip_prefix('<') {
            let (tag, rest) = rest.split_once('>').ok_or("a tag does not end")?;
            let (name, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
            match name.strip_prefix('/') {
                Some(name) => require(open.pop() == Some(name), "an end tag does not match")?,
                None if TAGS.contains(&name) => open.push(name),
                None => return Err(format!("the tag {name} is not supported")),
            }
            require(name != "a" || attributes.starts_with("href=\"http"), "a link could ping someone")?;
            html = rest;
            continue;
        }
        let escaped = ESCAPES.iter().find_map(|(escape, meant)| Some((*meant, html.strip_prefix(escape)?)));
        require(escaped.is_some() || !matches!(first, '&' | '>'), "a character is not escaped")?;
        let (next, rest) = escaped.unwrap_or((first, html.split_at(first.len_utf8()).1));
        shown.push(next);
        prose.push(if open.contains(&"code") || open.contains(&"pre") { ' ' } else { next });
        html = rest;
    }
    require(open.is_empty(), "a tag is not closed").map(|()| (shown, prose))
}

/// `definition` is that of a method or a type.
fn check_fields(spec: &Value, definition: &Value, object: &Value) -> Verdict {
    require(definition.is_object(), "it is not in the spec")?;
    for field in list(&definition["fields"]).filter(|field| field["required"] == true) {
        require(
            object.get(field["name"].as_str().unwrap()).is_some(),
            &format!("{} is missing", field["name"]),
        )?;
    }
    for (name, value) in object.as_object().ok_or("it is no object")? {
        let field = list(&definition["fields"]).find(|field| field["name"] == *name);
        let mut types = list(&field.ok_or(format!("there is no field {name}"))?["types"]);
        let fits = types.any(|kind| has_type(spec, kind.as_str().unwrap(), value));
        require(fits, &format!("{name} cannot be {value}"))?;
    }
    Ok(())
}

fn has_type(spec: &Value, kind: &str, value: &Value) -> bool {
    match (kind, kind.strip_prefix("Array of ")) {
        (_, Some(item)) => value.is_array() && list(value).all(|value| has_type(spec, item, value)),
        ("Integer", _) => value.is_i64(),
        ("Boolean", _) => value.is_boolean(),
        ("String" | "InputFile", _) => value.is_string(),
        _ => check_fields(spec, &spec["types"][kind], value).is_ok(),
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn require(holds: bool, breach: &str) -> Verdict {
    if holds { Ok(()) } else { Err(breach.to_owned()) }
}
