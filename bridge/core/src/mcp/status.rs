//! What an agent's servers offer, and how they are.

use futures::future::join_all;
use gangway_protocol::tools::Risk;
use schemars::JsonSchema;
use serde::Serialize;

use super::catalog::Known;
use super::{Failure, Need, Server, ServerName, Transport};
use crate::Bridge;
use crate::agent::Agent;
use crate::tools::Added;

/// All that is shown of a server. Its command, address, headers and variables never are.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "McpServerStatus")]
pub struct ServerStatus {
    pub name: ServerName,
    #[serde(rename = "type")]
    pub transport: Transport,
    /// Whether it is one of those for all agents.
    pub shared: bool,
    pub state: ServerState,
    /// What is wrong with it.
    pub error: Option<String>,
    pub signed_in: bool,
    /// As it last listed them, less those that the agent's `tools` leaves out.
    pub tools: Vec<ToolStatus>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "McpToolStatus")]
pub struct ToolStatus {
    pub name: String,
    pub risk: Risk,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "McpServerState")]
pub enum ServerState {
    Disabled,
    Unused,
    Starting,
    Ready,
    NeedsSignIn,
    Failed,
}

impl Bridge {
    /// With `connect`, each server is asked, and so started.
    pub async fn mcp_statuses(&self, agent: &Agent, connect: bool) -> Vec<ServerStatus> {
        let servers = self.mcp_servers(agent).into_iter();
        let statuses: Vec<_> =
            servers.map(|(name, server)| self.status(agent, name, server, connect)).collect();
        join_all(statuses).await
    }

    /// A server's tools, and a sentence on it if it is down or slow.
    pub(crate) async fn mcp_tools(
        &self,
        agent: &Agent,
        (name, server): (&ServerName, &Server),
        need: Need,
    ) -> (Vec<Added>, Option<String>) {
        let target = match self.mcp_target(agent, name, server) {
            Ok(target) => target,
            Err(failure) => return (Vec::new(), Some(failure.of(name))),
        };
        let known = target.known(need).await;
        let trouble = match known.failure.clone() {
            // Only a model's search or a list can pass a link on.
            Some(failure) if need == Need::Recent => Some(target.explain(failure).await),
            Some(failure) => Some(failure.of(name)),
            None => {
                known.is_asked.then(|| format!("The MCP server `{name}` has not answered yet: try later."))
            }
        };
        (added(agent, name, server, &known), trouble)
    }

    async fn status(&self, agent: &Agent, name: &ServerName, server: &Server, connect: bool) -> ServerStatus {
        let is_on = self.active_mcp_servers(agent).iter().any(|(active, _)| *active == name);
        let target = self.mcp_target(agent, name, server);
        let known = match &target {
            _ if !is_on => Known::default(),
            Ok(target) if connect => {
                target.doubt_tools();
                target.known(Need::Recent).await
            }
            Ok(target) => target.known(Need::IfKnown).await,
            Err(failure) => Known { failure: Some(failure.clone()), ..Known::default() },
        };
        let tools = added(agent, name, server, &known).into_iter();
        ServerStatus {
            name: name.clone(),
            transport: server.transport(),
            shared: !agent.secrets.mcp().servers.contains_key(name),
            state: match &known {
                _ if !is_on => ServerState::Disabled,
                Known { failure: Some(Failure::NeedsSignIn { .. }), .. } => ServerState::NeedsSignIn,
                Known { failure: Some(_), .. } => ServerState::Failed,
                Known { is_asked: true, .. } => ServerState::Starting,
                Known { tools: Some(_), .. } => ServerState::Ready,
                Known { .. } => ServerState::Unused,
            },
            error: known.failure.map(|failure| failure.of(name)),
            signed_in: target.is_ok_and(|target| target.sign_in(agent).is_some()),
            tools: tools.map(|tool| ToolStatus { name: tool.schema.name, risk: tool.risk }).collect(),
        }
    }
}

fn added(agent: &Agent, name: &ServerName, server: &Server, known: &Known) -> Vec<Added> {
    let schemas = known.tools.iter().flat_map(|tools| tools.iter()).map(|tool| &tool.schema);
    schemas
        .filter(|schema| agent.settings.tools.matches(&schema.name))
        .map(|schema| Added { schema: schema.clone(), risk: server.risk(name, &schema.name) })
        .collect()
}
