//! The store, in SQL that runs on SQLite and PostgreSQL alike.

mod accounts;
mod backup;
mod commit;
mod deliveries;
mod exchanges;
mod mailbox;
mod open;
mod queries;
mod rows;
mod services;
mod shelves;
#[cfg(test)]
mod tests;

use gangway_core::store::StoreError;
use gangway_protocol::frames::Epoch;
use sqlx::error::ErrorKind;
use sqlx::{Any, AnyPool, Transaction};

pub use self::backup::{Holdings, StoreFile};
pub use self::open::OpenError;

pub struct SqlStore {
    readers: AnyPool,
    /// One connection, so that writers queue here in order instead of polling for SQLite's lock.
    writer: AnyPool,
    install: String,
    epoch: Epoch,
}

impl SqlStore {
    /// The id that marks this install's containers and volumes.
    pub fn install(&self) -> &str {
        &self.install
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Deletes every agent's secrets.
    pub async fn forget_secrets(&self) -> Result<(), StoreError> {
        self.write([sqlx::query("UPDATE agents SET secrets = NULL")]).await.map(drop)
    }

    /// Writes to disk, and changes nothing.
    pub async fn check_writable(&self) -> Result<(), StoreError> {
        // There and back, since SQLite skips a write of the same value.
        self.write([(); 2].map(|()| sqlx::query("UPDATE install SET epoch = -epoch"))).await.map(drop)
    }

    /// Starts a write, unless another bridge has taken the store over.
    async fn begin(&self) -> Result<Transaction<'static, Any>, Failure> {
        let mut transaction = self.writer.begin().await?;
        let epoch: i64 = sqlx::query_scalar("SELECT epoch FROM install").fetch_one(&mut *transaction).await?;
        if Epoch(epoch) == self.epoch { Ok(transaction) } else { Err(Failure(StoreError::Superseded)) }
    }
}

/// A [`StoreError`] that `?` can make from this crate's causes.
struct Failure(StoreError);

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_FULL: &str = "13";
        Self(match &error {
            sqlx::Error::RowNotFound => StoreError::Gone,
            sqlx::Error::Database(cause) if cause.kind() == ErrorKind::ForeignKeyViolation => {
                StoreError::Gone
            }
            sqlx::Error::Database(cause) if cause.code().as_deref() == Some(SQLITE_FULL) => StoreError::Full,
            sqlx::Error::ColumnDecode { .. } => StoreError::Unreadable(error.to_string()),
            _ => StoreError::Unavailable(error.to_string()),
        })
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self(StoreError::Unreadable(error.to_string()))
    }
}

impl From<Failure> for StoreError {
    fn from(Failure(error): Failure) -> Self {
        error
    }
}
