//! Opening and saving the agent's files, whatever stands at the path. All of it blocks, but never on a pipe or a
//! device.

mod save;

use std::fs::{self, File, FileType, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

pub use self::save::{Draft, Saved, append, write_atomically};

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
