use async_trait::async_trait;
use gangway_protocol::tools::{Risk, Subject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::edit::{self, Edit, needed};
use crate::Error;
use crate::message::ToolResult;
use crate::shelf::Shelf;
use crate::shelf::memory::{self, MemoryDraft, MemoryType};

/// Keep notes for your later conversations: who the user is, their feedback, projects, references. Those open with each name and description.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    action: Action,
    name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<MemoryType>,
    /// One line.
    description: Option<String>,
    content: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Save,
    Read,
    List,
    Delete,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct MemoryDetails {
    /// Those listed, without their content, or the one acted on.
    pub memories: Vec<memory::Memory>,
}

impl Tool for Memory {
    const NAME: &'static str = "memory";
    type Details = MemoryDetails;

    fn risk(&self) -> Risk {
        match self.action {
            Action::Read | Action::List => Risk::Read,
            Action::Save | Action::Delete => Risk::Write,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        edit::subjects(self.action)
    }
}

#[async_trait]
impl Edit for Memory {
    async fn apply(&self, shelf: &mut Shelf<'_>, _: &Scope<'_>) -> Result<ToolResult, Error> {
        let name = || needed("name", &self.name)?.parse();
        let (content, memories) = match self.action {
            Action::Save => {
                let [description, content] = [&self.description, &self.content]
                    .map(|given| edit::filled(given.as_deref()).map(str::to_owned));
                let draft = MemoryDraft { kind: self.kind, description, content };
                let (memory, replaces) = shelf.save_memory(name()?, draft).await?;
                (format!("{} `{}`.", if replaces { "Replaced" } else { "Saved" }, memory.name), vec![memory])
            }
            Action::Read => {
                let memory = shelf.memory(&name()?).await?;
                let saved = memory.updated_at.strftime("%F");
                (format!("{}\nSaved {saved}.\n\n{}", memory.line(), memory.content), vec![memory])
            }
            Action::List => {
                let mut memories = shelf.memories(self.kind).await?;
                memories.iter_mut().for_each(|memory| memory.content.clear());
                (edit::lines(memories.iter().map(memory::Memory::line)), memories)
            }
            Action::Delete => {
                let memory = shelf.delete_memory(&name()?).await?;
                (format!("Deleted `{}`.", memory.name), vec![memory])
            }
        };
        Ok(ToolResult::new(content, &MemoryDetails { memories }))
    }
}
