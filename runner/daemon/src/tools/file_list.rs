//! `file_list`: a folder's entries, level by level.

use std::collections::VecDeque;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gangway_protocol::text;
use gangway_protocol::tools::file_list::{Entry, EntryKind, FileList, FileListDetails};

use super::details::{MAX_FIELD_BYTES, json_length};
use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::file::name;

/// A folder's names are sorted in memory, and those before `offset` are walked again.
const MAX_WALKED_NAMES: usize = 500_000;

const WALK_TIME: Duration = Duration::from_secs(20);

/// Kept free for the notice and the remarks.
const NOTICE_BYTES: usize = 250;

/// What an entry takes as JSON besides its name and target.
const ENTRY_JSON_BYTES: usize = 80;

impl Run for FileList {
    async fn run(self, context: &Context) -> Result<Report<FileListDetails>, Failure> {
        let (written, budget) = (context.resolve(&self.directory_path), context.budget());
        blocking(move || {
            let root = name::locate(&written);
            let listing = Listing::walk(&root, &self).map_err(|error| {
                let error =
                    if root.is_file() { io::Error::other("it is a file. Use `file_read`") } else { error };
                Failure::of_file("list", &root, &error)
            })?;
            Ok(listing.report(&root, self.offset as usize, budget))
        })
        .await
    }
}

#[derive(Default)]
struct Listing {
    /// Shallow levels first, which is the order that `offset` counts in.
    entries: Vec<Entry>,
    has_more: bool,
    hidden: usize,
    unreadable_folders: usize,
}

impl Listing {
    /// Links are listed and never followed, so a cycle cannot arise.
    fn walk(root: &Path, call: &FileList) -> io::Result<Self> {
        let (mut listing, mut allowance) = (Self::default(), Allowance::new());
        let (mut passed, mut json_bytes) = (0, 0);
        let mut folders = VecDeque::from([PathBuf::new()]);
        while let Some(folder) = folders.pop_front() {
            let children = match fs::read_dir(root.join(&folder)) {
                Ok(children) => children,
                Err(error) if folder.as_os_str().is_empty() => return Err(error),
                Err(_) => {
                    listing.unreadable_folders += 1;
                    continue;
                }
            };
            for (child, kind) in allowance.sorted(children)? {
                if !call.include_hidden && child.as_os_str().as_bytes().starts_with(b".") {
                    listing.hidden += 1;
                    continue;
                }
                let relative = folder.join(child);
                passed += 1;
                if passed > call.offset {
                    let entry = describe(root, &relative, kind);
                    json_bytes += ENTRY_JSON_BYTES + json_length(&line(&entry));
                    if listing.entries.len() == call.max_entries as usize || json_bytes > MAX_FIELD_BYTES {
                        return Ok(Self { has_more: true, ..listing });
                    }
                    listing.entries.push(entry);
                }
                if call.recursive && kind.is_dir() {
                    folders.push_back(relative);
                }
            }
        }
        if listing.entries.is_empty() && passed > 0 {
            let offset = call.offset;
            return Err(io::Error::other(format!("offset={offset} skips all of its {passed} entries")));
        }
        Ok(listing)
    }

    fn report(self, root: &Path, offset: usize, budget: usize) -> Report<FileListDetails> {
        let Self { mut entries, has_more, hidden, unreadable_folders } = self;
        let path = name::show(root);
        let heading =
            if entries.is_empty() && hidden == 0 { format!("{path} is empty.") } else { format!("{path}:") };

        let mut bytes = heading.len() + NOTICE_BYTES;
        let overflow = entries.iter().position(|entry| {
            bytes += line(entry).len() + "\n".len();
            bytes > budget
        });
        // One at least, so that following the notices comes to an end.
        let shown = overflow.map_or(entries.len(), |fitting| fitting.max(1));
        sort(&mut entries[..shown]);
        let mut lines: Vec<_> = [heading].into_iter().chain(entries[..shown].iter().map(line)).collect();

        let truncated = has_more || shown < entries.len();
        if truncated {
            let next = offset + shown;
            lines.push(text::cut_notice(&format!(
                "more entries, none shallower; continue with offset={next}"
            )));
        }
        if hidden > 0 {
            lines.push(format!("[Hidden entries left out: {hidden}.]"));
        }
        if unreadable_folders > 0 {
            lines.push(format!("[Folders that could not be read: {unreadable_folders}.]"));
        }
        sort(&mut entries);
        let next_offset = has_more.then_some(offset + entries.len());
        Report { truncated, ..Report::new(lines.join("\n"), FileListDetails { path, entries, next_offset }) }
    }
}

/// The work that one listing may still do.
struct Allowance {
    names: usize,
    until: Instant,
}

impl Allowance {
    fn new() -> Self {
        Self { names: MAX_WALKED_NAMES, until: Instant::now() + WALK_TIME }
    }

    fn sorted(&mut self, folder: fs::ReadDir) -> io::Result<Vec<(PathBuf, FileType)>> {
        let mut children = Vec::new();
        // An entry that fails has been deleted meanwhile.
        for (name, kind) in folder.flatten().filter_map(|it| Some((it.file_name(), it.file_type().ok()?))) {
            if self.names == 0 || Instant::now() > self.until {
                return Err(io::Error::other("it has too many entries to sort. Use `find` in `terminal`"));
            }
            self.names -= 1;
            children.push((name, kind));
        }
        children.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        Ok(children.into_iter().map(|(name, kind)| (name.into(), kind)).collect())
    }
}

fn describe(root: &Path, relative: &Path, kind: FileType) -> Entry {
    let path = root.join(relative);
    let size = kind.is_file().then(|| path.symlink_metadata().ok()).flatten().map(|metadata| metadata.len());
    let target = kind.is_symlink().then(|| path.read_link().ok()).flatten().map(name::show);
    let kind = match kind {
        _ if kind.is_file() => EntryKind::File,
        _ if kind.is_dir() => EntryKind::Directory,
        _ if kind.is_symlink() => EntryKind::Symlink,
        _ if kind.is_fifo() => EntryKind::Pipe,
        _ if kind.is_socket() => EntryKind::Socket,
        _ => EntryKind::Device,
    };
    Entry { name: name::show(relative), kind, size, target }
}

/// Puts each folder's entries right after it.
fn sort(entries: &mut [Entry]) {
    entries.sort_by(|one, other| Path::new(&one.name).cmp(Path::new(&other.name)));
}

fn line(Entry { name, kind, size, target }: &Entry) -> String {
    match kind {
        EntryKind::File => {
            format!("{name}  (file, {})", size.map_or_else(|| "size unknown".to_owned(), text::size))
        }
        EntryKind::Directory => format!("{name}/  (directory)"),
        EntryKind::Symlink => {
            format!("{name}  (symlink to {})", target.as_deref().unwrap_or("an unknown place"))
        }
        EntryKind::Pipe => format!("{name}  (named pipe)"),
        EntryKind::Socket => format!("{name}  (socket)"),
        EntryKind::Device => format!("{name}  (device)"),
    }
}
