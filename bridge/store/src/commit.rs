//! Writing a [`Commit`], in one transaction.

use gangway_core::audit::AuditKind;
use gangway_core::conversation::{ConversationId, ConversationKey};
use gangway_core::event::{Entry, Seq};
use gangway_core::store::{CallRecord, Change, Commit, StoreError};
use gangway_core::title::Title;
use gangway_core::turn::{TurnId, TurnStatus};
use gangway_protocol::HOME;
use gangway_protocol::frames::Epoch;
use serde_json::to_string as json;
use sqlx::{AnyConnection, Row, query};

use crate::queries::{Query, about};
use crate::shelves::about_item;
use crate::{Failure, SqlStore, accounts, mailbox};

type Result<T> = std::result::Result<T, Failure>;

impl SqlStore {
    pub(crate) async fn apply(&self, commit: Commit) -> Result<Seq> {
        let Commit { conversation, at, entries, changes } = commit;
        let at = at.as_millisecond();
        // A direct call waits for this, and one statement is much quicker than a transaction. If it touches no
        // row, the transaction finds out why.
        if let (None, [Change::StartCall(record)]) = (&conversation, changes.as_slice())
            && start_call(self.epoch, record, at)?.execute(&self.writer).await?.rows_affected() > 0
        {
            return Ok(0);
        }
        let mut transaction = self.begin().await?;
        let mut newest = 0;
        if let Some(key) = &conversation {
            if changes.iter().any(|change| matches!(change, Change::OpenConversation)) {
                open_conversation(key, at).execute(&mut *transaction).await?;
            }
            newest = append(&mut transaction, key, at, &entries).await?;
        }
        for change in &changes {
            for statement in statements(self.epoch, change, conversation.as_ref(), at, newest)? {
                if statement.execute(&mut *transaction).await?.rows_affected() == 0 {
                    return Err(Failure(StoreError::Gone));
                }
            }
        }
        transaction.commit().await?;
        Ok(newest.unsigned_abs())
    }
}

fn open_conversation(key: &ConversationKey, at: i64) -> Query<'static> {
    let sql = "INSERT INTO conversations (agent, id, last_seq, working_directory, created_at, updated_at) \
               VALUES ($1, $2, 0, $3, $4, $4) ON CONFLICT (agent, id) DO NOTHING";
    about(key, sql).bind(HOME).bind(at)
}

fn start_call(epoch: Epoch, record: &CallRecord, at: i64) -> Result<Query<'static>> {
    let kind = AuditKind::Call { call: record.call.clone(), is_error: None };
    let boot = record.boot.as_ref().filter(|_| record.call.turn.is_none());
    accounts::audit_entry(epoch, &record.agent, at, &kind, boot, record.keeps_result)
}

/// Returns the `seq` of the last entry.
async fn append(
    connection: &mut AnyConnection,
    key: &ConversationKey,
    at: i64,
    entries: &[Entry],
) -> Result<i64> {
    let count = entries.len() as i64;
    let title = entries.iter().find_map(|entry| Title::suggested_by(&entry.kind)).map(String::from);
    let sql = "UPDATE conversations SET last_seq = last_seq + $3, updated_at = $4, title = COALESCE(title, $5) \
               WHERE agent = $1 AND id = $2 RETURNING last_seq";
    let advance = about(key, sql).bind(count).bind(at).bind(title);
    let newest: i64 = advance.fetch_one(&mut *connection).await?.try_get(0)?;
    for (entry, seq) in entries.iter().zip(newest - count + 1..) {
        about(key, "INSERT INTO events (agent, conversation, seq, turn, at, body, memo) VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(seq)
            .bind(entry.turn.as_ref().map(TurnId::as_str))
            .bind(at)
            .bind(json(&entry.kind)?)
            .bind(entry.memo.as_ref().map(json).transpose()?)
            .execute(&mut *connection)
            .await?;
    }
    Ok(newest)
}

/// The statements that make a change. Each must touch a row, or else what it speaks of is gone.
fn statements(
    epoch: Epoch,
    change: &Change,
    key: Option<&ConversationKey>,
    at: i64,
    newest: i64,
) -> Result<Vec<Query<'static>>> {
    let key = || key.ok_or(Failure(StoreError::Gone));
    Ok(vec![match change {
        Change::OpenConversation => return Ok(Vec::new()),
        Change::QueueTurn(turn, input) => about(
            key()?,
            "INSERT INTO turns (agent, conversation, id, seq, body, input) VALUES ($1, $2, $3, $4, $5, $6)",
        )
        .bind(turn.id.as_str())
        .bind(newest)
        .bind(json(turn)?)
        .bind(json(input)?),
        Change::UpdateTurn(turn) => query(match turn.status {
            TurnStatus::Finished => {
                "UPDATE turns SET body = $2, input = NULL WHERE id = $1 AND input IS NOT NULL"
            }
            TurnStatus::Queued | TurnStatus::Running | TurnStatus::Waiting => {
                "UPDATE turns SET body = $2 WHERE id = $1 AND input IS NOT NULL"
            }
        })
        .bind(turn.id.as_str())
        .bind(json(turn)?),
        Change::CancelTurn(id) => {
            query("UPDATE turns SET cancelled_at = $2 WHERE id = $1").bind(id.as_str()).bind(at)
        }
        Change::StartCall(record) => start_call(epoch, record, at)?,
        Change::FinishCall { id, is_error, kept } => {
            query("UPDATE audit SET is_error = $2, boot = NULL, kept_result = $3 WHERE call = $1 AND is_error IS NULL")
                .bind(id.as_str())
                .bind(i64::from(*is_error))
                .bind(kept.as_ref().map(json).transpose()?)
        }
        Change::Charge(charge) => return accounts::charge(charge, at),
        Change::Audit(agent, kind) => accounts::audit_entry(epoch, agent, at, kind, None, false)?,
        Change::OpenPending { record, fingerprint } => query(
            "INSERT INTO pending (id, agent, conversation, turn, body, expires_at, fingerprint) \
             VALUES ($1, $2, $3, $4, $5, $6, $7)",
        )
        .bind(record.pending.id.as_str())
        .bind(record.agent.as_str())
        .bind(record.conversation.as_ref().map(ConversationId::as_str))
        .bind(record.turn.as_ref().map(TurnId::as_str))
        .bind(json(record)?)
        .bind(record.pending.expires_at.as_millisecond())
        .bind(fingerprint.as_deref()),
        Change::ClosePending { closing, message } => {
            query("UPDATE pending SET closing = $2, message = $3, message_seq = $4 WHERE id = $1 AND closing IS NULL")
                .bind(closing.id.as_str())
                .bind(json(closing)?)
                .bind(message.as_ref().map(TurnId::as_str))
                .bind(message.as_ref().map(|_| newest - 1))
        }
        Change::SpendPending(id) => {
            query("UPDATE pending SET fingerprint = NULL WHERE id = $1 AND fingerprint IS NOT NULL").bind(id.as_str())
        }
        Change::SetRemembered(agent, rules) => {
            query("UPDATE agents SET remembered = $2 WHERE id = $1").bind(agent.as_str()).bind(json(rules)?)
        }
        Change::SetAutoApprove(is_on) => {
            about(key()?, "UPDATE conversations SET auto_approve = $3 WHERE agent = $1 AND id = $2").bind(i64::from(*is_on))
        }
        Change::SetTitle(title) => {
            about(key()?, "UPDATE conversations SET title = $3 WHERE agent = $1 AND id = $2").bind(title.as_str())
        }
        Change::SetPlan(plan) => about(key()?, "UPDATE conversations SET plan = $3 WHERE agent = $1 AND id = $2").bind(plan.as_ref().map(json).transpose()?),
Change::SetParent(parent) => about(key()?, "UPDATE conversations SET parent = $3 WHERE agent = $1 AND id = $2").bind(parent.as_str()),
Change::PutItem { key, body, due_at } => about_item(
    key,
    "INSERT INTO items (agent, kind, name, body, due_at) VALUES ($1, $2, $3, $4, $5) \
             ON CONFLICT (agent, kind, name) DO UPDATE SET body = excluded.body, due_at = excluded.due_at",
).bind(body).bind(due_at.map(|at| at.as_millisecond())),
Change::DeleteItem(key) => about_item(key, "DELETE FROM items WHERE agent = $1 AND kind = $2 AND name = $3"),
Change::AddDelivery { agent, delivery, body } => query("INSERT INTO deliveries (id, agent, at, due_at, body, payload) VALUES ($1, $2, $3, $3, $4, $5)")
.bind(delivery.id.as_str()).bind(agent.as_str()).bind(delivery.at.as_millisecond()).bind(json(delivery)?).bind(body),
Change::UpdateDelivery(delivery) => query(match delivery.next_attempt {
    Some(_) => "UPDATE deliveries SET due_at = $2, body = $3 WHERE id = $1",
    None => "UPDATE deliveries SET due_at = $2, body = $3, payload = NULL WHERE id = $1",
}).bind(delivery.id.as_str()).bind(delivery.next_attempt.map(|at| at.as_millisecond())).bind(json(delivery)?),
Change::AddIncoming(incoming) => mailbox::add_incoming(incoming),
Change::SetCheckpoint(checkpoint) => about(
            key()?,
            "INSERT INTO checkpoints (agent, conversation, seq, body) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (agent, conversation) DO UPDATE SET seq = excluded.seq, body = excluded.body",
        )
        .bind(newest)
        .bind(&checkpoint.0),
        Change::SetWorkingDirectory(path) => {
            about(key()?, "UPDATE conversations SET working_directory = $3 WHERE agent = $1 AND id = $2")
                .bind(path)
        }
    }])
}
