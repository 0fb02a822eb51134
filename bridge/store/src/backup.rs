//! Copying a store beside its owner, and making a copy into an install of its own.

use std::path::Path;

use gangway_core::agent::{AgentId, SandboxId};
use gangway_core::store::StoreError;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{AnyPool, Executor, query, query_scalar};

use crate::open::{InstallId, sqlite_url};
use crate::{Failure, OpenError, SqlStore, rows};

const SANDBOXES: &str = "SELECT id, sandbox FROM agents WHERE sandbox IS NOT NULL ORDER BY id";

/// An SQLite store that is only read. It is neither migrated nor taken over, so a bridge may be using it.
pub struct StoreFile(AnyPool);

/// What a store has on an engine.
pub struct Holdings {
    pub install: String,
    pub sandboxes: Vec<(AgentId, SandboxId)>,
}

impl StoreFile {
    pub async fn open(path: &Path) -> Result<Self, OpenError> {
        Ok(Self(AnyPoolOptions::new().max_connections(1).connect(&sqlite_url(path, "ro")?).await?))
    }

    /// Writes the store as it is at one moment to a new file, and opens that.
    pub async fn snapshot(&self, path: &Path) -> Result<Self, OpenError> {
        query("VACUUM INTO $1").bind(path.to_string_lossy().into_owned()).execute(&self.0).await?;
        Self::open(path).await
    }

    pub async fn holdings(&self) -> Result<Holdings, StoreError> {
        let install =
            query_scalar("SELECT id FROM install").fetch_one(&self.0).await.map_err(Failure::from)?;
        let found = query(SANDBOXES).fetch_all(&self.0).await.map_err(Failure::from)?;
        Ok(Holdings { install, sandboxes: found.iter().map(sandbox).collect::<Result<_, _>>()? })
    }

    /// Whether it has any agent, or the ledger of one.
    pub async fn is_used(&self) -> Result<bool, StoreError> {
        let any = query("SELECT 1 FROM agents UNION ALL SELECT 1 FROM ledger LIMIT 1");
        Ok(any.fetch_optional(&self.0).await.map_err(Failure::from)?.is_some())
    }

    pub async fn close(self) {
        self.0.close().await;
    }
}

impl SqlStore {
    /// Gives the install and its sandboxes new ids, so that it shares nothing on an engine with the one that it was
    /// copied from. The store is closed, and whole in its one file.
    ///
    /// Unfinished turns are cancelled, since the original may have run their commands after the copy was made.
    pub async fn into_new_install(self) -> Result<Holdings, StoreError> {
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
        self.readers.close().await;
        self.writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").await.map_err(Failure::from)?;
        self.writer.close().await;
        Ok(Holdings { install, sandboxes })
    }
}

fn sandbox(row: &AnyRow) -> Result<(AgentId, SandboxId), Failure> {
    Ok((rows::id(row, "id")?, rows::id(row, "sandbox")?))
}
