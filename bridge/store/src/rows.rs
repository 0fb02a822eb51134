//! Reading rows into the bridge's types.

use gangway_core::audit::{AuditEntry, AuditKind};
use gangway_core::conversation::{Conversation, ConversationKey};
use gangway_core::event::{Entry, Event, Seq};
use gangway_core::idempotency::IdempotencyRecord;
use gangway_core::keys::Key;
use gangway_core::pending::PendingRecord;
use gangway_core::store::{AgentRecord, CallRecord, Checkpoint, KeptCall, StoreError, TurnOrder};
use gangway_core::usage::LedgerEntry;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::Failure;

type Result<T> = std::result::Result<T, Failure>;

pub fn agent(row: &AnyRow) -> Result<AgentRecord> {
    Ok(AgentRecord {
        id: id(row, "id")?,
        instance: id(row, "instance")?,
        sandbox: id(row, "sandbox")?,
        secrets: row.try_get("secrets")?,
        created_at: time(row, "created_at")?,
        overrides: json(row, "overrides")?,
        remembered: json::<Option<_>>(row, "remembered")?.unwrap_or_default(),
    })
}

pub fn conversation(row: &AnyRow) -> Result<Conversation> {
    Ok(Conversation {
        id: id(row, "id")?,
        title: row.try_get("title")?,
        created_at: time(row, "created_at")?,
        updated_at: time(row, "updated_at")?,
        last_seq: count(row, "last_seq")?,
        working_directory: row.try_get("working_directory")?,
        auto_approve: count(row, "auto_approve")? > 0,
        plan: json(row, "plan")?,
        parent: id(row, "parent")?,
    })
}

pub fn conversation_key(row: &AnyRow) -> Result<ConversationKey> {
    Ok(ConversationKey { agent: id(row, "agent")?, conversation: id(row, "conversation")? })
}

pub fn event(row: &AnyRow) -> Result<Event> {
    Ok(Event {
        seq: Some(count(row, "seq")?),
        kind: json(row, "body")?,
        turn: id(row, "turn")?,
        at: time(row, "at")?,
    })
}

pub fn entry(row: &AnyRow) -> Result<(Seq, Entry)> {
    Ok((
        count(row, "seq")?,
        Entry { turn: id(row, "turn")?, kind: json(row, "body")?, memo: json(row, "memo")? },
    ))
}

pub fn checkpoint(row: &AnyRow) -> Result<(Seq, Checkpoint)> {
    Ok((count(row, "seq")?, Checkpoint(row.try_get("body")?)))
}

/// Reads a row that is all in its column `body`.
pub fn body<T: DeserializeOwned>(row: &AnyRow) -> Result<T> {
    json(row, "body")
}

pub fn turn_order(row: &AnyRow) -> Result<TurnOrder> {
    Ok(TurnOrder {
        input: json(row, "input")?,
        is_cancelled: row.try_get::<Option<i64>, _>("cancelled_at")?.is_some(),
    })
}

pub fn pending(row: &AnyRow) -> Result<PendingRecord> {
    Ok(PendingRecord { closing: json(row, "closing")?, ..json(row, "body")? })
}

pub fn call(row: &AnyRow) -> Result<CallRecord> {
    let keeps_result = row.try_get::<Option<&str>, _>("kept_result")?.is_some();
    Ok(CallRecord {
        agent: id(row, "agent")?,
        call: json(row, "body")?,
        boot: id(row, "boot")?,
        keeps_result,
    })
}

pub fn kept_call(row: &AnyRow) -> Result<KeptCall> {
    Ok(json::<Option<_>>(row, "kept_result")?.map_or(KeptCall::Running, KeptCall::Finished))
}

pub fn audit_entry(row: &AnyRow) -> Result<AuditEntry> {
    let mut kind = json(row, "body")?;
    if let AuditKind::Call { is_error, .. } = &mut kind
        && let Some(finished) = row.try_get::<Option<i64>, _>("is_error")?
    {
        *is_error = Some(finished != 0);
    }
    Ok(AuditEntry { id: count(row, "id")?, at: time(row, "at")?, kind })
}

pub fn ledger_entry(row: &AnyRow) -> Result<LedgerEntry> {
    Ok(LedgerEntry { id: count(row, "id")?, at: time(row, "at")?, charge: json(row, "body")? })
}

pub fn key(row: &AnyRow) -> Result<Key> {
    let expires_at = optional_time(row, "expires_at")?;
    Ok(Key { id: id(row, "id")?, created_at: time(row, "created_at")?, expires_at })
}

pub fn idempotency_key(row: &AnyRow) -> Result<IdempotencyRecord> {
    Ok(IdempotencyRecord {
        id: row.try_get("id")?,
        agent: id(row, "agent")?,
        fingerprint: row.try_get("fingerprint")?,
        seed: id(row, "seed")?,
        outcome: row.try_get("outcome")?,
    })
}

/// Reads an id, or an optional one.
pub fn id<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_value(row.try_get::<Option<String>, _>(column)?.into())?)
}

fn json<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_str(row.try_get::<Option<&str>, _>(column)?.unwrap_or("null"))?)
}

pub fn optional_time(row: &AnyRow, column: &str) -> Result<Option<Timestamp>> {
    row.try_get::<Option<i64>, _>(column)?.map(|_| time(row, column)).transpose()
}

pub fn time(row: &AnyRow, column: &str) -> Result<Timestamp> {
    Timestamp::from_millisecond(row.try_get(column)?)
        .map_err(|error| StoreError::Unreadable(error.to_string()).into())
}

pub fn count(row: &AnyRow, column: &str) -> Result<u64> {
    Ok(row.try_get::<i64, _>(column)?.unsigned_abs())
}
