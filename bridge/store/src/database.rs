//! Connections to SQLite or PostgreSQL, and reading through them.

use std::path::Path;
use std::time::{Duration, Instant};

use gangway_core::store::StoreError;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Executor};
use tokio::time::{sleep, timeout};

use crate::statement::Statement;
use crate::{Failure, OpenError};

const SQLITE_READERS: u32 = 4;

/// With `synchronous = FULL`, what was acknowledged survives a power cut.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; \
    PRAGMA journal_size_limit = 16000000";

/// A bridge that is frozen must lose its locks, and its places in the queues for them, well before its lease. And whatever
/// the server's defaults, a commit must be on disk, and each statement must see all that was committed before it.
const POSTGRES_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '2s'; \
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Those that the driver heeds, under the names that libpq has for them.
pub const URL_PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

/// For one attempt, after which its connection counts as dead. Deleting a large agent is the longest.
pub const ATTEMPT_PATIENCE: Duration = Duration::from_secs(120);

/// How long a server that is away is waited for, as during a restart or a failover.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);

const FIRST_PAUSE: Duration = Duration::from_millis(10);

const MAX_PAUSE: Duration = Duration::from_millis(500);

/// A store that is open, without this process being one of its bridges.
pub struct Database {
    pub(crate) kind: Kind,
    pub(crate) readers: AnyPool,
    /// For SQLite, one connection, so that writers queue here in order instead of polling for its lock.
    pub(crate) writers: AnyPool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Sqlite,
    Postgres,
}

/// Where a PostgreSQL database is. It has no `Debug`, since it can hold a password.
#[derive(Clone)]
pub struct DatabaseUrl(url::Url);

pub type Read<T> = fn(&AnyRow) -> Result<T, Failure>;

impl Database {
    /// Opens or makes an SQLite store, and brings it up to date.
    pub async fn open_sqlite(path: &Path) -> Result<Self, OpenError> {
        let url = sqlite_url(path, "rwc")?;
        let writers = options(SQLITE_SETTINGS, 1).connect(&url).await?;
        let readers = options(SQLITE_SETTINGS, SQLITE_READERS).connect_lazy(&url)?;
        let database = Self { kind: Kind::Sqlite, readers, writers };
        database.migrate().await.map(|()| database)
    }

    /// Opens an SQLite store for reading, beside a bridge that may be using it.
    pub async fn read_sqlite(path: &Path) -> Result<Self, OpenError> {
        let pool = AnyPoolOptions::new().max_connections(1).connect(&sqlite_url(path, "ro")?).await?;
        Ok(Self { kind: Kind::Sqlite, readers: pool.clone(), writers: pool })
    }

    /// Connects to PostgreSQL, and changes nothing there.
    pub async fn connect(url: &DatabaseUrl, connections: u32) -> Result<Self, OpenError> {
        sqlx::any::install_default_drivers();
        // A pool would go on trying, and then name no cause.
        let first = timeout(CONNECT_PATIENCE, AnyConnection::connect(url.0.as_str())).await;
        let mut first = first.map_err(|late| sqlx::Error::Io(late.into()))??;
        let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut first).await?;
        first.close().await?;
        if encoding != "UTF8" {
            return Err(OpenError::Encoding(encoding));
        }
        let pool = url.pool(connections)?;
        Ok(Self { kind: Kind::Postgres, readers: pool.clone(), writers: pool })
    }

    pub async fn close(self) {
        self.readers.close().await;
        self.writers.close().await;
    }

    pub(crate) async fn all<T>(&self, statement: Statement, read: Read<T>) -> Result<Vec<T>, StoreError> {
        let mut retries = Retries::new();
        loop {
            match fetch(&self.readers, &statement, ATTEMPT_PATIENCE).await {
                Ok(found) => return found.iter().map(|row| Ok(read(row)?)).collect(),
                Err(failure) if self.kind == Kind::Postgres && failure.is_passing && retries.has_time() => {
                    retries.pause().await
                }
                Err(failure) => return Err(failure.error),
            }
        }
    }

    pub(crate) async fn one<T>(&self, statement: Statement, read: Read<T>) -> Result<Option<T>, StoreError> {
        Ok(self.all(statement, read).await?.pop())
    }
}

impl DatabaseUrl {
    pub(crate) fn pool(&self, connections: u32) -> Result<AnyPool, sqlx::Error> {
        options(POSTGRES_SETTINGS, connections)
            .acquire_timeout(CONNECT_PATIENCE)
            .connect_lazy(self.0.as_str())
    }
}

impl std::str::FromStr for DatabaseUrl {
    type Err = OpenError;

    fn from_str(text: &str) -> Result<Self, OpenError> {
        let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        let url = url.ok_or(OpenError::NotAUrl)?;
        // The driver would pass over it, and a misspelt `sslmode` would go unnoticed.
        match url
            .query_pairs()
            .find(|(name, _)| !URL_PARAMETERS.contains(&&**name))
            .map(|(name, _)| name.into_owned())
        {
            Some(name) => Err(OpenError::UnknownParameter(name)),
            None => Ok(Self(url)),
        }
    }
}

/// Without the user, the password or the query, which can hold one too.
impl std::fmt::Display for DatabaseUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "postgres://{}", &self.0[url::Position::BeforeHost..url::Position::AfterPath])
    }
}

/// The pauses between attempts while the server is away.
pub struct Retries {
    start: Instant,
    pause: Duration,
}

impl Retries {
    pub fn new() -> Self {
        Self { start: Instant::now(), pause: FIRST_PAUSE }
    }

    pub fn has_time(&self) -> bool {
        self.start.elapsed() < OUTAGE_PATIENCE
    }

    pub async fn pause(&mut self) {
        sleep(self.pause).await;
        self.pause = MAX_PAUSE.min(2 * self.pause);
    }
}

/// One attempt.
pub async fn fetch(
    pool: &AnyPool,
    statement: &Statement,
    patience: Duration,
) -> Result<Vec<AnyRow>, Failure> {
    let mut connection = pool.acquire().await?;
    let found = timeout(patience, async { Ok(statement.query().fetch_all(&mut *connection).await?) }).await;
    settle(connection, found.ok())
}

/// Keeps a connection that has failed, or given no answer, from going back to its pool.
pub fn settle<T>(connection: PoolConnection<Any>, outcome: Option<Result<T, Failure>>) -> Result<T, Failure> {
    let outcome = outcome.unwrap_or_else(|| Err(Failure::passing("the database does not answer")));
    if outcome.as_ref().is_err_and(|failure| failure.is_passing) {
        drop(connection.detach());
    }
    outcome
}

fn sqlite_url(path: &Path, mode: &str) -> Result<String, OpenError> {
    sqlx::any::install_default_drivers();
    let file = url::Url::from_file_path(path).map_err(|()| OpenError::RelativePath)?;
    Ok(format!("sqlite://{}?mode={mode}", file.path()))
}

fn options(settings: &'static str, connections: u32) -> AnyPoolOptions {
    AnyPoolOptions::new().max_connections(connections).test_before_acquire(false).after_connect(
        move |connection, _| Box::pin(async move { connection.execute(settings).await.map(drop) }),
    )
}
