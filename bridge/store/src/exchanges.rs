//! The exchanges of resent chats.

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::event::{Seq, now};
use gangway_core::resent::{ExchangeId, ExchangeRecord, Exchanges, Mark};
use gangway_core::store::StoreError;

use crate::statement::{about, query};
use crate::{Failure, SqlStore, rows};

type Result<T> = std::result::Result<T, StoreError>;

/// Of those with one mark. Only a chat whose last message and answer are both this common goes unrecognised.
const MAX_ALIKE: i64 = 50;

#[async_trait]
impl Exchanges for SqlStore {
    async fn put_exchange(&self, record: &ExchangeRecord) -> Result<()> {
        let sql = "INSERT INTO exchanges (agent, conversation, id, seq, at, asked, answered, body) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8) \
                   ON CONFLICT (id) DO UPDATE SET answered = excluded.answered, body = excluded.body";
        let put = about(&record.key, sql)
            .bind(record.id.as_str())
            .bind(record.seq.cast_signed())
            .bind(now().as_millisecond())
            .bind(&record.asked.0)
            .bind(record.answered.as_ref().map(|mark| mark.0.as_str()))
            .bind(serde_json::to_string(record).map_err(Failure::from)?);
        self.write([put]).await.map(drop)
    }

    async fn exchange(&self, id: &ExchangeId) -> Result<Option<ExchangeRecord>> {
        self.one(query("SELECT body FROM exchanges WHERE id = $1").bind(id.as_str()), rows::body).await
    }

    async fn exchanges_like(
        &self,
        agent: &AgentId,
        asked: &Mark,
        answered: &Mark,
    ) -> Result<Vec<ExchangeRecord>> {
        let mut found = Vec::new();
        for (sql, mark) in [
            ("SELECT body FROM exchanges WHERE agent = $1 AND asked = $2 ORDER BY at DESC LIMIT $3", asked),
            (
                "SELECT body FROM exchanges WHERE agent = $1 AND answered = $2 ORDER BY at DESC LIMIT $3",
                answered,
            ),
        ] {
            found.extend(
                self.all(query(sql).bind(agent.as_str()).bind(&mark.0).bind(MAX_ALIKE), rows::body).await?,
            );
        }
        Ok(found)
    }

    async fn start_of_next_exchange(&self, record: &ExchangeRecord) -> Result<Option<Seq>> {
        let sql = "SELECT seq FROM exchanges WHERE agent = $1 AND conversation = $2 AND seq > $3 ORDER BY seq LIMIT 1";
        self.one(about(&record.key, sql).bind(record.seq.cast_signed()), |row| rows::count(row, "seq")).await
    }
}
