//! The usage ledger, and the daily budgets that are counted with it.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::{Agent, AgentId};
use crate::conversation::{ConversationId, ConversationKey};
use crate::event::now;
use crate::model::{ModelName, Usage};
use crate::store::{Page, Serial, StoreError};
use crate::turn::TurnId;
use crate::{Bridge, Error};

/// A line of the ledger. Lines are only ever added, and outlast their agent.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct LedgerEntry {
    pub id: Serial,
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub charge: Charge,
}

/// One reply of a model, or a stretch of time for which a sandbox ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Charge {
    pub agent: AgentId,
    pub conversation: Option<ConversationId>,
    pub turn: Option<TurnId>,
    pub model: Option<ModelName>,
    /// Whose key paid for the tokens.
    pub key: Option<Payer>,
    #[serde(flatten)]
    pub tokens: Usage,
    pub sandbox_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Payer {
    Operator,
    Agent,
}

/// The tokens of one day, in UTC, of all four kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TokensOfDay {
    /// Of one agent, on any key.
    pub agent: u64,
    /// Of all agents, on the operator's keys.
    pub install: u64,
}

impl Charge {
    pub fn for_reply(
        key: &ConversationKey,
        turn: &TurnId,
        model: &ModelName,
        payer: Payer,
        tokens: Usage,
    ) -> Self {
        Self {
            agent: key.agent.clone(),
            conversation: Some(key.conversation.clone()),
            turn: Some(turn.clone()),
            model: Some(model.clone()),
            key: Some(payer),
            tokens,
            sandbox_seconds: 0.0,
        }
    }

    pub fn for_sandbox(agent: AgentId, time: Duration) -> Self {
        let (conversation, turn, model, key, tokens) = Default::default();
        Self { agent, conversation, turn, model, key, tokens, sandbox_seconds: time.as_millis() as f64 / 1e3 }
    }
}

impl Bridge {
    /// Oldest first, for one agent or for all.
    pub async fn ledger(
        &self,
        agent: Option<&AgentId>,
        page: &Page<Serial>,
    ) -> Result<Vec<LedgerEntry>, Error> {
        Ok(self.store.ledger(agent, page).await?)
    }

    /// Why the agent may not ask a model now, if a budget is spent. The request that crosses a budget still runs,
    /// since its size is not known beforehand.
    pub(crate) async fn spent_budget(
        &self,
        agent: &Agent,
        payer: Payer,
    ) -> Result<Option<String>, StoreError> {
        let own = agent.settings.daily_tokens;
        let shared = self.records.defaults.total_daily_tokens.filter(|_| payer == Payer::Operator);
        if own.or(shared).is_none() {
            return Ok(None);
        }
        let today = self.store.tokens_of_day(&agent.id, now()).await?;
        let which = match (own, shared) {
            (Some(limit), _) if today.agent >= limit => {
                format!("This agent's {limit} tokens for today (`daily_tokens`)")
            }
            (_, Some(limit)) if today.install >= limit => {
                "This service's tokens for today (`total_daily_tokens`)".to_owned()
            }
            _ => return Ok(None),
        };
        Ok(Some(format!("{which} are spent. The budget starts again at midnight UTC.")))
    }
}
