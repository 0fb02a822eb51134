//! The MCP servers whose tools and resources an agent uses, and what the bridge needs from a client for them.

mod call;
mod catalog;
mod kept;
pub(crate) mod names;
mod resolve;
pub(crate) mod schema;
mod server;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::call::{MAX_ARGUMENTS, check};
pub(crate) use self::catalog::{Catalog, Need};
pub(crate) use self::kept::Kept;
pub use self::kept::SignIn;
pub use self::names::ServerName;
pub use self::resolve::{Endpoint, Remote, Target};
pub use self::server::{Oauth, Server, Servers, Transport, parse_servers};
pub use self::status::{ServerState, ServerStatus};
use crate::Bridge;
use crate::agent::{Agent, AgentId, InstanceId};
use crate::reply::Reply;

/// Where an authorization server sends the user back to.
pub const CALLBACK_ROUTE: &str = "/v1/mcp-servers/callback";

type Result<T> = std::result::Result<T, Failure>;

/// It connects when need be. All that it returns is redacted, and dropping a request cancels it at the server.
#[async_trait]
pub trait McpClient: Send + Sync {
    async fn tools(&self, target: &Target) -> Result<Vec<ServerTool>>;

    async fn call(&self, target: &Target, tool: &str, arguments: Map<String, Value>) -> Result<Reply>;

    async fn resources(&self, target: &Target) -> Result<Vec<Resource>>;

    async fn read(&self, target: &Target, uri: &str) -> Result<Reply>;

    /// Ends the connection once its requests have ended, and voids a link to sign in.
    fn disconnect(&self, key: &Key);

    /// A link at which the user signs in. `challenge` is from [`Failure::NeedsSignIn`].
    async fn begin_sign_in(&self, target: &Target, challenge: Option<&str>) -> Result<String>;

    /// Returns who is now signed in, and where.
    async fn finish_sign_in(&self, callback: Callback) -> Result<(AgentId, ServerName)>;
}

/// One agent's use of one server. Agents share no connection, and no list of tools.
pub type Key = (InstanceId, ServerName);

/// Each reads on from "the MCP server `name`".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("needs the user to sign in")]
    NeedsSignIn { challenge: Option<String> },
    /// The request did not take effect.
    #[error("is unavailable: {0}")]
    Unavailable(String),
    #[error("answered with an error: {0}")]
    Refused(String),
    /// The request may have taken effect.
    #[error("gave no answer: {0}")]
    Lost(String),
}

/// A tool as its server describes it.
pub struct ServerTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Resource {
    pub server: ServerName,
    /// A template has parts in braces, which are to be filled in.
    pub uri: String,
    pub name: String,
    pub description: Option<String>,
    pub media_type: Option<String>,
}

/// What an authorization server sends back with the user.
#[derive(Deserialize, JsonSchema)]
pub struct Callback {
    pub state: String,
    pub code: Option<String>,
    pub iss: Option<String>,
    pub error: Option<String>,
}

impl Callback {
    /// A `state` begins with its agent, since only that agent's owner remembers the sign-in.
    pub fn state_for(agent: &AgentId, secret: &str) -> String {
        format!("{agent}~{secret}")
    }

    /// The two parts of its `state`.
    pub fn agent_and_secret(&self) -> Option<(AgentId, &str)> {
        let (agent, secret) = self.state.split_once('~')?;
        Some((agent.parse().ok()?, secret))
    }
}

impl Bridge {
    /// The operator's servers and the agent's own, which replace those of the same name.
    pub(crate) fn mcp_servers<'a>(&'a self, agent: &'a Agent) -> BTreeMap<&'a ServerName, &'a Arc<Server>> {
        self.records.defaults.mcp_servers.iter().chain(&agent.secrets.mcp().servers).collect()
    }

    /// Those that are not switched off, by themselves or by the agent's `tools`.
    pub(crate) fn active_mcp_servers<'a>(&'a self, agent: &'a Agent) -> Vec<(&'a ServerName, &'a Server)> {
        let servers = self.mcp_servers(agent).into_iter().map(|(name, server)| (name, &**server));
        servers
            .filter(|(name, server)| server.is_on() && !agent.settings.tools.removes_all(&name.prefix()))
            .collect()
    }
}

impl Target {
    /// A sentence for a model, with a link if a sign-in is all that it takes.
    pub(crate) async fn explain(&self, failure: Failure) -> String {
        let Failure::NeedsSignIn { challenge } = &failure else { return failure.of(&self.name) };
        match self.bridge.mcp.begin_sign_in(self, challenge.as_deref()).await {
            Ok(link) => {
                format!("{} Give them this link, and try again afterwards: {link}", failure.of(&self.name))
            }
            Err(cause) => format!("{} That cannot start, since it {cause}.", failure.of(&self.name)),
        }
    }
}

impl Failure {
    pub(crate) fn of(&self, server: &ServerName) -> String {
        format!("The MCP server `{server}` {}.", self.to_string().trim_end().trim_end_matches('.'))
    }
}
