//! The data folder: the store, the admin key, and how commands on the same host find the bridge.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use gangway_core::keys::random_key;
use gangway_core::secrets::Vault;
use gangway_store::SqlStore;

const LOCK: &str = "lock";
const STORE: &str = "gangway.db";
const ADDRESS: &str = "address";
const SECRET_KEY: &str = "secret.key";
const ADMIN_KEY: &str = "admin.key";
/// Lets commands on this host in when the operator's own key is not on disk.
const LOCAL_KEY: &str = "local.key";

/// All that a bridge puts here, so that a purge can leave anything else alone.
const OWN_FILES: [&str; 8] =
    [STORE, "gangway.db-wal", "gangway.db-shm", ADDRESS, ADMIN_KEY, LOCAL_KEY, SECRET_KEY, LOCK];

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

impl DataFolder {
    pub fn has_store(&self) -> bool {
        self.0.join(STORE).exists()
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
                bail!("a bridge is running from {}: stop it first", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {}", path.display())),
        }
    }
}

impl OwnedFolder {
    pub async fn open_store(&self) -> anyhow::Result<SqlStore> {
        let path = self.path.join(STORE);
        let cannot = || format!("cannot open the store {}", path.display());
        // SQLite would make it readable by all.
        private_file().open(&path).with_context(cannot)?;
        SqlStore::open_sqlite(&path).await.with_context(cannot)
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

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.create(true).append(true).mode(0o600);
    options
}

fn read_line(path: &Path) -> Option<String> {
    Some(crate::config::saved_text::read(path).ok()?.trim().to_owned()).filter(|line| !line.is_empty())
}
