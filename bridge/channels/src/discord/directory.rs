//! Looking up the channels and roles that messages name by id alone.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use twilight_model::channel::ChannelType;

use super::api::{Api, Error, patiently};
use crate::platform::{Failure, Place, Result};

/// Of each kind. When there are more, all are forgotten, and those in use are soon looked up again.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct Directory {
    places: Cache<Place>,
    roles: Cache<Role>,
}

#[derive(Deserialize)]
pub struct Channel {
    id: String,
    #[serde(rename = "type")]
    kind: ChannelType,
    /// For a thread its channel, but for a channel its category.
    parent_id: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Role {
    pub id: String,
    pub name: String,
    tags: Option<RoleTags>,
}

#[derive(Clone, Deserialize)]
struct RoleTags {
    bot_id: Option<String>,
}

type Cache<T> = Mutex<HashMap<String, T>>;

impl Directory {
    /// For a channel or thread of a server.
    pub async fn place(&self, api: &Api, channel: &str) -> Result<Place> {
        if let Some(place) = self.places.lock().get(channel) {
            return Ok(place.clone());
        }
        Ok(match look_up::<Channel>(api, &format!("channels/{channel}")).await? {
            Some(found) => remember(&self.places, channel, found.place()),
            None => Place { chat: channel.to_owned(), thread: None, is_direct: false },
        })
    }

    /// Those of the roles that still exist.
    pub async fn roles(&self, api: &Api, server: &str, ids: &[String]) -> Result<Vec<Role>> {
        let known: Option<_> = ids.iter().map(|id| self.roles.lock().get(id).cloned()).collect();
        if let Some(roles) = known {
            return Ok(roles);
        }
        let all: Vec<Role> = look_up(api, &format!("guilds/{server}/roles")).await?.unwrap_or_default();
        let wanted = all.iter().filter(|role| ids.contains(&role.id));
        Ok(wanted.map(|role| remember(&self.roles, &role.id, role.clone())).collect())
    }
}

impl Channel {
    pub fn place(self) -> Place {
        match self.parent_id.filter(|_| self.kind.is_thread()) {
            Some(chat) => Place { chat, thread: Some(self.id), is_direct: false },
            None => Place { chat: self.id, thread: None, is_direct: self.kind == ChannelType::Private },
        }
    }
}

impl Role {
    /// Discord makes a role for each bot, under the bot's name, and people pick it by mistake for the bot.
    pub fn stands_for(&self, bot: &str) -> bool {
        self.tags.as_ref().is_some_and(|tags| tags.bot_id.as_deref() == Some(bot))
    }
}

/// `None` for what is gone or hidden, which must not hold up the events after it.
async fn look_up<T: DeserializeOwned>(api: &Api, path: &str) -> Result<Option<T>> {
    match patiently(|| api.get(path)).await {
        Err(Error { failure: Failure::Refused(_), .. }) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

fn remember<T: Clone>(cache: &Cache<T>, id: &str, value: T) -> T {
    let mut cache = cache.lock();
    if cache.len() >= MAX_REMEMBERED {
        cache.clear();
    }
    cache.insert(id.to_owned(), value.clone());
    value
}
