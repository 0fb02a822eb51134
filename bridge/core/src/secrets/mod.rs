//! An agent's secrets: encrypted at rest, never given back, and kept out of what is recorded.

mod redact;
mod vault;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::redact::Redactor;
pub use self::vault::Vault;
use crate::agent::{Agent, AgentId, InstanceId};
use crate::host_pattern::HostPattern;
use crate::settings::BadValue;
use crate::store::StoreError;
use crate::{Bridge, Error, mcp};

/// All of an agent's secrets are read for each call, and its variables travel with it.
const MAX_SECRETS: usize = 64;

pub const MAX_VALUE_BYTES: usize = 16_000;
/// Each is named in the prompt.
const MAX_HOSTS: usize = 8;

/// Written like an environment variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SecretName(String);

impl TryFrom<String> for SecretName {
    type Error = BadValue;

    fn try_from(name: String) -> Result<Self, BadValue> {
        let is_valid = name.len() <= 128
            && name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
        let advice =
            "a secret's name has up to 128 letters, digits and underscores, and starts with a letter";
        is_valid.then_some(Self(name)).ok_or_else(|| BadValue(advice.to_owned()))
    }
}

/// All that is ever shown of a secret.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct SecretSummary {
    pub name: SecretName,
    /// Whether commands get it as an environment variable.
    pub env: bool,
    /// Where `http_request` may send it.
    pub hosts: Vec<HostPattern>,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets(BTreeMap<SecretName, Secret>, mcp::Kept);

#[derive(Clone, Serialize, Deserialize)]
struct Secret {
    value: String,
    env: bool,
    #[serde(default)]
    hosts: Vec<HostPattern>,
    updated_at: Timestamp,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    value: String,
    /// Give it to the agent's commands as an environment variable.
    env: Option<bool>,
    /// Let `http_request` send it to these hosts, such as `api.example.com` or `*.example.com`.
    hosts: Option<Vec<HostPattern>>,
}

impl Secrets {
    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.get(&SecretName(name.to_owned())).map(|secret| secret.value.as_str())
    }

    /// A secret that `http_request` can name, and where it may go.
    pub(crate) fn bound(&self, name: &str) -> Option<(&str, &[HostPattern])> {
        let secret = self.0.get(&SecretName(name.to_owned())).filter(|secret| !secret.hosts.is_empty())?;
        Some((secret.value.trim(), &secret.hosts))
    }

    /// Each secret that is bound to hosts, as "NAME to host, host".
    pub(crate) fn bindings(&self) -> Vec<String> {
        let hosts =
            |secret: &Secret| secret.hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let bound = self.0.iter().filter(|(_, secret)| !secret.hosts.is_empty());
        bound.map(|(name, secret)| format!("{} to {}", name.0, hosts(secret))).collect()
    }

    pub fn summaries(&self) -> Vec<SecretSummary> {
        self.0.iter().map(|(name, secret)| secret.summary(name)).collect()
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.values())
    }

    /// All that must not be shown, each with a name for it.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, secret)| (name.0.as_str(), secret.value.as_str())).chain(self.1.tokens())
    }

    pub(crate) fn mcp(&self) -> &mcp::Kept {
        &self.1
    }

    pub(crate) fn mcp_mut(&mut self) -> &mut mcp::Kept {
        &mut self.1
    }

    pub(crate) fn open(vault: &Vault, owner: &InstanceId, sealed: Option<&str>) -> Result<Self, StoreError> {
        let Some(sealed) = sealed else { return Ok(Self::default()) };
        let opened = vault.open(&purpose(owner), sealed).and_then(|json| serde_json::from_slice(&json).ok());
        opened.ok_or(StoreError::OtherSecretKey)
    }

    pub(crate) fn seal(&self, vault: &Vault, owner: &InstanceId) -> Option<String> {
        let json = serde_json::to_vec(self).ok().filter(|_| !self.0.is_empty() || !self.1.is_empty())?;
        Some(vault.seal(&purpose(owner), &json))
    }
}

impl Secret {
    fn summary(&self, name: &SecretName) -> SecretSummary {
        SecretSummary {
            name: name.clone(),
            env: self.env,
            hosts: self.hosts.clone(),
            updated_at: self.updated_at,
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

impl Bridge {
    pub async fn set_secret(
        &self,
        agent: &AgentId,
        name: SecretName,
        NewSecret { value, env, hosts }: NewSecret,
    ) -> Result<SecretSummary, Error> {
        let (env, hosts) = (env.unwrap_or(false), hosts.unwrap_or_default());
        if hosts.len() > MAX_HOSTS || hosts.iter().any(HostPattern::is_boundless) {
            return Err(Error::Invalid(format!(
                "hosts: name up to {MAX_HOSTS}, such as api.example.com or *.example.com"
            )));
        }
        if env && !hosts.is_empty() {
            return Err(Error::Invalid(
                "commands could send it anywhere: give `env` or `hosts`, not both".to_owned(),
            ));
        }
        if value.trim().is_empty() || value.len() > MAX_VALUE_BYTES || value.contains('\0') {
            return Err(Error::Invalid(format!("value: use 1 to {MAX_VALUE_BYTES} bytes of text")));
        }
        if env && self.models.is_key_name(&name.0) {
            let advice = "leave out `env`, or give the sandbox a key under another name";
            return Err(Error::Invalid(format!(
                "{} is a provider's key, which never enters a sandbox: {advice}",
                name.0
            )));
        }
        let secret = Secret { value, env, hosts, updated_at: crate::event::now() };
        let summary = secret.summary(&name);
        let outdated = self.records.defaults.integrations.token_renewed_by(&name.0);
        self.agent_for_write(agent).await?;
        self.change_secrets(agent, |agent| {
            let is_new = agent.secrets.0.insert(name, secret).is_none();
            // It came of the refresh token that is replaced, which may be of another account.
            agent.secrets.0.retain(|name, _| is_new || Some(name.0.as_str()) != outdated);
            let full =
                || Error::Invalid(format!("an agent can have {MAX_SECRETS} secrets: delete one first"));
            (!is_new || agent.secrets.0.len() <= MAX_SECRETS).then_some(()).ok_or_else(full)
        })
        .await?;
        Ok(summary)
    }

    pub async fn delete_secret(&self, agent: &AgentId, name: SecretName) -> Result<(), Error> {
        self.change_secrets(agent, |agent| {
            agent.secrets.0.remove(&name).map(drop).ok_or(Error::NoSuchSecret(name.0))
        })
        .await
    }

    /// Sets or deletes the tokens that a service gave, unless `is_current` finds that others have taken their place.
    /// They count against no limit, since a token that works only once must never be lost.
    pub async fn keep_tokens(
        &self,
        owner: &Agent,
        tokens: &[(&str, Option<&str>)],
        is_current: impl FnOnce(&Secrets) -> bool,
    ) -> Result<(), Error> {
        self.change_secrets(&owner.id, |agent| {
            if agent.instance != owner.instance || !is_current(&agent.secrets) {
                return Err(StoreError::Gone.into());
            }
            for (name, value) in tokens {
                let name = SecretName((*name).to_owned());
                let hosts = agent.secrets.0.remove(&name).map(|old| old.hosts).unwrap_or_default();
                let new = |value: &str| Secret {
                    value: value.to_owned(),
                    env: false,
                    hosts,
                    updated_at: crate::event::now(),
                };
                agent.secrets.0.extend(value.map(|value| (name, new(value))));
            }
            Ok(())
        })
        .await
    }

    /// The secrets that commands get as variables.
    pub(crate) fn environment(&self, secrets: &Secrets) -> BTreeMap<String, String> {
        // A provider of that name may have been added since the secret was set.
        let shared =
            secrets.0.iter().filter(|(name, secret)| secret.env && !self.models.is_key_name(&name.0));
        shared.map(|(name, secret)| (name.0.clone(), secret.value.clone())).collect()
    }

    pub(crate) async fn change_secrets(
        &self,
        agent: &AgentId,
        change: impl FnOnce(&mut Agent) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _one_change_at_a_time = self.configuring.take(agent, 1).await;
        let mut agent = self.agent(agent).await?;
        change(&mut agent)?;
        Ok(self
            .store
            .set_secrets(&agent.id, agent.secrets.seal(&self.records.vault, &agent.instance))
            .await?)
    }
}

/// A secret's value as it is put into a path or a query.
pub(crate) fn in_url(value: &str) -> String {
    url::form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>().replace('+', "%20")
}

fn purpose(owner: &InstanceId) -> String {
    format!("the secrets of {owner}")
}
