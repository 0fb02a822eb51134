//! The chat bots' inbox, outbox, overheard messages and notes.

use std::time::Duration;

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::event::now;
use gangway_core::mailbox::{Delivery, Draft, Heard, Incoming, Mailbox, Outgoing, Undelivered};
use gangway_core::store::{Serial, StoreError};
use jiff::Timestamp;
use sqlx::Row;

use crate::accounts::{EXPIRED_AT_ONCE, serial};
use crate::statement::{Queue, Statement, query};
use crate::{SqlStore, rows};

type Result<T> = std::result::Result<T, StoreError>;

/// Far longer than any platform repeats an event.
const ID_LIFE: Duration = Duration::from_hours(7 * 24);

const HEARD_LIFE: Duration = Duration::from_hours(24);

/// Touches no row if its id is taken.
pub fn add_incoming(Incoming { id, bot, counts_for, body }: &Incoming) -> Statement {
    let sql = "INSERT INTO chat_inbox (serial, id, bot, counts_for, body) \
               SELECT CASE WHEN MAX(serial) >= $1 THEN MAX(serial) + 1 ELSE $1 END, $2, $3, $4, $5 FROM chat_inbox \
               WHERE TRUE ON CONFLICT (id) DO NOTHING";
    query(sql)
        .bind(serial_at(now()))
        .bind(id)
        .bind(bot)
        .bind(counts_for.as_deref())
        .bind(body)
        .in_queue(Queue::Mail)
}

#[async_trait]
impl Mailbox for SqlStore {
    async fn add_incoming(&self, incoming: &Incoming) -> Result<bool> {
        Ok(self.write([add_incoming(incoming)]).await? > 0)
    }

    async fn count_incoming(&self, bot: &str, person: &str, since: Timestamp) -> Result<u64> {
        let sql =
            "SELECT COUNT(*) AS count FROM chat_inbox WHERE bot = $1 AND counts_for = $2 AND serial > $3";
        let count = query(sql).bind(bot).bind(person).bind(serial_at(since));
        Ok(self.one(count, |row| rows::count(row, "count")).await?.unwrap_or(0))
    }

    async fn unfinished_incoming(&self, bot: &str) -> Result<Vec<String>> {
        let sql = "SELECT body FROM chat_inbox WHERE bot = $1 AND body IS NOT NULL ORDER BY serial";
        self.all(query(sql).bind(bot), |row| Ok(row.try_get("body")?)).await
    }

    async fn set_incoming(&self, id: &str, body: Option<&str>) -> Result<()> {
        self.write([query("UPDATE chat_inbox SET body = $2 WHERE id = $1").bind(id).bind(body)])
            .await
            .map(drop)
    }

    async fn put_outgoing(&self, bot: &str, incoming: &str, chat: &str, drafts: &[Draft]) -> Result<()> {
        let sql = "INSERT INTO chat_outbox (serial, id, bot, incoming, chat, revision, body, revised_at, state) \
                   SELECT CASE WHEN MAX(serial) >= $1 THEN MAX(serial) + 1 ELSE $1 END, $2, $3, $4, $5, $6, $7, $8, 'due' \
                   FROM chat_outbox WHERE TRUE \
                   ON CONFLICT (id) DO UPDATE \
                   SET revision = excluded.revision, body = excluded.body, revised_at = excluded.revised_at, state = 'due' \
                   WHERE chat_outbox.revision < excluded.revision AND chat_outbox.state IN ('due', 'sent')";
        let put = |Draft { id, revision, body }: &Draft| {
            let insert = query(sql).bind(serial_at(now())).bind(id).bind(bot).bind(incoming).bind(chat);
            insert.bind(revision.cast_signed()).bind(body).bind(now().as_millisecond()).in_queue(Queue::Mail)
        };
        self.write(drafts.iter().map(put).collect::<Vec<_>>()).await.map(drop)
    }

    async fn next_outgoing(&self, bot: &str, chat: &str) -> Result<Option<Outgoing>> {
        let sql = "SELECT *, serial / 1000 AS created_at FROM chat_outbox WHERE bot = $1 AND chat = $2 AND state = 'due' \
                   ORDER BY message IS NOT NULL, CASE WHEN message IS NULL THEN serial ELSE revised_at END LIMIT 1";
        self.one(query(sql).bind(bot).bind(chat), |row| {
            Ok(Outgoing {
                id: row.try_get("id")?,
                revision: rows::count(row, "revision")?,
                body: row.try_get("body")?,
                message: row.try_get("message")?,
                created_at: rows::time(row, "created_at")?,
                revised_at: rows::time(row, "revised_at")?,
                attempted_at: rows::optional_time(row, "attempted_at")?,
            })
        })
        .await
    }

    async fn chats_with_outgoing(&self, bot: &str) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT chat FROM chat_outbox WHERE bot = $1 AND state = 'due'";
        self.all(query(sql).bind(bot), |row| Ok(row.try_get("chat")?)).await
    }

    async fn set_delivery(&self, id: &str, delivery: Delivery) -> Result<()> {
        let give_up = |state: &str, reason: String| {
            query("UPDATE chat_outbox SET state = $2, reason = $3, body = NULL WHERE id = $1")
                .bind(id)
                .bind(state)
                .bind(reason)
        };
        let update = match delivery {
            Delivery::Queued => query("UPDATE chat_outbox SET attempted_at = NULL WHERE id = $1").bind(id),
            Delivery::Sending => {
                query("UPDATE chat_outbox SET attempted_at = COALESCE(attempted_at, $2) WHERE id = $1")
                    .bind(id)
                    .bind(now().as_millisecond())
            }
            // It stays due if it was revised meanwhile.
            Delivery::Sent { message, revision } => query(
                "UPDATE chat_outbox SET message = $2, attempted_at = NULL, \
                 state = CASE WHEN revision > $3 THEN 'due' ELSE 'sent' END, \
                 body = CASE WHEN revision > $3 THEN body END WHERE id = $1",
            )
            .bind(id)
            .bind(message)
            .bind(revision.cast_signed()),
            Delivery::Failed(reason) => give_up("failed", reason),
            Delivery::Unknown(reason) => give_up("unknown", reason),
        };
        self.write([update]).await.map(drop)
    }

    async fn undelivered(&self, bot: &str) -> Result<Vec<Undelivered>> {
        let sql =
            "SELECT * FROM chat_outbox WHERE bot = $1 AND reason IS NOT NULL ORDER BY serial DESC LIMIT 50";
        self.all(query(sql).bind(bot), |row| {
            let (chat, outcome, reason) =
                (row.try_get("chat")?, row.try_get("state")?, row.try_get("reason")?);
            Ok(Undelivered { at: rows::time(row, "revised_at")?, chat, outcome, reason })
        })
        .await
    }

    async fn add_heard(&self, bot: &str, place: &str, heard: &Heard) -> Result<()> {
        let insert = query(
            "INSERT INTO chat_heard (serial, bot, place, id, known_to, line) \
             SELECT CASE WHEN MAX(serial) >= $1 THEN MAX(serial) + 1 ELSE $1 END, $2, $3, $4, $5, $6 FROM chat_heard \
             WHERE TRUE ON CONFLICT (bot, place, id) DO NOTHING",
        );
        let insert = insert.bind(serial_at(now())).bind(bot).bind(place).bind(&heard.id);
        let insert =
            insert.bind(heard.known_to.as_ref().map(AgentId::as_str)).bind(&heard.line).in_queue(Queue::Mail);
        let trim = query(
            "DELETE FROM chat_heard WHERE bot = $1 AND place = $2 AND serial NOT IN \
             (SELECT serial FROM chat_heard WHERE bot = $1 AND place = $2 ORDER BY serial DESC LIMIT $3)",
        );
        self.write([insert, trim.bind(bot).bind(place).bind(i64::from(Heard::KEPT))]).await.map(drop)
    }

    async fn heard(&self, bot: &str, place: &str, after: Serial) -> Result<Vec<(Serial, Heard)>> {
        let sql = "SELECT * FROM chat_heard WHERE bot = $1 AND place = $2 AND serial > $3 ORDER BY serial";
        self.all(query(sql).bind(bot).bind(place).bind(after.cast_signed()), |row| {
            let heard = Heard {
                id: row.try_get("id")?,
                known_to: rows::id(row, "known_to")?,
                line: row.try_get("line")?,
            };
            Ok((rows::count(row, "serial")?, heard))
        })
        .await
    }

    async fn note(&self, bot: &str, key: &str) -> Result<Option<String>> {
        let note = query("SELECT body FROM chat_notes WHERE bot = $1 AND name = $2").bind(bot).bind(key);
        self.one(note, |row| Ok(row.try_get("body")?)).await
    }

    async fn set_note(&self, bot: &str, key: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO chat_notes (bot, name, body) VALUES ($1, $2, $3) \
                   ON CONFLICT (bot, name) DO UPDATE SET body = excluded.body";
        self.write([query(sql).bind(bot).bind(key).bind(value)]).await.map(drop)
    }

    async fn expire_mail(&self, now: Timestamp) -> Result<()> {
        let inbox = "DELETE FROM chat_inbox WHERE serial IN (SELECT serial FROM chat_inbox WHERE serial < $1 AND body IS NULL \
                     AND id NOT IN (SELECT incoming FROM chat_outbox WHERE state = 'due' AND serial > $1) LIMIT $2)";
        let heard = "DELETE FROM chat_heard WHERE serial IN (SELECT serial FROM chat_heard WHERE serial < $1 LIMIT $2)";
        for (sql, life) in [(inbox, ID_LIFE), (heard, HEARD_LIFE)] {
            while self.write([query(sql).bind(serial_at(now - life)).bind(EXPIRED_AT_ONCE)]).await? > 0 {}
        }
        Ok(())
    }
}

fn serial_at(time: Timestamp) -> i64 {
    serial(time.as_millisecond())
}
