//! Tasks: the to-do list that an agent keeps and its user sees.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Item, Shelf, no_such};
use crate::Error;
use crate::conversation::ConversationId;
use crate::event::{EventKind, now};

pub const MAX_NEW_TASKS: usize = 50;
const MAX_LINE_BYTES: usize = 200;
const MAX_DESCRIPTION_BYTES: usize = 4_000;
const MAX_OUTPUT_BYTES: usize = 8_000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    #[serde(flatten)]
    pub line: TaskLine,
    pub description: String,
    /// The ids of the tasks that must be finished first.
    pub dependencies: Vec<String>,
    pub owner: Option<String>,
    pub output: String,
    /// Where the agent last worked on it.
    pub conversation: Option<ConversationId>,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

/// As much of a task as a checklist shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskLine {
    /// A number, counted for each agent.
    pub id: String,
    pub title: String,
    /// What to show in place of the title while it is in progress.
    pub label: Option<String>,
    pub status: TaskStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Pending,
    InProgress,
    Completed,
    Cancelled,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// Such as "Run the tests".
    title: String,
    /// Shown while it is in progress, such as "Running the tests".
    label: Option<String>,
    description: Option<String>,
    /// Tasks to finish first: ids, or titles from earlier in this list.
    dependencies: Option<Vec<String>>,
    /// Who is to do it.
    owner: Option<String>,
}

/// What is left out stays as it was.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskChange {
    pub status: Option<TaskStatus>,
    pub title: Option<String>,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub output: Option<String>,
}

impl Item for Task {
    const KIND: &'static str = "task";
    const MAX_COUNT: usize = 200;

    fn name(&self) -> &str {
        &self.line.id
    }

    fn finished_at(&self) -> Option<Timestamp> {
        matches!(self.line.status, TaskStatus::Completed | TaskStatus::Cancelled).then_some(self.updated_at)
    }
}

impl Task {
    /// The ids of its dependencies that are not finished.
    pub(crate) fn blockers<'a>(&self, all: &'a [Self]) -> Vec<&'a str> {
        let open = all.iter().filter(|other| other.finished_at().is_none());
        open.map(Item::name).filter(|id| self.dependencies.iter().any(|needed| needed == id)).collect()
    }

    fn number(&self) -> u64 {
        self.line.id.parse().unwrap_or(0)
    }
}

impl Shelf<'_> {
    /// Oldest first.
    pub async fn tasks(&self) -> Result<Vec<Task>, Error> {
        let mut tasks = self.all::<Task>().await?;
        tasks.sort_by_key(Task::number);
        Ok(tasks)
    }

    pub async fn task(&self, id: &str) -> Result<Task, Error> {
        self.get(bare(id)).await
    }

    pub async fn add_tasks(
        &mut self,
        new: &[NewTask],
        place: Option<&ConversationId>,
    ) -> Result<Vec<Task>, Error> {
        if !(1..=MAX_NEW_TASKS).contains(&new.len()) {
            return Err(Error::Invalid(format!("`tasks` takes 1 to {MAX_NEW_TASKS} tasks")));
        }
        let mut all = self.tasks().await?;
        self.make_room(&all, new.len())?;
        for NewTask { title, label, description, dependencies, owner } in new {
            let line = TaskLine {
                id: (all.last().map_or(0, Task::number) + 1).to_string(),
                title: self.line("title", title, MAX_LINE_BYTES)?,
                label: self.optional_line("label", label.as_deref())?,
                status: TaskStatus::Pending,
            };
            let task = Task {
                line,
                description: self.text(
                    "description",
                    description.as_deref().unwrap_or(""),
                    MAX_DESCRIPTION_BYTES,
                )?,
                dependencies: earlier_tasks(dependencies.as_deref().unwrap_or_default(), &all)?,
                owner: self.optional_line("owner", owner.as_deref())?,
                output: String::new(),
                conversation: place.cloned(),
                updated_at: now(),
            };
            self.put(&task)?;
            all.push(task);
        }
        self.announce(&all, place);
        Ok(all.split_off(all.len() - new.len()))
    }

    pub async fn change_task(
        &mut self,
        id: &str,
        change: TaskChange,
        place: Option<&ConversationId>,
    ) -> Result<Task, Error> {
        let mut all = self.tasks().await?;
        let index =
            all.iter().position(|task| task.line.id == bare(id)).ok_or_else(|| no_such::<Task>(id))?;
        let mut task = all[index].clone();
        let blockers = task.blockers(&all);
        if matches!(change.status, Some(TaskStatus::InProgress | TaskStatus::Completed))
            && !blockers.is_empty()
        {
            return Err(Error::Invalid(format!(
                "task {id} waits for {}: complete or cancel that first",
                blockers.join(", ")
            )));
        }
        task.line.status = change.status.unwrap_or(task.line.status);
        if let Some(title) = &change.title {
            task.line.title = self.line("title", title, MAX_LINE_BYTES)?;
        }
        if let Some(description) = &change.description {
            task.description = self.text("description", description, MAX_DESCRIPTION_BYTES)?;
        }
        if let Some(owner) = &change.owner {
            task.owner = self.optional_line("owner", Some(owner))?;
        }
        if let Some(output) = &change.output {
            task.output = self.text("output", output, MAX_OUTPUT_BYTES)?;
        }
        (task.conversation, task.updated_at) = (place.cloned().or(task.conversation), now());
        self.put(&task)?;
        all[index] = task.clone();
        self.announce(&all, place);
        Ok(task)
    }

    pub async fn delete_task(&mut self, id: &str) -> Result<Task, Error> {
        for mut task in self.all::<Task>().await? {
            if task.dependencies.iter().any(|earlier| earlier == bare(id)) {
                task.dependencies.retain(|earlier| earlier != bare(id));
                self.put(&task)?;
            }
        }
        self.remove(bare(id)).await
    }

    fn optional_line(&self, field: &str, given: Option<&str>) -> Result<Option<String>, Error> {
        given
            .filter(|text| !text.trim().is_empty())
            .map(|text| self.line(field, text, MAX_LINE_BYTES))
            .transpose()
    }

    fn announce(&mut self, all: &[Task], place: Option<&ConversationId>) {
        let here = all.iter().filter(|task| task.conversation.as_ref() == place);
        self.events.push(EventKind::TasksChanged { tasks: here.map(|task| task.line.clone()).collect() });
    }
}

/// A task can only depend on older ones, so there is never a cycle.
fn earlier_tasks(named: &[String], all: &[Task]) -> Result<Vec<String>, Error> {
    let mut ids = Vec::new();
    for name in named {
        let is_meant = |task: &&Task| task.line.id == bare(name) || task.line.title == name.trim();
        let id = &all.iter().rfind(is_meant).ok_or_else(|| no_such::<Task>(name))?.line.id;
        ids.extend((!ids.contains(id)).then(|| id.clone()));
    }
    Ok(ids)
}

fn bare(id: &str) -> &str {
    id.trim().trim_start_matches('#')
}
