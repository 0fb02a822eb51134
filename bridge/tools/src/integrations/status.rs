//! What is enabled for an agent, and what is missing.

use gangway_core::Bridge;
use gangway_core::agent::Agent;
use gangway_core::integrations::{Holder, Integration, Whose};
use gangway_core::secrets::Secrets;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Catalog, Service};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Integration")]
pub struct Status {
    pub name: String,
    pub title: String,
    pub summary: String,
    /// Whether the agent is told of its tools.
    pub enabled: bool,
    /// Whose its calls would use.
    pub credentials: Option<Whose>,
    /// What it takes to make it work, unless it does.
    pub missing: Option<String>,
    /// Whether a user can connect an account with a link.
    pub can_connect: bool,
    /// The names of the secrets that it takes, the token first.
    pub secrets: Vec<String>,
    /// Where to get them.
    pub help: Option<String>,
    pub tools: Vec<String>,
    /// Those of them that the agent has a token for, and may call.
    pub usable_tools: Vec<String>,
}

impl Catalog {
    /// For an agent, or without one for an agent about which nothing was said.
    pub fn statuses(&self, bridge: &Bridge, agent: Option<&Agent>) -> Vec<Status> {
        let (defaults, none) = (&bridge.records.defaults, Secrets::default());
        let holder = agent.map_or(Holder { settings: &defaults.settings, secrets: &none }, Holder::from);
        let known = |integration: &Integration| {
            Some(self.service(&integration.name).ok()?.status(integration, holder, agent))
        };
        defaults.integrations.iter().filter_map(known).collect()
    }
}

impl Service {
    fn status(&self, integration: &Integration, holder: Holder, agent: Option<&Agent>) -> Status {
        let (is_barred, credentials) =
            (integration.is_barred(holder.settings), integration.credentials(holder));
        let can_connect = !is_barred && self.oauth_client(agent).is_some();
        let (name, token) = (&self.name, &self.token_name);
        let owner = agent.filter(|_| credentials == Some(Whose::Own));
        let unset: Vec<_> =
            self.other_secrets().filter(|secret| self.secret(owner, secret).is_none()).collect();
        let connect = if can_connect { "connect an account, or " } else { "" };
        let missing = match credentials {
            _ if is_barred => Some(format!("add {name} to the `integrations` setting")),
            None if integration.operator_has_credentials => {
                Some(format!("{connect}set the secret {token}, or share the operator's with `granted_tools`"))
            }
            None => Some(format!("{connect}set the secret {token}")),
            Some(_) => {
                (!unset.is_empty()).then(|| format!("for all of its tools, also set {}", unset.join(", ")))
            }
        };
        let usable = integration.tools_for(holder).into_iter().filter(|_| credentials.is_some());
        Status {
            name: name.clone(),
            title: self.manifest.title.clone(),
            summary: self.manifest.summary.clone(),
            enabled: integration.is_enabled(holder),
            credentials,
            missing,
            can_connect,
            secrets: integration
                .tokens
                .iter()
                .cloned()
                .chain(self.other_secrets().map(str::to_owned))
                .collect(),
            help: self.manifest.auth.help.clone(),
            tools: integration.tools.iter().map(|tool| tool.schema.name.clone()).collect(),
            usable_tools: usable.map(|tool| tool.schema.name.clone()).collect(),
        }
    }
}
