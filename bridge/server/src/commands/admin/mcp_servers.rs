//! `gangway mcp-servers`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use gangway_core::agent::AgentId;
use gangway_core::mcp::{ServerName, parse_servers};
use reqwest::Method;
use serde_json::{Value, json};

use super::output::cell;
use super::{Options, require_agent, route};
use crate::client::Client;
use crate::config::{Config, saved_text};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Ask an agent's servers for their tools, and show how each is
    List { agent: AgentId },
    /// Give an agent the servers in a file of the `mcpServers` form, in place of any of the same names
    Add {
        agent: AgentId,
        /// Or - for standard input
        file: PathBuf,
    },
    /// Remove one of an agent's own servers
    Remove { agent: AgentId, name: String },
    /// Print a link that signs the agent in to a server
    Login { agent: AgentId, name: String },
    /// Forget the agent's sign-in to a server
    Logout { agent: AgentId, name: String },
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config).await?;
    let (Action::List { agent }
    | Action::Add { agent, .. }
    | Action::Remove { agent, .. }
    | Action::Login { agent, .. }
    | Action::Logout { agent, .. }) = &action;
    require_agent(&client, agent).await?;
    let servers = route(agent, "/mcp-servers");
    let route_of = |name: &str| ServerName::try_from(name.to_owned()).map(|name| format!("{servers}/{name}"));
    match action {
        Action::List { .. } => {
            let listed = client.ask(Method::GET, &format!("{servers}?connect=true"), None).await?;
            let described: Vec<_> = items(&listed["data"]).map(describe).collect();
            let text = if described.is_empty() { "There are none.".to_owned() } else { described.join("\n") };
            output.one(&listed, &text)?;
        }
        Action::Add { file: path, .. } => {
            let text = saved_text::read_argument(&path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            let added = parse_servers(&text).map_err(|problem| anyhow!("{}: {problem}", path.display()))?;
            ensure!(!added.is_empty(), "{} has no servers", path.display());
            for (name, server) in &added {
                let adding = client.ask(Method::PUT, &route_of(name.as_str())?, Some(json!(server))).await;
                adding.with_context(|| format!("cannot add {name} and those after it"))?;
            }
            let names: Vec<_> = added.keys().map(ServerName::as_str).collect();
            output.one(&json!({"added": names}), &format!("Added {}.", names.join(", ")))?;
        }
        Action::Remove { name, .. } => {
            client.ask(Method::DELETE, &route_of(&name)?, None).await?;
            output.one(&json!({"deleted": name}), &format!("Removed {name}."))?;
        }
        Action::Login { name, .. } => {
            let link = client.ask(Method::POST, &(route_of(&name)? + "/login"), None).await?;
            let url = link["url"].as_str().unwrap_or_default();
            output.one(&link, &format!("Open this within 10 minutes to sign in to {name}:\n{url}"))?;
        }
        Action::Logout { name, .. } => {
            client.ask(Method::DELETE, &(route_of(&name)? + "/login"), None).await?;
            output.one(&json!({"logged_out": name}), &format!("Signed out of {name}."))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(server: &Value) -> String {
    let [name, kind, state] = ["name", "type", "state"].map(|field| cell(&server[field]));
    let notes = [("shared", ", for all agents"), ("signed_in", ", signed in")];
    let notes: String =
        notes.iter().filter(|(field, _)| server[field] == true).map(|(_, note)| *note).collect();
    let error = server["error"].as_str().unwrap_or_default().lines().map(str::to_owned);
    let tools =
        items(&server["tools"]).map(|tool| format!("{} ({})", cell(&tool["name"]), cell(&tool["risk"])));
    let lines: String = error.chain(tools).map(|line| format!("\n  {line}")).collect();
    format!("{name} ({kind}{notes}): {}{lines}", state.replace('_', " "))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
