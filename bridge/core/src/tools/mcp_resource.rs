use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use gangway_protocol::tools::{Offer, Risk, Subject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BridgeTool, Scope, Task, Work};
use crate::mcp::{Resource, Server, ServerName, Target};
use crate::message::ToolResult;
use crate::reply::{Part, Reply, present};

/// How long one server may hold up the list of all.
const SHARED_PATIENCE: Duration = Duration::from_secs(20);

const MAX_DETAILED: usize = 200;

/// List or read the resources, such as files and records, that your MCP servers offer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpResource {
    action: Action,
    /// `read` needs it. Without it, `list` asks all.
    server: Option<String>,
    /// For `read`.
    uri: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Read,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct McpResourceDetails {
    /// The first 200 that were listed.
    pub resources: Vec<Resource>,
    /// Where binary content was saved.
    pub files: Vec<String>,
}

impl Tool for McpResource {
    const NAME: &'static str = "mcp_resource";
    const OFFER: Offer = Offer::OnDemand;
    type Details = McpResourceDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn subjects(&self) -> Vec<Subject> {
        let action = if self.action == Action::List { "list" } else { "read" };
        let words: Vec<_> =
            [Some(action), self.server.as_deref(), self.uri.as_deref()].into_iter().flatten().collect();
        vec![Subject::Action { words: words.join(" "), folders: Vec::new() }]
    }

    /// A server's own timeout ends it sooner.
    fn deadline(&self) -> Duration {
        Duration::from_secs(630)
    }
}

impl BridgeTool for McpResource {
    fn work(mut self) -> Result<Work, String> {
        self.server.take_if(|server| server.is_empty());
        if self.action == Action::Read && (self.uri.is_none() || self.server.is_none()) {
            return Err("`read` needs the `server` and the `uri`, as `list` gives them".to_owned());
        }
        Ok(Work::Task(Arc::new(self)))
    }
}

#[async_trait]
impl Task for McpResource {
    async fn run(&self, scope: &Scope<'_>) -> ToolResult {
        let mut servers = scope.bridge.active_mcp_servers(scope.agent);
        let names: Vec<_> = servers.iter().map(|(name, _)| name.as_str()).collect();
        servers.retain(|(name, _)| self.server.as_ref().is_none_or(|wanted| wanted == name.as_str()));
        let (reply, resources) = match (servers.first(), self.action, &self.uri) {
            (None, ..) if names.is_empty() => return ToolResult::error("This agent has no MCP servers."),
            (None, ..) => return ToolResult::error(format!("`server` takes one of {}.", names.join(", "))),
            (Some(server), Action::Read, Some(uri)) => match read(scope, *server, uri).await {
                Ok(reply) => (reply, Vec::new()),
                Err(why) => return ToolResult::error(why),
            },
            _ => list_all(scope, &servers).await,
        };
        let mut result = present(reply, scope).await;
        result.details.remove("structured");
        result.details.insert("resources".to_owned(), serde_json::to_value(resources).unwrap_or(Value::Null));
        result
    }
}

async fn read(scope: &Scope<'_>, server: (&ServerName, &Server), uri: &str) -> Result<Reply, String> {
    let target = target(scope, server)?;
    match scope.bridge.mcp.read(&target, uri).await {
        Ok(reply) => Ok(reply),
        Err(failure) => Err(target.explain(failure).await),
    }
}

async fn list_all(scope: &Scope<'_>, servers: &[(&ServerName, &Server)]) -> (Reply, Vec<Resource>) {
    let patience = if servers.len() > 1 { SHARED_PATIENCE } else { Duration::MAX };
    let asked: Vec<_> =
        servers.iter().map(|server| tokio::time::timeout(patience, list(scope, *server))).collect();
    let (mut lines, mut all, mut is_error) = (Vec::new(), Vec::new(), true);
    for ((name, _), outcome) in servers.iter().zip(join_all(asked).await) {
        lines.push(format!("# {name}"));
        match outcome {
            Ok(Ok(resources)) => {
                is_error = false;
                lines.extend(resources.is_empty().then(|| "It has none.".to_owned()));
                lines.extend(resources.iter().map(line));
                all.extend(resources);
            }
            Ok(Err(why)) => lines.push(why),
            Err(_) => lines.push("It has not answered yet: list it by itself to wait longer.".to_owned()),
        }
    }
    all.truncate(MAX_DETAILED);
    (Reply { parts: vec![Part::Text(lines.join("\n"))], structured: None, is_error }, all)
}

async fn list(scope: &Scope<'_>, server: (&ServerName, &Server)) -> Result<Vec<Resource>, String> {
    let target = target(scope, server)?;
    match scope.bridge.mcp.resources(&target).await {
        Ok(resources) => Ok(resources),
        Err(failure) => Err(target.explain(failure).await),
    }
}

fn target(scope: &Scope<'_>, (name, server): (&ServerName, &Server)) -> Result<Target, String> {
    scope.bridge.mcp_target(scope.agent, name, server).map_err(|failure| failure.of(name))
}

fn line(Resource { uri, name, description, media_type, .. }: &Resource) -> String {
    let facts: Vec<_> = [name].into_iter().chain(media_type).chain(description).map(String::as_str).collect();
    format!("- {uri}: {}", facts.join("; "))
}
