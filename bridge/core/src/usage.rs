//! The usage ledger, and the daily budgets that are counted with it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::{Agent, AgentId};
use crate::conversation::{ConversationId, ConversationKey};
use crate::event::now;
use crate::model::{ModelName, Usage};
use crate::store::{Order, Page, Serial, Span, StoreError};
use crate::turn::TurnId;
use crate::{Bridge, Error};

const LINES_SUMMED_AT_ONCE: u32 = 2_000;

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

/// What an agent used of one model in one day.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct DailyUsage {
    /// In UTC, such as `2030-01-31`.
    #[schemars(with = "String")]
    pub day: Date,
    /// Null for the sandbox's time.
    pub model: Option<ModelName>,
    pub replies: u64,
    #[serde(flatten)]
    pub tokens: Usage,
    pub sandbox_seconds: f64,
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
    /// For one agent or for all.
    pub async fn ledger(&self, agent: Option<&AgentId>, span: &Span) -> Result<Vec<LedgerEntry>, Error> {
        Ok(self.store.ledger(agent, span).await?)
    }

    /// The sums of an agent's lines for today and the days before it, by day and then by model.
    pub async fn daily_usage(&self, agent: &AgentId, days: u32) -> Result<Vec<DailyUsage>, Error> {
        let first_day =
            day_of(now()).saturating_sub(SignedDuration::from_hours(24) * (days.cast_signed() - 1));
        let start = first_day
            .to_zoned_datetime(TimeZone::UTC)
            .map_or(Timestamp::UNIX_EPOCH, |start| start.timestamp());
        // The ledger outlasts agents, and an earlier one of this id may have been somebody else's.
        let start = start.max(self.agent(agent).await?.created_at);
        let mut span =
            Span::of(Page { after: None, limit: LINES_SUMMED_AT_ONCE }, Order::Oldest).since(start);
        let mut sums = BTreeMap::new();
        loop {
            let lines = self.store.ledger(Some(agent), &span).await?;
            let Some(last) = lines.last() else { return Ok(sums.into_values().collect()) };
            span.above = last.id;
            for LedgerEntry { at, charge, .. } in lines {
                let (day, model) = (day_of(at), charge.model);
                let sum = sums.entry((day, model.as_ref().map(ModelName::to_string))).or_insert_with(|| {
                    DailyUsage { day, model, replies: 0, tokens: Usage::default(), sandbox_seconds: 0.0 }
                });
                sum.replies += u64::from(sum.model.is_some());
                sum.tokens += charge.tokens;
                sum.sandbox_seconds += charge.sandbox_seconds;
            }
        }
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

fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}
