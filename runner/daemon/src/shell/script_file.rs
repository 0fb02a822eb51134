//! Scripts in files, since an argument is limited to 128 KiB and shows in every list of processes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;

/// In memory, so that writing does not block or need disk, and a stop leaves nothing behind.
const FOLDER: &str = "/dev/shm";

/// A file in a folder of its own, which goes when this is dropped.
pub struct ScriptFile {
    folder: TempDir,
    path: PathBuf,
}

impl ScriptFile {
    pub fn new(name: &str, script: &str) -> io::Result<Self> {
        let folder = tempfile::tempdir_in(FOLDER).map_err(explain)?;
        let file = Self { path: folder.path().join(name), folder };
        file.add(name, script).map(|_| file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts another file beside it.
    pub fn add(&self, name: &str, script: &str) -> io::Result<PathBuf> {
        let path = self.folder.path().join(name);
        fs::write(&path, script).map(|()| path).map_err(explain)
    }
}

fn explain(error: io::Error) -> io::Error {
    io::Error::other(format!("the script could not be put in {FOLDER}: {error}"))
}
