//! A reply with no calls. It ends the turn, unless a plan awaits approval or structured output is still owed.

use std::ops::ControlFlow;

use super::StopReason;
use super::rounds::{Flow, Rounds};
use crate::event::{Entry, EventKind, Memo};
use crate::pending::Pending;
use crate::plan::Plan;
use crate::{output, prompt};

/// How often a model is told that its output is missing before the turn fails.
const MAX_REMINDERS: u32 = 2;

impl Rounds {
    /// `reply` is `None` if it has no text, since providers refuse an empty message in a history.
    pub(super) async fn conclude(&mut self, reply: Option<Entry>, text: String, reason: StopReason) -> Flow {
        if reason == StopReason::EndTurn {
            let plan = self.bridge.conversation(&self.feed.key).await?.plan;
            if let Some(Plan { text: Some(plan), pending: None, .. }) = plan {
                self.turn.text = text;
                return match self.wait_for(reply, Pending::plan(&self.agent, &plan)).await? {
                    true => Ok(ControlFlow::Break(())),
                    false => self.stop_as_cancelled().await,
                };
            }
        }
        if let Some(schema) = self.input.output_schema.as_ref().filter(|_| self.turn.output.is_none()) {
            self.turn.output = output::json_in(&text).filter(|data| schema.check(data).is_ok());
            if self.turn.output.is_none() && reason == StopReason::EndTurn {
                return self.ask_for_output(reply).await;
            }
        }
        let text = if reply.is_some() { text } else { why_no_answer(reason).to_owned() };
        self.end(reply, self.turn.clone().finish(reason, text)).await
    }

    async fn ask_for_output(&mut self, reply: Option<Entry>) -> Flow {
        if self.history.turn.reminders >= MAX_REMINDERS {
            let message = "The model gave no output that fits `output_schema`.".to_owned();
            return self.end(reply, self.turn.clone().fail("no_output", message)).await;
        }
        let notice = EventKind::notice("The model's answer lacks the structured output, and it was told so.");
        let reminder = self.turn.entry(notice, Some(Memo::Reminder(prompt::OUTPUT_REMINDER.to_owned())));
        self.record_all(reply.into_iter().chain([reminder]).collect(), Vec::new())
            .await
            .map(ControlFlow::Continue)
    }
}

fn why_no_answer(reason: StopReason) -> &'static str {
    match reason {
        StopReason::MaxRounds => {
            "The limit of rounds was reached before an answer. Send a message to carry on."
        }
        StopReason::MaxTokens => {
            "The model ran out of output tokens before an answer. Ask for less at a time."
        }
        StopReason::Loop => "The model kept repeating its calls and gave no answer. Try asking another way.",
        StopReason::Refusal => "The model declined to answer.",
        StopReason::EndTurn | StopReason::Budget | StopReason::Cancelled | StopReason::Error => {
            "The model ended its turn without an answer."
        }
    }
}
