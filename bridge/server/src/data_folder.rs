//! The data folder: the store, the admin key, and how commands on the same host find the bridge.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use gangway_core::keys::random_key;
use gangway_core::secrets::Vault;
use gangway_protocol::frames::Epoch;
use gangway_protocol::text;
use gangway_store::{Database, OpenError, SqlStore};

use crate::config::saved_text;

const LOCK: &str = "lock";
const STORE: &str = "gangway.db";
const STORE_LOG: &str = "gangway.db-wal";
const STORE_LOG_INDEX: &str = "gangway.db-shm";
/// What the store is called once it has moved to PostgreSQL.
const RETIRED_STORE: &str = "gangway.db.migrated";
/// That of the last bridge to join a shared store from here. Whoever has the lock knows that it has ended.
const EPOCH: &str = "epoch";
/// The id of the install in a shared store that this folder belongs to.
const SHARED_INSTALL: &str = "install";
const ADDRESS: &str = "address";
const SECRET_KEY: &str = "secret.key";
const ADMIN_KEY: &str = "admin.key";
/// Lets commands on this host in when the operator's own key is not on disk.
const LOCAL_KEY: &str = "local.key";
/// A folder in which a restore keeps its store until all else is in place.
const RESTORING: &str = "restoring";
/// The id under which that restore makes volumes, so that they can be found even if it is killed.
const RESTORED_INSTALL: &str = "restoring/install";

/// With less free space than this, a disk counts as full: one result with images can take as much.
const MIN_FREE_BYTES: u64 = 4_000_000;

/// All that a bridge puts here, so that a purge can leave anything else alone.
const OWN_FILES: [&str; 11] = [
    STORE,
    STORE_LOG,
    STORE_LOG_INDEX,
    RETIRED_STORE,
    EPOCH,
    SHARED_INSTALL,
    ADDRESS,
    ADMIN_KEY,
    LOCAL_KEY,
    SECRET_KEY,
    LOCK,
];

pub struct DataFolder(pub PathBuf);

/// The data folder, which no other process can take while this lasts.
pub struct OwnedFolder {
    path: PathBuf,
    _lock: File,
}

/// How to reach the bridge that last ran from a data folder.
pub struct LocalBridge {
    pub url: String,
    pub key: Option<String>,
}

/// A key that the bridge made, and that an install needs wherever it moves.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyFile {
    Admin,
    Secret,
}

impl KeyFile {
    pub const ALL: [Self; 2] = [Self::Admin, Self::Secret];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => ADMIN_KEY,
            Self::Secret => SECRET_KEY,
        }
    }
}

impl DataFolder {
    pub fn has_store(&self) -> bool {
        self.0.join(STORE).exists()
    }

    /// The store, if there is one, for reading beside a bridge.
    pub async fn read_store(&self) -> anyhow::Result<Option<Database>> {
        let path = self.0.join(STORE);
        let cannot = || format!("cannot read the store {}", path.display());
        if !path.try_exists().with_context(cannot)? {
            return Ok(None);
        }
        Database::read_sqlite(&path).await.map(Some).with_context(cannot)
    }

    /// Fails if this folder's install is not the one in the shared store, where every agent would seem lost.
    pub async fn check_belongs_to(&self, shared: &Database) -> anyhow::Result<()> {
        self.check_nothing_to_migrate().await?;
        let Some(noted) = read_line(&self.0.join(SHARED_INSTALL)) else { return Ok(()) };
        ensure!(
            shared.install().await?.is_some_and(|install| install.id == noted),
            "it does not hold the install {noted}, which {} belongs to: correct GANGWAY_DATABASE, or for another install \
             choose another folder with GANGWAY_DATA_DIR",
            self.0.display()
        );
        Ok(())
    }

    pub async fn check_nothing_to_migrate(&self) -> anyhow::Result<()> {
        let Some(store) = self.read_store().await? else { return Ok(()) };
        let is_used = store.is_used().await?;
        store.close().await;
        ensure!(
            !is_used,
            "`database` is set, but {} holds an install in SQLite: move it with `gangway migrate`, or choose another \
             folder with GANGWAY_DATA_DIR",
            self.0.display()
        );
        Ok(())
    }

    /// For a command that was given no database.
    pub fn check_is_not_shared(&self) -> anyhow::Result<()> {
        ensure!(
            !self.is_shared(),
            "the install in {} keeps its store in PostgreSQL: set GANGWAY_DATABASE, or for a new install choose another \
             folder with GANGWAY_DATA_DIR",
            self.0.display()
        );
        Ok(())
    }

    pub fn is_shared(&self) -> bool {
        self.0.join(SHARED_INSTALL).exists() || (self.0.join(RETIRED_STORE).exists() && !self.has_store())
    }

    pub fn key(&self, key: KeyFile) -> anyhow::Result<Option<String>> {
        let path = self.0.join(key.name());
        let text =
            saved_text::read_optional(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(text.map(|text| text.trim().to_owned()))
    }

    pub fn check_room(&self) -> anyhow::Result<()> {
        check_room(&self.0)
    }

    pub fn local_bridge(&self) -> Option<LocalBridge> {
        let read = |name| read_line(&self.0.join(name));
        Some(LocalBridge { url: read(ADDRESS)?, key: read(LOCAL_KEY).or_else(|| read(ADMIN_KEY)) })
    }

    /// Makes the folder if need be, and locks it.
    pub fn take(&self) -> anyhow::Result<OwnedFolder> {
        let path = self.0.clone();
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .and_then(|()| private_file().open(path.join(LOCK)))
            .with_context(|| {
                format!("cannot use {} for data; choose another folder with GANGWAY_DATA_DIR", path.display())
            })?;
        match lock.try_lock() {
            Ok(()) => Ok(OwnedFolder { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "a bridge is running from {}: stop it first, or give a further one its own GANGWAY_DATA_DIR",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {}", path.display())),
        }
    }
}

impl OwnedFolder {
    pub fn as_data_folder(&self) -> DataFolder {
        DataFolder(self.path.clone())
    }

    pub async fn open_store(&self) -> anyhow::Result<SqlStore> {
        self.open(SqlStore::open_sqlite).await
    }

    /// The store, without becoming its bridge.
    pub async fn open_database(&self) -> anyhow::Result<Database> {
        self.open(Database::open_sqlite).await
    }

    /// Puts aside a store that is closed and whole in its file, and returns its new path.
    pub fn retire_store(&self) -> anyhow::Result<PathBuf> {
        let retired = self.path.join(RETIRED_STORE);
        fs::rename(self.path.join(STORE), &retired).context("cannot rename the old store")?;
        [STORE_LOG, STORE_LOG_INDEX].into_iter().try_for_each(|name| self.remove(name))?;
        File::open(&self.path)?.sync_all()?;
        Ok(retired)
    }

    pub fn last_epoch(&self) -> Option<Epoch> {
        read_line(&self.path.join(EPOCH))?.parse().ok().map(Epoch)
    }

    pub fn note_shared_install(&self, install: &str) -> anyhow::Result<()> {
        self.write_line(SHARED_INSTALL, install)
    }

    pub fn note_epoch(&self, epoch: Epoch) -> anyhow::Result<()> {
        self.write_line(EPOCH, &epoch.0.to_string())
    }

    /// Makes the empty file into which a restore unpacks its store.
    pub fn begin_restore(&self) -> anyhow::Result<(PathBuf, File)> {
        let path = self.path.join(RESTORING).join(STORE);
        let made = fs::create_dir(self.path.join(RESTORING)).and_then(|()| private_file().open(&path));
        Ok((path, made.with_context(|| format!("cannot write in {}", self.path.display()))?))
    }

    pub fn is_restoring(&self) -> bool {
        self.path.join(RESTORING).exists()
    }

    pub fn note_restored_install(&self, install: &str) -> anyhow::Result<()> {
        self.write_line(RESTORED_INSTALL, install)
    }

    /// The id of the install that is being restored. Once its store is in place, it is one like any other.
    pub fn restored_install(&self) -> Option<String> {
        read_line(&self.path.join(RESTORED_INSTALL))
            .filter(|_| self.path.join(RESTORING).join(STORE).exists())
    }

    pub fn finish_restore(&self, keys: &[(KeyFile, String)]) -> anyhow::Result<()> {
        keys.iter().try_for_each(|(file, key)| self.write_line(file.name(), key))?;
        [STORE, STORE_LOG, STORE_LOG_INDEX, EPOCH, SHARED_INSTALL]
            .into_iter()
            .try_for_each(|name| self.remove(name))?;
        fs::rename(self.path.join(RESTORING).join(STORE), self.path.join(STORE))?;
        File::open(&self.path)?.sync_all()?;
        self.end_restore()
    }

    pub fn end_restore(&self) -> anyhow::Result<()> {
        fs::remove_dir_all(self.path.join(RESTORING)).with_context(|| format!("cannot remove {RESTORING}"))
    }

    /// The keys that are the admin's, and where a person finds theirs.
    pub fn admin_keys(&self, configured: Option<String>) -> anyhow::Result<(Vec<String>, String)> {
        if let Some(configured) = configured {
            return Ok((vec![configured, self.key(LOCAL_KEY, random_key)?], "GANGWAY_API_KEY".to_owned()));
        }
        self.remove(LOCAL_KEY)?;
        Ok((vec![self.key(ADMIN_KEY, random_key)?], self.path.join(ADMIN_KEY).display().to_string()))
    }

    /// What encrypts secrets: the configured key, or else one that is kept here.
    pub fn vault(&self, configured: Option<String>) -> anyhow::Result<Vault> {
        let (key, place) = match configured {
            Some(key) => (key, "GANGWAY_SECRET_KEY"),
            None => (self.key(SECRET_KEY, Vault::random_key)?, SECRET_KEY),
        };
        Vault::new(&key)
            .with_context(|| format!("{place} must be 64 hex digits, as `openssl rand -hex 32` prints"))
    }

    pub fn announce(&self, url: &str) -> anyhow::Result<()> {
        self.write_line(ADDRESS, url)
    }

    /// Removes the bridge's own files, and the folder if that empties it.
    pub fn erase(self) -> anyhow::Result<()> {
        OWN_FILES.into_iter().try_for_each(|name| self.remove(name))?;
        // It fails if the folder holds anything else, or is a mount point, and then it should stay.
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }

    async fn open<T>(&self, open: impl AsyncFnOnce(&Path) -> Result<T, OpenError>) -> anyhow::Result<T> {
        let (path, folder) = (self.path.join(STORE), self.path.display());
        let cannot = || format!("cannot open the store {}", path.display());
        ensure!(
            self.restored_install().is_none(),
            "a restore into {folder} was interrupted: run `gangway restore` again"
        );
        self.as_data_folder().check_is_not_shared()?;
        // SQLite would make it readable by all.
        private_file().open(&path).with_context(cannot)?;
        // On a full disk, SQLite may say no more than "disk I/O error".
        let explain = |error: OpenError| check_room(&self.path).err().unwrap_or_else(|| error.into());
        open(&path).await.map_err(explain).with_context(cannot)
    }

    /// The key in a file, which is made if it is missing.
    fn key(&self, name: &str, make: fn() -> String) -> anyhow::Result<String> {
        if let Some(key) = read_line(&self.path.join(name)) {
            return Ok(key);
        }
        let key = make();
        self.write_line(name, &key).map(|()| key)
    }

    /// Nobody sees the file half written.
    fn write_line(&self, name: &str, line: &str) -> anyhow::Result<()> {
        let path = self.path.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            writeln!(file, "{line}")?;
            file.as_file().sync_all()?;
            io::Result::Ok(file.persist(&path)?)
        };
        write().map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    fn remove(&self, name: &str) -> anyhow::Result<()> {
        match fs::remove_file(self.path.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).context(format!("cannot remove {name}"))
            }
            _ => Ok(()),
        }
    }
}

fn check_room(folder: &Path) -> anyhow::Result<()> {
    // Some file systems do not tell their size.
    let Some(disk) = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0) else { return Ok(()) };
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    ensure!(free >= MIN_FREE_BYTES, "its disk is full, with {} left: free some space", text::size(free));
    Ok(())
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.create(true).append(true).mode(0o600);
    options
}

fn read_line(path: &Path) -> Option<String> {
    Some(saved_text::read(path).ok()?.trim().to_owned()).filter(|line| !line.is_empty())
}
