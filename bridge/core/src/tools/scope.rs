//! What a tool that runs in the bridge can see and do.

use gangway_protocol::frames;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;
use crate::asking::{AskError, Asking};
use crate::conversation::ConversationId;
use crate::message::{Message, ToolResult, UserMessage};
use crate::model::{ModelName, Prompt, Reply, Usage};
use crate::store::StoreError;
use crate::turn::TurnId;
use crate::{Bridge, Error};

pub(crate) struct Scope<'a> {
    pub bridge: &'a Bridge,
    pub agent: &'a Agent,
    pub conversation: Option<&'a ConversationId>,
    pub turn: Option<&'a TurnId>,
    /// This call as the runner would get it, for a tool that does part of its work there.
    pub request: frames::Call,
    /// How much content fits beside the notes on the arguments.
    pub max_bytes: usize,
    /// The tokens that the call has used, which count towards its turn.
    pub usage: Mutex<Usage>,
}

impl Scope<'_> {
    /// Runs the sandbox's tool of this call's name. Dropping the future cancels it there.
    pub async fn in_sandbox(
        &self,
        arguments: Value,
        adjust: impl FnOnce(&mut frames::CallContext),
    ) -> ToolResult {
        let mut request = frames::Call { arguments, ..self.request.clone() };
        adjust(&mut request.context);
        let (agent, cancel) = (self.agent.clone(), CancellationToken::new());
        let _cancel_when_dropped = cancel.clone().drop_guard();
        let running = self.bridge.outlive_caller(|bridge| async move {
            let boot = bridge.sandboxes.wake(&agent).await?;
            if cancel.is_cancelled() {
                return Ok(ToolResult::error("Cancelled before it started."));
            }
            let delivery = bridge.sandboxes.call(&agent, &boot, request, &cancel, &|_| {}).await?;
            // The runner need not keep it: after a crash, the whole task is done again or not at all.
            let _ = delivery.stored.send(());
            Ok(delivery.finished.result)
        });
        running
            .await
            .unwrap_or_else(|error| ToolResult::error(format!("The sandbox gave no result: {error}.")))
    }

    /// The turn's model, or outside a turn the agent's.
    pub async fn model(&self) -> Result<ModelName, Error> {
        match self.turn {
            Some(turn) => Ok(self.bridge.store.turn_order(turn).await?.ok_or(StoreError::Gone)?.input.model),
            None => self.bridge.choose_model(self.agent, None),
        }
    }

    /// Puts one question to a model, with no tools and no secrets, within the budgets and on the ledger.
    pub async fn ask(&self, model: &ModelName, prompt: &Prompt, text: String) -> Result<Reply, AskError> {
        let Self { agent, conversation, turn, .. } = *self;
        let messages =
            &[Message::User(UserMessage { text: agent.secrets.redactor().text(text), images: Vec::new() })];
        let reply =
            self.bridge.ask(Asking { agent, conversation, turn, model, prompt, messages }, &|_| {}).await?;
        *self.usage.lock() += reply.usage;
        Ok(reply)
    }
}
