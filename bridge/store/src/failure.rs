//! Telling what a database's error means for the bridge.

use gangway_core::store::StoreError;
use sqlx::error::ErrorKind;

const SQLITE_FULL: &str = "13";

const POSTGRES_FULL: &str = "53100";

/// The starts of PostgreSQL's codes for a lost connection, a server that is stopping or starting, a deadlock, a
/// transaction that stood still, a long wait for a lock, too many connections, and a primary that has become a standby.
const POSTGRES_PASSING: [&str; 7] = ["08", "57P", "40", "25P03", "55P03", "53300", "25006"];

/// A [`StoreError`] that `?` can make from this crate's causes.
#[derive(Debug)]
pub struct Failure {
    pub error: StoreError,
    /// Whether the same may well work on a new connection.
    pub is_passing: bool,
}

impl Failure {
    pub fn passing(cause: &str) -> Self {
        Self { error: StoreError::Unavailable(cause.to_owned()), is_passing: true }
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{ColumnDecode, Database, Io, PoolTimedOut, Protocol, RowNotFound, Tls};
        let code = error.as_database_error().and_then(|cause| cause.code()).unwrap_or_default();
        // SQLite's codes are shorter.
        let is_passing =
            code.len() == POSTGRES_FULL.len() && POSTGRES_PASSING.iter().any(|start| code.starts_with(start));
        match &error {
            RowNotFound => StoreError::Gone.into(),
            Database(cause) if cause.kind() == ErrorKind::ForeignKeyViolation => StoreError::Gone.into(),
            Database(_) if code == SQLITE_FULL || code == POSTGRES_FULL => StoreError::Full.into(),
            Database(_) if is_passing => Self::passing(&error.to_string()),
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut => Self::passing(&error.to_string()),
            ColumnDecode { .. } => StoreError::Unreadable(error.to_string()).into(),
            _ => StoreError::Unavailable(error.to_string()).into(),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        StoreError::Unreadable(error.to_string()).into()
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self { error, is_passing: false }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}
