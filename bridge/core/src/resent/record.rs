//! What the store keeps of each exchange, for as long as its conversation.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::recognise::{Mark, Marks};
use crate::Error;
use crate::agent::{Agent, AgentId};
use crate::conversation::ConversationKey;
use crate::event::Seq;
use crate::model::{ModelName, Usage};
use crate::pending::PendingId;
use crate::store::StoreError;
use crate::turn::TurnId;

gangway_protocol::random_id!(
    /// The id of one request of a resent chat.
    ExchangeId,
    "chat-"
);

#[async_trait]
pub trait Exchanges {
    /// Adds it, or replaces the one of its id.
    async fn put_exchange(&self, record: &ExchangeRecord) -> Result<(), StoreError>;
    async fn exchange(&self, id: &ExchangeId) -> Result<Option<ExchangeRecord>, StoreError>;
    /// The newest few with this mark on their message, and the newest few with that on their answer.
    async fn exchanges_like(
        &self,
        agent: &AgentId,
        asked: &Mark,
        answered: &Mark,
    ) -> Result<Vec<ExchangeRecord>, StoreError>;
    /// Where the next exchange of its conversation begins.
    async fn start_of_next_exchange(&self, record: &ExchangeRecord) -> Result<Option<Seq>, StoreError>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExchangeRecord {
    pub id: ExchangeId,
    pub key: ConversationKey,
    pub turn: TurnId,
    /// The one that the request named.
    pub(super) model: ModelName,
    /// Its first event.
    pub seq: Seq,
    /// What earlier exchanges have reported of the turn's tokens.
    pub reported: Usage,
    /// The exchanges before it, as the client sent them.
    pub(super) trail: Vec<Marks>,
    pub asked: Mark,
    /// `None` until the client has the whole answer.
    pub answered: Option<Mark>,
    pub awaits: Option<Awaited>,
}

/// The approval or question with which an answer ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Awaited {
    pub pending: PendingId,
    /// Its event.
    pub seq: Seq,
    /// The turn's, by then.
    pub usage: Usage,
}

impl ExchangeId {
    /// A new conversation is named after its first exchange, so that a repeat of that finds it.
    pub(super) fn conversation(&self, agent: &Agent) -> Result<ConversationKey, Error> {
        let conversation = self.as_str().parse().map_err(|error| Error::Invalid(format!("{error}")))?;
        Ok(ConversationKey { agent: agent.id.clone(), conversation })
    }
}
