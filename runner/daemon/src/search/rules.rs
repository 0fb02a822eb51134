//! What a search leaves out unless it is asked not to: what git ignores, and the usual build folders.

use std::io;
use std::path::Path;
use std::sync::Arc;

use gangway_protocol::tools::search::SkipReason;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Search;
use crate::encoding::BYTE_ORDER_MARK;
use crate::file::Content;

const USUAL_FOLDERS: [&str; 17] = [
    ".git",
    ".gradle",
    ".hg",
    ".mypy_cache",
    ".next",
    ".npm",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".tox",
    ".venv",
    "__pycache__",
    "build",
    "dist",
    "node_modules",
    "target",
    "venv",
];

/// Many times the largest that people write. Compiling one cannot be interrupted.
const MAX_FILE_BYTES: u64 = 256_000;

/// The files of rules that bear on a folder, outermost first.
#[derive(Clone, Default)]
pub struct Rules(Vec<Arc<Gitignore>>);

impl Rules {
    /// The rules from the root of the repository down to the folder that is searched. There are none if that is
    /// itself in an ignored place, since whoever looks there wants to see it all.
    pub fn above(search: &Search) -> Option<Self> {
        let mut way: Vec<_> = search.folder.ancestors().collect();
        let repository = way.iter().position(|folder| folder.join(".git").exists());
        way.truncate(repository.map_or(way.len(), |root| root + 1));
        let mut rules = Self::default();
        for (folder, child) in way.iter().skip(1).zip(&way).rev() {
            if repository.is_some() {
                rules = rules.enter(folder, |name| folder.join(name).exists(), search);
            }
            if rules.ignore(child, true) {
                return None;
            }
        }
        Some(rules)
    }

    /// Adds a folder's own rules. `has` tells whether it holds a name.
    pub fn enter(mut self, folder: &Path, has: impl Fn(&str) -> bool, search: &Search) -> Self {
        let is_repository = has(".git");
        if is_repository {
            self.0.clear();
        }
        let files = [is_repository.then_some(".git/info/exclude"), has(".gitignore").then_some(".gitignore")];
        for file in files.into_iter().flatten().map(|file| folder.join(file)) {
            match read(folder, &file) {
                Ok(rules) => self.0.push(Arc::new(rules)),
                Err(_) if file.is_file() => search.skip(SkipReason::Unreadable, &file),
                Err(_) => {}
            }
        }
        self
    }

    pub fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        match verdicts.find(|verdict| !verdict.is_none()) {
            Some(verdict) if verdict.is_ignore() => true,
            // A rule such as `!*/` does not mean git's own folder.
            Some(_) => is_folder && path.ends_with(".git"),
            None => {
                is_folder
                    && path.file_name().is_some_and(|name| USUAL_FOLDERS.iter().any(|usual| name == *usual))
            }
        }
    }
}

fn read(folder: &Path, file: &Path) -> io::Result<Gitignore> {
    let bytes = Content::open(file)?.read_all(MAX_FILE_BYTES)?;
    let mut rules = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(&bytes).trim_start_matches(BYTE_ORDER_MARK).lines() {
        // Like git, pass over a line that is no pattern.
        let _ = rules.add_line(None, line);
    }
    rules.build().map_err(io::Error::other)
}
