//! Becoming a bridge of a store.

use std::path::Path;

use gangway_core::store::StoreError;
use gangway_protocol::frames::Epoch;
use sqlx::migrate::MigrateError;

use crate::database::URL_PARAMETERS;
use crate::heartbeat::{self, Heartbeat};
use crate::recent::RecentAgents;
use crate::statement::{Need, Statement, query};
use crate::write::{Slots, run};
use crate::{Database, DatabaseUrl, Failure, Sharing, SqlStore, rows};

gangway_protocol::random_id!(InstallId, "");

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it was written by a newer Gangway: upgrade this one")]
    Newer,
    #[error("its path must be absolute")]
    RelativePath,
    #[error(
        "write it like postgres://USER:PASSWORD@HOST/DATABASE, with %-escapes for any /?#@ in the password"
    )]
    NotAUrl,
    #[error("it has the unknown parameter `{0}`; the known ones are {known}", known = URL_PARAMETERS.join(", "))]
    UnknownParameter(String),
    #[error("its encoding is {0}: make one with `createdb --encoding UTF8 --template template0`")]
    Encoding(String),
    #[error(
        "the bridge with the cluster address {address} has another {what}, and all bridges of one database need the same"
    )]
    Unlike { address: String, what: &'static str },
    #[error("{0}")]
    Migration(MigrateError),
    #[error("{}", with_remedy(.0))]
    Database(sqlx::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A bridge that is to share a database.
#[derive(Clone)]
pub struct Member {
    /// Where the others reach it.
    pub address: String,
    /// Tells one secret key from another.
    pub key_mark: String,
    /// Tells one engine or namespace of sandboxes from another.
    pub sandbox_mark: String,
    /// A bridge that is known to have ended, whose lease so need not be waited out.
    pub predecessor: Option<Epoch>,
    pub connections: u32,
}

impl SqlStore {
    /// Opens or makes an SQLite store, and becomes its only bridge: an earlier one can write no more.
    pub async fn open_sqlite(path: &Path) -> Result<Self, OpenError> {
        let database = Database::open_sqlite(path).await?;
        let add = query("INSERT INTO bridges (epoch) SELECT epoch FROM install");
        let (install, epoch) = database.enter(vec![query("DELETE FROM bridges"), add]).await?;
        Ok(Self { database, install, epoch, recent_agents: RecentAgents::new(), sharing: None })
    }

    /// Becomes one of the bridges of a PostgreSQL database, and keeps up its lease from now on.
    pub async fn join(url: &DatabaseUrl, member: &Member) -> Result<Self, OpenError> {
        let database = Database::connect(url, member.connections).await?;
        database.migrate().await?;
        let predecessor = member.predecessor.map(|epoch| epoch.0);
        let sql = "INSERT INTO bridges (epoch, address, key_mark, sandbox_mark) SELECT epoch, $1, $2, $3 FROM install";
        let slots =
            "INSERT INTO write_slots (bridge, slot) SELECT epoch, generate_series(1, $1) FROM install";
        let entry = vec![
            query("DELETE FROM bridges WHERE epoch = $1").bind(predecessor),
            query(sql).bind(&member.address).bind(&member.key_mark).bind(&member.sandbox_mark),
            query(slots).bind(i64::from(member.connections)),
        ];
        check_likeness(&database, member).await?;
        let (install, epoch) = database.enter(entry).await?;
        let heartbeat = Heartbeat::start(url.pool(1)?, epoch);
        let sharing = Sharing { heartbeat, slots: Slots::new(member.connections) };
        Ok(Self { database, install, epoch, recent_agents: RecentAgents::new(), sharing: Some(sharing) })
    }
}

impl Database {
    /// Makes the install if need be, draws an epoch, and in the same transaction runs the statements.
    async fn enter(&self, statements: Vec<Statement>) -> Result<(String, Epoch), StoreError> {
        let make = query("INSERT INTO install (id, epoch) VALUES ($1, 0) ON CONFLICT DO NOTHING");
        let all = Vec::from_iter(
            [make.bind(InstallId::random().as_str()), next_epoch()].into_iter().chain(statements),
        );
        let mut transaction = self.writers.begin().await.map_err(Failure::from)?;
        let written = run(&mut transaction, self.kind, &all).await?;
        transaction.commit().await.map_err(Failure::from)?;
        let install = self.one(query("SELECT id FROM install"), |row| rows::id(row, "id")).await?;
        Ok((install.ok_or(StoreError::Gone)?, Epoch(written.number)))
    }
}

/// It follows the clock, so that a store restored from an old copy still outranks its running sandboxes.
pub fn next_epoch() -> Statement {
    query("UPDATE install SET epoch = CASE WHEN epoch < $1 THEN $1 ELSE epoch + 1 END RETURNING epoch")
        .bind(jiff::Timestamp::now().as_millisecond())
        .needing(Need::Number)
}

/// With another key it could read no secret, and on another engine it would take every sandbox for lost.
async fn check_likeness(database: &Database, member: &Member) -> Result<(), OpenError> {
    let unlike = || {
        let sql = "SELECT * FROM bridges WHERE (key_mark <> $1 OR sandbox_mark <> $2) AND epoch IS DISTINCT FROM $3";
        query(sql)
            .bind(&member.key_mark)
            .bind(&member.sandbox_mark)
            .bind(member.predecessor.map(|epoch| epoch.0))
    };
    let Some(other) = heartbeat::first_alive(database, unlike).await? else { return Ok(()) };
    let what = if other.key_mark == member.key_mark {
        "engine or namespace for sandboxes"
    } else {
        "GANGWAY_SECRET_KEY (or secret.key in its data folder)"
    };
    Err(OpenError::Unlike { address: other.address, what })
}

impl From<sqlx::Error> for OpenError {
    /// Not as a source, since its own text already holds its cause's.
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

/// Without the line of the server's own source that the driver adds.
fn with_remedy(error: &sqlx::Error) -> String {
    let Some(refusal) = error.as_database_error() else {
        let is_unreached = matches!(error, sqlx::Error::Io(_));
        return format!(
            "{error}{}",
            if is_unreached { ": check its address, and that its server runs" } else { "" }
        );
    };
    let remedy = match refusal.code().as_deref() {
        Some("28P01" | "28000") => ": check the user and the password in GANGWAY_DATABASE",
        Some("3D000") => ": make it with `createdb --owner USER --encoding UTF8 --template template0`",
        Some("42501") => ": the user must own the database",
        _ => "",
    };
    format!("{}{remedy}", refusal.message())
}
