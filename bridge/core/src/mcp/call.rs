//! A call to a server's tool. It is judged by its name alone, so a call that is refused starts no server.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gangway_protocol::tools::Risk;
use serde_json::{Map, Value};

use super::catalog::{Known, Listed};
use super::{Failure, Need, Server, ServerName, Target, schema};
use crate::message::ToolResult;
use crate::reply::present;
use crate::tools::{Checked, Scope, Task, Work};

/// An approval and the audit log show this many.
pub const MAX_ARGUMENTS: usize = 64;

/// Beyond a server's own timeout: for starting it, and for saving what it returns.
const MARGIN: Duration = Duration::from_secs(150);

#[derive(Debug)]
struct McpCall {
    server: ServerName,
    tool: String,
    arguments: Map<String, Value>,
}

pub fn check(
    (name, server): (&ServerName, &Server),
    tool: &str,
    arguments: Map<String, Value>,
) -> Result<Checked, String> {
    if arguments.len() > MAX_ARGUMENTS {
        return Err(format!("Not run: a call can have {MAX_ARGUMENTS} arguments."));
    }
    let risk = server.risk(name, tool);
    let call = McpCall { server: name.clone(), tool: tool.to_owned(), arguments: arguments.clone() };
    Ok(Checked {
        work: Work::Task(Arc::new(call)),
        risk,
        subjects: Vec::new(),
        has_diff: false,
        arguments: arguments.into(),
        parallel: risk == Risk::Read,
        deadline: server.timeout() + MARGIN,
        notes: Vec::new(),
    })
}

#[async_trait]
impl Task for McpCall {
    async fn run(&self, scope: &Scope<'_>) -> ToolResult {
        self.attempt(scope).await.unwrap_or_else(ToolResult::error)
    }
}

impl McpCall {
    async fn attempt(&self, scope: &Scope<'_>) -> Result<ToolResult, String> {
        let Scope { bridge, agent, .. } = *scope;
        let server = bridge.mcp_servers(agent).get(&self.server).copied();
        let server = server.ok_or("Not run: its server has been removed.")?;
        let target = bridge.mcp_target(agent, &self.server, server);
        let target = target.map_err(|failure| format!("Not run. {}", failure.of(&self.server)))?;
        let mut known = target.known(Need::IfKnown).await;
        if self.find(&known).is_none() {
            known = target.known(Need::New).await;
        }
        let Some(tool) = self.find(&known) else { return Err(self.missing(&target, &known).await) };
        let arguments = schema::mend(self.arguments.clone(), &tool.schema.parameters)?;
        let failure = match bridge.mcp.call(&target, &tool.original, arguments).await {
            Ok(reply) => return Ok(present(reply, scope).await),
            Err(failure) => failure,
        };
        target.doubt_tools();
        let explained = target.explain(failure.clone()).await;
        Err(match failure {
            Failure::Refused(_) => explained,
            Failure::Lost(_) => format!("The outcome is unknown, so check before you repeat it. {explained}"),
            Failure::NeedsSignIn { .. } | Failure::Unavailable(_) => format!("Not run. {explained}"),
        })
    }

    fn find<'a>(&self, known: &'a Known) -> Option<&'a Listed> {
        known.tools.as_deref()?.iter().find(|tool| tool.schema.name == self.tool)
    }

    async fn missing(&self, target: &Target, known: &Known) -> String {
        match (&known.failure, &known.tools) {
            (Some(failure), _) => format!("Not run. {}", target.explain(failure.clone()).await),
            (None, Some(tools)) => {
                let names = tools.iter().map(|tool| tool.schema.name.as_str());
                let names: Vec<_> = names.filter(|name| target.agent.settings.tools.matches(name)).collect();
                format!("There is no tool `{}`. Its server has: {}.", self.tool, names.join(", "))
            }
            (None, None) => "Not run: its server was changed meanwhile, so try again.".to_owned(),
        }
    }
}
