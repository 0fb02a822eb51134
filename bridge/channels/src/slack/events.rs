//! Reading what Slack delivers. Fields are picked out one by one, so that a strange one costs no message.

use std::collections::HashMap;

use serde_json::Value;

use super::markup;
use super::people::{People, Profile};
use crate::commands::Command;
use crate::platform::{Attached, Attention, Message, Person, Place, Press, Quote};

/// Its messages do not say that it is a bot.
const SLACKBOT: &str = "USLACKBOT";

/// For one message. Further people who are mentioned appear by their ids.
const MAX_LOOKUPS: usize = 10;

pub enum Event {
    Message(Message),
    /// With the place of the button.
    Press(Press, Place),
}

/// `None` for what is of no concern to the bot.
pub async fn read(kind: &str, payload: &Value, people: &People, bot: &str) -> Option<Event> {
    match kind {
        "events_api" => {
            let (event, mut ids) = (&payload["event"], Vec::new());
            ids.push(speaker(event, bot)?);
            ids.extend(markup::mentions(text(event)).filter(|id| *id != bot).take(MAX_LOOKUPS));
            let lookups = ids.into_iter().map(|id| async move { (id, people.profile(id).await) });
            let profiles = futures::future::join_all(Vec::from_iter(lookups)).await.into_iter().collect();
            message(payload, &profiles, bot).map(Event::Message)
        }
        "slash_commands" => {
            let id = payload["user_id"].as_str()?;
            // Only the workspace that has the app has its command.
            command(payload, person(id, people.profile(id).await, &payload["team_id"])).map(Event::Message)
        }
        "interactive" if payload["type"] == "block_actions" => {
            let (user, data) = (&payload["user"], owned(&payload["actions"][0]["action_id"])?);
            let id = user["id"].as_str()?;
            let place = place(&payload["channel"]["id"], &payload["message"]["thread_ts"])?;
            let from = person(id, people.profile(id).await, &user["team_id"]);
            Some(Event::Press(Press { from, data }, place))
        }
        _ => None,
    }
}

/// Who wrote it, if the event is a person's new message.
fn speaker<'a>(event: &'a Value, bot: &str) -> Option<&'a str> {
    let is_message = matches!(event["type"].as_str(), Some("message" | "app_mention"))
        && matches!(event["subtype"].as_str(), None | Some("file_share" | "thread_broadcast"));
    // Editing a mention sends `app_mention` again.
    let is_wanted = is_message && event["edited"].is_null() && event["bot_id"].is_null();
    event["user"].as_str().filter(|id| is_wanted && ![bot, SLACKBOT].contains(id))
}

/// It uses only what `message` and `app_mention` have in common, so that both give the same.
fn message(payload: &Value, profiles: &HashMap<&str, Profile>, bot: &str) -> Option<Message> {
    let event = &payload["event"];
    let (user, id) = (speaker(event, bot)?, owned(&event["ts"])?);
    let profile = profiles.get(user).cloned().unwrap_or_default();
    if profile.is_bot {
        return None;
    }
    // Where another organisation takes part, the other fields can name the bot's workspace for anyone.
    let workspace = match &event["user_team"] {
        Value::Null if payload["is_ext_shared_channel"] == false => &payload["team_id"],
        own => own,
    };
    let mut place = place(&event["channel"], &event["thread_ts"])?;
    let mentioned: Vec<_> = markup::mentions(text(event)).collect();
    let attention = if place.is_direct || mentioned.contains(&bot) {
        Attention::Bot
    } else if place.thread.is_none() || !mentioned.is_empty() {
        Attention::Others
    } else if event["parent_user_id"] == bot {
        Attention::Bot
    } else {
        Attention::Thread
    };
    if !place.is_direct {
        place.thread.get_or_insert_with(|| id.clone());
    }
    let as_typed = |text| markup::as_typed(text, bot, |id| profiles.get(id)?.name.clone());
    let forwarded = list(&event["attachments"]).find(|one| one["is_share"] == true);
    let quote = forwarded
        .map(|one| Quote { name: owned(&one["author_name"]).unwrap_or_default(), text: as_typed(text(one)) });
    Some(Message {
        id,
        can_be_replied_to: true,
        from: person(user, profile, workspace),
        place,
        attention,
        text: as_typed(text(event)),
        quote,
        files: list(&event["files"]).filter_map(attached).collect(),
    })
}

/// `/gangway NAME ARGUMENTS`. What is no command gets the list of them.
fn command(payload: &Value, from: Person) -> Option<Message> {
    let typed = format!("/{}", markup::unescape(text(payload)).trim().trim_start_matches(['/', '!']));
    Some(Message {
        id: owned(&payload["trigger_id"])?,
        can_be_replied_to: false,
        from,
        place: place(&payload["channel_id"], &Value::Null)?,
        attention: Attention::Bot,
        text: if Command::parse(&typed).is_some() || typed.starts_with("/skill ") {
            typed
        } else {
            "/help".to_owned()
        },
        quote: None,
        files: Vec::new(),
    })
}

/// `workspace` serves if the profile names none.
fn person(id: &str, profile: Profile, workspace: &Value) -> Person {
    Person {
        id: id.to_owned(),
        name: profile.name.unwrap_or_else(|| id.to_owned()),
        roles: Vec::new(),
        server: profile.workspace.or_else(|| owned(workspace)),
    }
}

fn place(chat: &Value, thread: &Value) -> Option<Place> {
    let chat = owned(chat)?;
    Some(Place { is_direct: chat.starts_with('D'), chat, thread: owned(thread) })
}

fn attached(file: &Value) -> Option<Attached> {
    let source = owned(&file["id"])?;
    Some(Attached { name: owned(&file["name"]).unwrap_or_else(|| source.clone()), source })
}

fn text(of: &Value) -> &str {
    of["text"].as_str().unwrap_or_default()
}

fn owned(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A message in a shared channel from someone whose profile is unknown, with these fields changed.
    fn read(changes: Value) -> Option<Message> {
        let mut event =
            json!({"type": "message", "user": "U1", "team": "T1", "channel": "C1", "ts": "2.0", "text": "a"});
        event.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        message(
            &json!({"team_id": "T1", "is_ext_shared_channel": true, "event": event}),
            &HashMap::new(),
            "UB",
        )
    }

    #[test]
    fn a_message_has_its_thread_and_its_addressee() {
        for (changes, expected) in [
            (json!({}), Some((Attention::Others, Some("2.0")))),
            (json!({"text": "<@UB> a"}), Some((Attention::Bot, Some("2.0")))),
            (json!({"text": "&lt;@UB&gt; <!here>"}), Some((Attention::Others, Some("2.0")))),
            (json!({"channel": "D1", "files": 7, "attachments": [null]}), Some((Attention::Bot, None))),
            (
                json!({"thread_ts": "1.0", "subtype": "thread_broadcast"}),
                Some((Attention::Thread, Some("1.0"))),
            ),
            (json!({"thread_ts": "1.0", "text": "<@U2> a"}), Some((Attention::Others, Some("1.0")))),
            (json!({"thread_ts": "1.0", "parent_user_id": "UB"}), Some((Attention::Bot, Some("1.0")))),
            (json!({"subtype": "channel_join"}), None),
            (json!({"type": "app_mention", "edited": {"ts": "3.0"}}), None),
            (json!({"bot_id": "B1"}), None),
            (json!({"user": "UB"}), None),
            (json!({"user": SLACKBOT}), None),
        ] {
            let message = read(changes.clone());
            let got = message.as_ref().map(|message| (message.attention, message.place.thread.as_deref()));
            assert_eq!(got, expected, "{changes}");
        }
    }

    #[test]
    fn both_events_of_a_mention_give_one_message() {
        let files = json!([{"id": "F1", "name": "a.txt"}]);
        let message =
            json!({"text": "<@UB> a", "files": files, "subtype": "file_share", "channel_type": "channel"});
        let mention = json!({"text": "<@UB> a", "files": files, "type": "app_mention"});
        assert_eq!(json!(read(message).unwrap()), json!(read(mention).unwrap()));
    }

    #[test]
    fn in_a_shared_channel_no_workspace_is_assumed() {
        assert_eq!(read(json!({})).unwrap().from.server, None);
        assert_eq!(read(json!({"user_team": "T2"})).unwrap().from.server.unwrap(), "T2");
    }

    #[test]
    fn a_forwarded_message_is_a_quote() {
        let shared = json!({"attachments": [{"is_share": true, "author_name": "A", "text": "b &amp; c"}]});
        assert_eq!(json!(read(shared).unwrap().quote), json!({"name": "A", "text": "b & c"}));
    }
}
