//! Opening a store: connecting, migrating, and taking it over.

use std::path::Path;

use gangway_protocol::frames::Epoch;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyPool, Executor, SqlStr};

use crate::SqlStore;

/// In order. A released one never changes: the store keeps its checksum.
const MIGRATIONS: &[(&str, &str)] = &[("start", include_str!("../migrations/0001_start.sql"))];

const READERS: u32 = 4;

/// With `synchronous = FULL`, what was acknowledged survives a power cut.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; \
    PRAGMA journal_size_limit = 16000000";

gangway_protocol::random_id!(InstallId, "");

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it was written by a newer Gangway: upgrade this one")]
    Newer,
    #[error("its path must be absolute")]
    RelativePath,
    #[error(transparent)]
    Migration(MigrateError),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

impl SqlStore {
    /// Opens or makes an SQLite store, and becomes its owner: an earlier owner can write no more.
    pub async fn open_sqlite(path: &Path) -> Result<Self, OpenError> {
        let url = sqlite_url(path, "rwc")?;
        let writer = connect(&url, 1).await?;
        migrate(&writer).await?;
        let (install, epoch) = take_over(&writer).await?;
        Ok(Self { readers: connect(&url, READERS).await?, writer, install, epoch })
    }
}

pub(crate) fn sqlite_url(path: &Path, mode: &str) -> Result<String, OpenError> {
    sqlx::any::install_default_drivers();
    let file = url::Url::from_file_path(path).map_err(|()| OpenError::RelativePath)?;
    Ok(format!("sqlite://{}?mode={mode}", file.path()))
}

async fn connect(url: &str, connections: u32) -> Result<AnyPool, sqlx::Error> {
    AnyPoolOptions::new()
        .max_connections(connections)
        .test_before_acquire(false)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SQLITE_SETTINGS).await.map(drop) })
        })
        .connect(url)
        .await
}

async fn migrate(pool: &AnyPool) -> Result<(), OpenError> {
    let migrations = MIGRATIONS.iter().zip(1..).map(|(&(name, sql), version)| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    });
    Migrator::with_migrations(migrations.collect()).run(pool).await.map_err(|error| match error {
        MigrateError::VersionMissing(_) => OpenError::Newer,
        other => OpenError::Migration(other),
    })
}

async fn take_over(pool: &AnyPool) -> Result<(String, Epoch), sqlx::Error> {
    sqlx::query("INSERT INTO install (id, epoch) SELECT $1, 0 WHERE NOT EXISTS (SELECT 1 FROM install)")
        .bind(InstallId::random().as_str())
        .execute(pool)
        .await?;
    // Outside a transaction the row would come back before the commit, whose failure would go unseen.
    let mut transaction = pool.begin().await?;
    // It follows the clock, so that a store restored from an old copy still outranks its running sandboxes.
    let (install, epoch) = sqlx::query_as(
        "UPDATE install SET epoch = CASE WHEN epoch < $1 THEN $1 ELSE epoch + 1 END RETURNING id, epoch",
    )
    .bind(jiff::Timestamp::now().as_millisecond())
    .fetch_one(&mut *transaction)
    .await?;
    transaction.commit().await?;
    Ok((install, Epoch(epoch)))
}
