//! Agent keys: each reaches one agent, is shown once, and is stored as a hash.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::agent::{Agent, AgentId};
use crate::event::now;
use crate::store::Page;
use crate::{Bridge, Error};

gangway_protocol::random_id!(
    /// Names a key without giving it away.
    KeyId,
    "key_"
);

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Key {
    pub id: KeyId,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

/// A key is 256 random bits, so a quick hash keeps it as safe as a slow one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyHash(pub String);

impl KeyHash {
    pub fn of(key: &str) -> Self {
        Self(hex::encode(Sha256::digest(key)))
    }
}

pub fn random_key() -> String {
    format!("gw_{}", hex::encode(rand::random::<[u8; 32]>()))
}

impl Bridge {
    /// Returns the key's record, and the key itself for the only time.
    pub async fn add_key(&self, agent: &AgentId, life: Option<Duration>) -> Result<(Key, String), Error> {
        self.agent_for_write(agent).await?;
        let (secret, created_at) = (random_key(), now());
        let key = Key { id: KeyId::random(), created_at, expires_at: life.map(|life| created_at + life) };
        self.store.add_key(agent, &key, &KeyHash::of(&secret)).await?;
        Ok((key, secret))
    }

    pub async fn keys(&self, agent: &AgentId, page: &Page<KeyId>) -> Result<Vec<Key>, Error> {
        self.agent(agent).await?;
        Ok(self.store.keys(agent, page).await?)
    }

    pub async fn revoke_key(&self, agent: &AgentId, id: &str) -> Result<(), Error> {
        self.store.delete_key(agent, id).await?.then_some(()).ok_or_else(|| Error::NoSuchKey(id.to_owned()))
    }

    /// The agent that a key reaches, unless the key is unknown, revoked or expired.
    pub async fn holder(&self, key: &KeyHash) -> Result<Option<Agent>, Error> {
        Ok(self
            .store
            .holder_of_key(key, now())
            .await?
            .map(|record| self.records.agent_from(record))
            .transpose()?)
    }
}
