//! Reading the webhooks' deliveries.

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::store::StoreError;
use gangway_core::webhook::{Deliveries, Delivery};
use jiff::Timestamp;
use sqlx::{Row, query};

use crate::{SqlStore, rows};

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
impl Deliveries for SqlStore {
    async fn agents_with_due_deliveries(&self, now: Timestamp) -> Result<Vec<AgentId>> {
        let agents =
            query("SELECT DISTINCT agent FROM deliveries WHERE due_at <= $1").bind(now.as_millisecond());
        self.all(agents, |row| rows::id(row, "agent")).await
    }

    async fn due_delivery(&self, agent: &AgentId, now: Timestamp) -> Result<Option<(Delivery, String)>> {
        let sql =
            "SELECT body, payload FROM deliveries WHERE agent = $1 AND due_at <= $2 ORDER BY due_at LIMIT 1";
        let due = query(sql).bind(agent.as_str()).bind(now.as_millisecond());
        self.one(due, |row| Ok((rows::body(row)?, row.try_get("payload")?))).await
    }

    async fn deliveries(&self, agent: &AgentId) -> Result<Vec<Delivery>> {
        let newest = query("SELECT body FROM deliveries WHERE agent = $1 ORDER BY at DESC LIMIT 100");
        self.all(newest.bind(agent.as_str()), rows::body).await
    }
}
