//! Opening and saving the agent's files, whatever stands at the path. All of it blocks, but never on a pipe or a
//! device.

mod batch;
mod content;
mod document;
pub mod name;
mod save;
mod seen;
mod splice;

use std::fs::{self, File, FileType, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use gangway_protocol::frames::{FileError, FileErrorKind};
use gangway_protocol::text;

pub use self::batch::{Batch, Original, Revision};
pub use self::content::Content;
pub use self::document::Document;
pub use self::save::{Draft, Saved, append, write_atomically};
pub use self::seen::Seen;
pub use self::splice::Replacement;

/// No longer path can be opened, so the rest of one would only crowd out the reason.
const MAX_QUOTED_PATH_BYTES: usize = libc::PATH_MAX as usize;

/// Says in plain words why one could not `verb` a file.
pub fn explain(verb: &str, path: &Path, error: &io::Error) -> FileError {
    use io::ErrorKind::*;
    let (kind, reason) = match error.kind() {
        NotFound if let Ok(target) = path.read_link() => {
            (FileErrorKind::NotFound, format!("it is a link to {}, which does not exist", name::show(target)))
        }
        NotFound => (FileErrorKind::NotFound, "it does not exist".to_owned()),
        IsADirectory => (FileErrorKind::NotAFile, "it is a directory".to_owned()),
        NotADirectory | AlreadyExists => {
            (FileErrorKind::NotAFile, "something on that path is not a directory".to_owned())
        }
        Unsupported | InvalidFilename | InvalidInput => (FileErrorKind::NotAFile, error.to_string()),
        StorageFull | QuotaExceeded => {
            (FileErrorKind::NoSpace, "the disk is full, so delete something first".to_owned())
        }
        FileTooLarge => (FileErrorKind::TooLarge, error.to_string()),
        _ => (FileErrorKind::Other, error.to_string()),
    };
    let path = text::preview(&name::show(path), MAX_QUOTED_PATH_BYTES);
    FileError { kind, message: format!("Could not {verb} {path}: {reason}.") }
}

pub fn too_large(max_bytes: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {}", text::size(max_bytes)))
}

/// Opens a regular file for reading.
pub fn open(path: &Path) -> io::Result<File> {
    open_with(path, File::options().read(true))
}

fn open_with(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    // Merely opening a device can set it going, and opening a pipe would wake the program at its other end.
    regular_or_missing(path)?;
    // The path may have changed since, so it is the handle that counts.
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    require_regular(file.metadata()?.file_type())?;
    Ok(file)
}

fn regular_or_missing(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Ok(metadata) => require_regular(metadata.file_type()).map(|()| Some(metadata)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn require_regular(kind: FileType) -> io::Result<()> {
    let what = match kind {
        _ if kind.is_file() => return Ok(()),
        _ if kind.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        _ if kind.is_fifo() => "named pipe",
        _ if kind.is_socket() => "socket",
        _ => "device",
    };
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("it is a {what}, not a regular file")))
}
