//! Walking a tree on several threads, shallow folders first.
//!
//! The walkers of the `ignore` crate do not tell what they skip, block on a `.gitignore` that is a pipe, and panic
//! when a thread is refused. So only its rules are used.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, FileType};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;

use gangway_protocol::tools::search::SkipReason;
use parking_lot::{Condvar, Mutex};

use super::Search;
use super::rules::Rules;

/// They count against the sandbox's limit of processes, and each has buffers of its own.
const MAX_THREADS: usize = 8;

/// Few enough that threads share a large folder, and enough that they seldom meet at the queue.
const BATCH_ENTRIES: usize = 32;

const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

pub struct Wanted<'a> {
    /// Is given the path from the folder that is searched.
    pub filter: &'a (dyn Fn(&Path) -> bool + Sync),
    pub folders_too: bool,
    /// 1 is the folder's own entries.
    pub max_depth: usize,
}

/// A regular file or a link to one, or a folder.
pub struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
}

enum Job {
    List(Folder),
    Visit(Vec<Entry>),
}

struct Folder {
    path: PathBuf,
    depth: usize,
    /// Those of the folders above, unless nothing is ignored.
    rules: Option<Rules>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// Folders that are being listed, from which more jobs may come.
    listing: usize,
}

struct Walk<'a> {
    search: &'a Search,
    wanted: &'a Wanted<'a>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl<'a> Wanted<'a> {
    pub fn files(filter: &'a (dyn Fn(&Path) -> bool + Sync)) -> Self {
        Self { filter, folders_too: false, max_depth: usize::MAX }
    }
}

impl Search {
    /// Gives each entry to a visitor, of which each thread makes one, and returns their findings in no order.
    /// Links to folders are not followed, so a cycle cannot arise.
    pub fn walk<T: Send, V: FnMut(Entry) -> Option<T>>(
        &self,
        wanted: &Wanted,
        visitor: impl Fn() -> V + Sync,
    ) -> Vec<T> {
        if self.start != self.folder {
            let file = Entry { path: self.start.clone(), is_folder: false };
            let is_wanted = below(&self.folder, &self.start).is_some_and(wanted.filter);
            return is_wanted.then_some(file).and_then(visitor()).into_iter().collect();
        }
        let rules = if self.include_ignored { None } else { Rules::above(self) };
        let jobs = [Job::List(Folder { path: self.start.clone(), depth: 0, rules })].into();
        let walk = Walk {
            search: self,
            wanted,
            queue: Mutex::new(Queue { jobs, listing: 0 }),
            changed: Condvar::new(),
        };
        let work = || walk.work(visitor());
        thread::scope(|scope| {
            let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            // At the limit of processes, this thread does it all.
            let helpers: Vec<_> =
                (1..threads).map_while(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
            let mut found = work();
            for helper in helpers {
                found.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            found
        })
    }
}

impl Walk<'_> {
    fn work<T>(&self, mut visit: impl FnMut(Entry) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        while let Some(job) = self.next_job() {
            match job {
                Job::Visit(entries) => found.extend(entries.into_iter().filter_map(&mut visit)),
                Job::List(folder) => {
                    let (entries, folders) = self.list(folder);
                    self.add_jobs(entries, folders);
                }
            }
        }
        found
    }

    fn next_job(&self) -> Option<Job> {
        let mut queue = self.queue.lock();
        while queue.jobs.is_empty() && queue.listing > 0 && !self.search.is_out_of_time() {
            self.changed.wait_until(&mut queue, self.search.allowance.until);
        }
        let job = queue.jobs.pop_front().filter(|_| !self.search.is_out_of_time())?;
        queue.listing += usize::from(matches!(job, Job::List(_)));
        Some(job)
    }

    fn add_jobs(&self, entries: Vec<Entry>, folders: Vec<Folder>) {
        let mut entries = entries.into_iter();
        let mut queue = self.queue.lock();
        while entries.len() > 0 {
            queue.jobs.push_front(Job::Visit(entries.by_ref().take(BATCH_ENTRIES).collect()));
        }
        queue.jobs.extend(folders.into_iter().map(Job::List));
        queue.listing -= 1;
        self.changed.notify_all();
    }

    /// What to visit in a folder, and where to go on.
    fn list(&self, folder: Folder) -> (Vec<Entry>, Vec<Folder>) {
        let (search, depth) = (self.search, folder.depth + 1);
        let children = self.children(&folder.path);
        let has = |name: &str| children.iter().any(|(path, _)| file_name(path) == name);
        let rules = folder.rules.map(|rules| rules.enter(&folder.path, has, search));
        let (mut entries, mut folders) = (Vec::new(), Vec::new());
        for (path, own_kind) in children {
            let kind = if own_kind.is_symlink() {
                path.metadata().map_or(own_kind, |to| to.file_type())
            } else {
                own_kind
            };
            let is_folder = kind.is_dir();
            let is_wanted = (!is_folder || self.wanted.folders_too)
                && below(&search.folder, &path).is_some_and(self.wanted.filter);
            let leads_on = is_folder && depth < self.wanted.max_depth;
            if !is_wanted && !leads_on {
                continue;
            }
            if rules.as_ref().is_some_and(|rules| rules.ignore(&path, is_folder)) {
                search.skip(SkipReason::Ignored, &path);
                continue;
            }
            if !is_folder && !kind.is_file() {
                search.skip(SkipReason::Special, &path);
                continue;
            }
            if leads_on && own_kind.is_symlink() {
                search.skip(SkipReason::LinkedFolder, &path);
            } else if leads_on && KERNEL_FOLDERS.iter().any(|kernel| path.as_os_str() == *kernel) {
                search.skip(SkipReason::Special, &path);
            } else if leads_on {
                folders.push(Folder { path: path.clone(), depth, rules: rules.clone() });
            }
            if is_wanted {
                entries.push(Entry { path, is_folder });
            }
        }
        (entries, folders)
    }

    /// The kinds come with the names, so no file is asked about.
    fn children(&self, folder: &Path) -> Vec<(PathBuf, FileType)> {
        let mut children = Vec::new();
        let listed = fs::read_dir(folder).and_then(|listing| {
            for child in listing.take_while(|_| self.search.admits_entry()) {
                let child = child?;
                // One without a kind has been deleted meanwhile.
                children.extend(child.file_type().ok().map(|kind| (child.path(), kind)));
            }
            Ok(())
        });
        if listed.is_err() {
            self.search.skip(SkipReason::Unreadable, folder);
        }
        children
    }
}

/// The rest of a path that is inside a folder. Unlike `strip_prefix` it parses neither, as it runs for every file.
pub fn below<'a>(folder: &Path, path: &'a Path) -> Option<&'a Path> {
    let folder = folder.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?;
    rest.strip_prefix(b"/").map(|rest| Path::new(OsStr::from_bytes(rest)))
}

fn file_name(path: &Path) -> &OsStr {
    OsStr::from_bytes(path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default())
}
