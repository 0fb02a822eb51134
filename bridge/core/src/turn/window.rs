//! Keeping a turn's requests within the model's window.
//!
//! Each change to the history is committed as a checkpoint, with the notice that tells of it and the charge for
//! any summary. After a crash it has happened whole, or is decided again.

use std::ops::ControlFlow;

use super::rounds::{Flow, Rounds};
use crate::Error;
use crate::event::{EventKind, Memo, Overflow};
use crate::history::{Cuts, Room};
use crate::model::{Ending, ModelError, ModelErrorKind};
use crate::store::Change;

/// How many refusals in a row are answered with a shorter request.
const MAX_OVERFLOWS: u32 = 5;

impl Rounds {
    pub(super) fn window(&self) -> Option<u32> {
        self.bridge.models.context_tokens(&self.input.model)
    }

    /// Cuts results, and if that is not enough has the oldest messages summarised.
    pub(super) async fn make_room(&mut self, room: Room) -> Flow {
        let cuts = self.history.cut_results(room);
        if cuts != Cuts::default() {
            self.save_with_notice(describe(cuts)).await?;
        }
        match self.history.surplus(room) {
            Some(count) => self.summarise(count, room).await,
            None => Ok(ControlFlow::Continue(())),
        }
    }

    /// Follows the provider's refusal of a reply's request as too large.
    pub(super) async fn recover_from_overflow(&mut self, error: ModelError) -> Flow {
        if !self.history.is_worth_shortening() {
            self.refuse_message().await
        } else if self.history.turn.overflows < MAX_OVERFLOWS {
            self.learn_limit(self.history.tokens()).await
        } else {
            self.give_up(error.message).await
        }
    }

    /// Ends a turn whose message and prompt are too large by themselves.
    pub(super) async fn refuse_message(&mut self) -> Flow {
        let message = format!(
            "This message (about {} tokens) and the agent's prompt with its tools (about {}) leave too little of \
             the window of {}. Send a long text as an attachment, shorten `instructions`, `tools_md` or `tools`, or \
             choose a model with a larger window and set its `context_tokens`.",
            self.history.request_tokens(),
            self.history.prompt_tokens(),
            self.input.model,
        );
        self.give_up(message).await
    }

    async fn summarise(&mut self, count: usize, room: Room) -> Flow {
        use ModelErrorKind::{BadKey, ContextOverflow, NotSetUp, Quota};

        let request = self.history.summary_request(count, room);
        let summary = match self.ask_for_summary(&request).await {
            None => return self.stop_as_cancelled().await,
            Some(Ok(reply)) => Some(reply.message.text())
                .filter(|text| !text.is_empty() && reply.ending != Ending::Refused)
                .ok_or_else(|| "The model wrote none.".to_owned()),
            Some(Err(error)) => match error.kind {
                ContextOverflow if self.history.turn.overflows < MAX_OVERFLOWS => {
                    return self.learn_limit(request.tokens).await;
                }
                // The next request would fail too, so dropping anything would be a loss for nothing.
                NotSetUp | BadKey | Quota => return self.fail(error).await,
                _ => Err(error.message),
            },
        };
        let notice = match &summary {
            Ok(_) => "To fit the model's window, older messages were replaced by a summary.".to_owned(),
            Err(why) => {
                format!(
                    "To fit the model's window, older messages were dropped, since a summary failed. {why}"
                )
            }
        };
        self.history.replace_oldest(count, summary.ok(), room);
        // What was saved in those messages must show in the next turn's prompt.
        self.history.index = None;
        self.save_with_notice(notice).await.map(ControlFlow::Continue)
    }

    async fn learn_limit(&mut self, guessed_tokens: usize) -> Flow {
        let text = format!(
            "The provider refused a request of about {guessed_tokens} tokens as too large, so the next are shorter."
        );
        let overflow = Overflow { guessed_tokens, window: self.window() };
        self.record(EventKind::notice(text), Memo::Overflow(overflow)).await.map(ControlFlow::Continue)
    }

    async fn give_up(&mut self, message: String) -> Flow {
        let text =
            "The request cannot be made to fit the model's window. The conversation can go on.".to_owned();
        let notice = self.turn.entry(EventKind::notice(text), Some(Memo::TooLarge));
        self.end(Some(notice), self.turn.clone().fail(ModelErrorKind::ContextOverflow.code(), message)).await
    }

    async fn save_with_notice(&mut self, text: String) -> Result<(), Error> {
        let notice = self.turn.entry(EventKind::notice(text), None);
        let changes = vec![self.history.checkpoint()?, Change::UpdateTurn(self.turn.clone())];
        Ok(self.commit(vec![notice], changes).await?)
    }
}

fn describe(Cuts { old_results, new_results, images }: Cuts) -> String {
    let counts =
        [("old results cut", old_results), ("new results cut", new_results), ("images left out", images)];
    let counts =
        counts.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("{what}: {count}"));
    format!(
        "The history was shortened to fit the model's window ({}).",
        counts.collect::<Vec<_>>().join(", ")
    )
}
