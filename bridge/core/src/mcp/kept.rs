//! An agent's own servers and its sign-ins. Both hold credentials, so they are sealed with its secrets.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::server::MAX_SERVERS;
use super::{Endpoint, Failure, Server, ServerName, Servers, Target};
use crate::agent::{Agent, AgentId};
use crate::store::StoreError;
use crate::{Bridge, Error};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(super) servers: Servers,
    sign_ins: BTreeMap<ServerName, SignIn>,
}

/// A user's tokens for one server, with all that it takes to renew them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SignIn {
    /// The server's, so that the tokens never go to another that takes its name.
    pub url: String,
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub renew_at: Option<Timestamp>,
    pub token_endpoint: String,
    pub resource: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Whether the client's secret goes in the form, and not in a header.
    pub posts_secret: bool,
}

impl Kept {
    pub fn is_empty(&self) -> bool {
        self.servers.is_empty() && self.sign_ins.is_empty()
    }

    /// Each with the name of its server.
    pub fn tokens(&self) -> impl Iterator<Item = (&str, &str)> {
        self.sign_ins.iter().flat_map(|(name, sign_in)| {
            let tokens = [&sign_in.access_token].into_iter().chain(&sign_in.refresh_token);
            tokens.chain(&sign_in.client_secret).map(|token| (name.as_str(), token.as_str()))
        })
    }
}

impl Bridge {
    pub async fn set_mcp_server(&self, id: &AgentId, name: &ServerName, server: Server) -> Result<(), Error> {
        server.check().map_err(Error::Invalid)?;
        let agent = self.agent_for_write(id).await?;
        self.change_kept(&agent, |kept| {
            kept.servers.insert(name.clone(), Arc::new(server));
            let full = Error::ShelfFull { kind: "MCP server", most: MAX_SERVERS };
            (kept.servers.len() <= MAX_SERVERS).then_some(()).ok_or(full)
        })
        .await?;
        self.start_afresh(&agent, name);
        Ok(())
    }

    pub async fn delete_mcp_server(&self, id: &AgentId, name: &ServerName) -> Result<(), Error> {
        let agent = self.agent(id).await?;
        self.mcp_server(&agent, name)?;
        self.change_kept(&agent, |kept| {
            kept.sign_ins.remove(name);
            let advice = r#"remove it from mcp.json, or give this agent one of that name that is "disabled""#;
            let shared = || Error::Invalid(format!("`{name}` is for all agents: {advice}"));
            kept.servers.remove(name).map(drop).ok_or_else(shared)
        })
        .await?;
        self.start_afresh(&agent, name);
        Ok(())
    }

    /// A link at which the user signs in to a server.
    pub async fn sign_in_to_mcp_server(&self, id: &AgentId, name: &ServerName) -> Result<String, Error> {
        let agent = self.active_agent(id).await?;
        let invalid = |failure: Failure| Error::Invalid(failure.of(name));
        let target = self.mcp_target(&agent, name, self.mcp_server(&agent, name)?).map_err(invalid)?;
        self.mcp.begin_sign_in(&target, None).await.map_err(invalid)
    }

    pub async fn sign_out_of_mcp_server(&self, id: &AgentId, name: &ServerName) -> Result<(), Error> {
        let agent = self.agent(id).await?;
        self.mcp_server(&agent, name)?;
        self.change_kept(&agent, |kept| {
            kept.sign_ins.remove(name);
            Ok(())
        })
        .await?;
        self.start_afresh(&agent, name);
        Ok(())
    }

    fn mcp_server<'a>(&'a self, agent: &'a Agent, name: &ServerName) -> Result<&'a Server, Error> {
        let found = self.mcp_servers(agent).get(name).copied().map(Arc::as_ref);
        found.ok_or_else(|| Error::NoSuchItem { kind: "MCP server", name: name.to_string() })
    }

    fn start_afresh(&self, agent: &Agent, name: &ServerName) {
        let key = (agent.instance.clone(), name.clone());
        self.mcp.disconnect(&key);
        self.mcp_catalog.forget(&key);
    }

    async fn change_kept(
        &self,
        agent: &Agent,
        change: impl FnOnce(&mut Kept) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.change_secrets(&agent.id, |current| {
            if current.instance != agent.instance {
                return Err(StoreError::Gone.into());
            }
            change(current.secrets.mcp_mut())
        })
        .await
    }
}

impl Target {
    /// The sign-in that this copy of the agent has for the server.
    pub fn sign_in<'a>(&self, agent: &'a Agent) -> Option<&'a SignIn> {
        let Endpoint::Remote(remote) = &self.endpoint else { return None };
        agent.secrets.mcp().sign_ins.get(&self.name).filter(|sign_in| sign_in.url == remote.url.as_str())
    }

    /// Keeps a new sign-in, which may be of another account with other tools.
    pub async fn keep_sign_in(&self, new: SignIn) -> Result<(), Failure> {
        self.change_sign_ins(|sign_ins| drop(sign_ins.insert(self.name.clone(), new))).await?;
        self.bridge.start_afresh(&self.agent, &self.name);
        Ok(())
    }

    /// Renews or drops a sign-in, unless the user has signed out or in meanwhile.
    pub async fn replace_sign_in(&self, old: &SignIn, new: Option<SignIn>) -> Result<(), Failure> {
        self.change_sign_ins(|sign_ins| {
            if sign_ins.get(&self.name) == Some(old) {
                sign_ins.remove(&self.name);
                sign_ins.extend(new.map(|new| (self.name.clone(), new)));
            }
        })
        .await
    }

    async fn change_sign_ins(
        &self,
        change: impl FnOnce(&mut BTreeMap<ServerName, SignIn>),
    ) -> Result<(), Failure> {
        let changing = self.bridge.change_kept(&self.agent, |kept| {
            change(&mut kept.sign_ins);
            Ok(())
        });
        changing.await.map_err(|error| Failure::Unavailable(format!("its tokens cannot be kept: {error}")))
    }
}
