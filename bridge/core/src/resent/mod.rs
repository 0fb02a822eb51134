//! Chats that a client keeps, and resends whole with each message.
//!
//! Such a client knows nothing of calls and results. So each exchange is remembered by marks of its text, and a
//! chat that goes on from one goes on in its conversation. One that was edited or regenerated branches off into a
//! new conversation, which starts from the history as it stood there.

mod plain;
mod recognise;
mod record;
mod said;
mod waiting;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

pub use self::recognise::Mark;
use self::recognise::{Marks, Place};
pub use self::record::{Awaited, ExchangeId, ExchangeRecord, Exchanges};
pub use self::said::{Enclosure, Exchange, Said};
use crate::agent::{Agent, AgentId};
use crate::conversation::ConversationKey;
use crate::event::{Event, EventKind, Seq};
use crate::history::History;
use crate::idempotency::Seed;
use crate::model::{ModelName, Usage};
use crate::output::OutputSchema;
use crate::pending::PendingId;
use crate::queue::Origin;
use crate::settings::PromptText;
use crate::turn::{Turn, TurnId};
use crate::{Bridge, Error, NewMessage};

pub struct ResentChat {
    /// The client's own, which follow the agent's.
    pub instructions: PromptText,
    pub earlier: Vec<Exchange>,
    pub message: Said,
    pub model: ModelName,
    pub output_schema: Option<OutputSchema>,
    /// With one, a repeat of the request joins the first.
    pub seed: Option<Seed>,
    /// Whether the client says that it sends this again because no answer came.
    pub is_retry: bool,
}

/// A chat's newest message, once a turn has it.
pub struct Taken {
    pub record: ExchangeRecord,
    /// What to say before the events.
    pub remark: Option<String>,
}

impl Bridge {
    pub async fn take_chat(&self, agent: &AgentId, chat: ResentChat) -> Result<Taken, Error> {
        let agent = self.active_agent(agent).await?;
        // Else two messages for the end of one chat, as from a client that compares models, would both find it free.
        let _one_at_a_time = self.chat_slots.take(&agent.id, 1).await;
        let (trail, asked) =
            (chat.earlier.iter().map(Marks::of).collect::<Vec<_>>(), Mark::of_said(&chat.message));
        let id = chat.seed.as_ref().map_or_else(ExchangeId::random, Seed::exchange);
        let first_try = match self.store.exchange(&id).await? {
            None if chat.is_retry => self.unanswered_exchange(&agent.id, &trail, &asked).await?,
            found => found,
        };
        if let Some(record) = first_try {
            return Ok(Taken { record, remark: None });
        }

        let model = chat.model.clone();
        let place = self.place_of(&agent.id, &model, &chat.earlier, &trail).await?;
        let (Start { key, turn, seq, reported }, remark) =
            self.start_exchange(&agent, &id, chat, place).await?;
        let trail = recognise::newest(&trail).to_vec();
        let record = ExchangeRecord {
            id,
            key,
            turn,
            model,
            seq,
            reported,
            trail,
            asked,
            answered: None,
            awaits: None,
        };
        self.store.put_exchange(&record).await?;
        Ok(Taken { record, remark })
    }

    /// The events of an exchange, which end when its turn finishes or waits for a person.
    pub async fn exchange_events(
        &self,
        record: &ExchangeRecord,
    ) -> Result<BoxStream<'static, Result<Event, Error>>, Error> {
        let (bridge, turn) = (self.clone(), Some(record.turn.clone()));
        let events = self.catch_up(&record.key, record.seq - 1).await?;
        let own = events.try_filter(move |event| std::future::ready(event.turn == turn));
        // What was answered elsewhere meanwhile is not asked again.
        let current = own.try_filter_map(move |event| {
            let bridge = bridge.clone();
            async move {
                let EventKind::PendingOpened(pending) = &event.kind else { return Ok(Some(event)) };
                let record = bridge.store.pending(&pending.id).await?;
                Ok(record.filter(|record| record.closing.is_none()).map(|_| event))
            }
        });
        Ok(current.boxed())
    }

    /// Remembers the text that the client was given, and what that asks of its user. Returns the tokens that the
    /// exchange has used.
    pub async fn close_exchange(
        &self,
        record: &ExchangeRecord,
        answer: &str,
        awaits: Option<(PendingId, Seq)>,
    ) -> Result<Usage, Error> {
        let Turn { usage, .. } = self.turn(&record.key, &record.turn).await?;
        let awaits = awaits.map(|(pending, seq)| Awaited { pending, seq, usage });
        let closed = ExchangeRecord { answered: Some(Mark::of_answer(answer)), awaits, ..record.clone() };
        self.store.put_exchange(&closed).await?;
        Ok(usage.since(record.reported))
    }

    async fn start_exchange(
        &self,
        agent: &Agent,
        id: &ExchangeId,
        chat: ResentChat,
        place: Place,
    ) -> Result<(Start, Option<String>), Error> {
        let ResentChat { instructions, mut earlier, mut message, model, output_schema, seed, .. } = chat;
        let (key, origin, preface, reported) = match place {
            Place::End { record, known } => {
                if known == earlier.len()
                    && let Some(answered) =
                        self.answer_by_word(&record, &earlier[known - 1].answer, &mut message).await?
                {
                    return Ok(answered);
                }
                let mut preface = Vec::from_iter(said::broken_off(&record, &earlier[known - 1].answer));
                preface.extend(earlier.drain(known..).map(|more| more.asked.described()));
                let reported = record.awaits.map(|awaited| (record.turn, awaited.usage));
                (record.key, None, preface.join("\n\n"), reported)
            }
            Place::Branch { record, end, known, is_edited } => {
                let mut messages = History::before(&*self.store, &record.key, end).await?.into_messages();
                if is_edited {
                    said::replace_answer(&mut messages, &earlier[known - 1].answer, agent, &model);
                }
                said::append(&mut messages, &earlier[known..], agent, &model);
                let working_directory = Some(self.conversation(&record.key).await?.working_directory);
                let preface =
                    said::broken_off(&record, &earlier[known - 1].answer).filter(|_| known == earlier.len());
                let origin = Origin { messages, working_directory };
                (id.conversation(agent)?, Some(origin), preface.unwrap_or_default(), None)
            }
            Place::Unknown => {
                let mut origin = Origin::default();
                said::append(&mut origin.messages, &earlier, agent, &model);
                (id.conversation(agent)?, Some(origin), String::new(), None)
            }
        };
        let attachments = self.attachments_of(agent, message.enclosures).await?;
        let model = self.unless_default(agent, Some(model));
        let text = message.text;
        let message = NewMessage {
            text,
            preface,
            attachments,
            model,
            instructions,
            origin,
            output_schema,
            seed,
            ..Default::default()
        };
        let accepted = self.send(&key, message).await?;
        let reported = reported.filter(|(turn, _)| *turn == accepted.turn.id).unzip().1.unwrap_or_default();
        Ok((Start { key, seq: accepted.seq, turn: accepted.turn.id, reported }, None))
    }
}

/// Where in a conversation an exchange begins.
struct Start {
    key: ConversationKey,
    turn: TurnId,
    seq: Seq,
    reported: Usage,
}
