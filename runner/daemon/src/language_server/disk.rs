//! What is on disk now: a source file's text, and which of a project's files have changed. All of it blocks.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::encoding::TextEncoding;
use crate::file::Content;

/// A larger source file is generated, and the text of each open one is kept.
const MAX_SOURCE_BYTES: u64 = 4_000_000;

/// A project is looked over before every question, so that has to be quick.
const MAX_FILES: usize = 20_000;
const MAX_SURVEY_TIME: Duration = Duration::from_secs(3);

/// Other people's code, which is often not ignored where there is no repository.
const SKIPPED_FOLDERS: [&str; 4] = ["node_modules", "__pycache__", "site-packages", "target"];

pub fn read_source(path: &Path) -> io::Result<String> {
    let content = Content::open(path)?;
    let encoding = TextEncoding::detect(&content)?.ok_or_else(|| io::Error::other("it is not text"))?;
    Ok(encoding.decode(&content.read_all(MAX_SOURCE_BYTES)?).0.into_owned())
}

pub struct Survey {
    /// Each file's size, and when it last changed.
    files: HashMap<PathBuf, (u64, i64, i64)>,
    pub is_whole: bool,
}

/// As the protocol numbers them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Created = 1,
    Changed = 2,
    Deleted = 3,
}

impl Survey {
    pub fn of(root: &Path) -> Self {
        let started = Instant::now();
        let mut walk = ignore::WalkBuilder::new(root)
            .require_git(false)
            .same_file_system(true)
            .filter_entry(|entry| !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name))
            .build();
        let files = (walk.by_ref().take(MAX_FILES))
            .take_while(|_| started.elapsed() < MAX_SURVEY_TIME)
            .filter_map(|entry| {
                let entry = entry.ok()?;
                let about = entry.metadata().ok().filter(|about| about.is_file())?;
                Some((entry.into_path(), (about.len(), about.ctime(), about.ctime_nsec())))
            })
            .collect();
        Self { files, is_whole: walk.next().is_none() }
    }

    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a PathBuf, Change)> {
        let present = self.files.iter().filter_map(|(path, now)| match earlier.files.get(path) {
            Some(then) => (then != now).then_some((path, Change::Changed)),
            None => Some((path, Change::Created)),
        });
        let missed = earlier.files.keys().filter(|path| !self.files.contains_key(*path));
        present.chain(missed.filter(|path| !path.exists()).map(|path| (path, Change::Deleted)))
    }
}
