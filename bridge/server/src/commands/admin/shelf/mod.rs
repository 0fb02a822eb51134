//! What an agent keeps between conversations.

pub mod documents;
pub mod memories;
pub mod schedules;
pub mod tasks;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::Context;
use gangway_core::agent::AgentId;
use reqwest::Method;
use serde_json::{Value, json};

use super::output::{Output, cell};
use super::{require_agent, route};
use crate::client::{Client, ClientError};
use crate::config::{Config, saved_text};

/// One kind of thing, of one agent.
struct Shelf {
    client: Client,
    agent: AgentId,
    route: String,
    output: Output,
}

impl Shelf {
    async fn open(config: &Config, agent: &AgentId, kind: &str, output: Output) -> anyhow::Result<Self> {
        let client = Client::connect(config).await?;
        require_agent(&client, agent).await?;
        Ok(Self { client, agent: agent.clone(), route: route(agent, &format!("/{kind}")), output })
    }

    async fn list<const N: usize>(
        &self,
        headings: [&str; N],
        row: impl Fn(&Value) -> [String; N],
    ) -> anyhow::Result<()> {
        self.output.list(self.client.pages(&self.route), headings, row).await
    }

    async fn get(&self, name: impl Display) -> Result<Value, ClientError> {
        self.client.ask(Method::GET, &format!("{}/{name}", self.route), None).await
    }

    async fn add(&self, body: Value) -> Result<Value, ClientError> {
        self.client.ask(Method::POST, &self.route, Some(body)).await
    }

    async fn change(&self, method: Method, name: impl Display, body: Value) -> Result<Value, ClientError> {
        self.client.ask(method, &format!("{}/{name}", self.route), Some(body)).await
    }

    async fn delete(&self, name: impl Display) -> anyhow::Result<()> {
        self.client.ask(Method::DELETE, &format!("{}/{name}", self.route), None).await?;
        self.output.one(&json!({"deleted": name.to_string()}), &format!("Deleted {name}."))
    }

    /// Prints the text alone, so that it can be edited and saved again.
    async fn show_content(&self, name: impl Display) -> anyhow::Result<()> {
        let item = self.get(name).await?;
        self.output.one(&item, cell(&item["content"]).trim_end())
    }

    /// Prints those of the facts that have a value.
    fn show_facts(&self, item: &Value, facts: &[(&str, String)]) -> anyhow::Result<()> {
        let width = facts.iter().map(|(name, _)| name.len()).max().unwrap_or(0) + 2;
        let next_line = format!("\n{:width$}", "");
        let known = facts.iter().filter(|(_, value)| !["", "-", "[]"].contains(&value.as_str()));
        let lines = known.map(|(name, value)| format!("{name:width$}{}", value.replace('\n', &next_line)));
        self.output.one(item, &lines.collect::<Vec<_>>().join("\n"))
    }
}

/// `-` is standard input.
fn read(file: &Path) -> anyhow::Result<String> {
    saved_text::read_argument(file).with_context(|| format!("cannot read {}", file.display()))
}

fn given_or_read(text: Option<String>, file: Option<PathBuf>) -> anyhow::Result<Option<String>> {
    Ok(file.as_deref().map(read).transpose()?.or(text))
}
