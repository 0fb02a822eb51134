//! A store as a whole: what it holds, a snapshot of it, making a copy into an install of its own, and erasing it.

use std::path::Path;

use gangway_core::agent::{AgentId, SandboxId};
use gangway_core::store::StoreError;
use gangway_protocol::frames::Epoch;
use sqlx::any::AnyRow;
use sqlx::{Executor, Row};

use crate::database::Kind;
use crate::open::InstallId;
use crate::schema::{TABLE_OF_MIGRATIONS, TABLES, TABLES_OF_BRIDGES};
use crate::statement::query;
use crate::{Database, Failure, OpenError, SqlStore, heartbeat, rows};

type Result<T, E = StoreError> = std::result::Result<T, E>;

const SANDBOXES: &str = "SELECT id, sandbox FROM agents WHERE sandbox IS NOT NULL ORDER BY id";

#[derive(PartialEq)]
pub struct Install {
    /// What marks its containers and volumes.
    pub id: String,
    /// Each bridge that starts changes it, so two stores that agree in this too hold the same.
    epoch: i64,
}

/// What a store has on an engine.
pub struct Holdings {
    pub install: String,
    pub sandboxes: Vec<(AgentId, SandboxId)>,
}

impl Database {
    /// `None` if no bridge has ever run on it.
    pub async fn install(&self) -> Result<Option<Install>> {
        let has_table = query(match self.kind {
            Kind::Sqlite => "SELECT 1 FROM sqlite_master WHERE name = 'install'",
            Kind::Postgres => "SELECT 1 WHERE to_regclass('install') IS NOT NULL",
        });
        if self.one(has_table, |_| Ok(())).await?.is_none() {
            return Ok(None);
        }
        let read = |row: &AnyRow| Ok(Install { id: row.try_get("id")?, epoch: row.try_get("epoch")? });
        self.one(query("SELECT id, epoch FROM install"), read).await
    }

    pub async fn holdings(&self) -> Result<Holdings> {
        let install = self.install().await?.ok_or(StoreError::Gone)?.id;
        Ok(Holdings { install, sandboxes: self.all(query(SANDBOXES), sandbox).await? })
    }

    /// Whether it has any agent, or the ledger of one.
    pub async fn is_used(&self) -> Result<bool> {
        let any = query("SELECT 1 FROM agents UNION ALL SELECT 1 FROM ledger LIMIT 1");
        Ok(self.install().await?.is_some() && self.one(any, |_| Ok(())).await?.is_some())
    }

    /// The address of a bridge that is running on a shared store, if any is. `ended` is known not to be.
    pub async fn running_bridge(&self, ended: Option<Epoch>) -> Result<Option<String>> {
        if self.install().await?.is_none() {
            return Ok(None);
        }
        let others = || {
            query("SELECT * FROM bridges WHERE epoch IS DISTINCT FROM $1").bind(ended.map(|epoch| epoch.0))
        };
        Ok(heartbeat::first_alive(self, others).await?.map(|bridge| bridge.address))
    }

    /// Writes the store as it is at one moment to a new SQLite file, and opens that.
    pub async fn snapshot(&self, path: &Path) -> Result<Self, OpenError> {
        match self.kind {
            Kind::Sqlite => {
                let copy = query("VACUUM INTO $1").bind(path.to_string_lossy().into_owned());
                copy.query().execute(&self.readers).await?;
            }
            Kind::Postgres => {
                let copy = Self::open_sqlite(path).await?;
                self.copy_into(&copy).await?;
                copy.close_whole().await?;
            }
        }
        Self::read_sqlite(path).await
    }

    /// Closes an SQLite store, and leaves all of it in its one file.
    pub async fn close_whole(self) -> Result<()> {
        self.readers.close().await;
        self.writers.execute("PRAGMA wal_checkpoint(TRUNCATE)").await.map_err(Failure::from)?;
        self.close().await;
        Ok(())
    }

    /// Removes Gangway's tables from PostgreSQL, and no others.
    pub async fn erase(self) -> Result<()> {
        let tables = [&TABLES[..], &TABLES_OF_BRIDGES, &[TABLE_OF_MIGRATIONS]].concat().join(", ");
        self.all(query(format!("DROP TABLE IF EXISTS {tables}")), |_| Ok(())).await.map(drop)
    }
}

impl SqlStore {
    /// Gives the install and its sandboxes new ids, so that it shares nothing on an engine with the one that it was
    /// copied from. The store is closed, and whole in its one file.
    ///
    /// Unfinished turns are cancelled, since the original may have run their commands after the copy was made.
    pub async fn into_new_install(self) -> Result<Holdings> {
        let install = InstallId::random().to_string();
        let mut sandboxes = self.all(query(SANDBOXES), sandbox).await?;
        let mut statements = vec![
            query("UPDATE install SET id = $1").bind(install.as_str()),
            query("UPDATE turns SET cancelled_at = $1 WHERE input IS NOT NULL")
                .bind(jiff::Timestamp::now().as_millisecond()),
        ];
        for (agent, sandbox) in &mut sandboxes {
            *sandbox = SandboxId::random();
            let renew = query("UPDATE agents SET sandbox = $2 WHERE id = $1");
            statements.push(renew.bind(agent.as_str()).bind(sandbox.as_str()));
        }
        self.write(statements).await?;
        self.database.close_whole().await?;
        Ok(Holdings { install, sandboxes })
    }
}

fn sandbox(row: &AnyRow) -> Result<(AgentId, SandboxId), Failure> {
    Ok((rows::id(row, "id")?, rows::id(row, "sandbox")?))
}
