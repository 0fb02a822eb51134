//! `gangway memories`.

use std::path::PathBuf;
use std::process::ExitCode;

use gangway_core::agent::AgentId;
use gangway_core::shelf::Name;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Shelf, given_or_read};
use crate::commands::admin::Options;
use crate::commands::admin::output::{cell, time};
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List what an agent remembers
    List { agent: AgentId },
    /// Print a memory's text
    Show { agent: AgentId, name: Name },
    /// Save a memory, or change what is given of one that exists
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Save {
        agent: AgentId,
        name: Name,
        /// What to remember, in Markdown
        #[arg(group = "change")]
        text: Option<String>,
        /// Take the text from a file, or with - from standard input
        #[arg(long, short, group = "change", conflicts_with = "text")]
        file: Option<PathBuf>,
        /// Its line in every new conversation's prompt [default: the start of the text]
        #[arg(long, group = "change")]
        description: Option<String>,
        /// What it is about [default: project]
        #[arg(long = "type", value_name = "TYPE", group = "change", value_parser = ["user", "feedback", "project", "reference"])]
        kind: Option<String>,
    },
    /// Delete a memory
    Delete { agent: AgentId, name: Name },
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let (Action::List { agent }
    | Action::Show { agent, .. }
    | Action::Save { agent, .. }
    | Action::Delete { agent, .. }) = &action;
    let shelf = Shelf::open(&config, agent, "memories", output).await?;
    match action {
        Action::List { .. } => {
            let row = |memory: &Value| {
                let [name, kind, description] =
                    ["name", "type", "description"].map(|field| cell(&memory[field]));
                [name, kind, time(&memory["updated_at"]), description]
            };
            shelf.list(["NAME", "TYPE", "UPDATED", "DESCRIPTION"], row).await?;
        }
        Action::Show { name, .. } => shelf.show_content(name).await?,
        Action::Save { name, text, file, description, kind, .. } => {
            let content = given_or_read(text, file)?;
            anyhow::ensure!(
                content.as_ref().is_none_or(|content| !content.trim().is_empty()),
                "the text is empty, so nothing was saved"
            );
            let draft = json!({"content": content, "description": description, "type": kind});
            output.one(&shelf.change(Method::PUT, &name, draft).await?, &format!("Saved {name}."))?;
        }
        Action::Delete { name, .. } => shelf.delete(name).await?,
    }
    Ok(ExitCode::SUCCESS)
}
