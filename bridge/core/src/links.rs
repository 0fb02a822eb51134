//! Links: expiring tokens that let a browser, which has no key, fetch one thing of one agent.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::{Agent, AgentId, InstanceId};
use crate::conversation::ConversationId;
use crate::event::{Seq, now};
use crate::{Bridge, Error};

/// Where the bridge serves a link.
pub const ROUTE: &str = "/v1/link";

pub const DEFAULT_LIFE_SECONDS: u32 = 60 * 60;

pub const MAX_LIFE_SECONDS: u32 = 7 * 24 * 60 * 60;

const PURPOSE: &str = "a link";

/// The token carries all of it, so nothing is stored.
#[derive(Serialize, Deserialize)]
pub struct Link {
    pub target: Target,
    pub expires_at: Timestamp,
    agent: AgentId,
    /// So that it does not pass to a later agent of the same id.
    instance: InstanceId,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    File(String),
    Events(ConversationId),
    /// A picture in the result that this event holds.
    Image {
        conversation: ConversationId,
        seq: Seq,
        index: usize,
    },
}

impl Bridge {
    /// Returns the URL, and when it expires.
    pub async fn make_link(
        &self,
        agent: &AgentId,
        target: Target,
        life: Duration,
    ) -> Result<(String, Timestamp), Error> {
        let Agent { id, instance, .. } = self.agent_for_write(agent).await?;
        let link = Link { target, expires_at: now() + life, agent: id, instance };
        let token = self.records.vault.seal(PURPOSE, &serde_json::to_vec(&link).unwrap_or_default());
        Ok((format!("{}{ROUTE}?token={token}", self.addresses.public_url), link.expires_at))
    }

    pub async fn open_link(&self, token: &str) -> Result<(Agent, Link), Error> {
        let link: Option<Link> =
            self.records.vault.open(PURPOSE, token).and_then(|json| serde_json::from_slice(&json).ok());
        let link = link.filter(|link| link.expires_at > now()).ok_or(Error::BadLink)?;
        match self.agent(&link.agent).await {
            Ok(agent) if agent.instance == link.instance => agent.check_active().map(|()| (agent, link)),
            Ok(_) | Err(Error::NoSuchAgent(_)) => Err(Error::BadLink),
            Err(other) => Err(other),
        }
    }
}
