//! Services whose API an agent has as tools: which of them it has, and on whose credentials.
//!
//! What a tool sends and how a token is renewed is up to its [`Action`].

mod call;
mod kept;
mod ticket;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use gangway_protocol::text;
use gangway_protocol::tools::Risk;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

pub(crate) use self::call::check;
pub use self::kept::{Inbox, MAX_INBOX_ENTRIES, ServiceRecords};
pub use self::ticket::Ticket;
use crate::Bridge;
use crate::agent::Agent;
use crate::model::ToolSchema;
use crate::reply::Reply;
use crate::secrets::Secrets;
use crate::settings::{Overrides, Settings};

/// All that this install knows, in the order of their names.
#[derive(Clone, Default)]
pub struct Integrations(pub Vec<Arc<Integration>>);

pub struct Integration {
    pub name: String,
    /// A few words for the prompt.
    pub summary: String,
    pub tools: Vec<Arc<ServiceTool>>,
    /// The secrets of which any one makes an agent's credentials its own: the token, and with OAuth the refresh token.
    pub tokens: Vec<String>,
    pub operator_has_credentials: bool,
}

pub struct ServiceTool {
    pub schema: ToolSchema,
    pub risk: Risk,
    /// More words by which `tool_search` finds it.
    pub keywords: String,
    pub action: Box<dyn Action>,
}

/// What calling a service's tool comes to. Errors are sentences for a model, and hold no credential.
#[async_trait]
pub trait Action: Send + Sync {
    /// Looks at arguments that fit the schema. The error is a clause on what is wrong with them.
    fn examine(&self, arguments: &Map<String, Value>) -> Result<Examined, String>;
    /// What to do about having no credentials.
    fn advise(&self, bridge: &Bridge, agent: &Agent) -> String;
    async fn run(&self, order: Order<'_>) -> Result<Reply, String>;
}

pub struct Examined {
    /// What rules match, such as a repository or each recipient.
    pub subjects: Vec<String>,
    /// The paths in the sandbox of the files that it sends.
    pub files: Vec<String>,
}

/// One call that has been allowed.
pub struct Order<'a> {
    pub bridge: &'a Bridge,
    pub agent: &'a Agent,
    pub whose: Whose,
    pub arguments: &'a Map<String, Value>,
    /// By their paths as they were given.
    pub files: BTreeMap<String, Bytes>,
    /// How much text a result can have.
    pub max_bytes: usize,
}

/// Whose credentials a call uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Whose {
    Own,
    Operator,
}

/// All of an agent that decides which services it has.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub settings: &'a Settings,
    pub secrets: &'a Secrets,
}

impl<'a> From<&'a Agent> for Holder<'a> {
    fn from(agent: &'a Agent) -> Self {
        Self { settings: &agent.settings, secrets: &agent.secrets }
    }
}

impl Integrations {
    pub fn iter(&self) -> impl Iterator<Item = &Integration> {
        self.0.iter().map(Arc::as_ref)
    }

    pub(crate) fn tool(&self, name: &str) -> Option<(&Integration, &Arc<ServiceTool>)> {
        let mut likely = self.iter().filter(|service| name.starts_with(&service.name));
        likely
            .find_map(|service| Some((service, service.tools.iter().find(|tool| tool.schema.name == name)?)))
    }

    /// The name of the access token, if this is that of a refresh token.
    pub(crate) fn token_renewed_by(&self, name: &str) -> Option<&str> {
        self.iter()
            .find(|service| service.tokens.get(1).is_some_and(|it| it == name))?
            .tokens
            .first()
            .map(String::as_str)
    }

    pub(crate) fn has_tool_like(&self, glob: &str) -> bool {
        let glob = WildMatch::new(glob);
        self.iter().flat_map(|service| &service.tools).any(|tool| glob.matches(&tool.schema.name))
    }

    pub(crate) fn check_settings(&self, settings: &Overrides) -> Result<(), String> {
        let names: Vec<_> = self.iter().map(|service| service.name.as_str()).collect();
        let is_unknown = |glob: &&str| !names.iter().any(|name| WildMatch::new(glob).matches(name));
        if let Some(glob) =
            settings.integrations.iter().flatten().flat_map(|it| it.patterns()).find(is_unknown)
        {
            return Err(format!(
                "integrations: {:?} matches none of {}",
                text::preview(glob, 80),
                names.join(", ")
            ));
        }
        let Some(granted) = &settings.granted_tools else { return Ok(()) };
        if granted.only_removes() {
            return Err("granted_tools: name what is granted, and not only what is not".to_owned());
        }
        match granted.patterns().find(|glob| !self.has_tool_like(glob)) {
            Some(glob) => Err(format!(
                "granted_tools: {:?} matches no service's tool; write it like github_list_issues or github_*",
                text::preview(glob, 80)
            )),
            None => Ok(()),
        }
    }
}

impl Integration {
    /// An agent's own credentials always come first, so the two are never mixed.
    pub fn whose(&self, holder: Holder, tool: &ServiceTool) -> Option<Whose> {
        if self.tokens.iter().any(|name| holder.secrets.value(name).is_some()) {
            return Some(Whose::Own);
        }
        let is_granted =
            self.operator_has_credentials && holder.settings.granted_tools.matches(&tool.schema.name);
        is_granted.then_some(Whose::Operator)
    }

    /// Whose credentials any of its tools would use.
    pub fn credentials(&self, holder: Holder) -> Option<Whose> {
        self.tools.iter().find_map(|tool| self.whose(holder, tool))
    }

    /// Whether no credentials would enable it.
    pub fn is_barred(&self, settings: &Settings) -> bool {
        settings.integrations.as_ref().is_some_and(|globs| !globs.matches(&self.name))
    }

    pub fn is_enabled(&self, holder: Holder) -> bool {
        match &holder.settings.integrations {
            Some(globs) => globs.matches(&self.name),
            None => self.credentials(holder).is_some(),
        }
    }

    /// Those that can be called. With no credentials at all it is every one, since a call says how to get them.
    pub fn tools_for(&self, holder: Holder) -> Vec<&ServiceTool> {
        if !self.is_enabled(holder) {
            return Vec::new();
        }
        let has_none = self.credentials(holder).is_none();
        let is_offered = |tool: &&ServiceTool| {
            holder.settings.tools.matches(&tool.schema.name)
                && (has_none || self.whose(holder, tool).is_some())
        };
        self.tools.iter().map(Arc::as_ref).filter(is_offered).collect()
    }
}
