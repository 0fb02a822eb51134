//! `gangway skills` and `profiles`, both of which are Markdown with front matter.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use bytes::Bytes;
use futures::StreamExt;
use gangway_core::agent::AgentId;
use gangway_core::shelf::Name;
use gangway_protocol::HOME;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Shelf, read};
use crate::commands::admin::Options;
use crate::commands::admin::output::cell;
use crate::config::Config;
use crate::config::library::{SKILL_FILE, read_skill_folder};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Skill,
    Profile,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// List an agent's own, and those that every agent has
    List { agent: AgentId },
    /// Print one as it was written
    Show { agent: AgentId, name: Name },
    /// Add one, or replace the agent's own of that name
    #[command(alias = "save")]
    Add {
        agent: AgentId,
        /// A Markdown file, or - for standard input. A skill can also be a folder with a SKILL.md
        path: PathBuf,
        /// [default: the name in its front matter, or else that of the file or folder]
        #[arg(long)]
        name: Option<Name>,
    },
    /// Delete one of the agent's own
    Delete { agent: AgentId, name: Name },
}

pub async fn run(
    config: Config,
    kind: Kind,
    Options { action, output }: Options<Action>,
) -> anyhow::Result<ExitCode> {
    let (Action::List { agent }
    | Action::Show { agent, .. }
    | Action::Add { agent, .. }
    | Action::Delete { agent, .. }) = &action;
    let route = if kind == Kind::Skill { "skills" } else { "profiles" };
    let shelf = Shelf::open(&config, agent, route, output).await?;
    match action {
        Action::List { .. } => {
            let row = |item: &Value| ["name", "source", "description"].map(|field| cell(&item[field]));
            shelf.list(["NAME", "SOURCE", "DESCRIPTION"], row).await?;
        }
        Action::Show { name, .. } => shelf.show_content(name).await?,
        Action::Add { path, name, .. } => {
            let (content, files) = if kind == Kind::Skill && path.is_dir() {
                read_skill_folder(&path).with_context(|| format!("cannot add {}", path.display()))?
            } else {
                (read(&path)?, Vec::new())
            };
            let saved = shelf.save(&path, name, &content).await;
            let mut saved = saved.with_context(|| format!("cannot add {}", path.display()))?;
            let name = cell(&saved["name"]);
            let mut meaning = format!("Saved {name}.");
            if !files.is_empty() {
                let folder = format!("{HOME}/skills/{name}");
                let uploaded = shelf.upload(&folder, files).await;
                uploaded
                    .with_context(|| format!("{name} is saved without all its files, so add it again"))?;
                saved =
                    shelf.change(Method::PUT, &name, json!({"content": content, "folder": folder})).await?;
                meaning += &format!(" Its other files are in {folder}.");
            }
            if kind == Kind::Skill {
                meaning += &format!(" To run it, start a message with /{name}.");
            }
            output.one(&saved, &meaning)?;
        }
        Action::Delete { name, .. } => shelf.delete(name).await?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Shelf {
    async fn save(&self, path: &Path, name: Option<Name>, content: &str) -> anyhow::Result<Value> {
        let draft = json!({"content": content});
        // Only the bridge reads front matter.
        let name = match name {
            Some(name) => name,
            None => match (self.add(draft.clone()).await, name_of(path)) {
                (Err(error), Some(name)) if error.has_code("missing_name") => name,
                (outcome, _) => return Ok(outcome?),
            },
        };
        Ok(self.change(Method::PUT, name, draft).await?)
    }

    async fn upload(&self, folder: &str, files: Vec<(String, Bytes)>) -> anyhow::Result<()> {
        for (path, bytes) in files {
            let pieces = futures::stream::iter([Ok(bytes)]).boxed();
            let uploaded = self.client.upload(&self.agent, &format!("{folder}/{path}"), pieces).await;
            uploaded.with_context(|| format!("cannot upload {path}"))?;
        }
        Ok(())
    }
}

/// A `SKILL.md` is named by its folder.
fn name_of(path: &Path) -> Option<Name> {
    let path = std::path::absolute(path).ok()?;
    let name = match path.file_name()? {
        name if name.eq_ignore_ascii_case(SKILL_FILE) => path.parent()?.file_name()?,
        name if path.is_dir() => name,
        _ => path.file_stem()?,
    };
    name.to_str()?.parse().ok()
}
