//! Events: everything that happens in a conversation.

use gangway_protocol::frames::{FileInfo, OutputStream};
use gangway_protocol::id::BootId;
use gangway_protocol::tools::send_file::SentFile;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::message::{AssistantMessage, CallId, Message, ToolResult, UserMessage};
use crate::model::{Ending, ModelName, Prompt, Usage};
use crate::pending::{Closing, Pending};
use crate::shelf::task::TaskLine;
use crate::turn::{StopReason, Turn, TurnId};

/// An event's place in its conversation's log, counting from 1 without gaps.
pub type Seq = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Counts from 1 without gaps. An event that is only live has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<Seq>,
    #[serde(flatten)]
    pub kind: EventKind,
    /// Null for a direct call.
    pub turn: Option<TurnId>,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
pub enum EventKind {
    /// A message was accepted, and its turn queued.
    #[serde(rename = "message.user")]
    UserMessage { text: String, author: Option<String>, attachments: Vec<SavedFile> },
    #[serde(rename = "turn.started")]
    TurnStarted {
        model: ModelName,
        /// Whether the conversation's `auto_approve` is on.
        auto_approve: bool,
    },
    /// One reply of the model. Its text is empty if it holds only calls.
    #[serde(rename = "message.assistant")]
    AssistantMessage { text: String, calls: Vec<CallId>, usage: Usage },
    #[serde(rename = "call.started")]
    CallStarted { call: CallId, tool: String, arguments: Map<String, Value> },
    #[serde(rename = "call.finished")]
    CallFinished { call: CallId, tool: String, result: ToolResult },
    /// An approval or a question waits for a person.
    #[serde(rename = "pending.opened")]
    PendingOpened(Box<Pending>),
    #[serde(rename = "pending.closed")]
    PendingClosed(Closing),
    #[serde(rename = "file.sent")]
    FileSent(SentFile),
    /// The tasks that were last worked on in this conversation, after the agent has changed any.
    #[serde(rename = "tasks.changed")]
    TasksChanged { tasks: Vec<TaskLine> },
    /// Something that the bridge did or noticed, or that the agent tells its user in mid-turn.
    #[serde(rename = "notice")]
    Notice {
        text: String,
        /// The `notify_user` call, if the words are the agent's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
    },
    #[serde(rename = "turn.finished")]
    TurnFinished(Turn),
    /// Live only.
    #[serde(rename = "text.delta")]
    TextDelta { text: String },
    /// Live only.
    #[serde(rename = "reasoning.delta")]
    ReasoningDelta { text: String },
    /// Live only: a model request is being retried, so the deltas since the last stored event are void.
    #[serde(rename = "text.reset")]
    TextReset,
    /// Live only, and not all of a flood.
    #[serde(rename = "call.output")]
    CallOutput { call: CallId, tool: String, stream: OutputStream, text: String },
}

impl Event {
    pub fn live(turn: Option<TurnId>, kind: EventKind) -> Self {
        Self { seq: None, kind, turn, at: now() }
    }
}

impl EventKind {
    /// A notice from the bridge.
    pub fn notice(text: impl Into<String>) -> Self {
        Self::Notice { text: text.into(), call: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SavedFile {
    /// Where it is in the sandbox.
    pub path: String,
    pub size: u64,
}

impl From<&FileInfo> for SavedFile {
    fn from(file: &FileInfo) -> Self {
        Self { path: file.path.clone(), size: file.size }
    }
}

/// An event as the log holds it. A model's history is rebuilt from these and its newest checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub turn: Option<TurnId>,
    pub kind: EventKind,
    pub memo: Option<Memo>,
}

/// What the loop keeps beside an event, and clients do not see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memo {
    /// A turn begins with this message. It holds the prompt if that is not the previous turn's.
    Opening {
        /// The history that the conversation starts from, if this is its first turn.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        earlier: Vec<Message>,
        message: UserMessage,
        prompt: Option<Prompt>,
        /// The part of that prompt which lists the agent's shelf.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        index: Option<String>,
    },
    Reply {
        message: AssistantMessage,
        ending: Ending,
    },
    /// The call may have reached this boot of the runner, and must go to no other.
    SentTo(BootId),
    /// The message by which the user answered a question, or denied an approval.
    Interjection(UserMessage),
    /// The model is told that it repeats itself.
    RepeatWarning(String),
    /// The model is told that it still owes structured output.
    Reminder(String),
    /// The model is told that its next reply is the last, and cannot call tools.
    LastReply {
        instruction: String,
        reason: StopReason,
    },
    ForgetImages,
    ForgetReasoning,
    Overflow(Overflow),
    /// The turn ends because its request cannot be made to fit.
    TooLarge,
}

/// A request that the provider refused as too large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overflow {
    pub guessed_tokens: usize,
    /// What the window was taken to be. Once that is set anew, the refusal no longer counts.
    pub window: Option<u32>,
}

/// The time, to the millisecond that the store keeps.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
