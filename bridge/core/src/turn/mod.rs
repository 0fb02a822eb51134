//! Turns: all that follows from one message of the user.

mod ask;
mod finish;
pub(crate) mod meters;
pub(crate) mod repeats;
mod rounds;
mod window;

use gangway_protocol::tools::send_file::SentFile;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::rounds::run;
use crate::bounds::Bounds;
use crate::event::{Entry, EventKind, Memo};
use crate::mailbox::ReplyTo;
use crate::message::UserMessage;
use crate::model::{ModelName, ToolChoice, Usage};
use crate::output::OutputSchema;
use crate::pending::Pending;
use crate::queue::Origin;
use crate::settings::PromptText;
use crate::store::Change;

pub(crate) const CANCELLED: &str = "Cancelled.";

gangway_protocol::random_id!(
    /// A turn's id.
    TurnId,
    "turn_"
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub id: TurnId,
    pub status: TurnStatus,
    /// Null until it has finished.
    pub stop_reason: Option<StopReason>,
    /// Once it has finished, the answer, or else the reason why there is none.
    pub text: String,
    /// How many replies had their calls run.
    pub rounds: u32,
    pub usage: Usage,
    /// What `send_file` handed to the user.
    pub files: Vec<SentFile>,
    /// What `structured_output` handed in, or an answer that fits the message's `output_schema`.
    pub output: Option<serde_json::Value>,
    /// What it waits for a person to answer.
    pub pending: Vec<Pending>,
    /// Set when `stop_reason` is `error`.
    pub error: Option<TurnError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TurnStatus {
    Queued,
    Running,
    /// For a person.
    Waiting,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    MaxRounds,
    MaxTokens,
    Loop,
    Budget,
    Refusal,
    Cancelled,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TurnError {
    pub code: String,
    pub message: String,
}

/// What a queued turn is to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnInput {
    pub message: UserMessage,
    pub model: ModelName,
    pub tool_choice: ToolChoice,
    /// Whose turn it is.
    pub sender: Option<String>,
    /// The client's own, or a sub-agent's profile's.
    pub instructions: PromptText,
    pub origin: Option<Origin>,
    pub bounds: Bounds,
    pub reply_to: Option<ReplyTo>,
    pub output_schema: Option<OutputSchema>,
}

impl Turn {
    pub fn queued(id: TurnId) -> Self {
        let (stop_reason, text, rounds, usage, files, output, pending, error) = Default::default();
        Self {
            id,
            status: TurnStatus::Queued,
            stop_reason,
            text,
            rounds,
            usage,
            files,
            output,
            pending,
            error,
        }
    }

    pub(crate) fn entry(&self, kind: EventKind, memo: Option<Memo>) -> Entry {
        Entry { turn: Some(self.id.clone()), kind, memo }
    }

    /// What to commit to end the turn.
    pub(crate) fn finish(self, reason: StopReason, text: String) -> (Entry, Change) {
        let turn = Self { status: TurnStatus::Finished, stop_reason: Some(reason), text, ..self };
        (turn.entry(EventKind::TurnFinished(turn.clone()), None), Change::UpdateTurn(turn))
    }

    pub(crate) fn fail(self, code: &str, message: String) -> (Entry, Change) {
        let error = Some(TurnError { code: code.to_owned(), message: message.clone() });
        Self { error, ..self }.finish(StopReason::Error, message)
    }
}
