//! Changing several files together: all of them, or none.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Draft, explain, write_atomically};

/// What is to become of one file.
pub struct Revision {
    /// `None` for a new file.
    pub original: Option<Original>,
    /// `None` to delete it.
    pub path: Option<PathBuf>,
    pub bytes: Vec<u8>,
    pub executable: Option<bool>,
}

pub struct Original {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// The steps that were taken so far.
#[derive(Default)]
pub struct Batch<'a> {
    taken: Vec<Step<'a>>,
}

enum Step<'a> {
    /// The file is only deleted when this is dropped.
    SetAside {
        path: &'a Path,
        aside: TempPath,
    },
    MadeFolder(&'a Path),
    Renamed {
        from: &'a Path,
        to: &'a Path,
    },
    Wrote {
        path: &'a Path,
        old: Option<&'a [u8]>,
    },
    SetMode {
        path: &'a Path,
        old: Permissions,
    },
}

impl<'a> Batch<'a> {
    /// The error says what failed, and what could not be put back.
    pub fn save(revisions: &'a [Revision]) -> Result<(), String> {
        let mut batch = Self::default();
        let Err(problem) = batch.take_steps(revisions) else { return Ok(()) };
        let stuck: Vec<_> = batch.taken.into_iter().rev().filter_map(|step| step.undo().err()).collect();
        if stuck.is_empty() {
            return Err(format!("{problem} No file was changed."));
        }
        Err(format!("{problem} Some changes remain. {}", stuck.join(" ")))
    }

    /// Steps that are undone without need of room come first, and all content is on the disk before any is replaced.
    fn take_steps(&mut self, revisions: &'a [Revision]) -> Result<(), String> {
        for revision in revisions {
            if let (Some(original), None) = (&revision.original, &revision.path) {
                self.set_aside(&original.path).map_err(failed("delete", &original.path))?;
            }
        }
        let kept = || revisions.iter().filter_map(|revision| Some((revision.path.as_deref()?, revision)));
        for (path, revision) in kept() {
            if let Some(original) = revision.original.as_ref().filter(|original| original.path != path) {
                self.rename(&original.path, path).map_err(failed("rename a file to", path))?;
            }
        }
        let mut drafts = Vec::new();
        for (path, revision) in kept() {
            let old = revision.original.as_ref().map(|original| original.bytes.as_slice());
            if old != Some(&revision.bytes) {
                drafts.push((path, old, self.draft(path, &revision.bytes).map_err(failed("write", path))?));
            }
        }
        for (path, old, draft) in drafts {
            self.commit(path, old, draft).map_err(failed("write", path))?;
        }
        for (path, revision) in kept() {
            if let Some(executable) = revision.executable {
                self.set_executable(path, executable).map_err(failed("set the mode of", path))?;
            }
        }
        Ok(())
    }

    fn set_aside(&mut self, path: &'a Path) -> io::Result<()> {
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let aside = tempfile::Builder::new().prefix(".gangway-").tempfile_in(folder)?.into_temp_path();
        fs::rename(path, &aside)?;
        self.taken.push(Step::SetAside { path, aside });
        Ok(())
    }

    fn rename(&mut self, from: &'a Path, to: &'a Path) -> io::Result<()> {
        self.make_folders(to)?;
        require_free(to)?;
        fs::rename(from, to)?;
        self.taken.push(Step::Renamed { from, to });
        Ok(())
    }

    fn draft(&mut self, path: &'a Path, bytes: &[u8]) -> io::Result<Draft> {
        self.make_folders(path)?;
        let mut draft = Draft::begin(path)?;
        draft.write(bytes)?;
        Ok(draft)
    }

    fn commit(&mut self, path: &'a Path, old: Option<&'a [u8]>, draft: Draft) -> io::Result<()> {
        if old.is_none() {
            require_free(path)?;
        }
        let saved = draft.commit();
        // A file that is overwritten in place can fail halfway.
        if saved.is_ok() || old.is_some() {
            self.taken.push(Step::Wrote { path, old });
        }
        saved.map(drop)
    }

    fn make_folders(&mut self, file: &'a Path) -> io::Result<()> {
        let folders: Vec<_> = file.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        for folder in folders.into_iter().rev() {
            fs::create_dir(folder)?;
            self.taken.push(Step::MadeFolder(folder));
        }
        Ok(())
    }

    /// As git does, for whoever may read it.
    fn set_executable(&mut self, path: &'a Path, executable: bool) -> io::Result<()> {
        let old = path.metadata()?.permissions();
        let mode = if executable { old.mode() | (old.mode() & 0o444) >> 2 } else { old.mode() & !0o111 };
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        self.taken.push(Step::SetMode { path, old });
        Ok(())
    }
}

impl Step<'_> {
    fn undo(self) -> Result<(), String> {
        let (path, outcome) = match self {
            Self::SetAside { path, mut aside } => {
                aside.disable_cleanup(true);
                (path, fs::rename(&aside, path))
            }
            Self::MadeFolder(path) => (path, fs::remove_dir(path)),
            Self::Renamed { from, to } => (from, fs::rename(to, from)),
            Self::Wrote { path, old: Some(old) } => (path, write_atomically(path, old).map(drop)),
            Self::Wrote { path, old: None } => (path, fs::remove_file(path)),
            Self::SetMode { path, old } => (path, fs::set_permissions(path, old)),
        };
        outcome.map_err(failed("restore", path))
    }
}

fn require_free(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_ok() { Err(io::Error::other("it exists already")) } else { Ok(()) }
}

fn failed(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| explain(verb, path, &error).message
}
