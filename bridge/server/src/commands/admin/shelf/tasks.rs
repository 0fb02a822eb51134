//! `gangway tasks`.

use std::process::ExitCode;

use gangway_core::agent::AgentId;
use reqwest::Method;
use serde_json::{Value, json};

use super::Shelf;
use crate::commands::admin::Options;
use crate::commands::admin::output::{cell, time};
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List an agent's tasks, oldest first
    List { agent: AgentId },
    /// Show all of a task
    Show { agent: AgentId, id: u64 },
    /// Add a task. The agent takes it up when it is asked to
    Add {
        agent: AgentId,
        title: String,
        /// What there is to do
        #[arg(long)]
        description: Option<String>,
        /// Who is to do it
        #[arg(long)]
        owner: Option<String>,
        /// The tasks to finish first
        #[arg(long, value_name = "ID,…", value_delimiter = ',')]
        after: Vec<String>,
    },
    /// Change what is given of a task
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Set {
        agent: AgentId,
        id: u64,
        /// How far it is
        #[arg(long, group = "change", value_parser = ["pending", "in_progress", "completed", "cancelled"])]
        status: Option<String>,
        /// Its line in the list
        #[arg(long, group = "change")]
        title: Option<String>,
        /// What there is to do
        #[arg(long, group = "change")]
        description: Option<String>,
        /// Who is to do it
        #[arg(long, group = "change")]
        owner: Option<String>,
        /// What came of it
        #[arg(long = "output", value_name = "OUTPUT", group = "change")]
        outcome: Option<String>,
    },
    /// Delete a task
    Delete { agent: AgentId, id: u64 },
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let (Action::List { agent }
    | Action::Show { agent, .. }
    | Action::Add { agent, .. }
    | Action::Set { agent, .. }
    | Action::Delete { agent, .. }) = &action;
    let shelf = Shelf::open(&config, agent, "tasks", output).await?;
    match action {
        Action::List { .. } => {
            let row = |task: &Value| {
                let [id, status, after, owner, title] =
                    ["id", "status", "dependencies", "owner", "title"].map(|field| cell(&task[field]));
                [id, status, after.replace("[]", "-"), owner, title]
            };
            shelf.list(["ID", "STATUS", "AFTER", "OWNER", "TITLE"], row).await?;
        }
        Action::Show { id, .. } => {
            let task = shelf.get(id).await?;
            let fields =
                ["title", "status", "dependencies", "owner", "conversation", "description", "output"];
            let mut facts = Vec::from(fields.map(|field| (field, cell(&task[field]))));
            facts.push(("updated", time(&task["updated_at"])));
            shelf.show_facts(&task, &facts)?;
        }
        Action::Add { title, description, owner, after, .. } => {
            let new =
                json!({"title": title, "description": description, "owner": owner, "dependencies": after});
            let task = shelf.add(new).await?;
            output.one(&task, &format!("Added task {}.", cell(&task["id"])))?;
        }
        Action::Set { id, status, title, description, owner, outcome, .. } => {
            let change = json!({"status": status, "title": title, "description": description, "owner": owner, "output": outcome});
            output.one(&shelf.change(Method::PATCH, id, change).await?, &format!("Changed task {id}."))?;
        }
        Action::Delete { id, .. } => shelf.delete(id).await?,
    }
    Ok(ExitCode::SUCCESS)
}
