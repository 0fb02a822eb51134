//! What chat bots need from the store: an inbox, an outbox, what they overheard, and notes. Bodies are the bots' own.

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Bridge;
use crate::agent::AgentId;
use crate::conversation::ConversationKey;
use crate::idempotency::Seed;
use crate::store::{Change, Serial, StoreError};
use crate::turn::TurnId;

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
pub trait Mailbox: Send + Sync {
    /// Returns false if its id is taken.
    async fn add_incoming(&self, incoming: &Incoming) -> Result<bool>;

    async fn count_incoming(&self, bot: &str, person: &str, since: Timestamp) -> Result<u64>;

    /// Their bodies, oldest first.
    async fn unfinished_incoming(&self, bot: &str) -> Result<Vec<String>>;

    /// Replaces its body. With none it is finished, and only its id is kept, to tell a repeat by.
    async fn set_incoming(&self, id: &str, body: Option<&str>) -> Result<()>;

    /// Adds each draft, or replaces an older revision of it.
    async fn put_outgoing(&self, bot: &str, incoming: &str, chat: &str, drafts: &[Draft]) -> Result<()>;

    /// The oldest that is yet to be sent, or else one that is to be edited.
    async fn next_outgoing(&self, bot: &str, chat: &str) -> Result<Option<Outgoing>>;

    async fn chats_with_outgoing(&self, bot: &str) -> Result<Vec<String>>;

    async fn set_delivery(&self, id: &str, delivery: Delivery) -> Result<()>;

    /// The newest few.
    async fn undelivered(&self, bot: &str) -> Result<Vec<Undelivered>>;

    /// Adds it unless its id is there, and keeps only the place's newest [`Heard::KEPT`].
    async fn add_heard(&self, bot: &str, place: &str, heard: &Heard) -> Result<()>;

    /// Oldest first.
    async fn heard(&self, bot: &str, place: &str, after: Serial) -> Result<Vec<(Serial, Heard)>>;

    async fn note(&self, bot: &str, key: &str) -> Result<Option<String>>;

    async fn set_note(&self, bot: &str, key: &str, value: &str) -> Result<()>;

    /// Deletes what has had its time.
    async fn expire_mail(&self, now: Timestamp) -> Result<()>;
}

/// Where a bot can be told to speak. The address is the bot's own affair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyTo {
    pub bot: String,
    pub address: String,
}

/// The one kind of body that the bridge itself puts in an inbox.
#[derive(Serialize, Deserialize)]
pub struct UnpromptedMail {
    pub id: String,
    pub address: String,
    pub key: ConversationKey,
    pub what: Unprompted,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unprompted {
    Turn(TurnId),
    Notice(String),
}

impl ReplyTo {
    pub(crate) fn mail(&self, key: &ConversationKey, what: Unprompted) -> Change {
        let id = format!("{} unprompted {}", self.bot, Seed::random());
        let mail = UnpromptedMail { id: id.clone(), address: self.address.clone(), key: key.clone(), what };
        let body = serde_json::json!(mail).to_string();
        Change::AddIncoming(Incoming { id, bot: self.bot.clone(), counts_for: None, body })
    }
}

impl Bridge {
    /// Changes whenever an inbox may have new [`UnpromptedMail`].
    pub fn mail_announcements(&self) -> watch::Receiver<()> {
        self.mail.subscribe()
    }

    pub(crate) fn announce_mail(&self) {
        self.mail.send_replace(());
    }
}

#[derive(Clone, Debug)]
pub struct Incoming {
    pub id: String,
    pub bot: String,
    /// The person against whose limit it counts.
    pub counts_for: Option<String>,
    pub body: String,
}

pub struct Draft {
    pub id: String,
    pub revision: u64,
    pub body: String,
}

pub struct Outgoing {
    pub id: String,
    pub revision: u64,
    pub body: String,
    /// The platform's id for it, once an older revision is sent.
    pub message: Option<String>,
    pub created_at: Timestamp,
    pub revised_at: Timestamp,
    /// When an attempt began of which no outcome is known.
    pub attempted_at: Option<Timestamp>,
}

#[derive(Clone)]
pub enum Delivery {
    /// No attempt has reached the platform.
    Queued,
    Sending,
    Sent {
        message: Option<String>,
        revision: u64,
    },
    Failed(String),
    Unknown(String),
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Undelivered {
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub chat: String,
    /// `failed`, or `unknown` for one that may have arrived.
    pub outcome: String,
    pub reason: String,
}

/// Something that was said in a shared place.
pub struct Heard {
    pub id: String,
    /// The agent that said it.
    pub known_to: Option<AgentId>,
    pub line: String,
}

impl Heard {
    pub const KEPT: u32 = 20;
}
