//! The audit log: every call, and every verdict on a connection. It outlasts conversations.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::frames::{Destination, Verdict};
use gangway_protocol::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use crate::agent::AgentId;
use crate::conversation::ConversationId;
use crate::event::now;
use crate::message::CallId;
use crate::pending::Closing;
use crate::records::Records;
use crate::store::{Change, Commit, Serial, Span, StoreError};
use crate::turn::TurnId;
use crate::{Bridge, Error};

/// How many different verdicts one agent can add between two flushes. The rest are counted under the host `*`,
/// so that a scan cannot fill the store.
const MAX_PENDING_VERDICTS: usize = 64;

const MAX_HOST_BYTES: usize = 253;

/// How long the endings of calls wait for each other. A sync of the disk for each would hold up the next call.
const GATHERING_TIME: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct AuditEntry {
    pub id: Serial,
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub kind: AuditKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AuditKind {
    Call {
        #[serde(flatten)]
        call: AuditedCall,
        /// Null while it runs.
        is_error: Option<bool>,
    },
    Egress {
        #[serde(flatten)]
        verdict: AuditedVerdict,
        /// How many connections within about a second this stands for.
        count: u64,
    },
    /// How a request for approval ended.
    Approval { summary: String, closing: Closing },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditedCall {
    pub call: CallId,
    pub conversation: Option<ConversationId>,
    pub turn: Option<TurnId>,
    pub tool: String,
    /// With long texts abridged.
    pub arguments: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct AuditedVerdict {
    pub host: String,
    pub port: u16,
    pub verdict: VerdictKind,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VerdictKind {
    Allowed,
    Refused,
    /// Allowed, but the name or the server was not there.
    Failed,
}

/// Verdicts wait here to be written in bulk, since a connection should not cost a sync of the disk.
#[derive(Default)]
pub(crate) struct PendingVerdicts {
    counts: Mutex<HashMap<AgentId, HashMap<AuditedVerdict, u64>>>,
    flushing: tokio::sync::Mutex<()>,
}

/// How calls ended, on its way to the audit log. Each holds a channel of its link, which bounds them.
#[derive(Default)]
pub(crate) struct PendingEndings {
    waiting: Mutex<Vec<Ending>>,
    /// Shared until they are stored, so that a reader can wait for that.
    under_way: Arc<tokio::sync::RwLock<()>>,
    /// Every call waits while a reader does.
    hurry: tokio::sync::Notify,
}

struct Ending {
    changes: Vec<Change>,
    stored: oneshot::Sender<()>,
}

impl Records {
    pub fn audit_verdict(&self, agent: &AgentId, to: &Destination, verdict: &Verdict) {
        let (verdict, reason) = match verdict {
            Verdict::Connected => (VerdictKind::Allowed, None),
            Verdict::Refused { reason } => (VerdictKind::Refused, Some(reason.clone())),
            Verdict::Failed { reason } => (VerdictKind::Failed, Some(reason.clone())),
        };
        let mut audited =
            AuditedVerdict { host: text::preview(&to.host, MAX_HOST_BYTES), port: to.port, verdict, reason };
        let mut counts = self.verdicts.counts.lock();
        let own = counts.entry(agent.clone()).or_default();
        if own.len() >= MAX_PENDING_VERDICTS && !own.contains_key(&audited) {
            audited = AuditedVerdict { host: "*".to_owned(), port: 0, verdict, reason: None };
        }
        *own.entry(audited).or_default() += 1;
    }

    /// Writes the verdicts so far.
    pub async fn flush_verdicts(&self) -> Result<(), StoreError> {
        let _so_that_readers_see_all = self.verdicts.flushing.lock().await;
        let pending = std::mem::take(&mut *self.verdicts.counts.lock());
        let mut entries = Vec::new();
        for (id, counts) in pending {
            let Some(record) = self.store.agent(&id).await? else { continue };
            if self.ownership.epoch_of(&id).is_none() {
                continue;
            }
            let redactor = self.agent_from(record)?.secrets.redactor();
            entries.extend(counts.into_iter().map(|(verdict, count)| {
                let reason = verdict.reason.map(|reason| redactor.text(reason));
                let verdict = AuditedVerdict { host: redactor.text(verdict.host), reason, ..verdict };
                (id.clone(), AuditKind::Egress { verdict, count })
            }));
        }
        if entries.is_empty() { Ok(()) } else { self.store.add_to_audit(now(), entries).await }
    }
}

impl Bridge {
    /// Notes how a call ended without making its caller wait, and then tells the runner through `stored`. It is for
    /// a call of which the store keeps nothing else. A crash loses nothing, since the runner has the call until then.
    pub(crate) async fn audit_in_background(&self, changes: Vec<Change>, stored: oneshot::Sender<()>) {
        let under_way = self.records.endings.under_way.clone().read_owned().await;
        let mut waiting = self.records.endings.waiting.lock();
        waiting.push(Ending { changes, stored });
        if waiting.len() > 1 {
            return;
        }
        let bridge = self.clone();
        self.tasks.spawn(async move {
            let _ = tokio::time::timeout(GATHERING_TIME, bridge.records.endings.hurry.notified()).await;
            let endings = std::mem::take(&mut *bridge.records.endings.waiting.lock());
            bridge.store_endings(endings).await;
            drop(under_way);
        });
    }

    async fn store_endings(&self, endings: Vec<Ending>) {
        let all = endings.iter().flat_map(|ending| ending.changes.clone()).collect();
        // One whose agent is deleted fails them all.
        let are_stored = self.store.commit(Commit::outside_log(all)).await.is_ok();
        for Ending { changes, stored } in endings {
            match if are_stored { Ok(0) } else { self.store.commit(Commit::outside_log(changes)).await } {
                Ok(_) => _ = stored.send(()),
                Err(StoreError::Gone) => {}
                Err(error) => tracing::error!(%error, "cannot note how a call ended until the next start"),
            }
        }
    }

    pub async fn audit(&self, agent: &AgentId, span: &Span) -> Result<Vec<AuditEntry>, Error> {
        self.agent(agent).await?;
        self.records.flush_verdicts().await?;
        self.records.endings.hurry.notify_one();
        drop(self.records.endings.under_way.write().await);
        Ok(self.store.audit(agent, span).await?)
    }
}
