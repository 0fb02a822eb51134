//! What the bridge needs from its store, which is the truth: memory holds only what can be rebuilt from it.

use async_trait::async_trait;
use gangway_protocol::id::BootId;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::agent::{AgentId, SandboxId};
use crate::conversation::{Conversation, ConversationId, ConversationKey};
use crate::event::{Entry, Event, Seq};
use crate::message::CallId;
use crate::settings::Overrides;
use crate::turn::{Turn, TurnId, TurnInput};

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
pub trait Store: Send + Sync {
    async fn agent(&self, id: &AgentId) -> Result<Option<AgentRecord>>;

    /// In the order of their ids.
    async fn agents(&self, page: &Page<AgentId>) -> Result<Vec<AgentRecord>>;

    /// Adds the agent unless its id is taken, and returns the one that has the id.
    async fn add_agent(&self, agent: AgentRecord) -> Result<AgentRecord>;

    async fn set_overrides(&self, id: &AgentId, overrides: &Overrides) -> Result<()>;

    /// Deletes the agent with all that it owns.
    async fn delete_agent(&self, id: &AgentId) -> Result<()>;

    async fn conversation(&self, key: &ConversationKey) -> Result<Option<Conversation>>;

    /// In the order of their ids.
    async fn conversations(&self, agent: &AgentId, page: &Page<ConversationId>) -> Result<Vec<Conversation>>;

    async fn delete_conversation(&self, key: &ConversationKey) -> Result<()>;

    async fn events(&self, key: &ConversationKey, page: &Page<Seq>) -> Result<Vec<Event>>;

    /// The events of turns, with their memos.
    async fn entries(&self, key: &ConversationKey, page: &Page<Seq>) -> Result<Vec<(Seq, Entry)>>;

    async fn turn(&self, key: &ConversationKey, id: &TurnId) -> Result<Option<Turn>>;

    /// Oldest first.
    async fn unfinished_turns(&self, key: &ConversationKey) -> Result<Vec<Turn>>;

    /// What a turn needs in order to run, unless it is finished.
    async fn turn_order(&self, id: &TurnId) -> Result<Option<TurnOrder>>;

    async fn conversations_with_unfinished_turns(&self) -> Result<Vec<ConversationKey>>;

    /// The calls outside any turn that were sent, and have no result.
    async fn unfinished_direct_calls(&self) -> Result<Vec<CallRecord>>;

    /// Makes all the changes durable, or none. Returns the `seq` of the conversation's newest event.
    async fn commit(&self, commit: Commit) -> Result<Seq>;
}

/// At most `limit` items, starting after one.
#[derive(Clone, Debug)]
pub struct Page<Key> {
    pub after: Option<Key>,
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgentRecord {
    pub id: AgentId,
    pub sandbox: SandboxId,
    pub created_at: Timestamp,
    pub overrides: Overrides,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TurnOrder {
    pub input: TurnInput,
    pub is_cancelled: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallRecord {
    pub id: CallId,
    pub agent: AgentId,
    pub conversation: Option<ConversationId>,
    pub turn: Option<TurnId>,
    pub tool: String,
    /// With long texts abridged.
    pub arguments: Map<String, Value>,
    /// `None` for a call that was never sent.
    pub boot: Option<BootId>,
}

#[derive(Clone, Debug)]
pub struct Commit {
    /// The conversation that the entries go to, and the changes speak of. Only changes to calls need none.
    pub conversation: Option<ConversationKey>,
    pub at: Timestamp,
    pub entries: Vec<Entry>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Makes the conversation if it does not exist. Without this, a commit to one that does not exist fails.
    OpenConversation,
    QueueTurn(Turn, TurnInput),
    /// Fails if the turn is finished.
    UpdateTurn(Turn),
    CancelTurn(TurnId),
    StartCall(CallRecord),
    FinishCall {
        id: CallId,
        is_error: bool,
    },
    SetWorkingDirectory(String),
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it was deleted meanwhile")]
    Gone,
    #[error("the disk that holds the store is full: free some space, and the bridge carries on")]
    Full,
    #[error("another bridge has taken over this store: stop this one")]
    Superseded,
    #[error("the store holds something that this version cannot read: {0}")]
    Unreadable(String),
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}
