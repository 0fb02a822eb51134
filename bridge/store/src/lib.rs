//! The store, in SQL that runs on SQLite and PostgreSQL alike. Only PostgreSQL can be shared by several bridges.

mod accounts;
mod commit;
mod copy;
mod database;
mod deliveries;
mod exchanges;
mod failure;
mod heartbeat;
mod install;
mod leases;
mod mailbox;
mod open;
mod queries;
mod recent;
mod rows;
mod schema;
mod services;
mod shelves;
mod statement;
#[cfg(test)]
mod tests;
mod write;

use gangway_core::store::StoreError;
use gangway_protocol::frames::Epoch;

use self::database::Read;
pub use self::database::{Database, DatabaseUrl};
use self::failure::Failure;
use self::heartbeat::Heartbeat;
pub use self::install::{Holdings, Install};
pub use self::open::{Member, OpenError};
use self::recent::RecentAgents;
use self::statement::{Statement, query};
use self::write::Slots;

/// A store, as one of its bridges has it.
pub struct SqlStore {
    database: Database,
    install: String,
    epoch: Epoch,
    recent_agents: RecentAgents,
    /// `None` for SQLite.
    sharing: Option<Sharing>,
}

struct Sharing {
    heartbeat: Heartbeat,
    slots: Slots,
}

impl SqlStore {
    /// The id that marks this install's containers and volumes.
    pub fn install(&self) -> &str {
        &self.install
    }

    /// Names this run of this bridge, and is above that of any earlier one.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Deletes every agent's secrets.
    pub async fn forget_secrets(&self) -> Result<(), StoreError> {
        self.write([query("UPDATE agents SET secrets = NULL")]).await.map(drop)
    }

    /// Writes to disk, and changes nothing that matters.
    pub async fn check_writable(&self) -> Result<(), StoreError> {
        let beat = query("UPDATE bridges SET beat = beat + 1 WHERE epoch = $1").bind(self.epoch.0);
        // A shared store's fence is a write already.
        self.write(Vec::from_iter(self.sharing.is_none().then_some(beat))).await.map(drop)
    }

    async fn all<T>(&self, statement: Statement, read: Read<T>) -> Result<Vec<T>, StoreError> {
        self.database.all(statement, read).await
    }

    async fn one<T>(&self, statement: Statement, read: Read<T>) -> Result<Option<T>, StoreError> {
        self.database.one(statement, read).await
    }
}
