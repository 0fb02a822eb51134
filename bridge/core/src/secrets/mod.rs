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
use crate::agent::{AgentId, InstanceId};
use crate::settings::BadValue;
use crate::store::StoreError;
use crate::{Bridge, Error, mcp};

/// All of an agent's secrets are read for each call, and its variables travel with it.
const MAX_SECRETS: usize = 64;

const MAX_VALUE_BYTES: usize = 16_000;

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
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets(BTreeMap<SecretName, Secret>, mcp::Kept);

#[derive(Clone, Serialize, Deserialize)]
struct Secret {
    value: String,
    env: bool,
    updated_at: Timestamp,
}

impl Secrets {
    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.get(&SecretName(name.to_owned())).map(|secret| secret.value.as_str())
    }

    pub fn summaries(&self) -> Vec<SecretSummary> {
        self.0.iter().map(|(name, secret)| secret.summary(name)).collect()
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.values())
    }

    /// All that must not be shown, each with a name for it.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, &str)> {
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
        SecretSummary { name: name.clone(), env: self.env, updated_at: self.updated_at }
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
        value: String,
        env: bool,
    ) -> Result<SecretSummary, Error> {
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
        let secret = Secret { value, env, updated_at: crate::event::now() };
        let summary = secret.summary(&name);
        self.agent_for_write(agent).await?;
        self.change_secrets(agent, |secrets| {
            secrets.insert(name, secret);
            let full =
                || Error::Invalid(format!("an agent can have {MAX_SECRETS} secrets: delete one first"));
            (secrets.len() <= MAX_SECRETS).then_some(()).ok_or_else(full)
        })
        .await?;
        Ok(summary)
    }

    pub async fn delete_secret(&self, agent: &AgentId, name: SecretName) -> Result<(), Error> {
        self.change_secrets(agent, |secrets| {
            secrets.remove(&name).map(drop).ok_or(Error::NoSuchSecret(name.0))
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

    async fn change_secrets(
        &self,
        agent: &AgentId,
        change: impl FnOnce(&mut BTreeMap<SecretName, Secret>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _one_change_at_a_time = self.configuring.lock().await;
        let mut agent = self.agent(agent).await?;
        change(&mut agent.secrets.0)?;
        Ok(self
            .store
            .set_secrets(&agent.id, agent.secrets.seal(&self.records.vault, &agent.instance))
            .await?)
    }
}

fn purpose(owner: &InstanceId) -> String {
    format!("the secrets of {owner}")
}
