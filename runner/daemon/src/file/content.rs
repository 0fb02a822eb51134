//! A file's bytes, to be read in any order.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{open, too_large};

/// The files of /proc and /sys give their size as nothing or as one page, and differ from read to read. So a file
/// this small is read once, to its real end.
const MAX_DOUBTED_SIZE: u64 = 64 * 1024;

/// Some of those files never end.
const MAX_SNAPSHOT_BYTES: u64 = 32_000_000;

/// What a file held when it was opened. What is appended later is not seen.
pub struct Content(Source);

enum Source {
    Disk { file: File, size: u64 },
    Memory(Vec<u8>),
}

impl Content {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        let size = file.metadata()?.len();
        if size > MAX_DOUBTED_SIZE {
            return Ok(Self(Source::Disk { file, size }));
        }
        let mut bytes = Vec::new();
        if file.take(MAX_SNAPSHOT_BYTES).read_to_end(&mut bytes)? as u64 == MAX_SNAPSHOT_BYTES {
            return Err(too_large(MAX_SNAPSHOT_BYTES));
        }
        Ok(bytes.into())
    }

    pub fn size(&self) -> u64 {
        match &self.0 {
            Source::Disk { size, .. } => *size,
            Source::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// The bytes from `start`: `max_bytes` of them, or all that are left. It is an error if the file has shrunk.
    pub fn read(&self, start: u64, max_bytes: usize) -> io::Result<Vec<u8>> {
        let start = start.min(self.size());
        let length = (self.size() - start).min(max_bytes as u64) as usize;
        match &self.0 {
            Source::Memory(bytes) => Ok(bytes[start as usize..][..length].to_vec()),
            Source::Disk { file, .. } => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start).map_err(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof => {
                        io::Error::other("it shrank while it was read, so try again")
                    }
                    _ => error,
                })?;
                Ok(bytes)
            }
        }
    }

    pub fn read_all(&self, max_bytes: u64) -> io::Result<Vec<u8>> {
        if self.size() > max_bytes {
            return Err(too_large(max_bytes));
        }
        self.read(0, usize::MAX)
    }

    /// All of it, without a copy of what is in memory.
    pub fn into_bytes(self) -> io::Result<Vec<u8>> {
        match self.0 {
            Source::Memory(bytes) => Ok(bytes),
            Source::Disk { .. } => self.read(0, usize::MAX),
        }
    }
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Source::Memory(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_hides_its_size_is_read_to_its_end() {
        let content = Content::open(Path::new("/proc/version")).unwrap();
        assert_eq!(content.read_all(1_000).unwrap(), std::fs::read("/proc/version").unwrap());
    }

    #[test]
    fn a_file_that_shrinks_is_an_error_and_one_that_grows_keeps_its_size() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(100_000).unwrap();
        let content = Content::open(file.path()).unwrap();
        file.as_file().set_len(200_000).unwrap();
        assert_eq!(content.read(99_990, 100).unwrap().len(), 10);
        file.as_file().set_len(50_000).unwrap();
        assert!(content.read(49_990, 100).unwrap_err().to_string().contains("shrank"));
    }
}
