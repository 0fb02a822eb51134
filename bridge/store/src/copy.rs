//! Copying a whole store into another, of either kind.

use futures::TryStreamExt;
use gangway_core::store::StoreError;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Column, Executor, Row};

use crate::database::Kind;
use crate::schema::{TABLES, TABLES_OF_BRIDGES};
use crate::statement::{Argument, query};
use crate::{Database, Failure};

/// With the widest table, this is well below the parameters that a statement may have.
const MAX_BATCH_ROWS: usize = 500;

const MAX_BATCH_BYTES: usize = 4_000_000;

/// Either side stands still while the other works.
const UNHURRIED: &str = "SET LOCAL idle_in_transaction_session_timeout = 0";

/// So that the first bridge takes up what the last one of the original left.
const ORPHANS: &str = "INSERT INTO owners (duty) SELECT agent FROM turns WHERE input IS NOT NULL \
    UNION SELECT agent FROM audit WHERE boot IS NOT NULL";

/// Rows on their way to one table.
#[derive(Default)]
struct Batch {
    columns: String,
    rows: Vec<String>,
    arguments: Vec<Argument>,
    bytes: usize,
}

impl Database {
    /// Replaces all that `target` holds with this store as it is at one moment, or changes nothing. Returns how many
    /// rows each table has.
    pub async fn copy_into(&self, target: &Self) -> Result<Vec<(&'static str, u64)>, StoreError> {
        Ok(self.copy_tables(target).await?)
    }

    async fn copy_tables(&self, target: &Self) -> Result<Vec<(&'static str, u64)>, Failure> {
        let (mut from, mut to) = (self.readers.begin().await?, target.writers.begin().await?);
        if self.kind == Kind::Postgres {
            from.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?;
            from.execute(UNHURRIED).await?;
        }
        if target.kind == Kind::Postgres {
            to.execute(UNHURRIED).await?;
        }
        for table in TABLES.iter().chain(&TABLES_OF_BRIDGES).rev() {
            query(format!("DELETE FROM {table}")).query().execute(&mut *to).await?;
        }
        let mut counts = Vec::new();
        for table in TABLES {
            counts.push((table, copy_table(table, &mut from, &mut to).await?));
        }
        if target.kind == Kind::Postgres {
            to.execute(ORPHANS).await?;
            to.execute("ANALYZE agents, conversations, events, turns, audit, ledger").await?;
        }
        to.commit().await?;
        Ok(counts)
    }
}

async fn copy_table(table: &str, from: &mut AnyConnection, to: &mut AnyConnection) -> Result<u64, Failure> {
    // A sub-agent's conversation refers to its parent's.
    let order = if table == "conversations" { " ORDER BY parent IS NOT NULL, created_at" } else { "" };
    let mut rows = query(format!("SELECT * FROM {table}{order}")).query().fetch(from);
    let (mut batch, mut count) = (Batch::default(), 0);
    while let Some(row) = rows.try_next().await? {
        batch.add(&row)?;
        if batch.rows.len() == MAX_BATCH_ROWS || batch.bytes >= MAX_BATCH_BYTES {
            count += std::mem::take(&mut batch).insert(table, to).await?;
        }
    }
    Ok(count + batch.insert(table, to).await?)
}

impl Batch {
    fn add(&mut self, row: &AnyRow) -> Result<(), Failure> {
        if self.columns.is_empty() {
            self.columns = Vec::from_iter(row.columns().iter().map(Column::name)).join(", ");
        }
        let mut values = Vec::new();
        for index in 0..row.len() {
            let argument = match row.try_get::<Option<String>, _>(index) {
                // It has no type that a parameter could be given.
                Ok(None) => {
                    values.push("NULL".to_owned());
                    continue;
                }
                Ok(Some(text)) => {
                    self.bytes += text.len();
                    text.into()
                }
                Err(_) => row.try_get::<i64, _>(index)?.into(),
            };
            self.arguments.push(argument);
            values.push(format!("${}", self.arguments.len()));
        }
        self.rows.push(format!("({})", values.join(", ")));
        Ok(())
    }

    async fn insert(self, table: &str, to: &mut AnyConnection) -> Result<u64, Failure> {
        if self.rows.is_empty() {
            return Ok(0);
        }
        let insert = query(format!("INSERT INTO {table} ({}) VALUES {}", self.columns, self.rows.join(", ")));
        let insert = self.arguments.into_iter().fold(insert, |insert, argument| insert.bind(argument));
        Ok(insert.query().persistent(false).execute(to).await?.rows_affected())
    }
}
