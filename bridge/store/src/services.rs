//! What is stored for the services whose tools agents have.

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::event::now;
use gangway_core::integrations::{Inbox, MAX_INBOX_ENTRIES, ServiceRecords};
use gangway_core::store::StoreError;
use sqlx::Row;

use crate::SqlStore;
use crate::accounts::serial;
use crate::statement::{Queue, query};

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
impl ServiceRecords for SqlStore {
    async fn operator_tokens(&self, service: &str) -> Result<Option<String>> {
        let tokens = query("SELECT sealed FROM operator_tokens WHERE service = $1").bind(service);
        self.one(tokens, |row| Ok(row.try_get("sealed")?)).await
    }

    async fn set_operator_tokens(&self, service: &str, sealed: &str) -> Result<()> {
        let sql = "INSERT INTO operator_tokens (service, sealed) VALUES ($1, $2) \
                   ON CONFLICT (service) DO UPDATE SET sealed = $2";
        self.write([query(sql).bind(service).bind(sealed)]).await.map(drop)
    }

    async fn add_to_inbox(&self, inbox: Inbox<'_>, entries: &[(String, String)]) -> Result<()> {
        let add = "INSERT INTO service_inbox (serial, inbox, agent, id, body) \
                   SELECT CASE WHEN MAX(serial) >= $1 THEN MAX(serial) + 1 ELSE $1 END, $2, $3, $4, $5 \
                   FROM service_inbox WHERE TRUE ON CONFLICT (inbox, id) DO NOTHING";
        let trim = "DELETE FROM service_inbox WHERE inbox = $1 AND serial <= \
                    (SELECT serial FROM service_inbox WHERE inbox = $1 ORDER BY serial DESC LIMIT 1 OFFSET $2)";
        let (name, agent, at) =
            (name(inbox), inbox.agent.map(AgentId::as_str), serial(now().as_millisecond()));
        let mut statements: Vec<_> = entries
            .iter()
            .map(|(id, body)| {
                query(add).bind(at).bind(&name).bind(agent).bind(id).bind(body).in_queue(Queue::Mail)
            })
            .collect();
        statements.push(query(trim).bind(&name).bind(i64::from(MAX_INBOX_ENTRIES)));
        self.write(statements).await.map(drop)
    }

    async fn inbox(&self, inbox: Inbox<'_>) -> Result<Vec<String>> {
        let newest =
            query("SELECT body FROM service_inbox WHERE inbox = $1 ORDER BY serial DESC").bind(name(inbox));
        self.all(newest, |row| Ok(row.try_get("body")?)).await
    }
}

fn name(Inbox { service, agent }: Inbox) -> String {
    format!("{service} {}", agent.map_or("", AgentId::as_str))
}
