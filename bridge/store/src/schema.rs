//! The tables, and the migrations that make them.

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, Executor, SqlSafeStr};

use crate::database::Kind;
use crate::{Database, OpenError};

/// In order. A released one never changes: the store keeps its checksum.
const MIGRATIONS: &[(&str, &str)] = &[("start", include_str!("../migrations/0001_start.sql"))];

/// All that an install stores, each table after those that it refers to.
pub const TABLES: [&str; 22] = [
    "install",
    "agents",
    "spares",
    "conversations",
    "events",
    "checkpoints",
    "turns",
    "pending",
    "exchanges",
    "items",
    "deliveries",
    "audit",
    "ledger",
    "daily_tokens",
    "agent_keys",
    "idempotency_keys",
    "chat_inbox",
    "chat_outbox",
    "chat_heard",
    "chat_notes",
    "operator_tokens",
    "service_inbox",
];

/// What speaks only of the bridges that are running, and so is never copied.
pub const TABLES_OF_BRIDGES: [&str; 3] = ["bridges", "owners", "write_slots"];

pub const TABLE_OF_MIGRATIONS: &str = "_sqlx_migrations";

impl Database {
    /// Makes the tables, or brings them up to date. Bridges that start together take turns.
    pub async fn migrate(&self) -> Result<(), OpenError> {
        let migrations = MIGRATIONS.iter().zip(1..).map(|(&(name, sql), version)| {
            let sql = match self.kind {
                Kind::Sqlite => sql.to_owned(),
                // By bytes, as in SQLite, so that lists keep their order and indexes outlast a change of locale.
                Kind::Postgres => sql.replace(" TEXT", " TEXT COLLATE \"C\""),
            };
            Migration::new(
                version,
                name.into(),
                MigrationType::Simple,
                AssertSqlSafe(sql).into_sql_str(),
                false,
            )
        });
        let mut connection = self.writers.acquire().await?;
        if self.kind == Kind::Postgres {
            connection.close_on_drop();
            connection.execute("SET lock_timeout = 0").await?;
        }
        let migrator = Migrator::with_migrations(migrations.collect());
        migrator.run(&mut *connection).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => OpenError::Newer,
            MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => cause.into(),
            other => OpenError::Migration(other),
        })
    }
}
