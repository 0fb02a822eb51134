//! Writing: in one transaction, only while the lease lasts, and with a known outcome.
//!
//! A connection to PostgreSQL can break between a commit and the word of it. So each write is numbered, and begins by
//! putting its number in a slot that no other write is using. When it is tried again, the slot says whether it went
//! through. The slots go with their bridge's lease, and that is also what stops a former owner.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering};

use gangway_core::store::StoreError;
use parking_lot::Mutex;
use sqlx::{AnyConnection, Connection, Row};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::database::{ATTEMPT_PATIENCE, Kind, Retries, settle};
use crate::statement::{Need, Statement, query};
use crate::{Failure, Sharing, SqlStore};

/// The first half of the key of each of Gangway's advisory locks.
const LOCK_SPACE: i64 = 0x6761_6e67 << 32;

/// Locking the agents' rows keeps them this bridge's until the commit, and has each agent's writes take turns.
const FENCE: &str = "UPDATE write_slots SET earlier = latest, latest = $3 WHERE bridge = $1 AND slot = $2 \
    RETURNING earlier, (SELECT COUNT(*) FROM (SELECT 1 FROM owners WHERE bridge = $1 \
    AND duty = ANY (string_to_array($4, ' ')) ORDER BY duty FOR UPDATE) AS locked) AS owned";

#[derive(Clone, Copy, Default)]
pub struct Written {
    /// By all the statements together.
    pub touched: u64,
    /// What the statement with [`Need::Number`] returned.
    pub number: i64,
}

pub struct Slots {
    free: Mutex<Vec<i64>>,
    places: Semaphore,
    writes: AtomicI64,
}

struct Slot<'a> {
    slot: i64,
    write: i64,
    slots: &'a Slots,
    _place: Option<SemaphorePermit<'a>>,
}

impl SqlStore {
    /// Returns how many rows the statements touched.
    pub(crate) async fn write(&self, statements: impl Into<Vec<Statement>>) -> Result<u64, StoreError> {
        Ok(self.transact(&statements.into()).await?.touched)
    }

    /// If this fails, nothing was written, unless the lease is over.
    pub(crate) async fn transact(&self, statements: &[Statement]) -> Result<Written, StoreError> {
        match &self.sharing {
            Some(sharing) => self.transact_in_slot(sharing, statements).await,
            None => Ok(self.transact_alone(statements).await?),
        }
    }

    async fn transact_alone(&self, statements: &[Statement]) -> Result<Written, Failure> {
        let mut connection = self.database.writers.acquire().await?;
        let mut transaction = connection.begin().await?;
        self.recent_agents.set_changing(statements.iter().any(Statement::changes_an_agent));
        let own = query("SELECT 1 FROM bridges WHERE epoch = $1").bind(self.epoch.0);
        own.query().fetch_optional(&mut *transaction).await?.ok_or(StoreError::Superseded)?;
        let written = run(&mut transaction, Kind::Sqlite, statements).await?;
        transaction.commit().await?;
        self.recent_agents.set_changing(false);
        Ok(written)
    }

    async fn transact_in_slot(
        &self,
        sharing: &Sharing,
        statements: &[Statement],
    ) -> Result<Written, StoreError> {
        // Time in the queue counts, or each write would wait out an outage in its turn.
        let mut retries = Retries::new();
        let (slot, mut in_doubt) = (sharing.slots.take().await, None);
        let written = loop {
            let attempt = async {
                let mut connection = self.database.writers.acquire().await?;
                let trying = self.attempt(&mut connection, &slot, statements, &mut in_doubt);
                let outcome = timeout(ATTEMPT_PATIENCE, trying).await;
                settle(connection, outcome.ok())
            };
            match attempt.await {
                Ok(written) => break written,
                Err(Failure { error: StoreError::Superseded, .. }) => return Err(StoreError::Superseded),
                Err(failure) if in_doubt.is_some() || (failure.is_passing && retries.has_time()) => {
                    retries.pause().await
                }
                Err(failure) => return Err(failure.error),
            }
        };
        drop(slot);
        // Callers act on what they have recorded, and this bridge may have been paused since the commit.
        sharing.heartbeat.confirm().await.map(|()| written)
    }

    /// `in_doubt` holds what an attempt wrote from when its commit is sent until its fate is known.
    async fn attempt(
        &self,
        connection: &mut AnyConnection,
        slot: &Slot<'_>,
        statements: &[Statement],
        in_doubt: &mut Option<Written>,
    ) -> Result<Written, Failure> {
        let agents: BTreeSet<_> =
            statements.iter().filter_map(|one| Some(one.agent.as_ref()?.as_str())).collect();
        let (count, agents) = (agents.len() as i64, Vec::from_iter(agents).join(" "));
        let fence = query(FENCE).bind(self.epoch.0).bind(slot.slot).bind(slot.write).bind(agents);
        let mut transaction = connection.begin().await?;
        let fenced = fence.query().fetch_optional(&mut *transaction).await?.ok_or(StoreError::Superseded)?;
        let (earlier, owned): (i64, i64) = (fenced.try_get("earlier")?, fenced.try_get("owned")?);
        if let Some(written) = in_doubt.take().filter(|_| earlier == slot.write) {
            return Ok(written);
        }
        if owned != count {
            return Err(StoreError::Superseded.into());
        }
        let written = *in_doubt.insert(run(&mut transaction, Kind::Postgres, statements).await?);
        match transaction.commit().await.map_err(Failure::from) {
            Ok(()) => Ok(written),
            Err(failure) => {
                in_doubt.take_if(|_| !failure.is_passing);
                Err(failure)
            }
        }
    }
}

pub async fn run(
    connection: &mut AnyConnection,
    kind: Kind,
    statements: &[Statement],
) -> Result<Written, Failure> {
    let (mut written, mut queue) = (Written::default(), None);
    for statement in statements {
        // SQLite has one writer anyway.
        if let Some(next) = statement.queue.filter(|next| kind == Kind::Postgres && Some(*next) != queue) {
            let wait = query("SELECT 1 FROM pg_advisory_xact_lock($1)").bind(LOCK_SPACE + next as i64);
            wait.query().execute(&mut *connection).await?;
            queue = Some(next);
        }
        let touched = if statement.need == Need::Number {
            written.number = statement.query().fetch_one(&mut *connection).await?.try_get(0)?;
            1
        } else {
            statement.query().execute(&mut *connection).await?.rows_affected()
        };
        if touched == 0 && statement.need == Need::Row {
            return Err(StoreError::Gone.into());
        }
        written.touched += touched;
    }
    Ok(written)
}

impl Slots {
    pub fn new(count: u32) -> Self {
        let free = Mutex::new((1..=count.into()).collect());
        Self { free, places: Semaphore::new(count as usize), writes: AtomicI64::new(1) }
    }

    async fn take(&self) -> Slot<'_> {
        let place = self.places.acquire().await.ok();
        let (slot, write) =
            (self.free.lock().pop().unwrap_or_default(), self.writes.fetch_add(1, Ordering::Relaxed));
        Slot { slot, write, slots: self, _place: place }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.free.lock().push(self.slot);
    }
}
