//! Agents: each belongs to one user, and owns one sandbox, its settings and its conversations.

use jiff::Timestamp;

use crate::permissions::{Permissions, Remembered};
use crate::sandbox::Home;
use crate::secrets::Secrets;
use crate::settings::{Overrides, Settings};
use crate::store::{AgentRecord, Page};
use crate::{Bridge, Error};

/// Defines an id that callers choose. Its alphabet is safe in a URL and a log line; it never names a container.
macro_rules! chosen_id {
    ($(#[$documentation:meta])* $name:ident) => {
        $(#[$documentation])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(extend("pattern" = "^[A-Za-z0-9][A-Za-z0-9._@:-]{0,127}$"))]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::agent::BadId;

            fn try_from(id: String) -> Result<Self, Self::Error> {
                $crate::agent::BadId::check(&id).map(|()| Self(id))
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::agent::BadId;

            fn from_str(id: &str) -> Result<Self, Self::Err> {
                id.to_owned().try_into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&self.0)
            }
        }
    };
}
pub(crate) use chosen_id;

chosen_id!(
    /// An agent's id, chosen by the caller.
    AgentId
);

gangway_protocol::random_id!(
    /// Names and labels a sandbox's container and volume.
    SandboxId,
    ""
);

gangway_protocol::random_id!(
    /// Tells an agent from an earlier one that had the same id.
    InstanceId,
    ""
);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an id: use up to 128 letters, digits and ._@:-, starting with a letter or digit")]
pub struct BadId(String);

impl BadId {
    pub(crate) fn check(id: &str) -> Result<(), Self> {
        let is_valid = id.len() <= 128
            && id.starts_with(|first: char| first.is_ascii_alphanumeric())
            && id.chars().all(|next| next.is_ascii_alphanumeric() || "._@:-".contains(next));
        if is_valid { Ok(()) } else { Err(Self(gangway_protocol::text::preview(id, 140))) }
    }
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub id: AgentId,
    pub instance: InstanceId,
    /// `None` until it first needs one. This copy may be older than that.
    pub sandbox: Option<SandboxId>,
    pub created_at: Timestamp,
    /// What was set for this agent alone.
    pub overrides: Overrides,
    /// The defaults, with the overrides applied.
    pub settings: Settings,
    pub secrets: Secrets,
    /// The answers "always" and "never", oldest first.
    pub remembered: Vec<Remembered>,
}

impl Agent {
    pub(crate) fn permissions(&self, tool: &str) -> Permissions<'_> {
        Permissions::new(tool, self.settings.permissions, &self.settings.rules, &self.remembered)
    }

    pub fn check_active(&self) -> Result<(), Error> {
        if self.settings.suspended { Err(Error::Suspended) } else { Ok(()) }
    }
}

impl Bridge {
    pub async fn agent(&self, id: &AgentId) -> Result<Agent, Error> {
        let record = self.store.agent(id).await?.ok_or_else(|| Error::NoSuchAgent(id.clone()))?;
        Ok(self.records.agent_from(record)?)
    }

    pub async fn agents(&self, page: &Page<AgentId>) -> Result<Vec<Agent>, Error> {
        self.store
            .agents(page)
            .await?
            .into_iter()
            .map(|record| Ok(self.records.agent_from(record)?))
            .collect()
    }

    /// The agent that a write names, which is made if need be and `auto_create` allows.
    pub async fn agent_for_write(&self, id: &AgentId) -> Result<Agent, Error> {
        match self.agent(id).await {
            Err(Error::NoSuchAgent(_)) if self.records.defaults.auto_create => self.ensure_agent(id).await,
            found => found,
        }
    }

    /// Like [`Self::agent_for_write`], for work that a suspended agent may not do.
    pub async fn active_agent(&self, id: &AgentId) -> Result<Agent, Error> {
        let agent = self.agent_for_write(id).await?;
        agent.check_active().map(|()| agent)
    }

    /// The settings that a write to this agent would meet, without making it.
    pub async fn settings_for_write(&self, id: &AgentId) -> Result<Settings, Error> {
        match self.agent(id).await {
            Err(Error::NoSuchAgent(_)) if self.records.defaults.auto_create => {
                Ok(self.records.defaults.settings.clone())
            }
            found => Ok(found?.settings),
        }
    }

    /// The agent, which is made if need be.
    pub async fn ensure_agent(&self, id: &AgentId) -> Result<Agent, Error> {
        let record = AgentRecord {
            id: id.clone(),
            instance: InstanceId::random(),
            sandbox: None,
            secrets: None,
            created_at: crate::event::now(),
            overrides: Overrides::default(),
            remembered: Vec::new(),
        };
        Ok(self.records.agent_from(self.store.add_agent(record).await?)?)
    }

    /// Changes an agent's own settings. Its sandbox follows at once, and a running turn at its next round.
    pub async fn configure(
        &self,
        id: &AgentId,
        change: impl FnOnce(Overrides) -> Overrides + Send + 'static,
    ) -> Result<Agent, Error> {
        let id = id.clone();
        self.outlive_caller(|bridge| async move {
            let (agent, following) = {
                let _one_change_at_a_time = bridge.configuring.take(&id, 1).await;
                bridge.store.set_overrides(&id, &change(bridge.agent(&id).await?.overrides)).await?;
                let agent = bridge.agent(&id).await?;
                let following = bridge.sandboxes.reconfigure(&agent);
                (agent, following)
            };
            following.await;
            if agent.settings.suspended {
                bridge.cancel_work_of(&agent.id).await?;
                bridge.sandboxes.stop(&agent).await?;
            }
            Ok(agent)
        })
        .await
    }

    /// Cancels an agent's turns, and removes its keys, its sandbox and all its data but the usage ledger.
    pub async fn delete_agent(&self, id: &AgentId) -> Result<(), Error> {
        let agent = self.agent(id).await?;
        self.outlive_caller(|bridge| async move {
            // First, so that no new work starts behind the cancel.
            bridge
                .store
                .set_overrides(&agent.id, &Overrides { suspended: Some(true), ..agent.overrides.clone() })
                .await?;
            bridge.cancel_work_of(&agent.id).await?;
            bridge.sandboxes.remove(&agent).await?;
            bridge.store.delete_agent(&agent.id).await?;
            bridge.feeds.of_agent(&agent.id).iter().for_each(|feed| feed.announce_deletion());
            Ok(())
        })
        .await
    }

    /// Ends the sandbox's processes. The next call starts it again.
    pub async fn stop_sandbox(&self, agent: Agent) -> Result<(), Error> {
        self.outlive_caller(|bridge| async move { Ok(bridge.sandboxes.stop(&agent).await?) }).await
    }

    pub async fn reset_sandbox(&self, agent: Agent, home: Home) -> Result<(), Error> {
        self.outlive_caller(|bridge| async move { Ok(bridge.sandboxes.reset(&agent, home).await?) }).await
    }

    async fn cancel_work_of(&self, agent: &AgentId) -> Result<(), Error> {
        // A turn that waits for a person holds no feed.
        let unfinished = self.store.conversations_with_unfinished_turns(Some(agent)).await?;
        let _held: Vec<_> = unfinished.iter().map(|key| self.feeds.get(key)).collect();
        let feeds = self.feeds.of_agent(agent);
        futures::future::try_join_all(feeds.iter().map(|feed| self.cancel_all(feed))).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_to_their_alphabet_and_length() {
        for id in ["a", "discord:42", "Ann.Lee@example.com", &"x".repeat(128)] {
            assert!(id.parse::<AgentId>().is_ok(), "{id}");
        }
        for id in ["", "-a", ".", "a b", "a/b", "é", "a\n", &"x".repeat(129)] {
            assert!(id.parse::<AgentId>().is_err(), "{id}");
        }
    }
}
