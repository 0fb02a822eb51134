//! The [`Store`] trait's reads, and its writes of one statement.

use async_trait::async_trait;
use gangway_core::agent::{AgentId, InstanceId, SandboxId};
use gangway_core::conversation::{Conversation, ConversationId, ConversationKey};
use gangway_core::event::{Entry, Event, Seq};
use gangway_core::message::CallId;
use gangway_core::pending::{PendingId, PendingRecord};
use gangway_core::settings::Overrides;
use gangway_core::store::{
    AgentRecord, CallRecord, Checkpoint, Commit, KeptCall, Page, SpareRecord, Store, StoreError, TurnOrder,
};
use gangway_core::turn::{Turn, TurnId};
use jiff::Timestamp;

use crate::statement::{Statement, about, of_agent, query};
use crate::{Failure, SqlStore, rows};

type Result<T> = std::result::Result<T, StoreError>;

pub const ENTRIES: &str = "SELECT seq, turn, body, memo FROM events WHERE agent = $1 AND conversation = $2 \
    AND seq > $3 AND turn IS NOT NULL ORDER BY seq LIMIT $4";

#[async_trait]
impl Store for SqlStore {
    async fn agent(&self, id: &AgentId) -> Result<Option<AgentRecord>> {
        let read = self.one(query("SELECT * FROM agents WHERE id = $1").bind(id.as_str()), rows::agent);
        if self.sharing.is_some() { read.await } else { self.recent_agents.get_or(id, read).await }
    }

    async fn agent_of_instance(&self, instance: &InstanceId) -> Result<Option<AgentRecord>> {
        self.one(query("SELECT * FROM agents WHERE instance = $1").bind(instance.as_str()), rows::agent).await
    }

    async fn agents(&self, page: &Page<AgentId>) -> Result<Vec<AgentRecord>> {
        let agents = query("SELECT * FROM agents WHERE id > $1 ORDER BY id LIMIT $2")
            .bind(page.after.as_ref().map_or("", AgentId::as_str))
            .bind(i64::from(page.limit));
        self.all(agents, rows::agent).await
    }

    async fn add_agent(&self, agent: AgentRecord) -> Result<AgentRecord> {
        let insert = query(
            "INSERT INTO agents (id, instance, overrides, created_at) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO NOTHING",
        )
        .bind(agent.id.as_str())
        .bind(agent.instance.as_str())
        .bind(serde_json::to_string(&agent.overrides).map_err(Failure::from)?)
        .bind(agent.created_at.as_millisecond());
        self.write([insert]).await?;
        self.agent(&agent.id).await?.ok_or(StoreError::Gone)
    }

    async fn set_overrides(&self, id: &AgentId, overrides: &Overrides) -> Result<()> {
        let overrides = serde_json::to_string(overrides).map_err(Failure::from)?;
        self.write([of_agent(id, "UPDATE agents SET overrides = $2 WHERE id = $1").bind(overrides)])
            .await
            .map(drop)
    }

    async fn set_secrets(&self, id: &AgentId, sealed: Option<String>) -> Result<()> {
        self.write([of_agent(id, "UPDATE agents SET secrets = $2 WHERE id = $1").bind(sealed)])
            .await
            .map(drop)
    }

    async fn any_agent_with_secrets(&self) -> Result<Option<AgentRecord>> {
        self.one(query("SELECT * FROM agents WHERE secrets IS NOT NULL LIMIT 1"), rows::agent).await
    }

    async fn assign_sandbox(&self, agent: &InstanceId, sandbox: &SandboxId) -> Result<SandboxId> {
        let assign = query("UPDATE agents SET sandbox = $2 WHERE instance = $1 AND sandbox IS NULL");
        let given =
            query("DELETE FROM spares WHERE sandbox IN (SELECT sandbox FROM agents WHERE instance = $1)");
        if self
            .write([assign.bind(agent.as_str()).bind(sandbox.as_str()), given.bind(agent.as_str())])
            .await?
            > 0
        {
            return Ok(sandbox.clone());
        }
        let assigned = query("SELECT sandbox FROM agents WHERE instance = $1").bind(agent.as_str());
        self.one(assigned, |row| rows::id(row, "sandbox")).await?.ok_or(StoreError::Gone)
    }

    async fn set_spare(&self, sandbox: &SandboxId, is_spare: bool) -> Result<()> {
        let statement = match is_spare {
            true => query("INSERT INTO spares (bridge, sandbox) VALUES ($1, $2)").bind(self.epoch.0),
            false => query("DELETE FROM spares WHERE sandbox = $1"),
        };
        self.write([statement.bind(sandbox.as_str())]).await.map(drop)
    }

    async fn spares(&self) -> Result<Vec<SpareRecord>> {
        let sql = "SELECT sandbox, (SELECT COUNT(*) FROM bridges WHERE epoch = bridge AND epoch <> $1) AS others \
                   FROM spares";
        self.all(query(sql).bind(self.epoch.0), |row| {
            Ok(SpareRecord { id: rows::id(row, "sandbox")?, is_anothers: rows::count(row, "others")? > 0 })
        })
        .await
    }

    async fn owner_of_sandbox(&self, sandbox: &SandboxId) -> Result<Option<AgentRecord>> {
        self.one(query("SELECT * FROM agents WHERE sandbox = $1").bind(sandbox.as_str()), rows::agent).await
    }

    async fn delete_agent(&self, id: &AgentId) -> Result<()> {
        self.write([of_agent(id, "DELETE FROM agents WHERE id = $1")]).await.map(drop)
    }

    async fn conversation(&self, key: &ConversationKey) -> Result<Option<Conversation>> {
        self.one(about(key, "SELECT * FROM conversations WHERE agent = $1 AND id = $2"), rows::conversation)
            .await
    }

    async fn conversations(&self, agent: &AgentId, page: &Page<ConversationId>) -> Result<Vec<Conversation>> {
        let conversations =
            query("SELECT * FROM conversations WHERE agent = $1 AND id > $2 AND parent IS NULL ORDER BY id LIMIT $3").bind(agent.as_str()).bind(page.after.as_ref().map_or("", ConversationId::as_str))
                .bind(i64::from(page.limit));
        self.all(conversations, rows::conversation).await
    }

    async fn delete_conversation(&self, key: &ConversationKey) -> Result<()> {
        self.write([about(key, "DELETE FROM conversations WHERE agent = $1 AND id = $2")]).await.map(drop)
    }

    async fn events(&self, key: &ConversationKey, page: &Page<Seq>) -> Result<Vec<Event>> {
        let sql = "SELECT seq, turn, at, body FROM events WHERE agent = $1 AND conversation = $2 AND seq > $3 \
                   ORDER BY seq LIMIT $4";
        self.all(paged(about(key, sql), page), rows::event).await
    }

    async fn entries(&self, key: &ConversationKey, page: &Page<Seq>) -> Result<Vec<(Seq, Entry)>> {
        self.all(paged(about(key, ENTRIES), page), rows::entry).await
    }

    async fn checkpoint(&self, key: &ConversationKey) -> Result<Option<(Seq, Checkpoint)>> {
        let sql = "SELECT seq, body FROM checkpoints WHERE agent = $1 AND conversation = $2";
        self.one(about(key, sql), rows::checkpoint).await
    }

    async fn turn(&self, key: &ConversationKey, id: &TurnId) -> Result<Option<Turn>> {
        let turn = about(key, "SELECT body FROM turns WHERE agent = $1 AND conversation = $2 AND id = $3");
        self.one(turn.bind(id.as_str()), rows::body).await
    }

    async fn turn_of_message(&self, id: &TurnId) -> Result<Option<(TurnId, Seq)>> {
        let sql = "SELECT id AS turn, seq FROM turns WHERE id = $1 \
                   UNION ALL SELECT turn, message_seq FROM pending WHERE message = $1";
        self.one(query(sql).bind(id.as_str()), |row| Ok((rows::id(row, "turn")?, rows::count(row, "seq")?)))
            .await
    }

    async fn unfinished_turns(&self, key: &ConversationKey) -> Result<Vec<Turn>> {
        let sql = "SELECT body FROM turns WHERE agent = $1 AND conversation = $2 AND input IS NOT NULL ORDER BY seq";
        self.all(about(key, sql), rows::body).await
    }

    async fn turn_order(&self, id: &TurnId) -> Result<Option<TurnOrder>> {
        let order = query("SELECT input, cancelled_at FROM turns WHERE id = $1 AND input IS NOT NULL");
        self.one(order.bind(id.as_str()), rows::turn_order).await
    }

    async fn conversations_with_unfinished_turns(
        &self,
        agent: Option<&AgentId>,
    ) -> Result<Vec<ConversationKey>> {
        let conversations = match agent {
            Some(agent) => {
                query("SELECT DISTINCT agent, conversation FROM turns WHERE agent = $1 AND input IS NOT NULL")
                    .bind(agent.as_str())
            }
            None => query("SELECT DISTINCT agent, conversation FROM turns WHERE input IS NOT NULL"),
        };
        self.all(conversations, rows::conversation_key).await
    }

    async fn pending(&self, id: &PendingId) -> Result<Option<PendingRecord>> {
        self.one(query("SELECT * FROM pending WHERE id = $1").bind(id.as_str()), rows::pending).await
    }

    async fn open_pending(&self, agent: &AgentId, page: &Page<PendingId>) -> Result<Vec<PendingRecord>> {
        let open = query(
            "SELECT * FROM pending WHERE agent = $1 AND id > $2 AND closing IS NULL ORDER BY id LIMIT $3",
        )
        .bind(agent.as_str())
        .bind(page.after.as_ref().map_or("", PendingId::as_str))
        .bind(i64::from(page.limit));
        self.all(open, rows::pending).await
    }

    async fn overdue_pending(&self, now: Timestamp) -> Result<Vec<PendingRecord>> {
        let sql = "SELECT * FROM pending WHERE expires_at <= $1 AND closing IS NULL LIMIT 100";
        self.all(query(sql).bind(now.as_millisecond()), rows::pending).await
    }

    async fn pending_for_request(
        &self,
        agent: &AgentId,
        fingerprint: &str,
        now: Timestamp,
    ) -> Result<Option<PendingRecord>> {
        // An answered one comes first, in case two equal requests came at once and each opened its own.
        let sql = "SELECT * FROM pending WHERE agent = $1 AND fingerprint = $2 AND expires_at > $3 \
                   ORDER BY closing IS NULL, id LIMIT 1";
        self.one(query(sql).bind(agent.as_str()).bind(fingerprint).bind(now.as_millisecond()), rows::pending)
            .await
    }

    async fn unfinished_direct_calls(&self, agent: Option<&AgentId>) -> Result<Vec<CallRecord>> {
        let calls = match agent {
            Some(agent) => of_agent(agent, "SELECT * FROM audit WHERE agent = $1 AND boot IS NOT NULL"),
            None => query("SELECT * FROM audit WHERE boot IS NOT NULL"),
        };
        self.all(calls, rows::call).await
    }

    async fn kept_call(&self, id: &CallId) -> Result<KeptCall> {
        let call = query("SELECT kept_result FROM audit WHERE call = $1").bind(id.as_str());
        Ok(self.one(call, rows::kept_call).await?.unwrap_or(KeptCall::Unknown))
    }

    async fn start_of_call(&self, id: &CallId) -> Result<Option<Timestamp>> {
        self.one(query("SELECT at FROM audit WHERE call = $1").bind(id.as_str()), |row| rows::time(row, "at"))
            .await
    }

    async fn commit(&self, commit: Commit) -> Result<Seq> {
        Ok(self.apply(commit).await?)
    }
}

fn paged(query: Statement, page: &Page<Seq>) -> Statement {
    query.bind(i64::try_from(page.after.unwrap_or(0)).unwrap_or(i64::MAX)).bind(i64::from(page.limit))
}
