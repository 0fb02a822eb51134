//! `gangway integrations`.

use std::process::ExitCode;

use anyhow::Context;
use gangway_core::agent::AgentId;
use reqwest::Method;
use serde_json::{Value, json};

use super::output::cell;
use super::{Options, require_agent, route};
use crate::client::Client;
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show what is enabled and what is missing
    List {
        /// Without one, as for a new agent
        agent: Option<AgentId>,
    },
    /// Show a service's tools, and where to get its credentials
    Show { name: String, agent: Option<AgentId> },
    /// Print a link that connects an agent to an account
    Connect { agent: AgentId, name: String },
    /// Forget an agent's own tokens for a service
    Disconnect { agent: AgentId, name: String },
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config).await?;
    match action {
        Action::List { agent } => {
            let row = |it: &Value| {
                let tools = format!("{} of {}", names(&it["usable_tools"]).len(), names(&it["tools"]).len());
                [
                    cell(&it["name"]),
                    cell(&it["enabled"]),
                    cell(&it["credentials"]),
                    tools,
                    cell(&it["missing"]),
                ]
            };
            let pages = futures::stream::iter([Ok(list(&client, agent.as_ref()).await?)]);
            output.list(pages, ["NAME", "ENABLED", "CREDENTIALS", "USABLE TOOLS", "MISSING"], row).await?;
        }
        Action::Show { name, agent } => {
            let service = find(&client, agent.as_ref(), &name).await?;
            output.one(&service, &describe(&service))?;
        }
        Action::Connect { agent, name } => {
            let title = cell(&find(&client, Some(&agent), &name).await?["title"]);
            let link = client
                .ask(Method::POST, &route(&agent, &format!("/integrations/{name}/connect")), None)
                .await?;
            output.one(
                &link,
                &format!(
                    "Open this within 15 minutes to connect {agent} to {title}:\n{}",
                    cell(&link["url"])
                ),
            )?;
        }
        Action::Disconnect { agent, name } => {
            let title = cell(&find(&client, Some(&agent), &name).await?["title"]);
            client
                .ask(Method::DELETE, &route(&agent, &format!("/integrations/{name}/connect")), None)
                .await?;
            let said =
                format!("{agent} has no tokens for {title} now. To void them too, revoke its access there.");
            output.one(&json!({"disconnected": name}), &said)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(client: &Client, agent: Option<&AgentId>) -> anyhow::Result<Vec<Value>> {
    if let Some(agent) = agent {
        require_agent(client, agent).await?;
    }
    let route = agent.map_or("/v1/integrations".to_owned(), |agent| route(agent, "/integrations"));
    Ok(client.ask(Method::GET, &route, None).await?["data"].as_array().cloned().unwrap_or_default())
}

async fn find(client: &Client, agent: Option<&AgentId>, name: &str) -> anyhow::Result<Value> {
    let all = list(client, agent).await?;
    let known = || all.iter().map(|service| cell(&service["name"])).collect::<Vec<_>>().join(", ");
    let found = all.iter().find(|service| service["name"] == name).cloned();
    found.with_context(|| format!("there is no integration {name:?}; there are: {}", known()))
}

fn describe(service: &Value) -> String {
    let [title, summary, help] =
        ["title", "summary", "help"].map(|field| service[field].as_str().unwrap_or_default());
    let missing =
        service["missing"].as_str().map(|missing| format!("Missing: {missing}\n")).unwrap_or_default();
    let (secrets, tools) = (names(&service["secrets"]).join(", "), names(&service["tools"]).join("\n  "));
    format!("{title}: {summary}\n{missing}Secrets: {secrets}. {help}\nTools:\n  {tools}")
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}
