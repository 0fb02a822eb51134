//! Memories: what an agent writes down for its later conversations.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Item, Name, Shelf, one_line};
use crate::Error;
use crate::event::now;

/// Each is a line of every new conversation's prompt.
const MAX_DESCRIPTION_BYTES: usize = 200;
/// So that one result of the default size holds it.
const MAX_CONTENT_BYTES: usize = 16_000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub name: Name,
    #[serde(rename = "type")]
    pub kind: MemoryType,
    /// One line.
    pub description: String,
    /// In Markdown.
    pub content: String,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemoryType {
    User,
    Feedback,
    Project,
    Reference,
}

/// What is left out stays as it was. A new memory needs `content` or `description`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryDraft {
    /// For a new one, `project` unless given.
    #[serde(rename = "type")]
    pub kind: Option<MemoryType>,
    /// For a new one, the start of `content` unless given.
    pub description: Option<String>,
    pub content: Option<String>,
}

impl Item for Memory {
    const KIND: &'static str = "memory";
    const MAX_COUNT: usize = 200;

    fn name(&self) -> &str {
        self.name.as_str()
    }
}

impl Memory {
    /// As the index has it.
    pub(crate) fn line(&self) -> String {
        let kind = serde_json::json!(self.kind);
        format!("- {} ({}): {}", self.name, kind.as_str().unwrap_or_default(), self.description)
    }
}

impl Shelf<'_> {
    pub async fn memories(&self, kind: Option<MemoryType>) -> Result<Vec<Memory>, Error> {
        let mut memories = self.all::<Memory>().await?;
        memories.retain(|memory| kind.is_none_or(|kind| memory.kind == kind));
        Ok(memories)
    }

    pub async fn memory(&self, name: &Name) -> Result<Memory, Error> {
        self.get(name.as_str()).await
    }

    /// Also says whether it replaces one.
    pub async fn save_memory(&mut self, name: Name, draft: MemoryDraft) -> Result<(Memory, bool), Error> {
        let old = self.find::<Memory>(name.as_str()).await?;
        // A description that was only ever the start of the content must not outlast it.
        let kept =
            old.as_ref().filter(|old| old.description != start_of(&old.content)).map(|old| &old.description);
        let content = draft
            .content
            .as_ref()
            .or(old.as_ref().map(|old| &old.content))
            .or(draft.description.as_ref())
            .map_or("", String::as_str);
        let content = self.words("content", content, MAX_CONTENT_BYTES)?;
        let description = match draft.description.as_ref().filter(|given| !given.trim().is_empty()) {
            Some(given) => self.line("description", given, MAX_DESCRIPTION_BYTES)?,
            None => kept.cloned().unwrap_or_else(|| start_of(&content)),
        };
        let kind = draft.kind.or(old.as_ref().map(|old| old.kind)).unwrap_or(MemoryType::Project);
        let memory = Memory { name, kind, description, content, updated_at: now() };
        self.save(&memory).await.map(|()| (memory, old.is_some()))
    }

    pub async fn delete_memory(&mut self, name: &Name) -> Result<Memory, Error> {
        self.remove(name.as_str()).await
    }
}

fn start_of(content: &str) -> String {
    gangway_protocol::text::preview(&one_line(content), MAX_DESCRIPTION_BYTES)
}
