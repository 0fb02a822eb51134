//! Searching a tree of files within bounds, and saying what was left out.

pub mod filter;
mod page;
mod rules;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use gangway_protocol::text;
use gangway_protocol::tools::search::{Coverage, SearchLimit, SkipReason, Skipped};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::page::Page;
pub use self::walk::{Entry, Wanted};
use crate::context::Context;
use crate::file::{self, name};
use crate::tools::{Failure, blocking};

/// The paths of all that match are sorted in memory.
const MAX_ENTRIES: usize = 500_000;

/// Twice this is within a call's deadline, since `grep` reads the files that it shows again.
pub const SEARCH_TIME: Duration = Duration::from_secs(20);

/// Compiling a pattern cannot be interrupted, and its errors quote it.
const MAX_PATTERN_BYTES: usize = 10_000;

const MAX_EXAMPLES: usize = 4;

const MAX_EXAMPLE_BYTES: usize = 80;

pub struct Search {
    /// The file or folder that was asked for, with links resolved.
    start: PathBuf,
    /// `start`, or its folder if it is a file.
    folder: PathBuf,
    working_directory: PathBuf,
    include_ignored: bool,
    budget: usize,
    allowance: Allowance,
    entries_left: AtomicUsize,
    stopped_by: OnceLock<SearchLimit>,
    skipped: Mutex<BTreeMap<SkipReason, Tally>>,
}

/// How long work may go on.
pub struct Allowance {
    until: Instant,
    abandoned: CancellationToken,
}

#[derive(Default)]
struct Tally {
    count: usize,
    /// With their depths, so that which are kept does not depend on the order of the walk.
    examples: BTreeSet<(usize, PathBuf)>,
}

impl Allowance {
    pub fn is_spent(&self) -> bool {
        Instant::now() > self.until || self.abandoned.is_cancelled()
    }

    pub fn renewed(&self) -> Self {
        Self { until: Instant::now() + SEARCH_TIME, abandoned: self.abandoned.clone() }
    }
}

impl Search {
    /// Runs `work` on a blocking thread. Its walk ends soon after this future is dropped.
    pub async fn run<T: Send + 'static>(
        context: &Context,
        path: &str,
        include_ignored: bool,
        work: impl FnOnce(&Self) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let working_directory = context.working_directory();
        let (written, budget) = (context.resolve(path), context.budget());
        let allowance =
            Allowance { until: Instant::now() + SEARCH_TIME, abandoned: CancellationToken::new() };
        let _stop_when_dropped = allowance.abandoned.clone().drop_guard();
        blocking(move || {
            let search = Self::new(&name::locate(&written), allowance)
                .map_err(|error| Failure::of_file("search", &written, &error))?;
            let working_directory = working_directory.canonicalize().unwrap_or(working_directory);
            work(&Self { working_directory, include_ignored, budget, ..search })
        })
        .await
    }

    fn new(path: &Path, allowance: Allowance) -> io::Result<Self> {
        let start = path.canonicalize()?;
        let mut folder = start.clone();
        if start.is_dir() {
            fs::read_dir(&start)?;
        } else {
            file::open(&start)?;
            folder.pop();
        }
        Ok(Self {
            working_directory: folder.clone(),
            start,
            folder,
            include_ignored: false,
            budget: 0,
            allowance,
            entries_left: MAX_ENTRIES.into(),
            stopped_by: OnceLock::new(),
            skipped: Mutex::default(),
        })
    }

    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    /// Where the search is, as a heading names it.
    pub fn place(&self) -> String {
        name::show(&self.start)
    }

    /// A path as `details` has it: from the folder that is searched.
    pub fn relative(&self, path: &Path) -> String {
        name::show(walk::below(&self.folder, path).unwrap_or(path))
    }

    /// A path as a model can hand it to another tool.
    pub fn show(&self, path: &Path) -> String {
        let short = walk::below(&self.working_directory, path).filter(|short| !short.starts_with("~"));
        name::show(short.unwrap_or(path))
    }

    pub fn skip(&self, reason: SkipReason, path: &Path) {
        let example = (path.components().count(), path.to_owned());
        let mut skipped = self.skipped.lock();
        let tally = skipped.entry(reason).or_default();
        tally.count += 1;
        tally.examples.insert(example);
        if tally.examples.len() > MAX_EXAMPLES {
            tally.examples.pop_last();
        }
    }

    /// Whether the time is up, which the result will then say.
    pub fn is_out_of_time(&self) -> bool {
        let is_spent = self.allowance.is_spent();
        if is_spent {
            self.stopped_by.get_or_init(|| SearchLimit::Time);
        }
        is_spent
    }

    /// Counts one more entry, unless a limit has been reached.
    fn admits_entry(&self) -> bool {
        let left =
            self.entries_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
        if left.is_err() {
            self.stopped_by.get_or_init(|| SearchLimit::Entries);
        }
        left.is_ok_and(|left| !left.is_multiple_of(1_024) || !self.is_out_of_time())
    }

    fn coverage(&self, next_offset: Option<usize>) -> Coverage {
        let describe = |(reason, tally): (&SkipReason, &Tally)| Skipped {
            reason: *reason,
            count: tally.count,
            examples: tally.examples.iter().map(|(_, path)| self.relative(path) + slash(path)).collect(),
        };
        Coverage {
            path: name::show(&self.folder),
            skipped: self.skipped.lock().iter().map(describe).collect(),
            stopped_by: self.stopped_by.get().copied(),
            next_offset,
        }
    }

    /// The lines that tell a model what was not looked at.
    fn remarks(&self) -> Vec<String> {
        let stopped = self.stopped_by.get().map(|limit| {
            let limit = match limit {
                SearchLimit::Entries => format!("{MAX_ENTRIES} entries"),
                SearchLimit::Time => format!("{} s", SEARCH_TIME.as_secs()),
            };
            format!(
                "[The search stopped at its limit of {limit}, so there may be more. Give a narrower `path`.]"
            )
        });
        let skipped = self.skipped.lock();
        let skipped = skipped.iter().map(|(reason, Tally { count, examples })| {
            let what = match reason {
                SkipReason::Ignored => "Skipped without `include_ignored`",
                SkipReason::LinkedFolder => "Links to folders, searched only if given as `path`",
                SkipReason::Binary => "Binary, so not searched",
                SkipReason::Special => "Pipes, devices, broken links or the kernel's files, so skipped",
                SkipReason::Unreadable => "Could not be read",
                SkipReason::LineTooLong => {
                    "Searched only up to a line that is too long (use `rg` in `terminal`)"
                }
            };
            let show =
                |(_, path): &(_, PathBuf)| text::preview(&self.show(path), MAX_EXAMPLE_BYTES) + slash(path);
            let named = examples.iter().map(show).collect::<Vec<_>>().join(", ");
            match count - examples.len() {
                0 => format!("[{what}: {named}]"),
                others => format!("[{what}: {named} and {others} more]"),
            }
        });
        stopped.into_iter().chain(skipped).collect()
    }
}

/// Refuses a pattern or query that is empty or vast.
pub fn check_length(parameter: &str, pattern: &str) -> Result<(), Failure> {
    match pattern.len() {
        1..=MAX_PATTERN_BYTES => Ok(()),
        _ => Err(Failure(format!("`{parameter}` takes from 1 to {MAX_PATTERN_BYTES} bytes."))),
    }
}

fn slash(path: &Path) -> &'static str {
    if path.is_dir() { "/" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_ends_at_each_limit_and_names_it() {
        let folder = tempfile::tempdir().unwrap();
        for number in 0..20 {
            fs::write(folder.path().join(number.to_string()), "").unwrap();
        }
        let walk = |entries: usize, is_abandoned, time| {
            let allowance = Allowance { until: Instant::now() + time, abandoned: CancellationToken::new() };
            if is_abandoned {
                allowance.abandoned.cancel();
            }
            let search =
                Search { entries_left: entries.into(), ..Search::new(folder.path(), allowance).unwrap() };
            let found = search.walk(&Wanted::files(&|_| true), || |_: Entry| Some(()));
            (found.len(), search.remarks().concat())
        };
        assert_eq!(walk(20, false, SEARCH_TIME), (20, String::new()));
        assert!(matches!(walk(5, false, SEARCH_TIME), (5, remark) if remark.contains("500000 entries")));
        assert!(matches!(walk(20, false, Duration::ZERO), (0, remark) if remark.contains("limit of 20 s")));
        assert_eq!(walk(20, true, SEARCH_TIME).0, 0);
    }
}
