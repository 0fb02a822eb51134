//! What the bridge needs from its store, which is the truth: memory holds only what can be rebuilt from it.

use async_trait::async_trait;
use gangway_protocol::id::BootId;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::{AgentId, InstanceId, SandboxId};
use crate::audit::{AuditEntry, AuditKind, AuditedCall};
use crate::conversation::{Conversation, ConversationId, ConversationKey};
use crate::event::{Entry, Event, Seq};
use crate::idempotency::IdempotencyRecord;
use crate::integrations::ServiceRecords;
use crate::keys::{Key, KeyHash, KeyId};
use crate::mailbox::Incoming;
use crate::message::{CallId, ToolResult};
use crate::pending::{Closing, PendingId, PendingRecord};
use crate::permissions::Remembered;
use crate::plan::Plan;
use crate::resent::Exchanges;
use crate::settings::Overrides;
use crate::shelf::{ItemKey, Shelves};
use crate::title::Title;
use crate::turn::{Turn, TurnId, TurnInput};
use crate::usage::{Charge, LedgerEntry, TokensOfDay};
use crate::webhook::{Deliveries, Delivery};

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
pub trait Store: Accounts + Deliveries + Exchanges + ServiceRecords + Shelves + Send + Sync {
    async fn agent(&self, id: &AgentId) -> Result<Option<AgentRecord>>;

    async fn agent_of_instance(&self, instance: &InstanceId) -> Result<Option<AgentRecord>>;

    /// In the order of their ids.
    async fn agents(&self, page: &Page<AgentId>) -> Result<Vec<AgentRecord>>;

    /// Adds the agent unless its id is taken, and returns the one that has the id.
    async fn add_agent(&self, agent: AgentRecord) -> Result<AgentRecord>;

    async fn set_overrides(&self, id: &AgentId, overrides: &Overrides) -> Result<()>;

    async fn set_secrets(&self, id: &AgentId, sealed: Option<String>) -> Result<()>;

    async fn any_agent_with_secrets(&self) -> Result<Option<AgentRecord>>;

    /// Gives the agent this sandbox unless it has one, and returns the one that it has. One that is given is no spare.
    async fn assign_sandbox(&self, agent: &InstanceId, sandbox: &SandboxId) -> Result<SandboxId>;

    async fn set_spare(&self, sandbox: &SandboxId, is_spare: bool) -> Result<()>;

    async fn spares(&self) -> Result<Vec<SpareRecord>>;

    async fn owner_of_sandbox(&self, sandbox: &SandboxId) -> Result<Option<AgentRecord>>;

    /// Deletes the agent with all that it owns, which its lines in the ledger are not.
    async fn delete_agent(&self, id: &AgentId) -> Result<()>;

    async fn conversation(&self, key: &ConversationKey) -> Result<Option<Conversation>>;

    /// In the order of their ids, and without those of sub-agents.
    async fn conversations(&self, agent: &AgentId, page: &Page<ConversationId>) -> Result<Vec<Conversation>>;

    async fn delete_conversation(&self, key: &ConversationKey) -> Result<()>;

    async fn events(&self, key: &ConversationKey, page: &Page<Seq>) -> Result<Vec<Event>>;

    /// The events of turns, with their memos.
    async fn entries(&self, key: &ConversationKey, page: &Page<Seq>) -> Result<Vec<(Seq, Entry)>>;

    /// The newest checkpoint, with the last event that it covers.
    async fn checkpoint(&self, key: &ConversationKey) -> Result<Option<(Seq, Checkpoint)>>;

    async fn turn(&self, key: &ConversationKey, id: &TurnId) -> Result<Option<Turn>>;

    /// The turn that a message started or answered, and the message's event. `id` is the one for a turn of its own.
    async fn turn_of_message(&self, id: &TurnId) -> Result<Option<(TurnId, Seq)>>;

    /// Oldest first.
    async fn unfinished_turns(&self, key: &ConversationKey) -> Result<Vec<Turn>>;

    /// What a turn needs in order to run, unless it is finished.
    async fn turn_order(&self, id: &TurnId) -> Result<Option<TurnOrder>>;

    /// Of one agent, or of all.
    async fn conversations_with_unfinished_turns(
        &self,
        agent: Option<&AgentId>,
    ) -> Result<Vec<ConversationKey>>;

    async fn pending(&self, id: &PendingId) -> Result<Option<PendingRecord>>;

    /// In the order of their ids.
    async fn open_pending(&self, agent: &AgentId, page: &Page<PendingId>) -> Result<Vec<PendingRecord>>;

    /// Some of those that are open past their time.
    async fn overdue_pending(&self, now: Timestamp) -> Result<Vec<PendingRecord>>;

    /// What a direct request with this fingerprint opened, unless that is spent or past its time.
    async fn pending_for_request(
        &self,
        agent: &AgentId,
        fingerprint: &str,
        now: Timestamp,
    ) -> Result<Option<PendingRecord>>;

    /// The calls outside any turn that were sent, and have no result. Of one agent, or of all.
    async fn unfinished_direct_calls(&self, agent: Option<&AgentId>) -> Result<Vec<CallRecord>>;

    async fn kept_call(&self, id: &CallId) -> Result<KeptCall>;

    /// When a call was recorded.
    async fn start_of_call(&self, id: &CallId) -> Result<Option<Timestamp>>;

    /// Makes all the changes durable, or none. Returns the `seq` of the conversation's newest event.
    async fn commit(&self, commit: Commit) -> Result<Seq>;
}

/// Who may do what, and who has done what.
#[async_trait]
pub trait Accounts {
    async fn add_key(&self, agent: &AgentId, key: &Key, hash: &KeyHash) -> Result<()>;

    /// In the order of their ids.
    async fn keys(&self, agent: &AgentId, page: &Page<KeyId>) -> Result<Vec<Key>>;

    /// Returns whether there was such a key.
    async fn delete_key(&self, agent: &AgentId, id: &str) -> Result<bool>;

    async fn holder_of_key(&self, hash: &KeyHash, now: Timestamp) -> Result<Option<AgentRecord>>;

    async fn ledger(&self, agent: Option<&AgentId>, span: &Span) -> Result<Vec<LedgerEntry>>;

    async fn tokens_of_day(&self, agent: &AgentId, during: Timestamp) -> Result<TokensOfDay>;

    async fn audit(&self, agent: &AgentId, span: &Span) -> Result<Vec<AuditEntry>>;

    /// Passes over the entries of agents that are gone.
    async fn add_to_audit(&self, at: Timestamp, entries: Vec<(AgentId, AuditKind)>) -> Result<()>;

    /// Adds the key, unless it was added after `expired`. Returns the record that stands.
    async fn claim_idempotency_key(
        &self,
        new: &IdempotencyRecord,
        now: Timestamp,
        expired: Timestamp,
    ) -> Result<IdempotencyRecord>;

    async fn set_idempotent_outcome(&self, id: &str, sealed: &str) -> Result<()>;

    async fn delete_idempotency_key(&self, id: &str) -> Result<()>;

    /// Deletes what has had its time.
    async fn expire(&self, before: Expiry) -> Result<()>;
}

/// An entry's place in the ledger or the audit log. It rises, with gaps.
pub type Serial = u64;

/// At most `limit` of the entries between two ids, taken from one end.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub above: Serial,
    pub below: Serial,
    pub order: Order,
    pub limit: u32,
}

/// Which entries come first.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Oldest,
    Newest,
}

impl Span {
    pub fn of(page: Page<Serial>, order: Order) -> Self {
        let (above, below) = match order {
            Order::Oldest => (page.after, None),
            Order::Newest => (None, page.after),
        };
        Self { above: above.unwrap_or(0), below: below.unwrap_or(Serial::MAX), order, limit: page.limit }
    }

    /// Leaves out what is older. No entry's id is below its time in microseconds.
    pub fn since(self, time: Timestamp) -> Self {
        Self { above: self.above.max(time.as_microsecond().unsigned_abs().saturating_sub(1)), ..self }
    }
}

/// The times before which things have expired.
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub now: Timestamp,
    pub audit: Timestamp,
    pub idempotency: Timestamp,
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
    pub instance: InstanceId,
    pub sandbox: Option<SandboxId>,
    /// Sealed.
    pub secrets: Option<String>,
    pub created_at: Timestamp,
    pub overrides: Overrides,
    pub remembered: Vec<Remembered>,
}

/// A sandbox that was made for a pool, and that no agent was given.
#[derive(Clone, Debug, PartialEq)]
pub struct SpareRecord {
    pub id: SandboxId,
    /// Whether it is in the pool of another bridge that still has its lease.
    pub is_anothers: bool,
}

/// A model's history, written down so that the events before it need not be read again.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint(pub String);

#[derive(Clone, Debug, PartialEq)]
pub struct TurnOrder {
    pub input: TurnInput,
    pub is_cancelled: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallRecord {
    pub agent: AgentId,
    pub call: AuditedCall,
    /// `None` for a call that was never sent.
    pub boot: Option<BootId>,
    /// Whether its result is kept for a repeat of its request.
    pub keeps_result: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeptCall {
    Unknown,
    Running,
    Finished(ToolResult),
}

#[derive(Clone, Debug)]
pub struct Commit {
    /// The conversation that the entries go to, and the changes speak of. Calls and charges need none.
    pub conversation: Option<ConversationKey>,
    pub at: Timestamp,
    pub entries: Vec<Entry>,
    pub changes: Vec<Change>,
}

impl Commit {
    pub fn outside_log(changes: Vec<Change>) -> Self {
        Self { conversation: None, at: crate::event::now(), entries: Vec::new(), changes }
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Makes the conversation if it does not exist. Without this, a commit to one that does not exist fails.
    OpenConversation,
    QueueTurn(Turn, Box<TurnInput>),
    /// Fails if the turn is finished.
    UpdateTurn(Turn),
    CancelTurn(TurnId),
    StartCall(CallRecord),
    FinishCall {
        id: CallId,
        is_error: bool,
        kept: Option<ToolResult>,
    },
    Charge(Charge),
    Audit(AgentId, AuditKind),
    OpenPending {
        record: Box<PendingRecord>,
        /// What tells a repeat of the direct request that opened it.
        fingerprint: Option<String>,
    },
    /// Fails if it is closed.
    ClosePending {
        closing: Closing,
        /// Set if a message closed it, whose event is then the last but one of this commit.
        message: Option<TurnId>,
    },
    /// Fails if it is spent.
    SpendPending(PendingId),
    SetRemembered(AgentId, Vec<Remembered>),
    SetAutoApprove(bool),
    SetTitle(Title),
    SetWorkingDirectory(String),
    SetPlan(Option<Plan>),
    SetParent(ConversationId),
    /// Adds it, or replaces it.
    PutItem {
        key: ItemKey,
        body: String,
        due_at: Option<Timestamp>,
    },
    DeleteItem(ItemKey),
    AddIncoming(Incoming),
    AddDelivery {
        agent: AgentId,
        delivery: Delivery,
        body: String,
    },
    UpdateDelivery(Delivery),
    /// Replaces the conversation's checkpoint with one that covers all events so far, this commit's included.
    SetCheckpoint(Checkpoint),
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it was deleted meanwhile")]
    Gone,
    #[error("the disk that holds the store is full: free some space, and the bridge carries on")]
    Full,
    #[error("another bridge has taken over from this one: try again")]
    Superseded,
    #[error("the stored secrets were encrypted with another key")]
    OtherSecretKey,
    #[error("the store holds something that this version cannot read: {0}")]
    Unreadable(String),
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}
