//! The commands that administer agents and what they keep, through the HTTP API.

pub mod agents;
pub mod integrations;
pub mod keys;
pub mod mcp_servers;
mod output;
pub mod secrets;
pub mod shelf;
mod usage;

use gangway_core::agent::AgentId;
use reqwest::Method;

use self::output::Output;
use crate::client::{Client, ClientError};

#[derive(clap::Args)]
pub struct Options<Action: clap::Subcommand> {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    output: Output,
}

fn route(agent: &AgentId, rest: &str) -> String {
    format!("/v1/agents/{agent}{rest}")
}

/// Any write makes the agent that it names, so without this a slip of the hand would pass for success.
async fn require_agent(client: &Client, agent: &AgentId) -> anyhow::Result<()> {
    anyhow::ensure!(
        has_agent(client, agent).await?,
        "there is no agent `{agent}`: create it with `gangway agents create {agent}`"
    );
    Ok(())
}

async fn has_agent(client: &Client, agent: &AgentId) -> Result<bool, ClientError> {
    match client.ask(Method::GET, &route(agent, ""), None).await {
        Err(error) if error.has_code("no_such_agent") => Ok(false),
        answer => answer.map(|_| true),
    }
}
