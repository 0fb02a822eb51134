//! What agents keep on their shelves.

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::shelf::{ItemKey, Shelves};
use gangway_core::store::StoreError;
use jiff::Timestamp;
use sqlx::Row;

use crate::statement::{Statement, of_agent, query};
use crate::{SqlStore, rows};

type Result<T> = std::result::Result<T, StoreError>;

/// A statement whose first three parameters name an item.
fn about_item(key: &ItemKey, sql: &'static str) -> Statement {
    of_agent(&key.agent, sql).bind(key.kind).bind(&key.name)
}

pub fn put_item(key: &ItemKey, body: &str, due_at: Option<Timestamp>) -> Statement {
    let sql = "INSERT INTO items (agent, kind, name, body, due_at) VALUES ($1, $2, $3, $4, $5) \
               ON CONFLICT (agent, kind, name) DO UPDATE SET body = excluded.body, due_at = excluded.due_at";
    about_item(key, sql).bind(body).bind(due_at.map(|at| at.as_millisecond()))
}

pub fn delete_item(key: &ItemKey) -> Statement {
    about_item(key, "DELETE FROM items WHERE agent = $1 AND kind = $2 AND name = $3")
}

#[async_trait]
impl Shelves for SqlStore {
    async fn items(&self, agent: &AgentId, kind: &str) -> Result<Vec<String>> {
        let items = query("SELECT body FROM items WHERE agent = $1 AND kind = $2 ORDER BY name");
        self.all(items.bind(agent.as_str()).bind(kind), |row| Ok(row.try_get("body")?)).await
    }

    async fn item(&self, key: &ItemKey) -> Result<Option<String>> {
        let item = about_item(key, "SELECT body FROM items WHERE agent = $1 AND kind = $2 AND name = $3");
        self.one(item, |row| Ok(row.try_get("body")?)).await
    }

    async fn due_items(&self, now: Timestamp) -> Result<Vec<(AgentId, String)>> {
        let due = query("SELECT agent, name FROM items WHERE due_at <= $1 ORDER BY due_at LIMIT 1000");
        self.all(due.bind(now.as_millisecond()), |row| Ok((rows::id(row, "agent")?, row.try_get("name")?)))
            .await
    }
}
