//! Reading rows into the bridge's types.

use gangway_core::conversation::{Conversation, ConversationKey};
use gangway_core::event::{Entry, Event, Seq};
use gangway_core::store::{AgentRecord, CallRecord, StoreError, TurnOrder};
use gangway_core::turn::Turn;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::Failure;

type Result<T> = std::result::Result<T, Failure>;

pub fn agent(row: &AnyRow) -> Result<AgentRecord> {
    Ok(AgentRecord {
        id: id(row, "id")?,
        sandbox: id(row, "sandbox")?,
        created_at: time(row, "created_at")?,
        overrides: json(row, "overrides")?,
    })
}

pub fn conversation(row: &AnyRow) -> Result<Conversation> {
    Ok(Conversation {
        id: id(row, "id")?,
        created_at: time(row, "created_at")?,
        updated_at: time(row, "updated_at")?,
        last_seq: seq(row, "last_seq")?,
        working_directory: row.try_get("working_directory")?,
    })
}

pub fn conversation_key(row: &AnyRow) -> Result<ConversationKey> {
    Ok(ConversationKey { agent: id(row, "agent")?, conversation: id(row, "conversation")? })
}

pub fn event(row: &AnyRow) -> Result<Event> {
    Ok(Event {
        seq: Some(seq(row, "seq")?),
        kind: json(row, "body")?,
        turn: id(row, "turn")?,
        at: time(row, "at")?,
    })
}

pub fn entry(row: &AnyRow) -> Result<(Seq, Entry)> {
    Ok((
        seq(row, "seq")?,
        Entry { turn: id(row, "turn")?, kind: json(row, "body")?, memo: json(row, "memo")? },
    ))
}

pub fn turn(row: &AnyRow) -> Result<Turn> {
    json(row, "body")
}

pub fn turn_order(row: &AnyRow) -> Result<TurnOrder> {
    Ok(TurnOrder {
        input: json(row, "input")?,
        is_cancelled: row.try_get::<Option<i64>, _>("cancelled_at")?.is_some(),
    })
}

pub fn call(row: &AnyRow) -> Result<CallRecord> {
    Ok(CallRecord {
        id: id(row, "id")?,
        agent: id(row, "agent")?,
        conversation: id(row, "conversation")?,
        turn: id(row, "turn")?,
        tool: row.try_get("tool")?,
        arguments: json(row, "arguments")?,
        boot: id(row, "boot")?,
    })
}

/// Reads an id, or an optional one.
fn id<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_value(row.try_get::<Option<String>, _>(column)?.into())?)
}

fn json<T: DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    Ok(serde_json::from_str(row.try_get::<Option<&str>, _>(column)?.unwrap_or("null"))?)
}

fn time(row: &AnyRow, column: &str) -> Result<Timestamp> {
    Timestamp::from_millisecond(row.try_get(column)?)
        .map_err(|error| Failure(StoreError::Unreadable(error.to_string())))
}

fn seq(row: &AnyRow, column: &str) -> Result<Seq> {
    Ok(row.try_get::<i64, _>(column)?.unsigned_abs())
}
