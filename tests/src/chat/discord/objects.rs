//! Discord's ids and JSON objects.

use serde_json::{Value, json};

use super::Settings;
use crate::chat::{Person, Spot};

pub const OWNER: Person = 9;

pub const BOT: &str = "1100000000000000001";
pub const APPLICATION: &str = "1100000000000000002";
pub const SERVER: &str = "1100000000000000003";
const CATEGORY: &str = "1100000000000000004";
const CHANNEL: &str = "1100000000000000005";
const TEAM: &str = "1100000000000000006";

/// The role that Discord manages for the bot.
pub const BOT_ROLE: &str = "1100000000000000007";

/// It is called `Cooks`.
pub const OTHER_ROLE: &str = "1100000000000000008";

const FIRST_PERSON: u64 = 1_200_000_000_000_000_000;
const FIRST_DIRECT_CHAT: u64 = 1_300_000_000_000_000_000;
pub const FIRST_FREE_ID: u64 = 1_400_000_000_000_000_000;

const TIME: &str = "2026-01-01T00:00:00.000000+00:00";

pub fn person_id(person: Person) -> String {
    (FIRST_PERSON + u64::from(person)).to_string()
}

pub fn channel_id(spot: &Spot) -> String {
    match spot {
        Spot::Direct(person) => (FIRST_DIRECT_CHAT + u64::from(*person)).to_string(),
        Spot::Channel => CHANNEL.to_owned(),
        Spot::Thread(id) => id.clone(),
    }
}

pub fn spot(channel: &str, threads: &[String]) -> Option<Spot> {
    match channel {
        CHANNEL => Some(Spot::Channel),
        _ if threads.iter().any(|thread| thread == channel) => Some(Spot::Thread(channel.to_owned())),
        _ => number(channel, FIRST_DIRECT_CHAT).map(Spot::Direct),
    }
}

pub fn person(person: Person) -> Value {
    user(&person_id(person), &format!("person{person}"), Some(format!("Person {person}")))
}

pub fn bot() -> Value {
    let mut bot = user(BOT, "Gangway", None);
    bot["bot"] = true.into();
    bot
}

pub fn application(settings: &Settings) -> Value {
    let member = |(who, has_accepted): &(Person, bool)| {
        let state = 1 + u8::from(*has_accepted);
        json!({"user": person(*who), "team_id": TEAM, "membership_state": state, "role": "developer"})
    };
    let team = (settings.team.as_ref()).map(
        |team| json!({"id": TEAM, "name": "Team", "members": team.iter().map(member).collect::<Value>()}),
    );
    json!({
        "id": APPLICATION, "name": "Gangway", "icon": null, "description": "", "bot": bot(),
        "flags": u32::from(settings.has_content_intent) << 19, "interactions_endpoint_url": null,
        "owner": if team.is_some() { user(TEAM, "team", None) } else { person(OWNER) }, "team": team,
    })
}

pub fn channel(spot: &Spot) -> Value {
    let id = channel_id(spot);
    match spot {
        Spot::Direct(who) => json!({"id": id, "type": 1, "recipients": [person(*who)]}),
        Spot::Channel => {
            json!({"id": id, "type": 0, "guild_id": SERVER, "name": "general", "parent_id": CATEGORY})
        }
        Spot::Thread(_) => {
            json!({"id": id, "type": 11, "guild_id": SERVER, "name": "A thread", "parent_id": CHANNEL})
        }
    }
}

pub fn roles() -> Value {
    json!([
        {"id": SERVER, "name": "@everyone", "managed": false},
        {"id": BOT_ROLE, "name": "Gangway", "managed": true, "tags": {"bot_id": BOT}},
        {"id": OTHER_ROLE, "name": "Cooks", "managed": false},
    ])
}

/// With the mentions that Discord finds in its content.
pub fn message(id: &str, spot: &Spot, author: Value, content: &str) -> Value {
    let named = || content.split("<@").skip(1).filter_map(|rest| Some(rest.split_once('>')?.0));
    let find = |id: &str| if id == BOT { Some(bot()) } else { number(id, FIRST_PERSON).map(person) };
    let mut message = json!({
        "id": id, "type": 0, "channel_id": channel_id(spot), "author": author, "content": content,
        "timestamp": TIME, "edited_timestamp": null, "tts": false, "pinned": false, "flags": 0,
        "mentions": named().filter_map(find).collect::<Value>(),
        "mention_roles": named().filter_map(|id| id.strip_prefix('&')).collect::<Value>(),
        "mention_everyone": content.contains("@everyone") || content.contains("@here"),
        "attachments": [], "embeds": [], "components": [],
    });
    if !matches!(spot, Spot::Direct(_)) {
        (message["guild_id"], message["member"]) = (SERVER.into(), member());
    }
    message
}

pub fn make_reply(message: &mut Value, earlier: &Value) {
    message["type"] = 19.into();
    message["message_reference"] =
        json!({"type": 0, "message_id": earlier["id"], "channel_id": earlier["channel_id"]});
    message["referenced_message"] = earlier.clone();
}

pub fn interaction(id: &str, token: &str, who: Person, spot: &Spot, kind: u8, data: Value) -> Value {
    let mut interaction = json!({
        "id": id, "application_id": APPLICATION, "type": kind, "token": token, "version": 1, "data": data,
        "channel_id": channel_id(spot), "channel": channel(spot), "locale": "en-GB", "entitlements": [],
    });
    if let Spot::Direct(_) = spot {
        interaction["user"] = person(who);
    } else {
        (interaction["guild_id"], interaction["member"]) = (SERVER.into(), member());
        interaction["member"]["user"] = person(who);
    }
    interaction
}

fn user(id: &str, username: &str, global_name: Option<String>) -> Value {
    json!({"id": id, "username": username, "global_name": global_name, "discriminator": "0", "avatar": null})
}

fn member() -> Value {
    json!({"nick": null, "roles": [], "joined_at": TIME, "deaf": false, "mute": false, "flags": 0})
}

fn number(id: &str, first: u64) -> Option<Person> {
    id.parse::<u64>().ok()?.checked_sub(first)?.try_into().ok()
}
