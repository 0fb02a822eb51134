//! Ending an approval or a question: by an answer, a message, a cancel or the clock. Its turn then goes on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Approval, Closing, Decision, Outcome, PendingId, PendingRecord, Request, rules};
use crate::agent::AgentId;
use crate::audit::AuditKind;
use crate::conversation::{Conversation, ConversationKey};
use crate::event::{Entry, EventKind, Memo, Seq, now};
use crate::feed::Feed;
use crate::message::UserMessage;
use crate::permissions::Cause;
use crate::plan::Plan;
use crate::queue::Work;
use crate::store::{Change, Commit, StoreError};
use crate::tools::arguments::is_within;
use crate::turn::{Turn, TurnId, TurnStatus};
use crate::{Bridge, Error};

/// As long as a result can be by default.
const MAX_ANSWER_BYTES: usize = 20_000;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Decision(Decision),
    Text(String),
}

#[derive(Serialize, Deserialize)]
pub struct Answerer {
    /// For the record.
    pub name: String,
    pub is_admin: bool,
}

/// All that is committed when something pending ends.
pub(crate) struct Closure {
    record: PendingRecord,
    closing: Closing,
    /// The message that ended it, with the id that its own turn would have had.
    message: Option<(TurnId, EventKind, UserMessage)>,
    changes: Vec<Change>,
}

impl Closure {
    fn new(record: PendingRecord, outcome: Outcome) -> Self {
        Self { closing: record.pending.closing(outcome), record, message: None, changes: Vec::new() }
    }

    /// In one commit, so that no crash leaves a cancelled turn waiting.
    pub fn by_cancel(record: PendingRecord, turn: TurnId) -> Self {
        Self { changes: vec![Change::CancelTurn(turn)], ..Self::new(record, Outcome::Cancelled) }
    }

    /// A message answers a question, and denies an approval.
    pub fn by_message(record: PendingRecord, id: TurnId, event: EventKind, message: UserMessage) -> Self {
        let is_question = matches!(record.pending.request, Request::Question(_));
        let mut closure = Self::new(record, if is_question { Outcome::Answered } else { Outcome::Denied });
        closure.closing.decision = (!is_question).then_some(Decision::Deny);
        if let EventKind::UserMessage { text, author, .. } = &event {
            (closure.closing.answer, closure.closing.by) = (Some(text.clone()), author.clone());
        }
        Self { message: Some((id, event, message)), ..closure }
    }

    fn into_commit(self) -> (Vec<Entry>, Vec<Change>) {
        let Self { record: PendingRecord { agent, turn, pending, .. }, closing, message, mut changes } = self;
        let entry = |kind, memo| Entry { turn: turn.clone(), kind, memo };
        let (id, said, memo) = match message {
            Some((id, event, message)) => {
                (Some(id), Some(entry(event, None)), Some(Memo::Interjection(message)))
            }
            None => (None, None, None),
        };
        changes.push(Change::ClosePending { closing: closing.clone(), message: id });
        if let Request::Approval(Approval { cause, .. }) = pending.request {
            changes.extend((cause == Cause::Plan).then(|| Change::SetPlan(Plan::after(closing.outcome))));
            let kind = AuditKind::Approval { summary: pending.summary, closing: closing.clone() };
            changes.push(Change::Audit(agent, kind));
        }
        (said.into_iter().chain([entry(EventKind::PendingClosed(closing), memo)]).collect(), changes)
    }
}

impl Bridge {
    pub async fn answer(
        &self,
        agent: &AgentId,
        id: &PendingId,
        answer: Answer,
        by: Answerer,
    ) -> Result<Closing, Error> {
        let (agent, id) = (agent.clone(), id.clone());
        self.outlive_caller(|bridge| async move {
            let _one_change_of_rules_at_a_time = bridge.configuring.take(&agent, 1).await;
            let agent = bridge.agent(&agent).await?;
            agent.check_active()?;
            let record = bridge.store.pending(&id).await?.filter(|record| record.agent == agent.id);
            let record = record.ok_or_else(|| Error::NoSuchPending(id.to_string()))?;
            if record.closing.is_some() || record.pending.expires_at <= now() {
                return Err(Error::NoLongerPending);
            }
            let mut closure = Closure::new(record, Outcome::Answered);
            match (&closure.record.pending.request, answer) {
                (Request::Approval(approval), Answer::Decision(decision)) => {
                    approval.check(decision, by.is_admin)?;
                    let tool = &closure.record.pending.tool;
                    closure.changes.extend(rules::remember(&agent, tool, approval, decision, by.is_admin)?);
                    let is_allowed = matches!(decision, Decision::Allow | Decision::Always);
                    closure.closing.outcome = if is_allowed { Outcome::Allowed } else { Outcome::Denied };
                    closure.closing.decision = Some(decision);
                }
                (Request::Question(_), Answer::Text(text)) if is_within(&text, MAX_ANSWER_BYTES) => {
                    closure.closing.answer = Some(agent.secrets.redactor().text(text));
                }
                (Request::Question(_), _) => {
                    return Err(Error::Invalid(format!(
                        "this is a question: send an `answer` of 1 to {MAX_ANSWER_BYTES} bytes"
                    )));
                }
                (Request::Approval(_), Answer::Text(_)) => {
                    return Err(Error::Invalid("this is an approval: send a `decision`".to_owned()));
                }
            }
            closure.closing.by = Some(by.name);
            let closing = closure.closing.clone();
            if bridge.close(closure).await? { Ok(closing) } else { Err(Error::NoLongerPending) }
        })
        .await
    }

    /// While this is on, calls that only the preset asks about run unasked, the one that waits now included.
    pub async fn set_auto_approve(&self, key: &ConversationKey, is_on: bool) -> Result<Conversation, Error> {
        self.active_agent(&key.agent).await?;
        let feed = self.feeds.get(key);
        self.outlive_caller(|bridge| async move {
            let mut work = feed.work.lock().await;
            let was_on = bridge.store.conversation(&feed.key).await?.is_some_and(|known| known.auto_approve);
            let text = if is_on { "Auto-approve is on." } else { "Auto-approve is off." };
            let notice =
                (is_on != was_on).then(|| Entry { turn: None, kind: EventKind::notice(text), memo: None });
            let changes = vec![Change::OpenConversation, Change::SetAutoApprove(is_on)];
            feed.commit(&*bridge.store, notice.into_iter().collect(), changes).await?;
            let first = bridge.store.unfinished_turns(&feed.key).await?.into_iter().next();
            if let Some(record) = bridge.awaited_by(first.as_ref()).await?
                && is_on
                && matches!(record.pending.request, Request::Approval(Approval { cause: Cause::Preset, .. }))
            {
                let mut closure = Closure::new(record, Outcome::Allowed);
                closure.closing.by = Some("auto-approve".to_owned());
                bridge.close_in(&feed, &mut work, closure).await?;
            }
            bridge.conversation(&feed.key).await
        })
        .await
    }

    pub(crate) async fn expire_pending(&self) -> Result<(), StoreError> {
        for record in self.store.overdue_pending(now()).await? {
            if let Some(_hold) = self.hold_unless_elsewhere(&record.agent).await? {
                self.close(Closure::new(record, Outcome::Expired)).await?;
            }
        }
        Ok(())
    }

    /// What the turn waits for, if anything.
    pub(crate) async fn awaited_by(&self, turn: Option<&Turn>) -> Result<Option<PendingRecord>, StoreError> {
        let Some((turn, pending)) = turn.and_then(|turn| Some((turn, turn.pending.first()?))) else {
            return Ok(None);
        };
        // A sub-agent's is its parent's to have answered.
        Ok(self.store.pending(&pending.id).await?.filter(|record| record.turn.as_ref() == Some(&turn.id)))
    }

    /// Ends an approval that is no longer wanted, if it is open.
    pub(crate) async fn withdraw(&self, id: &PendingId) -> Result<(), StoreError> {
        let Some(record) = self.store.pending(id).await? else { return Ok(()) };
        self.close(Closure::new(record, Outcome::Cancelled)).await.map(drop)
    }

    /// Gives a sub-agent the answer that its parent got for it.
    pub(crate) async fn hand_down(
        &self,
        key: &ConversationKey,
        id: &TurnId,
        closing: Closing,
    ) -> Result<(), StoreError> {
        let feed = self.feeds.get(key);
        let mut work = feed.work.lock().await;
        let waiting = self
            .store
            .turn(key, id)
            .await?
            .filter(|turn| turn.pending.iter().any(|open| open.id == closing.id));
        let Some(waiting) = waiting else { return Ok(()) };
        let closed = waiting.entry(EventKind::PendingClosed(closing), None);
        self.rouse(&feed, &mut work, Some(waiting), vec![closed], Vec::new()).await.map(drop)
    }

    /// Returns the `seq` of `pending.closed`, and the turn as it now is.
    pub(crate) async fn close_in(
        &self,
        feed: &Arc<Feed>,
        work: &mut Work,
        closure: Closure,
    ) -> Result<(Seq, Option<Turn>), StoreError> {
        let waiting = match &closure.record.turn {
            Some(id) => {
                self.store.turn(&feed.key, id).await?.filter(|turn| turn.status == TurnStatus::Waiting)
            }
            None => None,
        };
        let (entries, changes) = closure.into_commit();
        self.rouse(feed, work, waiting, entries, changes).await
    }

    /// Commits these, and with them sets a waiting turn going again.
    pub(crate) async fn rouse(
        &self,
        feed: &Arc<Feed>,
        work: &mut Work,
        waiting: Option<Turn>,
        entries: Vec<Entry>,
        mut changes: Vec<Change>,
    ) -> Result<(Seq, Option<Turn>), StoreError> {
        let running =
            |turn| Turn { status: TurnStatus::Running, pending: Vec::new(), text: String::new(), ..turn };
        let resumed = waiting.map(running);
        changes.extend(resumed.clone().map(Change::UpdateTurn));
        let seq = feed.commit(&*self.store, entries, changes).await?;
        if resumed.is_some() {
            self.ensure_worker(feed, work);
        }
        Ok((seq, resumed))
    }

    /// Returns false if something else ended it first.
    async fn close(&self, closure: Closure) -> Result<bool, StoreError> {
        let closed = match closure.record.key() {
            Some(key) => {
                let feed = self.feeds.get(&key);
                self.close_in(&feed, &mut *feed.work.lock().await, closure).await.map(drop)
            }
            None => self.store.commit(Commit::outside_log(closure.into_commit().1)).await.map(drop),
        };
        match closed {
            Err(StoreError::Gone) => Ok(false),
            closed => closed.map(|()| true),
        }
    }
}

impl Approval {
    /// Whether this can be answered so.
    pub fn check(&self, decision: Decision, is_admin: bool) -> Result<(), Error> {
        let forbidden = |why: &str| Err(Error::Forbidden(why.to_owned()));
        let no_pattern = || {
            Err(Error::Invalid(
                "this call is too long to remember, or holds a secret or a hidden character: allow or deny it once".to_owned(),
            ))
        };
        match decision {
            Decision::Always | Decision::Never if self.cause == Cause::Plan => {
                Err(Error::Invalid("a plan is allowed or denied once".to_owned()))
            }
            Decision::Allow | Decision::Always if self.cause == Cause::AdminRule && !is_admin => {
                forbidden("an operator's rule or credentials let only an admin allow this call")
            }
            Decision::Always if self.cause != Cause::Preset && !is_admin => {
                forbidden("an operator's rule asks about this call each time: allow it once")
            }
            Decision::Always if self.always.is_empty() => no_pattern(),
            Decision::Never if self.never.is_empty() => no_pattern(),
            _ => Ok(()),
        }
    }
}
