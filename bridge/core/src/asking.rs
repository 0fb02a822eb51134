//! Asking a model outside the loop, and showing any reply as it comes.

use std::time::Instant;

use parking_lot::Mutex;

use crate::agent::Agent;
use crate::conversation::ConversationId;
use crate::event::EventKind;
use crate::message::Message;
use crate::model::{Delta, ModelError, ModelName, ModelRequest, Prompt, Reply, ToolChoice};
use crate::secrets::Redactor;
use crate::store::{Change, Commit};
use crate::turn::{TurnId, meters};
use crate::usage::Charge;
use crate::{Bridge, Error};

/// One request with no tools, and whom it is charged to.
pub(crate) struct Asking<'a> {
    pub agent: &'a Agent,
    pub conversation: Option<&'a ConversationId>,
    pub turn: Option<&'a TurnId>,
    pub model: &'a ModelName,
    pub prompt: &'a Prompt,
    pub messages: &'a [Message],
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AskError {
    /// Which budget is spent.
    #[error("{0}")]
    Budget(String),
    #[error("{0}")]
    NoAnswer(&'static str),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Bridge(#[from] Error),
}

/// Turns a reply's deltas into events that hold no secret.
pub(crate) struct Deltas {
    redactor: Redactor,
    /// Of the text and of the reasoning, an end that may be the start of a secret.
    held: Mutex<[String; 2]>,
}

impl Bridge {
    /// Within the budgets, and on the ledger.
    pub(crate) async fn ask(
        &self,
        Asking { agent, conversation, turn, model, prompt, messages }: Asking<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, AskError> {
        let payer = self.models.payer(model, agent.provider_keys());
        if let Some(why) = self.spent_budget(agent, payer).await.map_err(Error::from)? {
            return Err(AskError::Budget(why));
        }
        let (tool_choice, cache_key) = (&ToolChoice::Auto, agent.id.as_str());
        let request = ModelRequest { model, prompt, messages, tool_choice, cache_key };
        let start = Instant::now();
        let outcome = self.models.reply(request, agent.provider_keys(), on_delta).await;
        meters::model_answered(model, payer, &outcome, start.elapsed());
        let reply = outcome?;
        let charge = Change::Charge(Charge {
            agent: agent.id.clone(),
            conversation: conversation.cloned(),
            turn: turn.cloned(),
            model: Some(model.clone()),
            key: Some(payer),
            tokens: reply.usage,
            sandbox_seconds: 0.0,
        });
        self.outlive_caller(|bridge| async move {
            Ok(bridge.store.commit(Commit::outside_log(vec![charge])).await?)
        })
        .await?;
        Ok(reply)
    }
}

impl Deltas {
    pub fn of(agent: &Agent) -> Self {
        Self { redactor: agent.secrets.redactor(), held: Mutex::default() }
    }

    pub fn event(&self, delta: Delta) -> EventKind {
        let [held_text, held_reasoning] = &mut *self.held.lock();
        match delta {
            Delta::Text(text) => EventKind::TextDelta { text: self.redactor.piece(held_text, text) },
            Delta::Reasoning(text) => {
                EventKind::ReasoningDelta { text: self.redactor.piece(held_reasoning, text) }
            }
            Delta::Reset => {
                held_text.clear();
                held_reasoning.clear();
                EventKind::TextReset
            }
        }
    }
}
