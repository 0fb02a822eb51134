//! A resent chat that is put to the model as it is: with no tools, no sandbox and no conversation.

use futures::stream::BoxStream;
use futures::{StreamExt, channel::mpsc};
use tracing::Instrument;

use super::{ResentChat, Said, said};
use crate::agent::{Agent, AgentId};
use crate::asking::{AskError, Asking, Deltas};
use crate::event::EventKind;
use crate::model::{Ending, Reply};
use crate::turn::{StopReason, Turn, TurnId};
use crate::{Bridge, Error, output, prompt};

impl Bridge {
    /// The reply, told as the events of a turn that nothing stores. It is read to its end, and charged, even if nobody
    /// listens.
    pub async fn ask_plainly(
        &self,
        agent: &AgentId,
        chat: ResentChat,
    ) -> Result<BoxStream<'static, EventKind>, Error> {
        let agent = self.active_agent(agent).await?;
        if chat.message.is_blank() {
            return Err(Error::Invalid("the last message needs text or an image".to_owned()));
        }
        // Apart from other messages, since a chat app asks for a title and tags with each of those.
        self.plain_rates.count(&agent.id, "messages_per_minute", agent.settings.messages_per_minute)?;
        let slot = self.turn_slots.take(&agent.id, agent.settings.parallel_turns.get()).await;
        // It holds one reply at most.
        let (events, told) = mpsc::unbounded();
        let bridge = self.clone();
        let asking = async move {
            let tell = |kind| drop(events.unbounded_send(kind));
            let turn = Turn::queued(TurnId::random());
            let (finished, _) = match bridge.reply_plainly(&agent, chat, &tell).await {
                Ok(Reply { message, ending, usage }) => {
                    let reason = match ending {
                        Ending::Complete => StopReason::EndTurn,
                        Ending::CutOff => StopReason::MaxTokens,
                        Ending::Refused => StopReason::Refusal,
                    };
                    let text = agent.secrets.redactor().text(message.text());
                    Turn { usage, output: output::json_in(&text), ..turn }.finish(reason, text)
                }
                Err(AskError::Budget(why)) => turn.finish(StopReason::Budget, why),
                Err(AskError::Model(error)) => turn.fail(error.kind.code(), error.message),
                Err(error) => turn.fail("internal", error.to_string()),
            };
            tell(finished.kind);
            drop(slot);
        };
        self.tasks.spawn(asking.in_current_span());
        Ok(told.boxed())
    }

    async fn reply_plainly(
        &self,
        agent: &Agent,
        chat: ResentChat,
        tell: &(dyn Fn(EventKind) + Send + Sync),
    ) -> Result<Reply, AskError> {
        let (model, mut messages) = (&chat.model, Vec::new());
        said::append(&mut messages, &chat.earlier, agent, model);
        let wish = chat.output_schema.as_ref().map(|schema| prompt::for_output(schema, false) + "\n\n");
        let text = wish.unwrap_or_default() + &chat.message.text;
        messages.push(Said { text, ..chat.message }.to_message(agent));
        let prompt = &prompt::plain(&agent.settings, &chat.instructions);
        let deltas = Deltas::of(agent);
        let asking = Asking { agent, conversation: None, turn: None, model, prompt, messages: &messages };
        self.ask(asking, &|delta| tell(deltas.event(delta))).await
    }
}
