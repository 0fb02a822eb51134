//! The loop: ask the model, run its calls, and repeat until it answers.
//!
//! Each step is decided from the history and committed before the next, so the same code starts a turn and takes
//! one up after a crash.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::repeats::Repetition;
use super::{CANCELLED, StopReason, Turn, TurnInput, TurnStatus, meters};
use crate::agent::Agent;
use crate::dispatch::{Answered, Dispatch};
use crate::event::{Entry, EventKind, Memo};
use crate::feed::Feed;
use crate::history::History;
use crate::message::Content;
use crate::model::{Ending, ModelError, ModelErrorKind, Prompt, Reply, ToolChoice};
use crate::pending::{Pending, PendingRecord};
use crate::sandbox::Lease;
use crate::store::{Change, StoreError};
use crate::tools::Reach;
use crate::usage::Charge;
use crate::{Bridge, Error, prompt};

/// How many replies may run out of tokens in mid-call before the turn is ended.
const MAX_CUT_OFF_REPLIES: u32 = 3;

pub async fn run(
    bridge: Bridge,
    feed: Arc<Feed>,
    turn: Turn,
    cancel: CancellationToken,
) -> Result<(), Error> {
    let order = bridge.store.turn_order(&turn.id).await?.ok_or(StoreError::Gone)?;
    let limit = bridge.agent(&feed.key.agent).await?.settings.parallel_turns.get();
    if order.is_cancelled {
        cancel.cancel();
    }
    // A sub-agent runs in its parent's place, or parents could fill every slot and wait for ever.
    let _slot = match order.input.bounds.parent_turn() {
        Some(_) => None,
        None => cancel.run_until_cancelled(bridge.turn_slots.take(&feed.key.agent, limit)).await,
    };
    let agent = bridge.agent(&feed.key.agent).await?;
    if agent.settings.suspended {
        cancel.cancel();
    }
    let lease = Mutex::new(Some(bridge.sandboxes.lease(&agent)));
    let history = History::load(&*bridge.store, &feed.key).await?;
    let (input, start) = (order.input, Instant::now());
    Rounds { bridge, feed, agent, turn, input, history, cancel, unstored_charge: None, lease, start }
        .run()
        .await
}

pub(super) struct Rounds {
    pub bridge: Bridge,
    pub feed: Arc<Feed>,
    pub agent: Agent,
    pub turn: Turn,
    pub input: TurnInput,
    pub history: History,
    pub cancel: CancellationToken,
    pub unstored_charge: Option<Charge>,
    /// Given up while the turn only waits.
    lease: Mutex<Option<Lease>>,
    start: Instant,
}

/// Whether the turn has ended, or waits for a person.
pub(super) type Flow = Result<ControlFlow<()>, Error>;

impl Rounds {
    async fn run(mut self) -> Result<(), Error> {
        if self.turn.status == TurnStatus::Queued {
            self.open().await?;
        }
        loop {
            if self.answer_calls().await?.is_break() {
                return Ok(());
            }
            self.steer().await?;
            if self.history.needs_checkpoint() {
                let checkpoint = self.history.checkpoint()?;
                self.commit(Vec::new(), vec![checkpoint]).await?;
            }
            if self.step().await?.is_break() {
                return Ok(());
            }
            self.agent = self.bridge.agent(&self.agent.id).await?;
        }
    }

    /// Makes at most one request: for the next reply, or for a summary that makes room for it.
    async fn step(&mut self) -> Flow {
        if self.cancel.is_cancelled() {
            return self.stop_as_cancelled().await;
        }
        if self.window().is_some_and(|window| !self.history.can_ever_fit(window)) {
            return self.refuse_message().await;
        }
        if let Some(why) = self.bridge.spent_budget(&self.agent, self.payer()).await? {
            return self.stop(StopReason::Budget, why).await;
        }
        let room = self.history.room(self.window());
        if !self.history.fits(room) {
            return self.make_room(room).await;
        }
        match self.ask_for_reply().await {
            Some(Ok(reply)) => self.take(reply).await,
            Some(Err(error)) => self.recover(error).await,
            None => self.stop_as_cancelled().await,
        }
    }

    async fn open(&mut self) -> Result<(), Error> {
        self.turn.status = TurnStatus::Running;
        let (prompt, index) = self.new_prompt().await?.unzip();
        let conversation = self.bridge.conversation(&self.feed.key).await?;
        let started = EventKind::TurnStarted {
            model: self.input.model.clone(),
            auto_approve: conversation.auto_approve,
        };
        let earlier = self.input.origin.take().unwrap_or_default().messages;
        let opening = Memo::Opening { earlier, message: self.input.message.clone(), prompt, index };
        // The user has spoken since they denied it.
        let is_over = conversation.plan.is_some_and(|plan| plan.text.is_none());
        self.record_all(
            vec![self.turn.entry(started, Some(opening))],
            Vec::from_iter(is_over.then_some(Change::SetPlan(None))),
        )
        .await
    }

    /// The prompt and its index of the shelf, unless the last will do. A change on the shelf alone is no reason to spoil
    /// the provider's cache, since the model knows what it has saved itself.
    async fn new_prompt(&self) -> Result<Option<(Prompt, String)>, Error> {
        let Self { bridge, agent, input, history, .. } = self;
        let looking = bridge.toolbox(agent, Reach::Listed { earlier: &history.prompt.tools });
        let tools = tokio::select! {
            biased;
            tools = looking => tools,
            () = self.cancel.cancelled() => bridge.toolbox_at_hand(agent.into()),
        };
        let with = |index| {
            prompt::prompt(
                &agent.settings,
                &input.instructions,
                &input.bounds,
                index,
                &tools,
                self.window(),
                bridge.sandboxes.keeps_packages(),
            )
        };
        if history.index.as_deref().is_some_and(|index| with(index) == history.prompt) {
            return Ok(None);
        }
        let shelf = bridge.shelf(agent);
        let has = |tool| {
            agent.settings.tools.matches(tool)
                && (input.bounds.parent.is_none() || input.bounds.refusal(tool).is_none())
        };
        let index = prompt::index(
            &if has("memory") { shelf.memories(None).await? } else { Vec::new() },
            &if has("skill") { shelf.skills().await? } else { Vec::new() },
            &if has("subagent") { shelf.profiles().await? } else { Vec::new() },
        );
        Ok(Some((with(&index), index.clone())))
    }

    /// Gives each call of the last reply its one result, also after a cancel, unless one must wait for a person.
    async fn answer_calls(&mut self) -> Flow {
        loop {
            let Self { bridge, feed, agent, turn, cancel, history, input, lease, .. } = self;
            let bounds = input.bounds.clone().with(history.turn.limits.clone());
            let skill_model = history.turn.model.clone();
            let dispatch = Dispatch::in_turn(bridge, agent, feed, &turn.id, cancel).within(
                &bounds,
                skill_model.as_ref(),
                lease,
            );
            let (answered, held) = dispatch.run(dispatch.prepare(history.open_calls())).await?;
            for Answered { call, result, sent, usage } in answered {
                turn.usage += usage;
                history.answer(&call.id, &call.tool, result);
                history.turn.files.extend(sent);
            }
            let pending = match held {
                Some((ready, hold)) => {
                    let pending = dispatch.describe(&ready, hold).await?;
                    // A sub-agent's names a call of its own.
                    Some(Pending { call: pending.call.or(Some(ready.call.id)), ..pending })
                }
                None => None,
            };
            lease.lock().get_or_insert_with(|| bridge.sandboxes.lease(agent));
            (turn.files, turn.output) = (history.turn.files.clone(), history.turn.output.clone());
            if let Some(model) = &history.turn.model {
                input.model = model.clone();
            }
            let Some(pending) = pending else { return Ok(ControlFlow::Continue(())) };
            if self.wait_for(None, pending).await? {
                return Ok(ControlFlow::Break(()));
            }
            // The log knows which sub-agents have begun, and so must be stopped.
            self.history = History::load(&*self.bridge.store, &self.feed.key).await?;
        }
    }

    /// Leaves the turn in the store, from where the answer takes it up. Returns false if it was cancelled first.
    pub(super) async fn wait_for(
        &mut self,
        reply: Option<Entry>,
        pending: Pending,
    ) -> Result<bool, StoreError> {
        let feed = self.feed.clone();
        let _no_cancel_meanwhile = feed.work.lock().await;
        if self.cancel.is_cancelled() {
            return Ok(false);
        }
        let opened = self.turn.entry(EventKind::PendingOpened(pending.clone().into()), None);
        let waiting =
            Turn { status: TurnStatus::Waiting, pending: vec![pending.clone()], ..self.turn.clone() };
        let record = PendingRecord {
            agent: self.agent.id.clone(),
            conversation: Some(feed.key.conversation.clone()),
            turn: Some(self.turn.id.clone()),
            sender: self.input.sender.clone(),
            pending,
            closing: None,
        };
        let mut changes = vec![Change::UpdateTurn(waiting)];
        changes.extend(self.unstored_charge.take().map(Change::Charge));
        if self.input.bounds.parent_turn().is_none() {
            changes.push(Change::OpenPending { record: record.into(), fingerprint: None });
        }
        changes.extend(self.deliveries(std::slice::from_ref(&opened)));
        feed.commit(&*self.bridge.store, reply.into_iter().chain([opened]).collect(), changes)
            .await
            .map(|_| true)
    }

    /// Warns a model that repeats itself, and bars its tools once the turn has reached a limit.
    async fn steer(&mut self) -> Result<(), Error> {
        let progress = &self.history.turn;
        if progress.last_reply.is_some() || self.cancel.is_cancelled() {
            return Ok(());
        }
        let (reason, text) = match progress.repeats.judge() {
            _ if self.turn.rounds >= self.agent.settings.max_rounds.get() => {
                (StopReason::MaxRounds, format!("The limit of {} rounds is reached.", self.turn.rounds))
            }
            _ if progress.cut_off_replies >= MAX_CUT_OFF_REPLIES => {
                (StopReason::MaxTokens, "The model's calls keep running out of output tokens.".to_owned())
            }
            Repetition::Stuck => (StopReason::Loop, "The model is stuck repeating its calls.".to_owned()),
            Repetition::Suspected if !progress.was_warned => {
                let text = "The model is repeating its calls, and was told so.".to_owned();
                let warning = Memo::RepeatWarning(prompt::REPEAT_WARNING.to_owned());
                return self.record(EventKind::notice(text), warning).await;
            }
            Repetition::Suspected | Repetition::None => return Ok(()),
        };
        let instruction = prompt::ANSWER_NOW.to_owned();
        self.record(EventKind::notice(text), Memo::LastReply { instruction, reason }).await
    }

    pub(super) fn tool_choice(&self) -> &ToolChoice {
        match (self.history.turn.last_reply, self.history.turn.replies) {
            (Some(_), _) => &ToolChoice::None,
            (None, 0) => &self.input.tool_choice,
            (None, _) => &ToolChoice::Auto,
        }
    }

    /// Stores a reply. One without calls ends the turn.
    async fn take(&mut self, Reply { mut message, ending, usage }: Reply) -> Flow {
        if ending == Ending::Refused || *self.tool_choice() == ToolChoice::None {
            message.blocks.retain(|block| !matches!(block.content, Content::Call(_)));
        }
        let text = self.agent.secrets.redactor().text(message.text());
        let calls: Vec<_> = message.calls().map(|call| call.id.clone()).collect();
        let has_calls = !calls.is_empty();
        let (event, memo) = (
            EventKind::AssistantMessage { text: text.clone(), calls, usage },
            Memo::Reply { message, ending },
        );
        if has_calls {
            self.turn.rounds += u32::from(ending == Ending::Complete);
            return self.record(event, memo).await.map(ControlFlow::Continue);
        }
        let reason = match ending {
            Ending::Refused => StopReason::Refusal,
            Ending::CutOff => self.history.turn.last_reply.unwrap_or(StopReason::MaxTokens),
            Ending::Complete => self.history.turn.last_reply.unwrap_or(StopReason::EndTurn),
        };
        let reply = (!text.is_empty()).then(|| self.turn.entry(event, Some(memo)));
        self.conclude(reply, text, reason).await
    }

    /// Mends the history if that is what the provider refused, and otherwise ends the turn.
    async fn recover(&mut self, error: ModelError) -> Flow {
        let (text, memo) = match error.kind {
            ModelErrorKind::ImageRejected if self.history.has_images() => (
                "The provider refused an image, so the model goes on without the images so far.",
                Memo::ForgetImages,
            ),
            ModelErrorKind::ReasoningRejected if self.history.has_reasoning() => (
                "The provider refused earlier reasoning, so the model goes on without it.",
                Memo::ForgetReasoning,
            ),
            ModelErrorKind::ContextOverflow => return self.recover_from_overflow(error).await,
            _ => return self.fail(error).await,
        };
        self.record(EventKind::notice(text), memo).await.map(ControlFlow::Continue)
    }

    pub(super) async fn record(&mut self, kind: EventKind, memo: Memo) -> Result<(), Error> {
        self.record_all(vec![self.turn.entry(kind, Some(memo))], Vec::new()).await
    }

    pub(super) async fn record_all(
        &mut self,
        entries: Vec<Entry>,
        mut changes: Vec<Change>,
    ) -> Result<(), Error> {
        changes.push(Change::UpdateTurn(self.turn.clone()));
        self.commit(entries.clone(), changes).await?;
        entries.into_iter().for_each(|entry| self.history.apply(entry));
        Ok(())
    }

    /// Ends the turn without an answer from the model.
    async fn stop(&mut self, reason: StopReason, why: String) -> Flow {
        self.end(None, self.turn.clone().finish(reason, why)).await
    }

    pub(super) async fn stop_as_cancelled(&mut self) -> Flow {
        // A plan that nobody has been asked about would bar writes, with no approval to answer.
        let plan = self.bridge.conversation(&self.feed.key).await?.plan;
        if plan.is_some_and(|plan| plan.text.is_some() && plan.pending.is_none()) {
            self.commit(Vec::new(), vec![Change::SetPlan(None)]).await?;
        }
        self.stop(StopReason::Cancelled, CANCELLED.to_owned()).await
    }

    pub(super) async fn fail(&mut self, error: ModelError) -> Flow {
        tracing::warn!(%error, "the provider failed");
        self.end(None, self.turn.clone().fail(error.kind.code(), error.message)).await
    }

    pub(super) async fn end(&mut self, last: Option<Entry>, (finished, change): (Entry, Change)) -> Flow {
        self.commit(last.into_iter().chain([finished.clone()]).collect(), vec![change]).await?;
        if let EventKind::TurnFinished(Turn { stop_reason: Some(reason), rounds, .. }) = finished.kind {
            tracing::info!(?reason, rounds, "turn finished");
            meters::turn_finished(reason, Some(self.start.elapsed()));
        }
        Ok(ControlFlow::Break(()))
    }

    /// A sub-agent's are its parent's business.
    fn deliveries(&self, entries: &[Entry]) -> Vec<Change> {
        match self.input.bounds.parent_turn() {
            Some(_) => Vec::new(),
            None => self.agent.deliveries(Some(&self.feed.key.conversation), entries),
        }
    }

    /// A reply is charged for in the commit that stores it, so the ledger neither misses nor repeats one.
    pub(super) async fn commit(
        &mut self,
        entries: Vec<Entry>,
        changes: Vec<Change>,
    ) -> Result<(), StoreError> {
        let changes = self
            .unstored_charge
            .take()
            .map(Change::Charge)
            .into_iter()
            .chain(changes)
            .chain(self.deliveries(&entries))
            .collect();
        self.feed.commit_once_there_is_room(&*self.bridge.store, entries, changes).await.map(drop)
    }
}
