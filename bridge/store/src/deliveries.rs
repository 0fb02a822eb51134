//! The webhooks' deliveries.

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::store::StoreError;
use gangway_core::webhook::{Deliveries, Delivery};
use jiff::Timestamp;
use sqlx::Row;

use crate::statement::{Statement, of_agent, query};
use crate::{SqlStore, rows};

type Result<T> = std::result::Result<T, StoreError>;

pub fn add(agent: &AgentId, delivery: &Delivery, payload: &str) -> serde_json::Result<Statement> {
    let sql = "INSERT INTO deliveries (agent, id, at, due_at, body, payload) VALUES ($1, $2, $3, $3, $4, $5)";
    let insert = of_agent(agent, sql).bind(delivery.id.as_str()).bind(delivery.at.as_millisecond());
    Ok(insert.bind(serde_json::to_string(delivery)?).bind(payload))
}

pub fn update(delivery: &Delivery) -> serde_json::Result<Statement> {
    let update = query(match delivery.next_attempt {
        Some(_) => "UPDATE deliveries SET due_at = $2, body = $3 WHERE id = $1",
        None => "UPDATE deliveries SET due_at = $2, body = $3, payload = NULL WHERE id = $1",
    });
    let due_at = delivery.next_attempt.map(|at| at.as_millisecond());
    Ok(update.bind(delivery.id.as_str()).bind(due_at).bind(serde_json::to_string(delivery)?))
}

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
