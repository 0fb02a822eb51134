use crate::agent::AgentId;
use crate::conversation::ConversationId;
use crate::model::{ModelError, ModelName};
use crate::pending::PendingId;
use crate::sandbox::SandboxError;
use crate::store::StoreError;

/// Why the bridge did not do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no agent `{0}`: create it with PUT /v1/agents/{0}")]
    NoSuchAgent(AgentId),
    #[error("there is no conversation `{0}`: its first message creates it")]
    NoSuchConversation(ConversationId),
    #[error("this conversation has no turn `{0}`")]
    NoSuchTurn(String),
    #[error("{0}")]
    NoSuchTool(String),
    #[error("this agent has no secret `{0}`")]
    NoSuchSecret(String),
    #[error("this agent has no key `{0}`")]
    NoSuchKey(String),
    #[error("this agent has no approval or question `{0}`")]
    NoSuchPending(String),
    #[error("this agent has no remembered answer `{0}` that this key may delete")]
    NoSuchRule(String),
    #[error("this agent has no {kind} {name:?}")]
    NoSuchItem { kind: &'static str, name: String },
    #[error("this agent has reached its limit of {most} for the kind `{kind}`: delete or finish some first")]
    ShelfFull { kind: &'static str, most: usize },
    #[error("this has been answered, cancelled or used already, or has expired")]
    NoLongerPending,
    #[error("nothing ran, since a person must first answer {}: then repeat the request", list(.0))]
    NeedsAnswers(Vec<PendingId>),
    #[error("{0} approvals and questions of this agent are open already: answer them, or let them expire")]
    TooManyPending(u32),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Invalid(String),
    #[error("give a `name`, here or in the front matter")]
    Unnamed,
    #[error("this link has expired or is not valid: ask for a new one")]
    BadLink,
    #[error("this Idempotency-Key was used for another request: give each request a key of its own")]
    KeyReused,
    #[error("this agent is suspended: the operator can lift that with its `suspended` setting")]
    Suspended,
    #[error("this agent has sent its `{setting}`: try again in {wait_seconds} s")]
    TooFast { setting: &'static str, wait_seconds: u64 },
    #[error("this agent may not use `{0}`: its `models` setting lists those that it may")]
    ModelNotAllowed(ModelName),
    #[error("{0} messages are already waiting in this conversation: wait for them, or cancel them")]
    QueueFull(usize),
    #[error(
        "nothing was done, since the bridge that has this agent cannot be reached: the operator should check the \
         [cluster] address that the log names"
    )]
    OwnerUnreachable,
    #[error(
        "the bridge that had this agent stopped while it was answering, so the outcome is unknown: check before you \
         repeat it, unless it had an Idempotency-Key"
    )]
    OwnerLost,
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the work ended abruptly, which is a fault in Gangway: see the bridge's log")]
    Crashed(#[from] tokio::task::JoinError),
}

impl Error {
    /// Refuses what is no call of `tool`, but is held to its permissions.
    pub(crate) fn forbidden_as(tool: &str, why: &str) -> Self {
        Self::Forbidden(format!("this counts as a `{tool}` call, and {why}"))
    }
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn list(ids: &[PendingId]) -> String {
    ids.iter().map(PendingId::as_str).collect::<Vec<_>>().join(", ")
}
