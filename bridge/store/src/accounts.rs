//! Keys, the ledger, the audit log and idempotency keys.

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::audit::{AuditEntry, AuditKind};
use gangway_core::idempotency::IdempotencyRecord;
use gangway_core::keys::{Key, KeyHash, KeyId};
use gangway_core::store::{Accounts, AgentRecord, Expiry, Order, Page, Span, StoreError};
use gangway_core::usage::{Charge, LedgerEntry, Payer, TokensOfDay};
use gangway_protocol::frames::Epoch;
use gangway_protocol::id::BootId;
use jiff::Timestamp;

use crate::statement::{Queue, Statement, query};
use crate::{Failure, SqlStore, rows};

type Result<T, E = StoreError> = std::result::Result<T, E>;

const MILLISECONDS_PER_DAY: i64 = 24 * 60 * 60 * 1_000;

/// Stands for the whole install in `daily_tokens`. No agent has this id.
const ALL_AGENTS: &str = "";

/// Far more than any reply has, and little enough that a wild count from a server cannot overflow a day's sum.
const MAX_TOKENS_PER_CHARGE: u64 = 1 << 40;

/// How many expired rows go in one transaction, so that other writes get their turn.
pub const EXPIRED_AT_ONCE: i64 = 2_000;

#[async_trait]
impl Accounts for SqlStore {
    async fn add_key(&self, agent: &AgentId, key: &Key, hash: &KeyHash) -> Result<()> {
        let insert = query(
            "INSERT INTO agent_keys (id, agent, hash, created_at, expires_at) VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(key.id.as_str())
        .bind(agent.as_str())
        .bind(&hash.0)
        .bind(key.created_at.as_millisecond())
        .bind(key.expires_at.map(|at| at.as_millisecond()));
        self.write([insert]).await.map(drop)
    }

    async fn keys(&self, agent: &AgentId, page: &Page<KeyId>) -> Result<Vec<Key>> {
        let keys = query("SELECT * FROM agent_keys WHERE agent = $1 AND id > $2 ORDER BY id LIMIT $3")
            .bind(agent.as_str())
            .bind(page.after.as_ref().map_or("", KeyId::as_str))
            .bind(i64::from(page.limit));
        self.all(keys, rows::key).await
    }

    async fn delete_key(&self, agent: &AgentId, id: &str) -> Result<bool> {
        Ok(self
            .write([query("DELETE FROM agent_keys WHERE agent = $1 AND id = $2")
                .bind(agent.as_str())
                .bind(id)])
            .await?
            > 0)
    }

    async fn holder_of_key(&self, hash: &KeyHash, now: Timestamp) -> Result<Option<AgentRecord>> {
        let sql = "SELECT agents.* FROM agent_keys JOIN agents ON agents.id = agent \
                   WHERE hash = $1 AND (expires_at IS NULL OR expires_at > $2)";
        self.one(query(sql).bind(&hash.0).bind(now.as_millisecond()), rows::agent).await
    }

    async fn ledger(&self, agent: Option<&AgentId>, span: &Span) -> Result<Vec<LedgerEntry>> {
        let lines = match agent {
            Some(agent) => spanned("SELECT * FROM ledger WHERE agent = $4 AND", span).bind(agent.as_str()),
            None => spanned("SELECT * FROM ledger WHERE", span),
        };
        self.all(lines, rows::ledger_entry).await
    }

    async fn tokens_of_day(&self, agent: &AgentId, during: Timestamp) -> Result<TokensOfDay> {
        let sql = "SELECT COALESCE((SELECT tokens FROM daily_tokens WHERE day = $1 AND agent = $2), 0) AS own, \
                   COALESCE((SELECT tokens FROM daily_tokens WHERE day = $1 AND agent = $3), 0) AS shared";
        let sums = query(sql)
            .bind(during.as_millisecond() / MILLISECONDS_PER_DAY)
            .bind(agent.as_str())
            .bind(ALL_AGENTS);
        let read = |row: &_| {
            Ok(TokensOfDay { agent: rows::count(row, "own")?, install: rows::count(row, "shared")? })
        };
        Ok(self.one(sums, read).await?.unwrap_or_default())
    }

    async fn audit(&self, agent: &AgentId, span: &Span) -> Result<Vec<AuditEntry>> {
        let entries = spanned("SELECT id, at, body, is_error FROM audit WHERE agent = $4 AND", span);
        self.all(entries.bind(agent.as_str()), rows::audit_entry).await
    }

    async fn add_to_audit(&self, at: Timestamp, entries: Vec<(AgentId, AuditKind)>) -> Result<()> {
        let insert =
            |(agent, kind): &(_, _)| audit_entry(self.epoch, agent, at.as_millisecond(), kind, None, false);
        self.write(entries.iter().map(insert).collect::<Result<Vec<_>, _>>()?).await.map(drop)
    }

    async fn claim_idempotency_key(
        &self,
        new: &IdempotencyRecord,
        now: Timestamp,
        expired: Timestamp,
    ) -> Result<IdempotencyRecord> {
        let forget = query("DELETE FROM idempotency_keys WHERE id = $1 AND created_at < $2")
            .bind(&new.id)
            .bind(expired.as_millisecond());
        let sql = "INSERT INTO idempotency_keys (id, agent, fingerprint, seed, created_at) VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (id) DO NOTHING";
        let insert = query(sql)
            .bind(&new.id)
            .bind(new.agent.as_str())
            .bind(&new.fingerprint)
            .bind(new.seed.as_str())
            .bind(now.as_millisecond())
            .by_owner_of(&new.agent);
        self.write([forget, insert]).await?;
        let standing = query("SELECT * FROM idempotency_keys WHERE id = $1").bind(&new.id);
        self.one(standing, rows::idempotency_key).await?.ok_or(StoreError::Gone)
    }

    async fn set_idempotent_outcome(&self, id: &str, sealed: &str) -> Result<()> {
        self.write([query("UPDATE idempotency_keys SET outcome = $2 WHERE id = $1").bind(id).bind(sealed)])
            .await
            .map(drop)
    }

    async fn delete_idempotency_key(&self, id: &str) -> Result<()> {
        self.write([query("DELETE FROM idempotency_keys WHERE id = $1").bind(id)]).await.map(drop)
    }

    async fn expire(&self, before: Expiry) -> Result<()> {
        let [now, audit, idempotency] =
            [before.now, before.audit, before.idempotency].map(|at| at.as_millisecond());
        for (sql, limit) in [
            (
                "DELETE FROM idempotency_keys WHERE id IN (SELECT id FROM idempotency_keys WHERE created_at < $1 LIMIT $2)",
                idempotency,
            ),
            (
                "UPDATE audit SET kept_result = NULL WHERE (agent, id) IN \
                 (SELECT agent, id FROM audit WHERE kept_result IS NOT NULL AND id < $1 LIMIT $2)",
                serial(idempotency),
            ),
            (
                // A call that has no result yet stays, however long the bridge was away.
                "DELETE FROM audit WHERE (agent, id) IN \
                 (SELECT agent, id FROM audit WHERE id < $1 AND (call IS NULL OR is_error IS NOT NULL) LIMIT $2)",
                serial(audit.min(idempotency)),
            ),
            (
                "DELETE FROM pending WHERE id IN \
                 (SELECT id FROM pending WHERE expires_at < $1 AND closing IS NOT NULL LIMIT $2)",
                idempotency,
            ),
            (
                "DELETE FROM deliveries WHERE id IN (SELECT id FROM deliveries WHERE due_at IS NULL AND at < $1 LIMIT $2)",
                now - 3 * MILLISECONDS_PER_DAY,
            ),
            (
                "DELETE FROM agent_keys WHERE id IN (SELECT id FROM agent_keys WHERE expires_at < $1 LIMIT $2)",
                now,
            ),
            (
                "DELETE FROM daily_tokens WHERE (day, agent) IN (SELECT day, agent FROM daily_tokens WHERE day < $1 LIMIT $2)",
                now / MILLISECONDS_PER_DAY,
            ),
        ] {
            while self.write([query(sql).bind(limit).bind(EXPIRED_AT_ONCE)]).await? > 0 {}
        }
        Ok(())
    }
}

/// Ends a statement with the condition and order of a span, which takes its first three parameters.
fn spanned(start: &'static str, span: &Span) -> Statement {
    let direction = match span.order {
        Order::Oldest => "ASC",
        Order::Newest => "DESC",
    };
    let [above, below] = [span.above, span.below].map(|id| i64::try_from(id).unwrap_or(i64::MAX));
    query(format!("{start} id > $1 AND id < $2 ORDER BY id {direction} LIMIT $3"))
        .bind(above)
        .bind(below)
        .bind(i64::from(span.limit))
}

/// Touches no row if the agent is gone, or the bridge's lease is over.
pub fn audit_entry(
    epoch: Epoch,
    agent: &AgentId,
    at: i64,
    kind: &AuditKind,
    boot: Option<&BootId>,
    keeps_result: bool,
) -> Result<Statement, Failure> {
    let sql = "INSERT INTO audit (id, agent, at, body, call, boot, kept_result) \
               SELECT (SELECT CASE WHEN MAX(id) >= $1 THEN MAX(id) + 1 ELSE $1 END FROM audit WHERE agent = $2), \
               id, $3, $4, $5, $6, $7 FROM agents WHERE id = $2 AND EXISTS (SELECT 1 FROM bridges WHERE epoch = $8)";
    let running_call = match kind {
        AuditKind::Call { call, is_error: None } => Some(call.call.as_str()),
        AuditKind::Call { .. } | AuditKind::Egress { .. } | AuditKind::Approval { .. } => None,
    };
    Ok(query(sql)
        .bind(serial(at))
        .bind(agent.as_str())
        .bind(at)
        .bind(serde_json::to_string(kind)?)
        .bind(running_call)
        .bind(boot.map(BootId::as_str))
        .bind(keeps_result.then_some("null"))
        .bind(epoch.0)
        .by_owner_of(agent))
}

/// Adds a line to the ledger, and its tokens to the day's sums.
pub fn charge(charge: &Charge, at: i64) -> Result<Vec<Statement>, Failure> {
    let sql = "INSERT INTO ledger (id, agent, at, body) \
               SELECT CASE WHEN MAX(id) >= $1 THEN MAX(id) + 1 ELSE $1 END, $2, $3, $4 FROM ledger";
    let line =
        query(sql).bind(serial(at)).bind(charge.agent.as_str()).bind(at).bind(serde_json::to_string(charge)?);
    let counted_for = match charge.key {
        Some(Payer::Operator) => [charge.agent.as_str(), ALL_AGENTS].to_vec(),
        Some(Payer::Agent) => [charge.agent.as_str()].to_vec(),
        None => Vec::new(),
    };
    let add = |agent: &str| {
        let sql = "INSERT INTO daily_tokens (day, agent, tokens) VALUES ($1, $2, $3) \
                   ON CONFLICT (day, agent) DO UPDATE SET tokens = daily_tokens.tokens + $3";
        query(sql)
            .bind(at / MILLISECONDS_PER_DAY)
            .bind(agent)
            .bind(charge.tokens.total().min(MAX_TOKENS_PER_CHARGE).cast_signed())
    };
    Ok([line]
        .into_iter()
        .chain(counted_for.into_iter().map(add))
        .map(|statement| statement.in_queue(Queue::Ledger))
        .collect())
}

/// The lowest id that an entry of this millisecond can have.
pub fn serial(at: i64) -> i64 {
    at.saturating_mul(1_000)
}
