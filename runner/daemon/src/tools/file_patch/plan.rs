//! Working out in memory all that a patch does, before any of it is done.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gangway_protocol::patch::{Hunk, Operation, Patch, Section, Sign};
use gangway_protocol::text;
use gangway_protocol::tools::file_patch::{PatchOutcome, PatchedFile};

use super::hunks;
use crate::file::{Content, Document, Original, Revision, name};
use crate::tools::Failure;
use crate::tools::editing::{self, Abandoned};
use crate::{context, diff};

/// All the files are in memory at once, before and after.
const MAX_TOTAL_BYTES: u64 = 2 * Document::MAX_BYTES;

#[derive(Default)]
pub struct Plan {
    pub revisions: Vec<Revision>,
    /// One for each section.
    pub files: Vec<PatchedFile>,
    pub diff: String,
    /// The part of `diff` for files in which a hunk was not where it said.
    pub diff_of_moved: String,
    /// The first path that led to each device and inode.
    names: HashMap<(u64, u64), PathBuf>,
    total_bytes: u64,
}

impl Plan {
    pub fn new(patch: &Patch, folder: &Path, abandoned: &Abandoned) -> Result<Self, Failure> {
        let mut plan = Self::default();
        for section in &patch.sections {
            let locate = |path| name::locate(&context::resolve(path, || folder.to_owned()));
            let [from, to] = section.operation.paths().map(locate);
            plan.add(section, &from, &to, abandoned).map_err(|error| {
                Failure(format!("No file was changed. {}", editing::failure("patch", &from, &error).0))
            })?;
        }
        Ok(plan)
    }

    fn add(&mut self, section: &Section, from: &Path, to: &Path, abandoned: &Abandoned) -> io::Result<()> {
        abandoned.check()?;
        let hunks = &section.hunks;
        refuse_cut_text(hunks)?;
        let outcome = match section.operation {
            // `diff -N` names a new file on both sides.
            Operation::Change(_) if !self.exists(to) && starts_from_nothing(hunks) => PatchOutcome::Created,
            Operation::Change(_) => PatchOutcome::Changed,
            Operation::Create(_) => PatchOutcome::Created,
            Operation::Delete(_) => PatchOutcome::Deleted,
            Operation::Rename { .. } => PatchOutcome::Renamed,
            Operation::Copy { .. } => PatchOutcome::Copied,
        };
        if (outcome == PatchOutcome::Created || from != to) && self.exists(to) {
            let which = if from == to { "it".to_owned() } else { name::show(to) };
            return Err(io::Error::other(format!(
                "{which} exists already. Change that file, or delete it first"
            )));
        }
        let index = match outcome {
            PatchOutcome::Created if hunks.iter().any(|hunk| hunk.old_lines().next().is_some()) => {
                return Err(io::Error::other(
                    "it is a new file, so every line must start with `+`, also a blank one",
                ));
            }
            PatchOutcome::Created => self.create(Vec::new()),
            PatchOutcome::Copied => self.copy(from)?,
            _ => self.open(from)?,
        };
        let (old, new) = (outcome != PatchOutcome::Created, outcome != PatchOutcome::Deleted);
        let mut shown = diff::header(old.then_some(from), new.then_some(to));
        if let Some(executable) = section.executable.filter(|executable| old || *executable) {
            shown += if executable { "(executable)\n" } else { "(not executable)\n" };
        }
        let revision = &mut self.revisions[index];
        revision.path = new.then(|| to.to_owned());
        revision.executable = section.executable.or(revision.executable);
        if !hunks.is_empty() || !new {
            let before = Document::new(std::mem::take(&mut revision.bytes))?;
            let hunks::Patched { document: after, has_moved_hunks } =
                hunks::apply(&before, hunks, abandoned)?;
            check_effect(section, outcome, &before, &after)?;
            shown += &diff::hunks(before.text(), after.text());
            if has_moved_hunks && old && new {
                self.diff_of_moved += &shown;
            }
            revision.bytes = after.bytes().to_vec();
        }
        self.diff += &shown;
        let count = |sign| hunks.iter().map(|hunk| hunk.count(sign)).sum();
        self.files.push(PatchedFile {
            path: name::show(to),
            outcome,
            from: (from != to).then(|| name::show(from)),
            lines_added: count(Sign::Added),
            lines_removed: count(Sign::Removed),
        });
        Ok(())
    }

    /// After the sections so far.
    fn exists(&self, path: &Path) -> bool {
        self.now_at(path).is_some() || self.first_at(path).is_none() && path.symlink_metadata().is_ok()
    }

    fn now_at(&self, path: &Path) -> Option<usize> {
        self.revisions.iter().position(|revision| revision.path.as_deref() == Some(path))
    }

    fn first_at(&self, path: &Path) -> Option<&Original> {
        self.revisions.iter().filter_map(|revision| revision.original.as_ref()).find(|old| old.path == path)
    }

    fn create(&mut self, bytes: Vec<u8>) -> usize {
        self.revisions.push(Revision { original: None, path: None, bytes, executable: None });
        self.revisions.len() - 1
    }

    /// Git copies a file as it was before the patch.
    fn copy(&mut self, path: &Path) -> io::Result<usize> {
        let bytes = self.read(path)?;
        let index = self.create(bytes);
        self.revisions[index].executable = Some(path.metadata()?.mode() & 0o100 != 0);
        Ok(index)
    }

    fn open(&mut self, path: &Path) -> io::Result<usize> {
        if let Some(index) = self.now_at(path) {
            return Ok(index);
        }
        if self.first_at(path).is_some() {
            return Err(io::Error::other("an earlier part of the patch deletes or renames it"));
        }
        let (bytes, metadata) = (self.read(path)?, path.metadata()?);
        // The second to be saved would undo the first.
        if let Some(other) = self.names.insert((metadata.dev(), metadata.ino()), path.to_owned()) {
            let other = name::show(other);
            return Err(io::Error::other(format!("it is the same file as {other}. Use one name for both")));
        }
        let index = self.create(bytes.clone());
        self.revisions[index].original = Some(Original { path: path.to_owned(), bytes });
        Ok(index)
    }

    fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let content = Content::open(path)?;
        self.total_bytes += content.size();
        if self.total_bytes > MAX_TOTAL_BYTES {
            let limit = text::size(MAX_TOTAL_BYTES);
            return Err(io::Error::other(format!(
                "with it the patch's files are over {limit}. Split the patch"
            )));
        }
        content.read_all(Document::MAX_BYTES)
    }
}

fn starts_from_nothing(hunks: &[Hunk]) -> bool {
    matches!(hunks, [only] if only.file_line == Some(1) && only.old_lines().next().is_none())
}

fn refuse_cut_text(hunks: &[Hunk]) -> io::Result<()> {
    let mut added = hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.sign == Sign::Added);
    added.try_for_each(|line| editing::refuse_cut_text("the patch", &line.text))
}

fn check_effect(
    section: &Section,
    outcome: PatchOutcome,
    before: &Document,
    after: &Document,
) -> io::Result<()> {
    let problem = match outcome {
        PatchOutcome::Deleted if !after.text().is_empty() => {
            "it has lines that the patch does not remove. List them all, or use `rm` in `terminal`"
        }
        PatchOutcome::Changed if section.executable.is_none() && before.bytes() == after.bytes() => {
            "its hunks change nothing, or only line endings, which a patch keeps"
        }
        _ => return Ok(()),
    };
    Err(io::Error::other(problem))
}
