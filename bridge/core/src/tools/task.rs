use async_trait::async_trait;
use gangway_protocol::tools::{Offer, Risk, Subject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::edit::{self, Edit, needed};
use crate::Error;
use crate::message::ToolResult;
use crate::shelf::task::{MAX_NEW_TASKS, NewTask, Task, TaskChange, TaskStatus};
use crate::shelf::{Item, Shelf};

/// Keep the to-do list that the user sees, for work of several steps. It lasts between conversations. Mark a task
/// in_progress when you start it, and completed as soon as it is done. `stop` cancels one.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskTool {
    action: Action,
    id: Option<String>,
    /// To create.
    #[schemars(length(max = MAX_NEW_TASKS))]
    tasks: Option<Vec<NewTask>>,
    /// To set, or to list only those that have it.
    status: Option<TaskStatus>,
    description: Option<String>,
    /// What came of it.
    output: Option<String>,
    owner: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    List,
    Get,
    Update,
    Stop,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TaskDetails {
    /// Those listed or acted on.
    pub tasks: Vec<Task>,
}

impl Tool for TaskTool {
    const NAME: &'static str = "task";
    const OFFER: Offer = Offer::OnDemand;
    type Details = TaskDetails;

    fn risk(&self) -> Risk {
        match self.action {
            Action::List | Action::Get => Risk::Read,
            Action::Create | Action::Update | Action::Stop => Risk::Write,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        edit::subjects(self.action)
    }
}

#[async_trait]
impl Edit for TaskTool {
    async fn apply(&self, shelf: &mut Shelf<'_>, scope: &Scope<'_>) -> Result<ToolResult, Error> {
        let (id, place) = (|| needed("id", &self.id), scope.users_conversation());
        let change = |status| {
            let [description, owner, output] = [&self.description, &self.owner, &self.output]
                .map(|given| edit::filled(given.as_deref()).map(str::to_owned));
            TaskChange { status, title: None, description, owner, output }
        };
        let mut all = shelf.tasks().await?;
        let tasks = match self.action {
            Action::Create => {
                let added = shelf.add_tasks(self.tasks.as_deref().unwrap_or_default(), place).await?;
                all.extend(added.clone());
                added
            }
            Action::List => {
                let is_wanted = |task: &&Task| match self.status {
                    Some(status) => task.line.status == status,
                    None => task.finished_at().is_none() || task.conversation.as_ref() == place,
                };
                all.iter().filter(is_wanted).cloned().collect()
            }
            Action::Get => vec![shelf.task(id()?).await?],
            Action::Update if change(self.status) == TaskChange::default() => {
                return Err(Error::Invalid(
                    "give a `status`, `description`, `output` or `owner` to set".to_owned(),
                ));
            }
            Action::Update => vec![shelf.change_task(id()?, change(self.status), place).await?],
            Action::Stop => vec![shelf.change_task(id()?, change(Some(TaskStatus::Cancelled)), place).await?],
        };
        let mut content = edit::lines(tasks.iter().map(|task| line(task, &all)));
        if let (Action::Get, [Task { description, output, .. }]) = (self.action, tasks.as_slice()) {
            let parts = [("Description", description), ("Output", output)];
            content.extend(
                parts
                    .iter()
                    .filter(|(_, text)| !text.is_empty())
                    .map(|(name, text)| format!("\n{name}: {text}")),
            );
        }
        Ok(ToolResult::new(content, &TaskDetails { tasks }))
    }
}

fn line(task: &Task, all: &[Task]) -> String {
    let mut line = format!("{}. [{}] {}", task.line.id, edit::word(task.line.status), task.line.title);
    line.extend(task.owner.as_ref().map(|owner| format!(" (owner: {owner})")));
    let blockers = task.blockers(all);
    line.extend((!blockers.is_empty()).then(|| format!(" (waits for {})", blockers.join(", "))));
    line
}
