//! A conversation's queue: accepting messages, running their turns one at a time, and cancelling them.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::attachment::{self, Attachment, MAX_ATTACHMENTS};
use crate::bounds::{Bounds, Limit};
use crate::conversation::ConversationKey;
use crate::event::{Entry, Event, EventKind, SavedFile, Seq, now};
use crate::feed::{Feed, Follower};
use crate::idempotency::Seed;
use crate::mailbox::ReplyTo;
use crate::message::Message;
use crate::model::{ModelName, ToolChoice};
use crate::output::OutputSchema;
use crate::pending::Closure;
use crate::settings::PromptText;
use crate::store::{Change, StoreError};
use crate::turn::{self, StopReason, Turn, TurnId, TurnInput, TurnStatus};
use crate::{Bridge, Error, prompt};

const MAX_UNFINISHED_TURNS: usize = 32;

/// More would not fit the context of most models. A larger text can be attached.
const MAX_TEXT_BYTES: usize = 1_000_000;

const MAX_AUTHOR_BYTES: usize = 256;

/// How long a worker waits before it tries the store again.
pub(crate) const STORE_RETRY: Duration = Duration::from_secs(1);

/// How long a cancel waits for turns to end before it reports them as they are.
const CANCEL_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct NewMessage {
    pub text: String,
    /// Put before the text for the model alone, such as what others said.
    pub preface: String,
    pub author: Option<String>,
    /// Who wrote it, where that is not told by `author` alone. A waiting turn takes its own sender's message.
    pub sender: Option<String>,
    pub attachments: Vec<Attachment>,
    /// For this turn only.
    pub model: Option<ModelName>,
    /// For the first round only.
    pub tool_choice: ToolChoice,
    /// The client's own, for this turn. They follow the agent's.
    pub instructions: PromptText,
    /// For the first message of a conversation that does not start from nothing.
    pub origin: Option<Origin>,
    /// Where the answers of jobs that this turn makes are to go.
    pub reply_to: Option<ReplyTo>,
    /// What the turn's `output` must fit.
    pub output_schema: Option<OutputSchema>,
    /// With one, a repeat of the message finds the turn of the first.
    pub seed: Option<Seed>,
}

/// What goes with a message that the bridge sends itself, for a job or a sub-agent. It answers no waiting turn.
#[derive(Default)]
pub(crate) struct Errand {
    pub bounds: Bounds,
    /// To commit with it.
    pub changes: Vec<Change>,
}

/// What a conversation takes over from another, or from a client.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub(crate) messages: Vec<Message>,
    pub(crate) working_directory: Option<String>,
}

/// A message that is stored, and whose turn will run whatever the sender does next.
pub struct Accepted {
    pub turn: Turn,
    pub(crate) seq: Seq,
    /// The newest event from before `follower` began.
    newest: Seq,
    follower: Follower,
}

impl Accepted {
    /// The turn's events, from `message.user` to `turn.finished`.
    pub fn events(self) -> impl Stream<Item = Result<Event, Error>> {
        let id = Some(self.turn.id);
        let own = self
            .follower
            .events(self.seq - 1, self.newest)
            .try_filter(move |event| std::future::ready(event.turn == id));
        futures::stream::try_unfold(Some(Box::pin(own)), |events| async {
            let Some(mut events) = events else { return Ok(None) };
            let event = events.try_next().await?;
            let is_last =
                event.as_ref().is_some_and(|event| matches!(event.kind, EventKind::TurnFinished(_)));
            Ok(event.map(|event| (event, Some(events).filter(|_| !is_last))))
        })
    }
}

/// What is running in a conversation. Its lock orders queueing, starting and cancelling.
#[derive(Default)]
pub struct Work {
    has_worker: bool,
    /// The turn that the worker has taken, with a token that is that turn's alone.
    current: Option<(TurnId, CancellationToken)>,
    /// Cancels the direct calls so far.
    pub direct_calls: CancellationToken,
}

impl Bridge {
    /// Stores a message and queues its turn, or answers the turn that waits for its sender.
    pub async fn send(&self, key: &ConversationKey, message: NewMessage) -> Result<Accepted, Error> {
        self.send_on_errand(key, message, None).await
    }

    pub(crate) async fn send_on_errand(
        &self,
        key: &ConversationKey,
        message: NewMessage,
        errand: Option<Errand>,
    ) -> Result<Accepted, Error> {
        check_sizes(&message).map_err(Error::Invalid)?;
        let NewMessage {
            text,
            preface,
            author,
            sender,
            attachments,
            model,
            tool_choice,
            instructions,
            origin,
            reply_to,
            output_schema,
            seed,
        } = message;
        let turn = Turn::queued(seed.as_ref().map_or_else(TurnId::random, Seed::turn));
        if seed.is_some()
            && let Some(earlier) = self.accepted_before(key, &turn.id).await?
        {
            return Ok(earlier);
        }
        let agent = self.active_agent(&key.agent).await?;
        let (mut bounds, changes) =
            errand.map(|errand| (errand.bounds, Some(errand.changes))).unwrap_or_default();
        let (shelf, redactor) = (self.shelf(&agent), agent.secrets.redactor());
        let (text, author) = (redactor.text(text), author.map(|author| redactor.text(author)));
        // A sub-agent's task is a model's words, and runs only what the sub-agent could run itself.
        let skill = shelf.skill_called(&text).await?.filter(|(skill, _)| {
            bounds.parent.is_none() || (!skill.user_only && bounds.refusal("skill").is_none())
        });
        let wished = skill.as_ref().and_then(|(skill, _)| skill.model.as_deref());
        let model = match self.model_named(&agent, wished).await? {
            Some(model) => model,
            None => self.choose_model(&agent, model)?,
        };
        if let ToolChoice::Tool(name) = &tool_choice {
            self.find_tool(&agent, name).map_err(|why| Error::Invalid(format!("tool_choice: {why}")))?;
        }

        // Checked again under the lock. Here it keeps a refused message from leaving files, or using up the rate.
        if !attachments.is_empty() || agent.settings.messages_per_minute.is_some() {
            check_room(&self.store.unfinished_turns(key).await?)?;
        }
        if bounds.parent.is_none() {
            self.message_rates.count(&agent.id, "messages_per_minute", agent.settings.messages_per_minute)?;
        }
        let mut told = Vec::from_iter((!preface.is_empty()).then(|| redactor.text(preface)));
        let has_tool = self.tools.find("structured_output", &agent.settings).is_ok();
        told.extend(output_schema.as_ref().map(|schema| prompt::for_output(schema, has_tool)));
        told.push(match skill {
            Some((skill, arguments)) => {
                bounds =
                    bounds.with(skill.tools.clone().map(|tools| Limit::of_skill(skill.name.as_str(), tools)));
                shelf.instructions(&skill, arguments).await?
            }
            None => text.clone(),
        });
        let files = attachment::save(&*self.sandboxes, &agent, &turn.id, attachments).await?;
        let attachments = files.iter().map(SavedFile::from).collect();
        let message =
            prompt::user_message(&told.join("\n\n"), author.as_deref(), files, now(), &agent.settings);
        // A job is named as the author, but it is its maker who answers for it.
        let sender = sender.or_else(|| author.clone().filter(|_| changes.is_none()));
        let event = EventKind::UserMessage { text, author, attachments };
        let feed = self.feeds.get(key);
        let input = TurnInput {
            message,
            model,
            tool_choice,
            sender,
            instructions,
            origin,
            bounds,
            reply_to,
            output_schema,
        };
        self.outlive_caller(|bridge| async move { bridge.enqueue(feed, turn, input, event, changes).await })
            .await
    }

    pub async fn turn(&self, key: &ConversationKey, id: &TurnId) -> Result<Turn, Error> {
        self.store.turn(key, id).await?.ok_or_else(|| Error::NoSuchTurn(id.to_string()))
    }

    /// Oldest first.
    pub async fn unfinished_turns(&self, key: &ConversationKey) -> Result<Vec<Turn>, Error> {
        Ok(self.store.unfinished_turns(key).await?)
    }

    /// The turn, once it has finished or waits for a person.
    pub async fn wait(&self, key: &ConversationKey, id: &TurnId) -> Result<Turn, Error> {
        let mut follower = self.feeds.get(key).follow(self.store.clone());
        loop {
            let turn = self.turn(key, id).await?;
            if matches!(turn.status, TurnStatus::Finished | TurnStatus::Waiting) {
                return Ok(turn);
            }
            follower.changed().await;
        }
    }

    /// Stops one turn, with its processes. One that has finished stays as it is.
    pub async fn cancel_turn(&self, key: &ConversationKey, id: &TurnId) -> Result<Turn, Error> {
        let (feed, wanted) = (self.feeds.get(key), id.clone());
        self.outlive_caller(|bridge| async move { bridge.cancel_where(&feed, |id| *id == wanted).await })
            .await?;
        self.turn(key, id).await
    }

    /// Stops a conversation's running and queued turns and its direct calls. Returns those turns.
    pub async fn cancel_conversation(&self, key: &ConversationKey) -> Result<Vec<Turn>, Error> {
        self.conversation(key).await?;
        let feed = self.feeds.get(key);
        self.outlive_caller(|bridge| async move { bridge.cancel_all(&feed).await }).await
    }

    pub(crate) async fn cancel_all(&self, feed: &Arc<Feed>) -> Result<Vec<Turn>, Error> {
        std::mem::take(&mut feed.work.lock().await.direct_calls).cancel();
        self.cancel_where(feed, |_| true).await
    }

    pub(crate) fn ensure_worker(&self, feed: &Arc<Feed>, work: &mut Work) {
        if !std::mem::replace(&mut work.has_worker, true) {
            self.tasks.spawn(self.clone().work_through(feed.clone()));
        }
    }

    /// The turn that the message whose seed gives this id started or answered, and the message's event.
    pub async fn turn_of_message(&self, id: &TurnId) -> Result<Option<(TurnId, Seq)>, Error> {
        Ok(self.store.turn_of_message(id).await?)
    }

    /// What became of the message whose seed gives this id, if it was accepted.
    pub(crate) async fn accepted_before(
        &self,
        key: &ConversationKey,
        id: &TurnId,
    ) -> Result<Option<Accepted>, Error> {
        let Some((id, seq)) = self.store.turn_of_message(id).await? else { return Ok(None) };
        let follower = self.feeds.get(key).follow(self.store.clone());
        let newest = self.conversation(key).await?.last_seq;
        Ok(Some(Accepted { turn: self.turn(key, &id).await?, seq, newest, follower }))
    }

    async fn enqueue(
        &self,
        feed: Arc<Feed>,
        turn: Turn,
        input: TurnInput,
        event: EventKind,
        of_errand: Option<Vec<Change>>,
    ) -> Result<Accepted, Error> {
        let mut work = feed.work.lock().await;
        let unfinished = self.store.unfinished_turns(&feed.key).await?;
        let follower = feed.clone().follow(self.store.clone());
        if let Some(record) = self
            .awaited_by(unfinished.first())
            .await?
            .filter(|record| record.sender == input.sender && of_errand.is_none())
        {
            let closure = Closure::by_message(record, turn.id, event, input.message);
            let (newest, resumed) = self.close_in(&feed, &mut work, closure).await?;
            return Ok(Accepted {
                turn: resumed.ok_or(StoreError::Gone)?,
                seq: newest - 1,
                newest,
                follower,
            });
        }
        check_room(&unfinished)?;
        // This line joins the turn's id to the request's.
        tracing::info!(turn = %turn.id, "turn queued");
        let entry = turn.entry(event, None);
        let folder = input.origin.as_ref().and_then(|origin| origin.working_directory.clone());
        let parent = input.bounds.parent.as_ref().and_then(|parent| parent.conversation.clone());
        let mut changes = vec![Change::OpenConversation, Change::QueueTurn(turn.clone(), input.into())];
        changes.extend(folder.map(Change::SetWorkingDirectory));
        changes.extend(parent.map(Change::SetParent).into_iter().chain(of_errand.unwrap_or_default()));
        let seq = feed.commit(&*self.store, vec![entry], changes).await?;
        self.ensure_worker(&feed, &mut work);
        Ok(Accepted { turn, seq, newest: seq, follower })
    }

    async fn cancel_where(
        &self,
        feed: &Arc<Feed>,
        chosen: impl Fn(&TurnId) -> bool,
    ) -> Result<Vec<Turn>, Error> {
        let mut work = feed.work.lock().await;
        let mut turns = self.store.unfinished_turns(&feed.key).await?;
        turns.retain(|turn| chosen(&turn.id));
        for turn in &turns {
            let token = work.current.as_ref().filter(|(id, _)| *id == turn.id).map(|(_, token)| token);
            if token.is_none() && turn.status == TurnStatus::Queued {
                self.end_from_outside(
                    feed,
                    turn.clone().finish(StopReason::Cancelled, turn::CANCELLED.to_owned()),
                )
                .await?;
                turn::meters::turn_finished(StopReason::Cancelled, None);
            } else if let Some(record) = self.awaited_by(Some(turn)).await? {
                self.close_in(feed, &mut work, Closure::by_cancel(record, turn.id.clone())).await?;
            } else if turn.status == TurnStatus::Waiting {
                // A sub-agent, whose parent holds the approval.
                let changes = vec![Change::CancelTurn(turn.id.clone())];
                self.rouse(feed, &mut work, Some(turn.clone()), Vec::new(), changes).await?;
            } else {
                // Stored first, so that a bridge that takes over goes on cancelling.
                feed.commit(&*self.store, Vec::new(), vec![Change::CancelTurn(turn.id.clone())]).await?;
                token.inspect(|token| token.cancel());
            }
        }
        drop(work);
        for turn in &mut turns {
            if let Ok(finished) = tokio::time::timeout(CANCEL_PATIENCE, self.wait(&feed.key, &turn.id)).await
            {
                *turn = finished?;
            }
        }
        Ok(turns)
    }

    /// Ends a turn that is not running.
    async fn end_from_outside(
        &self,
        feed: &Feed,
        (entry, change): (Entry, Change),
    ) -> Result<(), StoreError> {
        let is_subagent =
            self.store.conversation(&feed.key).await?.is_some_and(|known| known.parent.is_some());
        let agent = self.agent(&feed.key.agent).await.ok().filter(|_| !is_subagent);
        let (entries, conversation) = (vec![entry], Some(&feed.key.conversation));
        let deliveries = agent.map(|agent| agent.deliveries(conversation, &entries)).unwrap_or_default();
        feed.commit(&*self.store, entries, [change].into_iter().chain(deliveries).collect()).await.map(drop)
    }

    /// Runs a conversation's turns until none is left. Each is taken from the store, so trying one again after a
    /// failure of the store is the same as taking it over after a crash.
    async fn work_through(self, feed: Arc<Feed>) {
        loop {
            match self.run_next(&feed).await {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    tracing::error!(conversation = %feed.key, %error, "cannot go on with a turn");
                    if let StoreError::Superseded = error {
                        return;
                    }
                    tokio::time::sleep(STORE_RETRY).await;
                }
            }
        }
    }

    /// Returns whether there was a turn to run.
    async fn run_next(&self, feed: &Arc<Feed>) -> Result<bool, StoreError> {
        let cancel = CancellationToken::new();
        let turn = {
            let mut work = feed.work.lock().await;
            let first = self.store.unfinished_turns(&feed.key).await?.into_iter().next();
            // Whatever ends the wait starts a worker again.
            let next = first.filter(|turn| turn.status != TurnStatus::Waiting);
            work.current = next.as_ref().map(|turn| (turn.id.clone(), cancel.clone()));
            work.has_worker = next.is_some();
            let Some(turn) = next else { return Ok(false) };
            turn
        };
        let id = turn.id.clone();
        let span = tracing::info_span!("turn", conversation = %feed.key, turn = %id);
        let running = turn::run(self.clone(), feed.clone(), turn, cancel).instrument(span);
        match self.outlive_caller(|_| running).await {
            Ok(()) => {}
            Err(Error::Store(
                error @ (StoreError::Full | StoreError::Unavailable(_) | StoreError::Superseded),
            )) => {
                return Err(error);
            }
            Err(error) => {
                // Unless it was deleted, and that was the error.
                if let Some(turn) = self.store.turn(&feed.key, &id).await? {
                    tracing::error!(conversation = %feed.key, turn = %id, %error, "giving up on a turn");
                    self.end_from_outside(feed, turn.fail("internal", error.to_string())).await?;
                    turn::meters::turn_finished(StopReason::Error, None);
                }
            }
        }
        Ok(true)
    }
}

fn check_room(unfinished: &[Turn]) -> Result<(), Error> {
    if unfinished.len() < MAX_UNFINISHED_TURNS { Ok(()) } else { Err(Error::QueueFull(MAX_UNFINISHED_TURNS)) }
}

fn check_sizes(message: &NewMessage) -> Result<(), String> {
    if message.text.trim().is_empty() && message.attachments.is_empty() {
        Err("text: a message needs text or an attachment".to_owned())
    } else if message.text.len() > MAX_TEXT_BYTES {
        Err(format!("text: it is over {MAX_TEXT_BYTES} bytes, so send it as an attachment"))
    } else if message.author.as_ref().is_some_and(|author| author.len() > MAX_AUTHOR_BYTES) {
        Err(format!("author: use at most {MAX_AUTHOR_BYTES} bytes"))
    } else if message.attachments.len() > MAX_ATTACHMENTS {
        Err(format!("attachments: send at most {MAX_ATTACHMENTS}, or pack them in an archive"))
    } else {
        Ok(())
    }
}
