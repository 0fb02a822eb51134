//! The record as sandboxes see it: who owns which, and what they have used and tried.

use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::secure::Seed;

use crate::agent::{Agent, AgentId, SandboxId};
use crate::audit::{AuditKind, PendingEndings, PendingVerdicts};
use crate::ownership::Ownership;
use crate::secrets::{Secrets, Vault};
use crate::settings::Settings;
use crate::shelf::Library;
use crate::store::{AgentRecord, Change, Commit, Order, Page, Span, SpareRecord, Store, StoreError};
use crate::usage::Charge;
use crate::webhook::WebhookSecret;

pub struct Records {
    pub defaults: Defaults,
    pub ownership: Ownership,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) vault: Vault,
    pub(crate) verdicts: PendingVerdicts,
    pub(crate) endings: PendingEndings,
}

/// What the operator has set for the whole install.
pub struct Defaults {
    /// For an agent about which nothing else was said.
    pub settings: Settings,
    /// Whether any write that names an agent makes it.
    pub auto_create: bool,
    /// For all agents together, on the operator's keys.
    pub total_daily_tokens: Option<u64>,
    /// How long the audit log keeps an entry.
    pub audit_retention: Duration,
    pub library: Library,
    /// For every webhook, in place of one for each URL.
    pub webhook_secret: Option<WebhookSecret>,
    /// For all agents.
    pub mcp_servers: crate::mcp::Servers,
    pub integrations: crate::integrations::Integrations,
}

impl Records {
    /// Fails if the store holds secrets that this vault's key does not open.
    pub async fn open(
        store: Arc<dyn Store>,
        ownership: Ownership,
        vault: Vault,
        defaults: Defaults,
    ) -> Result<Arc<Self>, StoreError> {
        let records = Self {
            defaults,
            ownership,
            store,
            vault,
            verdicts: PendingVerdicts::default(),
            endings: PendingEndings::default(),
        };
        records.store.any_agent_with_secrets().await?.map(|record| records.agent_from(record)).transpose()?;
        Ok(Arc::new(records))
    }

    /// Gives an agent this sandbox, unless it has one. Returns the one that it has from now on.
    pub async fn assign(&self, agent: &Agent, sandbox: &SandboxId) -> Result<SandboxId, StoreError> {
        self.store.assign_sandbox(&agent.instance, sandbox).await
    }

    /// Notes that a sandbox is about to be made for the pool, or that such a one has been removed.
    pub async fn set_spare(&self, sandbox: &SandboxId, is_spare: bool) -> Result<(), StoreError> {
        self.store.set_spare(sandbox, is_spare).await
    }

    pub async fn spares(&self) -> Result<Vec<SpareRecord>, StoreError> {
        self.store.spares().await
    }

    /// The key by which a sandbox knows a bridge that dials it. It is the same for all bridges, and opens no other.
    pub fn seed_for_link(&self, sandbox: &SandboxId) -> Seed {
        self.vault.derive("a sandbox's link", sandbox.as_str().as_bytes())
    }

    /// What one bridge shows another for a request that it has found to be the admin's.
    pub fn admin_among_bridges(&self) -> [u8; 32] {
        self.vault.derive("the admin among bridges", &[])
    }

    /// The agent whose sandbox this is.
    pub async fn owner(&self, sandbox: &SandboxId) -> Result<Option<Agent>, StoreError> {
        self.store.owner_of_sandbox(sandbox).await?.map(|record| self.agent_from(record)).transpose()
    }

    /// Whether the agent has done anything that the audit log still knows of.
    pub async fn has_called(&self, agent: &AgentId) -> Result<bool, StoreError> {
        // A first call may come after its approvals.
        let first = Span::of(Page { after: None, limit: 20 }, Order::Oldest);
        let entries = self.store.audit(agent, &first).await?;
        Ok(entries.iter().any(|entry| !matches!(entry.kind, AuditKind::Approval { .. })))
    }

    /// Adds to the usage ledger how long these agents' sandboxes have run.
    pub async fn charge_running_time(&self, times: Vec<(AgentId, Duration)>) -> Result<(), StoreError> {
        let changes =
            times.into_iter().map(|(agent, time)| Change::Charge(Charge::for_sandbox(agent, time))).collect();
        self.store.commit(Commit::outside_log(changes)).await.map(drop)
    }

    pub(crate) fn agent_from(&self, record: AgentRecord) -> Result<Agent, StoreError> {
        let AgentRecord { id, instance, sandbox, created_at, overrides, secrets, remembered } = record;
        let secrets = Secrets::open(&self.vault, &instance, secrets.as_deref())?;
        Ok(Agent {
            id,
            instance,
            sandbox,
            created_at,
            settings: self.defaults.settings.with(&overrides),
            overrides,
            secrets,
            remembered,
        })
    }
}
