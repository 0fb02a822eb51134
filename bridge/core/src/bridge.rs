//! The bridge's parts, put together. Its operations are in the modules of the things that they act on.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::Error;
use crate::addresses::Addresses;
use crate::agent::AgentId;
use crate::event::now;
use crate::feed::Feeds;
use crate::idempotency::KEY_LIFE;
use crate::mcp::{Catalog, McpClient};
use crate::model::Models;
use crate::outbound::Outbound;
use crate::rate::Rates;
use crate::records::Records;
use crate::sandbox::Sandboxes;
use crate::slots::Slots;
use crate::store::{Expiry, Store, StoreError};
use crate::tools::Tools;
use crate::web::Web;
use crate::webhook::Couriers;

/// How often egress verdicts are written, and so how many a crash can lose.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

/// How late an approval or a question can expire.
const PENDING_INTERVAL: Duration = Duration::from_secs(1);

/// How late a job can start.
const JOB_INTERVAL: Duration = Duration::from_secs(1);

/// How late a webhook can hear.
const DELIVERY_INTERVAL: Duration = Duration::from_millis(500);

/// How late the agents of a bridge that has lost its lease can be taken over.
const OWNERSHIP_INTERVAL: Duration = Duration::from_secs(1);

const EXPIRY_INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Cheap to clone.
#[derive(Clone)]
pub struct Bridge(Arc<Parts>);

pub struct Parts {
    pub sandboxes: Arc<dyn Sandboxes>,
    pub outbound: Arc<dyn Outbound>,
    pub records: Arc<Records>,
    pub tools: Tools,
    pub addresses: Addresses,
    pub mcp: Arc<dyn McpClient>,
    pub(crate) mcp_catalog: Catalog,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) models: Arc<dyn Models>,
    pub(crate) web: Arc<dyn Web>,
    pub(crate) feeds: Arc<Feeds>,
    pub(crate) message_rates: Rates,
    pub(crate) plain_rates: Rates,
    pub(crate) call_rates: Rates,
    pub(crate) turn_slots: Slots,
    pub(crate) chat_slots: Slots,
    pub(crate) shelf_slots: Slots,
    pub(crate) mail: tokio::sync::watch::Sender<()>,
    /// One for each idempotency key that is being answered.
    pub(crate) claims: Slots<String>,
    pub(crate) couriers: Couriers,
    /// The agents whose due jobs are being started.
    pub(crate) starting_jobs: parking_lot::Mutex<HashSet<AgentId>>,
    /// Held while an agent's settings, secrets or remembered answers are read and written back.
    pub(crate) configuring: Slots,
    pub(crate) tasks: TaskTracker,
}

impl Bridge {
    pub fn new(
        records: Arc<Records>,
        models: Arc<dyn Models>,
        sandboxes: Arc<dyn Sandboxes>,
        web: Arc<dyn Web>,
        mcp: Arc<dyn McpClient>,
        addresses: Addresses,
    ) -> Self {
        let tools = Tools::with(&*web);
        let store = records.store.clone();
        Self(Arc::new(Parts {
            outbound: sandboxes.clone(),
            sandboxes,
            records,
            tools,
            addresses,
            mcp,
            mcp_catalog: Catalog::default(),
            store,
            models,
            web,
            feeds: Arc::default(),
            message_rates: Rates::default(),
            plain_rates: Rates::default(),
            call_rates: Rates::default(),
            turn_slots: Slots::default(),
            chat_slots: Slots::default(),
            shelf_slots: Slots::default(),
            mail: Default::default(),
            claims: Slots::default(),
            couriers: Couriers::default(),
            starting_jobs: Default::default(),
            configuring: Slots::default(),
            tasks: TaskTracker::new(),
        }))
    }

    /// Takes up what an earlier bridge left unfinished, and starts the upkeep of the store. Call it once, before serving.
    pub async fn resume(&self) -> Result<(), Error> {
        if self.records.ownership.is_shared() {
            self.repeat(OWNERSHIP_INTERVAL, |bridge| async move { bridge.adopt_orphans().await });
            self.repeat(OWNERSHIP_INTERVAL, |bridge| async move { bridge.release_idle_agents().await });
            // A job that runs on another bridge leaves mail without a word to this one.
            self.repeat(JOB_INTERVAL, |bridge| async move {
                bridge.announce_mail();
                Ok(())
            });
        } else {
            self.take_up_all().await?;
        }
        self.repeat(FLUSH_INTERVAL, |bridge| async move { bridge.records.flush_verdicts().await });
        self.repeat(PENDING_INTERVAL, |bridge| async move { bridge.expire_pending().await });
        self.repeat(JOB_INTERVAL, |bridge| async move { bridge.start_due_jobs().await });
        self.repeat(DELIVERY_INTERVAL, |bridge| async move { bridge.send_due_deliveries().await });
        self.repeat(EXPIRY_INTERVAL, |bridge| async move { bridge.expire().await });
        Ok(())
    }

    fn repeat<F>(&self, interval: Duration, upkeep: fn(Self) -> F)
    where
        F: Future<Output = Result<(), StoreError>> + Send + 'static,
    {
        let bridge = self.clone();
        self.tasks.spawn(async move {
            loop {
                if let Err(error) = upkeep(bridge.clone()).await {
                    tracing::error!(%error, "cannot keep up the store");
                }
                tokio::time::sleep(interval).await;
            }
        });
    }

    async fn expire(&self) -> Result<(), StoreError> {
        for rates in [&self.message_rates, &self.plain_rates, &self.call_rates] {
            rates.forget_quiet_agents(Instant::now());
        }
        let now = now();
        self.store
            .expire(Expiry {
                now,
                audit: now - self.records.defaults.audit_retention,
                idempotency: now - KEY_LIFE,
            })
            .await
    }

    /// Runs work to its end even if the caller stops waiting, as when a client hangs up.
    pub(crate) async fn outlive_caller<T, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T, Error>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.tasks.spawn(work(self.clone()).in_current_span()).await?
    }
}

impl Deref for Bridge {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}
