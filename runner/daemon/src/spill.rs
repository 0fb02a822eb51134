//! Files that hold what did not fit in a result.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gangway_protocol::{SPILL_FOLDER, text};

use crate::tools::blocking;

/// Enough for a long build log, and little enough that a flood costs no disk to speak of.
pub const MAX_FILE_BYTES: u64 = 16_000_000;

/// The oldest files make room beyond this.
const MAX_FOLDER_BYTES: u64 = 256_000_000;

const MAX_FILES: usize = 1_000;

const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// A capped file that is made at the first write.
pub struct Spill {
    path: PathBuf,
    file: Option<File>,
    written: u64,
    failure: Option<io::ErrorKind>,
}

impl Spill {
    pub fn new(name: String) -> Self {
        Self { path: Path::new(SPILL_FOLDER).join(name), file: None, written: 0, failure: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path, once there is something in the file.
    pub fn file(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.path.display().to_string())
    }

    pub fn is_empty(&self) -> bool {
        self.written == 0
    }

    /// Whether further writes are dropped.
    pub fn is_full(&self) -> bool {
        self.written >= MAX_FILE_BYTES || self.failure.is_some()
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        if self.is_full() {
            return;
        }
        let room = usize::try_from(MAX_FILE_BYTES - self.written).unwrap_or(usize::MAX);
        let bytes = bytes[..bytes.len().min(room)].to_vec();
        let (file, path, length) = (self.file.take(), self.path.clone(), bytes.len());
        let writing = blocking(move || {
            let mut file = file.map_or_else(|| create(&path), Ok)?;
            file.write_all(&bytes).map(|()| file)
        });
        match writing.await {
            Ok(file) => (self.file, self.written) = (Some(file), self.written + length as u64),
            Err(error) => self.failure = Some(error.kind()),
        }
    }

    /// The line that stands for the middle of a text of `total` bytes, whose start was written here.
    pub fn notice(&self, total: u64) -> String {
        let (size, path) = (text::size(total), self.path.display());
        text::cut_notice(&match self.failure {
            Some(failure) if self.is_empty() => format!("{size} in all, which could not be saved: {failure}"),
            _ if self.written < total => {
                format!("{size} in all; the first {} is in {path}", text::size(self.written))
            }
            _ => format!("{size} in all; the whole is in {path}"),
        })
    }
}

/// Call this before adding a file to the folder.
pub fn make_room() -> io::Result<()> {
    fs::create_dir_all(SPILL_FOLDER)?;
    prune(Path::new(SPILL_FOLDER), MAX_FOLDER_BYTES)
}

fn create(path: &Path) -> io::Result<File> {
    make_room()?;
    File::create_new(path)
}

fn prune(folder: &Path, max_bytes: u64) -> io::Result<()> {
    let mut files: Vec<_> = fs::read_dir(folder)?
        .filter_map(|entry| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?.elapsed().unwrap_or_default(), metadata.len(), entry.path()))
        })
        .collect();
    files.sort();
    let mut total = 0_u64;
    for (newer_files, (age, size, path)) in files.into_iter().enumerate() {
        total = total.saturating_add(size);
        if age > MAX_AGE || total > max_bytes || newer_files >= MAX_FILES {
            // The agent, or another call, may have got there first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn old_files_expire_and_the_oldest_make_room() {
        let folder = tempfile::tempdir().unwrap();
        for (name, hours) in [("new", 1), ("middle", 2), ("old", 3), ("expired", 25)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
        }
        let exists = |name| folder.path().join(name).exists();
        prune(folder.path(), 1_000).unwrap();
        assert!(exists("old") && !exists("expired"));
        prune(folder.path(), 25).unwrap();
        assert!(exists("new") && exists("middle") && !exists("old"));
    }
}
