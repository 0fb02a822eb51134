//! Keeping up a bridge's lease, and ending those of bridges that have gone silent.
//!
//! Each bridge counts up a number in its row. One whose number another has watched stand still for a whole lease is
//! deleted by that other. No clocks are compared. And time in which the watcher itself could not reach the database
//! does not count, so an outage of that ends no lease.

use std::collections::HashMap;
use std::time::Duration;

use gangway_core::store::StoreError;
use gangway_protocol::frames::Epoch;
use sqlx::any::AnyRow;
use sqlx::{AnyPool, Row};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::database::fetch;
use crate::statement::{Statement, query};
use crate::{Database, Failure};

const INTERVAL: Duration = Duration::from_secs(1);

const LEASE: Duration = Duration::from_secs(10);

/// A bridge stops acting this long before any other could end its lease.
const MARGIN: Duration = Duration::from_secs(2);

/// A bridge that is silent for this long is given no more work, and a watcher that was starts to count anew.
const SILENCE: Duration = Duration::from_secs(3);

pub struct Heartbeat {
    pub standing: watch::Receiver<Standing>,
    _beating: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
pub struct Standing {
    pub is_over: bool,
    sure_until: Option<Instant>,
    /// Every bridge that has a lease, with its number and since when that has stood.
    pub bridges: HashMap<i64, (i64, Instant)>,
}

pub struct BridgeRow {
    epoch: i64,
    beat: i64,
    pub address: String,
    pub key_mark: String,
}

impl Heartbeat {
    /// `pool` is for this alone, so that no amount of other work delays it.
    pub fn start(pool: AnyPool, own: Epoch) -> Self {
        let (sender, standing) = watch::channel(Standing::default());
        Self { standing, _beating: AbortOnDropHandle::new(tokio::spawn(keep_beating(pool, own, sender))) }
    }

    pub async fn confirm(&self) -> Result<(), StoreError> {
        let is_sure = |standing: &Standing| standing.sure_until.is_some_and(|end| Instant::now() < end);
        match self.standing.clone().wait_for(|standing| standing.is_over || is_sure(standing)).await {
            Ok(standing) if !standing.is_over => Ok(()),
            _ => Err(StoreError::Superseded),
        }
    }

    /// How many bridges are beating, and how many of those are older than this one.
    pub fn count_and_rank(&self, own: Epoch) -> (i64, i64) {
        let standing = self.standing.borrow();
        let others = standing
            .bridges
            .iter()
            .filter(|(epoch, (_, since))| **epoch != own.0 && since.elapsed() < SILENCE);
        (others.clone().count() as i64 + 1, others.filter(|(epoch, _)| **epoch < own.0).count() as i64)
    }
}

async fn keep_beating(pool: AnyPool, own: Epoch, sender: watch::Sender<Standing>) {
    let (mut standing, mut last_start, mut is_failing) = (Standing::default(), Instant::now(), false);
    while !standing.is_over {
        let start = Instant::now();
        match beat(&pool, own).await {
            Ok(rows) => {
                let is_unbroken = std::mem::replace(&mut last_start, start).elapsed() < SILENCE;
                standing = standing.after(own, start, &rows, is_unbroken);
                sender.send_replace(standing.clone());
                metrics::gauge!("gangway_bridges").set(rows.len() as f64);
                if std::mem::take(&mut is_failing) {
                    tracing::info!("the database answers again");
                }
                for silent in rows.iter().filter(|row| !standing.is_over && standing.has_run_out(row)) {
                    end_lease(&pool, silent).await;
                }
            }
            Err(Failure { error, .. }) if !std::mem::replace(&mut is_failing, true) => {
                tracing::error!(%error, "cannot keep up this bridge's lease")
            }
            Err(_) => {}
        }
        sleep(INTERVAL).await;
    }
}

/// Returns every bridge.
async fn beat(pool: &AnyPool, own: Epoch) -> Result<Vec<BridgeRow>, Failure> {
    fetch(pool, &query("UPDATE bridges SET beat = beat + 1 WHERE epoch = $1").bind(own.0), SILENCE).await?;
    fetch(pool, &query("SELECT * FROM bridges"), SILENCE).await?.iter().map(bridge_row).collect()
}

/// It waits for that bridge's open transactions, after which none of its writes can commit.
async fn end_lease(pool: &AnyPool, silent: &BridgeRow) {
    let delete = query("DELETE FROM bridges WHERE epoch = $1 AND beat = $2 RETURNING epoch");
    match fetch(pool, &delete.bind(silent.epoch).bind(silent.beat), SILENCE).await {
        Ok(deleted) if deleted.is_empty() => {}
        Ok(_) => {
            metrics::counter!("gangway_leases_ended_total").increment(1);
            tracing::warn!(address = silent.address, "a bridge has gone silent, and its lease is ended");
        }
        Err(Failure { error, .. }) => tracing::warn!(%error, "cannot end a silent bridge's lease yet"),
    }
}

impl Standing {
    /// After a beat that was sent at `start`.
    fn after(&self, own: Epoch, start: Instant, rows: &[BridgeRow], is_unbroken: bool) -> Self {
        let watched = |row: &BridgeRow| {
            let still = self.bridges.get(&row.epoch).filter(|(beat, _)| is_unbroken && *beat == row.beat);
            (row.epoch, still.copied().unwrap_or((row.beat, Instant::now())))
        };
        let bridges: HashMap<_, _> = rows.iter().map(watched).collect();
        Self { is_over: !bridges.contains_key(&own.0), sure_until: Some(start + LEASE - MARGIN), bridges }
    }

    fn has_run_out(&self, row: &BridgeRow) -> bool {
        self.bridges.get(&row.epoch).is_some_and(|(_, since)| since.elapsed() >= LEASE)
    }
}

/// Of the bridges that a statement selects, one that is beating. If it selects any, that can take a few seconds to tell.
pub async fn first_alive(
    database: &Database,
    select: impl Fn() -> Statement,
) -> Result<Option<BridgeRow>, StoreError> {
    let (start, earlier) = (Instant::now(), database.all(select(), bridge_row).await?);
    let is_as_before =
        |row: &BridgeRow| earlier.iter().any(|old| (old.epoch, old.beat) == (row.epoch, row.beat));
    while !earlier.is_empty() && start.elapsed() < SILENCE {
        sleep(INTERVAL / 4).await;
        if let Some(alive) =
            database.all(select(), bridge_row).await?.into_iter().find(|row| !is_as_before(row))
        {
            return Ok(Some(alive));
        }
    }
    Ok(None)
}

fn bridge_row(row: &AnyRow) -> Result<BridgeRow, Failure> {
    Ok(BridgeRow {
        epoch: row.try_get("epoch")?,
        beat: row.try_get("beat")?,
        address: row.try_get("address")?,
        key_mark: row.try_get("key_mark")?,
    })
}
