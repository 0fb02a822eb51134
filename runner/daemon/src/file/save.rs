//! Changing a file's content and nothing else about it.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::num::NonZeroU64;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, FallocateFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use super::{open, open_with, regular_or_missing};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

const COMPARED_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Created,
    Replaced,
    /// It had this content already, so not even its time changed.
    Unchanged,
}

/// Gives a file this content, or leaves it as it was. Missing folders are made, and mode, owner and links are kept.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<Saved> {
    if holds(path, bytes, bytes.len() as u64) {
        return Ok(Saved::Unchanged);
    }
    let mut draft = Draft::begin(path)?;
    draft.write(bytes)?;
    draft.put_in_place()
}

/// Adds all of `bytes` to an existing file, or none. It stays the same file for a program that has it open.
pub fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = open_with(path, File::options().append(true))?;
    let length = file.metadata()?.len();
    file.write_all(bytes).inspect_err(|_| drop(file.set_len(length)))
}

/// [`write_atomically`] for content that comes in pieces. Dropped uncommitted, it leaves no file behind.
pub struct Draft {
    target: PathBuf,
    temporary: NamedTempFile,
}

impl Draft {
    pub fn begin(path: &Path) -> io::Result<Self> {
        let exists = regular_or_missing(path)?.is_some();
        let target = follow_links(path)?;
        let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".gangway-");
        let temporary = if exists {
            // Some folders, as under /proc, take no new files though their own can be written.
            builder.tempfile_in(folder).or_else(|_| builder.tempfile())?
        } else {
            fs::create_dir_all(folder)?;
            builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?
        };
        Ok(Self { target, temporary })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.temporary.as_file_mut();
        let start = file.stream_position()?;
        file.write_all(bytes)?;
        // This has Linux begin to write them to disk, which leaves less for the sync. Being dirty, they stay cached.
        let _ = rustix::fs::fadvise(file, start, NonZeroU64::new(bytes.len() as u64), Advice::DontNeed);
        Ok(())
    }

    pub fn commit(self) -> io::Result<Saved> {
        let mut content = self.temporary.as_file();
        content.rewind()?;
        if holds(&self.target, content, content.metadata()?.len()) {
            return Ok(Saved::Unchanged);
        }
        self.put_in_place()
    }

    fn put_in_place(self) -> io::Result<Saved> {
        let Self { target, temporary } = self;
        temporary.as_file().sync_data()?;
        let Some(old) = regular_or_missing(&target)? else {
            temporary.persist(&target)?;
            return Ok(Saved::Created);
        };
        // A rename would part the file from its other names, and cannot replace one that is a mount point.
        let not_renamed = if old.nlink() > 1 || take_on_owner_and_mode(temporary.as_file(), &old).is_err() {
            Some(temporary)
        } else {
            temporary.persist(&target).err().map(|refused| refused.file)
        };
        if let Some(content) = not_renamed {
            overwrite(&target, content.as_file())?;
        }
        Ok(Saved::Replaced)
    }
}

/// Where a chain of symbolic links ends, whether or not anything is there.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(Errno::LOOP.into())
}

/// Whether the file is known to have this content.
fn holds(path: &Path, mut content: impl Read, length: u64) -> bool {
    let mut compare = || {
        let file = open(path)?;
        if file.metadata()?.len() != length {
            return Ok(false);
        }
        let mut file = BufReader::with_capacity(COMPARED_BYTES, file);
        let mut expected = vec![0; COMPARED_BYTES];
        loop {
            let found = file.fill_buf()?;
            let count = found.len();
            content.read_exact(&mut expected[..count])?;
            if count == 0 || *found != expected[..count] {
                return io::Result::Ok(count == 0);
            }
            file.consume(count);
        }
    };
    compare().unwrap_or(false)
}

fn take_on_owner_and_mode(file: &File, old: &Metadata) -> io::Result<()> {
    // In this order, since a change of owner clears the set-id bits.
    std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid()))?;
    file.set_permissions(old.permissions())
}

fn overwrite(target: &Path, mut content: &File) -> io::Result<()> {
    let mut file = open_with(target, File::options().write(true))?;
    let length = content.metadata()?.len();
    // With the room claimed first, a full disk cannot leave half of each content. Not every file system can do it.
    if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) =
        rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, length)
    {
        return Err(error.into());
    }
    content.rewind()?;
    io::copy(&mut content, &mut file)?;
    if file.metadata()?.len() > length {
        file.set_len(length)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use rustix::fs::{CWD, Mode};

    use super::*;

    #[test]
    fn links_and_mode_outlast_a_save() {
        let folder = tempfile::tempdir().unwrap();
        let [script, soft, hard] = ["deep/run.sh", "soft", "hard"].map(|name| folder.path().join(name));
        symlink("deep/run.sh", &soft).unwrap();
        assert_eq!(write_atomically(&soft, b"first").unwrap(), Saved::Created);

        fs::set_permissions(&script, Permissions::from_mode(0o750)).unwrap();
        assert_eq!(write_atomically(&soft, b"second").unwrap(), Saved::Replaced);
        assert!(soft.is_symlink());
        assert_eq!(script.metadata().unwrap().mode() & 0o7777, 0o750);

        fs::hard_link(&script, &hard).unwrap();
        write_atomically(&hard, b"third").unwrap();
        append(&soft, b"!").unwrap();
        assert_eq!(fs::read(&script).unwrap(), b"third!");
    }

    #[test]
    fn identical_content_and_a_dropped_draft_change_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (path, content) = (folder.path().join("file"), vec![7; 3 * COMPARED_BYTES]);
        write_atomically(&path, &content).unwrap();
        let inode = path.metadata().unwrap().ino();

        assert_eq!(write_atomically(&path, &content).unwrap(), Saved::Unchanged);
        let mut draft = Draft::begin(&path).unwrap();
        draft.write(&content).unwrap();
        assert_eq!(draft.commit().unwrap(), Saved::Unchanged);
        Draft::begin(&path).unwrap().write(b"half").unwrap();
        assert_eq!(path.metadata().unwrap().ino(), inode);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

        let last_byte_differs = [&content[1..], &[8]].concat();
        assert_eq!(write_atomically(&path, &last_byte_differs).unwrap(), Saved::Replaced);
    }

    #[test]
    fn a_pipe_a_folder_and_a_loop_of_links_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let [pipe, circle] = ["pipe", "circle"].map(|name| folder.path().join(name));
        rustix::fs::mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        symlink("circle", &circle).unwrap();
        for (path, reason) in [(&*pipe, "named pipe"), (folder.path(), "directory"), (&circle, "links")] {
            for error in [write_atomically(path, b"x").err(), append(path, b"x").err(), open(path).err()] {
                assert!(error.unwrap().to_string().contains(reason));
            }
        }
    }
}
