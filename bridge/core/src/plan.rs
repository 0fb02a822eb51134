//! Plans: from when one is submitted until it is approved, its conversation only reads.
//!
//! The model may read on after submitting. The user is asked when it has finished its reply, and the turn waits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::message::UserMessage;
use crate::pending::{Closing, Outcome, PendingId};

/// As much as an approval shows.
pub(crate) const MAX_PLAN_BYTES: usize = crate::pending::MAX_SHOWN_BYTES;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The plan that awaits approval. Null if it was denied, and no other has been submitted.
    pub text: Option<String>,
    /// Whether one was denied since the user's last message. Then withdrawing another lifts nothing.
    pub was_denied: bool,
    /// The approval, if a direct call has opened it.
    pub pending: Option<PendingId>,
}

impl Plan {
    pub(crate) const DENIED: Self = Self { text: None, was_denied: true, pending: None };

    /// What is left of a plan once its approval has ended so.
    pub(crate) fn after(outcome: Outcome) -> Option<Self> {
        matches!(outcome, Outcome::Denied | Outcome::Expired).then_some(Self::DENIED)
    }

    pub(crate) fn refusal(&self) -> &'static str {
        match self.text {
            Some(_) => {
                "Not run: the plan awaits approval, so you can only read. End your reply, and the user is asked."
            }
            None => {
                "Not run: the plan was not approved, so you can only read. Submit another, or answer the user."
            }
        }
    }
}

/// What the model is told when a plan's approval has ended. `message` is the user's, if that is how they answered.
pub(crate) fn verdict(closing: &Closing, message: Option<UserMessage>) -> UserMessage {
    let told = match closing.outcome {
        Outcome::Allowed => "[The user approved your plan. Carry it out.]",
        Outcome::Denied | Outcome::Answered => {
            "[The user did not approve your plan. You can still only read: submit a better one with `plan`, or answer.]"
        }
        Outcome::Expired => "[Nobody approved your plan in time. Do not ask again now; say so.]",
        Outcome::Cancelled => "[Your plan was withdrawn, and was not approved.]",
    };
    match message {
        Some(UserMessage { text, images }) => UserMessage { text: format!("{told}\n\n{text}"), images },
        None => UserMessage { text: told.to_owned(), images: Vec::new() },
    }
}
