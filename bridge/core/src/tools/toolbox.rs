//! One agent's tools: the built-in ones, and those that are added for it by services and MCP servers.

use std::sync::Arc;

use futures::future::join_all;
use gangway_protocol::tools::http_request::HttpRequest;
use gangway_protocol::tools::{Risk, Tool};
use serde_json::{Map, Value};

use super::{Checked, Registered, Standalone, Tools, is_reachable_on_demand};
use crate::agent::{Agent, AgentId};
use crate::integrations::{self, Holder, Integration, ServiceTool};
use crate::mcp::{self, Need, Server, ServerName};
use crate::model::ToolSchema;
use crate::settings::Settings;
use crate::{Bridge, Error};

/// Providers take 128 tools, the built-in ones among them.
const MAX_LISTED_ADDED: usize = 80;

/// The tools that an agent was found to have.
pub struct Toolbox<'a> {
    built_in: &'a Tools,
    settings: Settings,
    added: Vec<Added>,
    /// The globs for added tools that are on demand, which are known without asking anyone.
    pub(crate) families: Vec<String>,
    /// The secrets that `http_request` can name.
    pub(crate) bound_secrets: Vec<String>,
    /// The services whose tools are on demand.
    pub(crate) services: Vec<&'a Integration>,
    /// A sentence on each source of tools that is down or slow.
    pub trouble: Vec<String>,
}

/// A tool that not every agent has.
pub(crate) struct Added {
    /// As its source wrote it.
    pub schema: ToolSchema,
    pub risk: Risk,
}

/// Which added tools to look for. That can start a sandbox, and take some seconds.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// Those for a model's list. One that `earlier` has is not waited for.
    Listed {
        earlier: &'a [ToolSchema],
    },
    /// Those of the servers that these names, such as `mcp__server` or a whole one, belong to.
    Named(&'a [&'a str]),
    All,
}

/// A tool that an agent may call.
pub(crate) enum Found<'a> {
    BuiltIn(&'a Registered, &'a Settings),
    Service(&'a Bridge, &'a Agent, &'a Integration, &'a Arc<ServiceTool>),
    Mcp((&'a ServerName, &'a Server), &'a str),
}

impl Bridge {
    /// The tool of this name, or a sentence on which there are. It asks no server.
    pub(crate) fn find_tool<'a>(&'a self, agent: &'a Agent, name: &'a str) -> Result<Found<'a>, String> {
        let (of_service, wanted) =
            (self.records.defaults.integrations.tool(name), mcp::names::server_of(name));
        if of_service.is_none() && wanted.is_none() {
            return Ok(Found::BuiltIn(self.tools.find(name, &agent.settings)?, &agent.settings));
        }
        if !agent.settings.tools.matches(name) {
            return Err(format!("`{name}` is switched off by this agent's `tools` setting."));
        }
        if let Some((service, tool)) = of_service {
            if service.is_barred(&agent.settings) {
                return Err(format!("`{name}` is switched off by this agent's `integrations` setting."));
            }
            return Ok(Found::Service(self, agent, service, tool));
        }
        let servers = self.active_mcp_servers(agent);
        let found = servers.iter().find(|(server, _)| Some(server.as_str()) == wanted);
        found.map(|server| Found::Mcp(*server, name)).ok_or_else(|| {
            let names: Vec<_> = servers.iter().map(|(server, _)| server.as_str()).collect();
            format!("There is no tool `{name}`: this agent's MCP servers are [{}].", names.join(", "))
        })
    }

    /// The tools of an agent about which nothing was said, without those of MCP servers.
    pub fn default_toolbox(&self) -> Toolbox<'_> {
        self.toolbox_at_hand(Holder {
            settings: &self.records.defaults.settings,
            secrets: &Default::default(),
        })
    }

    /// The tools that are known without asking anyone.
    pub(crate) fn toolbox_at_hand(&self, holder: Holder) -> Toolbox<'_> {
        let mut toolbox = Toolbox::new(&self.tools, holder.settings.clone());
        if holder.settings.tools.matches(HttpRequest::NAME) {
            toolbox.bound_secrets = holder.secrets.bindings();
        }
        for service in self.records.defaults.integrations.iter() {
            let tools = service.tools_for(holder);
            if !tools.is_empty() && is_reachable_on_demand(holder.settings) {
                toolbox.services.push(service);
            }
            toolbox
                .added
                .extend(tools.iter().map(|tool| Added { schema: tool.schema.clone(), risk: tool.risk }));
        }
        toolbox
    }

    pub(crate) async fn toolbox(&self, agent: &Agent, reach: Reach<'_>) -> Toolbox<'_> {
        let mut toolbox = self.toolbox_at_hand(agent.into());
        let mut servers = self.active_mcp_servers(agent);
        servers.retain(|(name, _)| agent.settings.tools.may_add(&name.prefix()));
        if is_reachable_on_demand(&agent.settings) {
            toolbox.families = servers.iter().map(|(name, _)| name.prefix() + "*").collect();
        }
        let asked: Vec<_> = servers.into_iter().map(|server| self.tools_of(agent, server, reach)).collect();
        for (added, trouble) in join_all(asked).await {
            toolbox.added.extend(added);
            toolbox.trouble.extend(trouble);
        }
        toolbox
    }

    /// The tools that a call to this agent would meet. It is made only if there are servers to ask for it.
    pub async fn toolbox_for_write(&self, id: &AgentId, reach: Reach<'_>) -> Result<Toolbox<'_>, Error> {
        let defaults = &self.records.defaults;
        let agent = match self.agent(id).await {
            Err(Error::NoSuchAgent(_)) if defaults.auto_create && defaults.mcp_servers.is_empty() => {
                return Ok(self.default_toolbox());
            }
            Err(Error::NoSuchAgent(_)) => self.agent_for_write(id).await?,
            found => found?,
        };
        Ok(self.toolbox(&agent, reach).await)
    }

    async fn tools_of(
        &self,
        agent: &Agent,
        (name, server): (&ServerName, &Server),
        reach: Reach<'_>,
    ) -> (Vec<Added>, Option<String>) {
        let is_its = |tool: &str| mcp::names::server_of(tool) == Some(name.as_str());
        let earlier = match reach {
            Reach::Named(names) if !names.iter().any(|it| format!("{it}__").starts_with(&name.prefix())) => {
                return Default::default();
            }
            Reach::Named(_) | Reach::All => return self.mcp_tools(agent, (name, server), Need::Recent).await,
            Reach::Listed { earlier } => earlier,
        };
        let globs = &agent.settings.tools;
        let named: Vec<_> = globs.patterns().filter(|tool| is_its(tool) && globs.matches(tool)).collect();
        if named.is_empty() && is_reachable_on_demand(&agent.settings) {
            return Default::default();
        }
        // After a restart a conversation goes on with the list that it had, until the server is next asked.
        let earlier: Vec<_> =
            earlier.iter().filter(|it| is_its(&it.name) && globs.matches(&it.name)).collect();
        let suffices =
            !earlier.is_empty() && named.iter().all(|tool| earlier.iter().any(|it| it.name == *tool));
        let need = if suffices { Need::IfKnown } else { Need::Any };
        let (mut added, trouble) = self.mcp_tools(agent, (name, server), need).await;
        if added.is_empty() {
            let again = |it: &ToolSchema| Added { schema: it.clone(), risk: server.risk(name, &it.name) };
            added = earlier.into_iter().map(again).collect();
        }
        (added, trouble)
    }
}

impl<'a> Toolbox<'a> {
    /// With the built-in tools alone.
    pub(crate) fn new(built_in: &'a Tools, settings: Settings) -> Self {
        Self {
            built_in,
            settings,
            added: Vec::new(),
            families: Vec::new(),
            bound_secrets: Vec::new(),
            services: Vec::new(),
            trouble: Vec::new(),
        }
    }

    /// Those in a model's list.
    pub fn schemas(&self) -> Vec<ToolSchema> {
        let is_reachable = is_reachable_on_demand(&self.settings);
        let listed = self.portable(|name| !is_reachable || self.settings.tools.names(name));
        self.built_in.schemas(&self.settings).into_iter().chain(listed.take(MAX_LISTED_ADDED)).collect()
    }

    /// With those that are on demand.
    pub fn all_schemas(&self) -> Vec<ToolSchema> {
        self.built_in.all_schemas(&self.settings).into_iter().chain(self.portable(|_| true)).collect()
    }

    /// With those that are on demand, and without those that only the bridge's own loop needs.
    pub fn standalone(self) -> Vec<Standalone> {
        let added = self.added.into_iter().map(|Added { mut schema, risk }| {
            // A client refuses the whole list for one schema that is not of an object.
            if schema.parameters["type"] != "object" {
                schema.parameters = mcp::schema::portable(&schema.parameters);
            }
            Standalone { schema, risks: vec![risk] }
        });
        self.built_in.standalone(&self.settings).into_iter().chain(added).collect()
    }

    /// Those in the list of a model with a small window.
    pub(crate) fn core_schemas(&self) -> Vec<ToolSchema> {
        let named = self.portable(|name| self.settings.tools.names(name)).take(MAX_LISTED_ADDED);
        self.built_in.core_schemas(&self.settings).into_iter().chain(named).collect()
    }

    /// All, with nothing left out of their schemas, for a model to read as text.
    pub(crate) fn whole_schemas(&self) -> Vec<ToolSchema> {
        let added = self.added.iter().map(|tool| tool.schema.clone());
        self.built_in.all_schemas(&self.settings).into_iter().chain(added).collect()
    }

    pub(crate) fn on_demand(&self) -> Vec<&'static str> {
        self.built_in.on_demand(&self.settings)
    }

    fn portable(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = ToolSchema> {
        let wanted = self.added.iter().map(|tool| &tool.schema).filter(move |tool| is_wanted(&tool.name));
        wanted.map(|tool| ToolSchema { parameters: mcp::schema::portable(&tool.parameters), ..tool.clone() })
    }
}

impl Found<'_> {
    pub fn check(self, arguments: Map<String, Value>) -> Result<Checked, String> {
        match self {
            Self::BuiltIn(tool, settings) => tool.check(arguments, settings),
            Self::Service(bridge, agent, service, tool) => {
                integrations::check(bridge, agent, (service, tool), arguments)
            }
            Self::Mcp(server, tool) => mcp::check(server, tool, arguments),
        }
    }
}
