//! An agent's shelf: the memories, skills, profiles, tasks and jobs that it keeps between conversations.

mod document;
mod library;
pub mod memory;
mod name;
pub mod profile;
pub mod skill;
pub mod task;

use async_trait::async_trait;
use gangway_protocol::tools::{Risk, Subject};
use gangway_protocol::{HOME, text};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;

pub(crate) use self::document::tool_names;
pub use self::library::{Library, Source};
pub use self::name::Name;
use crate::agent::{Agent, AgentId};
use crate::event::EventKind;
use crate::permissions::{Cause, Doubt, Verdict};
use crate::store::{Change, Commit, StoreError};
use crate::{Bridge, Error};

/// What the shelves need from the store. They are written through [`Change`]s.
#[async_trait]
pub trait Shelves {
    /// Their bodies, in the order of their names.
    async fn items(&self, agent: &AgentId, kind: &str) -> Result<Vec<String>, StoreError>;

    async fn item(&self, key: &ItemKey) -> Result<Option<String>, StoreError>;

    /// The agents and names of some whose time has come, the earliest first.
    async fn due_items(&self, now: Timestamp) -> Result<Vec<(AgentId, String)>, StoreError>;
}

#[derive(Clone, Debug)]
pub struct ItemKey {
    pub agent: AgentId,
    pub kind: &'static str,
    pub name: String,
}

/// A kind of thing on a shelf.
pub(crate) trait Item: Serialize + DeserializeOwned {
    /// In the store, and in errors.
    const KIND: &'static str;
    /// For one agent.
    const MAX_COUNT: usize;

    fn name(&self) -> &str;

    fn due_at(&self) -> Option<Timestamp> {
        None
    }

    /// Since when it has been only a record of something done. The oldest such makes way on a full shelf.
    fn finished_at(&self) -> Option<Timestamp> {
        None
    }
}

/// Reads what is stored, and gathers changes for one commit.
pub struct Shelf<'a> {
    pub(crate) bridge: &'a Bridge,
    pub(crate) agent: &'a Agent,
    pub(crate) changes: Vec<Change>,
    /// For the conversation in which the changes are made, if any.
    pub(crate) events: Vec<EventKind>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Bridge {
    /// For reading.
    pub fn shelf<'a>(&'a self, agent: &'a Agent) -> Shelf<'a> {
        Shelf { bridge: self, agent, changes: Vec::new(), events: Vec::new(), _turn: None }
    }

    /// Refuses the agent's user a change that the operator has ruled out for its tool.
    pub fn check_users_change(&self, agent: &Agent, tool: &str, action: &str) -> Result<(), Error> {
        self.tools.find(tool, &agent.settings).map_err(Error::Forbidden)?;
        let subjects = [Subject::Action { words: action.to_owned(), folders: Vec::new() }];
        let why = match agent.permissions(tool).judge(Risk::Write, &subjects, HOME) {
            Verdict::Deny(reason) => reason,
            Verdict::Ask(Doubt { cause: Cause::AdminRule, .. }) => "only an admin can allow that".to_owned(),
            Verdict::Ask(_) | Verdict::Allow => return Ok(()),
        };
        Err(Error::forbidden_as(tool, &why))
    }

    /// For changing. Others that would change it wait until this is dropped.
    pub async fn hold_shelf<'a>(&'a self, agent: &'a Agent) -> Shelf<'a> {
        Shelf { _turn: self.shelf_slots.take(&agent.id, 1).await, ..self.shelf(agent) }
    }
}

impl Shelf<'_> {
    /// Stores changes that were made outside any conversation.
    pub async fn commit(self) -> Result<(), Error> {
        Ok(self.bridge.store.commit(Commit::outside_log(self.changes)).await.map(drop)?)
    }

    pub(crate) async fn all<T: Item>(&self) -> Result<Vec<T>, Error> {
        self.bridge.store.items(&self.agent.id, T::KIND).await?.iter().map(|body| read(body)).collect()
    }

    pub(crate) async fn find<T: Item>(&self, name: &str) -> Result<Option<T>, Error> {
        self.bridge.store.item(&self.key::<T>(name)).await?.as_deref().map(read).transpose()
    }

    pub(crate) async fn get<T: Item>(&self, name: &str) -> Result<T, Error> {
        self.find(name).await?.ok_or_else(|| no_such::<T>(name))
    }

    /// Adds it if there is room, or replaces the one of its name.
    pub(crate) async fn save<T: Item>(&mut self, item: &T) -> Result<(), Error> {
        if self.find::<T>(item.name()).await?.is_none() {
            self.make_room(&self.all::<T>().await?, 1)?;
        }
        self.put(item)
    }

    pub(crate) fn make_room<T: Item>(&mut self, present: &[T], wanted: usize) -> Result<(), Error> {
        let mut finished: Vec<_> = present.iter().filter(|item| item.finished_at().is_some()).collect();
        finished.sort_by_key(|item| item.finished_at());
        let surplus = (present.len() + wanted).saturating_sub(T::MAX_COUNT);
        let leaving =
            finished.get(..surplus).ok_or(Error::ShelfFull { kind: T::KIND, most: T::MAX_COUNT })?;
        let leaving: Vec<_> =
            leaving.iter().map(|item| Change::DeleteItem(self.key::<T>(item.name()))).collect();
        self.changes.extend(leaving);
        Ok(())
    }

    pub(crate) fn put<T: Item>(&mut self, item: &T) -> Result<(), Error> {
        let body = serde_json::to_string(item).map_err(|error| StoreError::Unreadable(error.to_string()))?;
        self.changes.push(Change::PutItem { key: self.key::<T>(item.name()), body, due_at: item.due_at() });
        Ok(())
    }

    pub(crate) async fn remove<T: Item>(&mut self, name: &str) -> Result<T, Error> {
        let item = self.get(name).await?;
        self.changes.push(Change::DeleteItem(self.key::<T>(name)));
        Ok(item)
    }

    /// A text that may be stored: within its size, and without the agent's secrets.
    pub(crate) fn text(&self, field: &str, given: &str, max_bytes: usize) -> Result<String, Error> {
        if given.len() > max_bytes {
            return Err(Error::Invalid(format!(
                "`{field}` takes at most {max_bytes} bytes, not {}",
                given.len()
            )));
        }
        Ok(self.agent.secrets.redactor().text(given.replace('\0', "")))
    }

    /// Like [`Self::text`], for one that must say something.
    pub(crate) fn words(&self, field: &str, given: &str, max_bytes: usize) -> Result<String, Error> {
        let text = self.text(field, given.trim(), max_bytes)?;
        if text.is_empty() { Err(Error::Invalid(format!("`{field}` is missing or empty"))) } else { Ok(text) }
    }

    /// Like [`Self::words`], made into one line.
    pub(crate) fn line(&self, field: &str, given: &str, max_bytes: usize) -> Result<String, Error> {
        self.words(field, &one_line(given), max_bytes)
    }

    fn key<T: Item>(&self, name: &str) -> ItemKey {
        ItemKey { agent: self.agent.id.clone(), kind: T::KIND, name: name.to_owned() }
    }
}

pub(crate) fn no_such<T: Item>(name: &str) -> Error {
    Error::NoSuchItem { kind: T::KIND, name: text::preview(name, 80) }
}

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn read<T: Item>(body: &str) -> Result<T, Error> {
    Ok(serde_json::from_str(body).map_err(|error| StoreError::Unreadable(error.to_string()))?)
}
