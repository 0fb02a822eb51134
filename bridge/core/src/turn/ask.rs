//! One request to the model: streamed to followers, measured, and charged to whoever's key it used.

use std::time::Instant;

use tracing::field::Empty;

use super::meters;
use super::rounds::Rounds;
use crate::asking::Deltas;
use crate::history::SummaryRequest;
use crate::message::Message;
use crate::model::{Delta, ModelError, ModelRequest, Prompt, Reply, ToolChoice};
use crate::usage::{Charge, Payer};

/// `None` if the turn was cancelled meanwhile.
type Outcome = Option<Result<Reply, ModelError>>;

impl Rounds {
    pub(super) async fn ask_for_reply(&mut self) -> Outcome {
        let deltas = Deltas::of(&self.agent);
        let show = |delta| self.feed.show(Some(&self.turn.id), deltas.event(delta));
        let outcome =
            self.ask(&self.history.prompt, self.history.messages(), self.tool_choice(), &show).await;
        self.charged(outcome)
    }

    /// A summary is not for the user, so it is not streamed.
    pub(super) async fn ask_for_summary(&mut self, request: &SummaryRequest) -> Outcome {
        let outcome = self.ask(&request.prompt, &request.messages, &ToolChoice::Auto, &|_| {}).await;
        self.charged(outcome)
    }

    pub(super) fn payer(&self) -> Payer {
        self.bridge.models.payer(&self.input.model, self.agent.provider_keys())
    }

    #[tracing::instrument(
        name = "model_request",
        skip_all,
        fields(model = %self.input.model, tokens = Empty, error = Empty)
    )]
    async fn ask(
        &self,
        prompt: &Prompt,
        messages: &[Message],
        tool_choice: &ToolChoice,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Outcome {
        let (model, cache_key) = (&self.input.model, &self.feed.key.to_string());
        let request = ModelRequest { model, prompt, messages, tool_choice, cache_key };
        let start = Instant::now();
        let replying = self.bridge.models.reply(request, self.agent.provider_keys(), on_delta);
        let outcome = self.cancel.run_until_cancelled(replying).await?;
        meters::model_answered(model, self.payer(), &outcome, start.elapsed());
        let span = tracing::Span::current();
        match &outcome {
            Ok(reply) => span.record("tokens", reply.usage.total()),
            Err(error) => span.record("error", error.kind.code()),
        };
        Some(outcome)
    }

    /// The next commit stores the charge.
    fn charged(&mut self, outcome: Outcome) -> Outcome {
        if let Some(Ok(Reply { usage, .. })) = &outcome {
            self.turn.usage += *usage;
            let charge =
                Charge::for_reply(&self.feed.key, &self.turn.id, &self.input.model, self.payer(), *usage);
            let parent = self.input.bounds.parent_turn().map(|(conversation, turn)| Charge {
                conversation: Some(conversation.clone()),
                turn: Some(turn.clone()),
                ..charge.clone()
            });
            self.unstored_charge = parent.or(Some(charge));
        }
        outcome
    }
}
