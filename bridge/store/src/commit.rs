//! Writing a [`Commit`], in one transaction.

use gangway_core::audit::AuditKind;
use gangway_core::conversation::{ConversationId, ConversationKey};
use gangway_core::event::{Entry, Seq};
use gangway_core::pending::{Closing, PendingRecord};
use gangway_core::store::{CallRecord, Change, Commit, StoreError};
use gangway_core::title::Title;
use gangway_core::turn::{Turn, TurnId, TurnStatus};
use gangway_protocol::HOME;
use gangway_protocol::frames::Epoch;
use serde_json::to_string as json;

use crate::statement::{Need, Statement, about, of_agent, query};
use crate::{Failure, SqlStore, accounts, deliveries, mailbox, shelves};

type Result<T> = std::result::Result<T, Failure>;

impl SqlStore {
    pub(crate) async fn apply(&self, commit: Commit) -> Result<Seq> {
        let Commit { conversation, at, entries, changes } = commit;
        let at = at.as_millisecond();
        // A direct call waits for this, and one statement is much quicker than a transaction. If it touches no
        // row, the transaction finds out why.
        if let (None, None, [Change::StartCall(record)]) = (&self.sharing, &conversation, changes.as_slice())
            && start_call(self.epoch, record, at)?
                .query()
                .execute(&self.database.writers)
                .await?
                .rows_affected()
                > 0
        {
            return Ok(0);
        }
        let mut all = Vec::new();
        if let Some(key) = &conversation {
            let is_opened = changes.iter().any(|change| matches!(change, Change::OpenConversation));
            all.extend(is_opened.then(|| open_conversation(key, at)));
            all.extend(append(key, at, &entries)?);
        }
        for change in &changes {
            let needed = statements(self.epoch, change, conversation.as_ref(), at)?;
            all.extend(needed.into_iter().map(|statement| statement.needing(Need::Row)));
        }
        // So that a queue is held briefly, and always taken in the same order.
        all.sort_by_key(|statement| statement.queue);
        Ok(self.transact(&all).await?.number.unsigned_abs())
    }
}

fn open_conversation(key: &ConversationKey, at: i64) -> Statement {
    let sql = "INSERT INTO conversations (agent, id, last_seq, working_directory, created_at, updated_at) \
               VALUES ($1, $2, 0, $3, $4, $4) ON CONFLICT (agent, id) DO NOTHING";
    about(key, sql).bind(HOME).bind(at)
}

fn start_call(epoch: Epoch, record: &CallRecord, at: i64) -> Result<Statement> {
    let kind = AuditKind::Call { call: record.call.clone(), is_error: None };
    let boot = record.boot.as_ref().filter(|_| record.call.turn.is_none());
    accounts::audit_entry(epoch, &record.agent, at, &kind, boot, record.keeps_result)
}

/// The first of them returns the `seq` of the last entry, and leaves it as `last_seq` for all that follow.
fn append(key: &ConversationKey, at: i64, entries: &[Entry]) -> Result<Vec<Statement>> {
    let count = entries.len() as i64;
    let title = entries.iter().find_map(|entry| Title::suggested_by(&entry.kind)).map(String::from);
    let sql = "UPDATE conversations SET last_seq = last_seq + $3, updated_at = $4, title = COALESCE(title, $5) \
               WHERE agent = $1 AND id = $2 RETURNING last_seq";
    let mut all = vec![about(key, sql).bind(count).bind(at).bind(title).needing(Need::Number)];
    for (entry, from_end) in entries.iter().zip((0..count).rev()) {
        let sql = "INSERT INTO events (agent, conversation, seq, turn, at, body, memo) \
                   SELECT agent, id, last_seq - $3, $4, $5, $6, $7 FROM conversations WHERE agent = $1 AND id = $2";
        let insert = about(key, sql).bind(from_end).bind(entry.turn.as_ref().map(TurnId::as_str)).bind(at);
        all.push(insert.bind(json(&entry.kind)?).bind(entry.memo.as_ref().map(json).transpose()?));
    }
    Ok(all)
}

/// The statements that make a change. Each must touch a row, or else what it speaks of is gone.
fn statements(
    epoch: Epoch,
    change: &Change,
    key: Option<&ConversationKey>,
    at: i64,
) -> Result<Vec<Statement>> {
    let here = |sql| key.map(|key| about(key, sql)).ok_or(StoreError::Gone);
    Ok(vec![match change {
        Change::OpenConversation => return Ok(Vec::new()),
        Change::QueueTurn(turn, input) => {
            let sql = "INSERT INTO turns (agent, conversation, seq, id, body, input) \
                       SELECT agent, id, last_seq, $3, $4, $5 FROM conversations WHERE agent = $1 AND id = $2";
            here(sql)?.bind(turn.id.as_str()).bind(json(turn)?).bind(json(input)?)
        }
        Change::UpdateTurn(turn) => update_turn(turn)?,
        Change::CancelTurn(id) => {
            query("UPDATE turns SET cancelled_at = $2 WHERE id = $1").bind(id.as_str()).bind(at)
        }
        Change::StartCall(record) => start_call(epoch, record, at)?,
        Change::FinishCall { id, is_error, kept } => {
            let sql = "UPDATE audit SET is_error = $2, boot = NULL, kept_result = $3 \
                       WHERE call = $1 AND is_error IS NULL";
            query(sql).bind(id.as_str()).bind(i64::from(*is_error)).bind(kept.as_ref().map(json).transpose()?)
        }
        Change::Charge(charge) => return accounts::charge(charge, at),
        Change::Audit(agent, kind) => accounts::audit_entry(epoch, agent, at, kind, None, false)?,
        Change::OpenPending { record, fingerprint } => open_pending(record, fingerprint.as_deref())?,
        Change::ClosePending { closing, message } => close_pending(closing, message.as_ref())?,
        Change::SpendPending(id) => {
            let sql = "UPDATE pending SET fingerprint = NULL WHERE id = $1 AND fingerprint IS NOT NULL";
            query(sql).bind(id.as_str())
        }
        Change::SetRemembered(agent, rules) => {
            of_agent(agent, "UPDATE agents SET remembered = $2 WHERE id = $1").bind(json(rules)?)
        }
        Change::SetAutoApprove(is_on) => {
            let sql = "UPDATE conversations SET auto_approve = $3 WHERE agent = $1 AND id = $2";
            here(sql)?.bind(i64::from(*is_on))
        }
        Change::SetTitle(title) => {
            here("UPDATE conversations SET title = $3 WHERE agent = $1 AND id = $2")?.bind(title.as_str())
        }
        Change::SetPlan(plan) => {
            let plan = plan.as_ref().map(json).transpose()?;
            here("UPDATE conversations SET plan = $3 WHERE agent = $1 AND id = $2")?.bind(plan)
        }
        Change::SetParent(parent) => {
            here("UPDATE conversations SET parent = $3 WHERE agent = $1 AND id = $2")?.bind(parent.as_str())
        }
        Change::SetWorkingDirectory(path) => {
            here("UPDATE conversations SET working_directory = $3 WHERE agent = $1 AND id = $2")?.bind(path)
        }
        Change::PutItem { key, body, due_at } => shelves::put_item(key, body, *due_at),
        Change::DeleteItem(key) => shelves::delete_item(key),
        Change::AddDelivery { agent, delivery, body } => deliveries::add(agent, delivery, body)?,
        Change::UpdateDelivery(delivery) => deliveries::update(delivery)?,
        Change::AddIncoming(incoming) => mailbox::add_incoming(incoming),
        Change::SetCheckpoint(checkpoint) => {
            let sql = "INSERT INTO checkpoints (agent, conversation, seq, body) \
                       SELECT agent, id, last_seq, $3 FROM conversations WHERE agent = $1 AND id = $2 \
                       ON CONFLICT (agent, conversation) DO UPDATE SET seq = excluded.seq, body = excluded.body";
            here(sql)?.bind(&checkpoint.0)
        }
    }])
}

fn update_turn(turn: &Turn) -> Result<Statement> {
    let sql = match turn.status {
        TurnStatus::Finished => {
            "UPDATE turns SET body = $2, input = NULL WHERE id = $1 AND input IS NOT NULL"
        }
        TurnStatus::Queued | TurnStatus::Running | TurnStatus::Waiting => {
            "UPDATE turns SET body = $2 WHERE id = $1 AND input IS NOT NULL"
        }
    };
    Ok(query(sql).bind(turn.id.as_str()).bind(json(turn)?))
}

fn open_pending(record: &PendingRecord, fingerprint: Option<&str>) -> Result<Statement> {
    let sql = "INSERT INTO pending (agent, id, conversation, turn, body, expires_at, fingerprint) \
               VALUES ($1, $2, $3, $4, $5, $6, $7)";
    Ok(of_agent(&record.agent, sql)
        .bind(record.pending.id.as_str())
        .bind(record.conversation.as_ref().map(ConversationId::as_str))
        .bind(record.turn.as_ref().map(TurnId::as_str))
        .bind(json(record)?)
        .bind(record.pending.expires_at.as_millisecond())
        .bind(fingerprint))
}

fn close_pending(closing: &Closing, message: Option<&TurnId>) -> Result<Statement> {
    let sql = "UPDATE pending SET closing = $2, message = $3, message_seq = (SELECT last_seq - 1 FROM conversations \
               WHERE agent = pending.agent AND id = pending.conversation AND $3 IS NOT NULL) \
               WHERE id = $1 AND closing IS NULL";
    Ok(query(sql).bind(closing.id.as_str()).bind(json(closing)?).bind(message.map(TurnId::as_str)))
}
