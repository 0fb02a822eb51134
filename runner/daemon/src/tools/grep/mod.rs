//! `grep`: matching lines, by file.
//!
//! The walk only counts each file's matches. The few files that a result shows are then read again, in order, so
//! memory is small and totals are right however much matches.

mod lines;
mod pattern;
mod scan;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use gangway_protocol::text::{self, counted};
use gangway_protocol::tools::grep::{Grep, GrepDetails, GrepMode, MatchingFile};
use gangway_protocol::tools::search::start;
use ignore::types::{Types, TypesBuilder};

use self::scan::{Found, Scanner};
use super::{Failure, Report, Run};
use crate::context::Context;
use crate::search::filter::PathPattern;
use crate::search::{Entry, Search, Wanted};

impl Run for Grep {
    async fn run(self, context: &Context) -> Result<Report<GrepDetails>, Failure> {
        let path = start(self.path.as_deref()).to_owned();
        Search::run(context, &path, self.include_ignored, move |search| grep(search, &self)).await
    }
}

fn grep(search: &Search, call: &Grep) -> Result<Report<GrepDetails>, Failure> {
    let (matcher, files) = (pattern::compile(&call.pattern, call.ignore_case)?, FileFilter::new(call)?);
    let (searched, counts_lines) = (&AtomicUsize::new(0), call.mode != GrepMode::Files);
    let mut found = search.walk(&Wanted::files(&|path| files.admits(path)), || {
        let mut scanner = Scanner::new(search, matcher.clone(), counts_lines);
        move |Entry { path, .. }| {
            let found = scanner.scan(path)?;
            searched.fetch_add(1, Ordering::Relaxed);
            (found.count > 0).then_some(found)
        }
    });
    found.sort_unstable_by(|one, other| {
        one.path.as_os_str().as_bytes().cmp(other.path.as_os_str().as_bytes())
    });

    let (total_files, files_searched) = (found.len(), searched.load(Ordering::Relaxed));
    let (lines, place) = (found.iter().map(|file| file.count).sum(), search.place());
    let among = format!("{} searched in {place}", counted(files_searched, "file"));
    let heading = match total_files {
        0 if files_searched == 0 && files.is_set() => {
            format!("No text file in {place} fits that `glob` or `type`.")
        }
        0 if call.pattern.contains(r"\|") => {
            format!(r"No match in {among}. `\|` is the bar itself; for one or the other, write `a|b`.")
        }
        0 => format!("No match in {among}."),
        _ if counts_lines => format!("{} in {total_files} of {among}:", counted(lines, "matching line")),
        _ => format!("Matches in {total_files} of {among}:"),
    };
    let total = if call.mode == GrepMode::Content { lines } else { total_files };
    let mut page = search.page(heading, call.offset, total)?;
    let files = if call.mode == GrepMode::Content {
        lines::show(search, &found, &matcher, call, &mut page)
    } else {
        let list = |Found { path, count, .. }: &Found| {
            let ending = if counts_lines { format!(": {count}") } else { String::new() };
            page.add(vec![search.show(path) + &ending]).then(|| MatchingFile {
                path: search.relative(path),
                count: counts_lines.then_some(*count),
                lines: Vec::new(),
            })
        };
        found.iter().skip(call.offset as usize).map_while(list).collect()
    };
    let total_lines = counts_lines.then_some(lines);
    Ok(page.report(|coverage| GrepDetails { files, total_files, total_lines, files_searched, coverage }))
}

/// `glob` and `type`.
struct FileFilter {
    glob: Option<PathPattern>,
    is_negated: bool,
    /// Whether a folder that `glob` matches stands for all that is in it.
    covers_folders: bool,
    types: Option<Types>,
}

impl FileFilter {
    fn new(call: &Grep) -> Result<Self, Failure> {
        let [glob, file_type] =
            [&call.glob, &call.file_type].map(|text| text.as_deref().filter(|text| !text.is_empty()));
        let negated = glob.and_then(|glob| glob.strip_prefix('!'));
        Ok(Self {
            glob: negated
                .or(glob)
                .map(|glob| PathPattern::new("glob", glob.trim_end_matches('/')))
                .transpose()?,
            is_negated: negated.is_some(),
            covers_folders: negated.is_some() || glob.is_some_and(|glob| glob.ends_with('/')),
            types: file_type.map(types).transpose()?,
        })
    }

    fn is_set(&self) -> bool {
        self.glob.is_some() || self.types.is_some()
    }

    fn admits(&self, path: &Path) -> bool {
        let matches = |glob: &PathPattern| {
            let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
            glob.matches(path) || self.covers_folders && folders.any(|folder| glob.matches(folder))
        };
        self.glob.as_ref().is_none_or(|glob| matches(glob) != self.is_negated)
            && self.types.as_ref().is_none_or(|types| types.matched(path, false).is_whitelist())
    }
}

/// One of ripgrep's types, by its name or by an extension of its files, as models write `rs` for `rust`.
fn types(written: &str) -> Result<Types, Failure> {
    let mut types = TypesBuilder::new();
    let (name, known) = (written.trim_start_matches('.').to_lowercase(), types.add_defaults().definitions());
    let extension = format!("*.{name}");
    if known.iter().all(|one| one.name() != name) && known.iter().any(|one| one.globs().contains(&extension))
    {
        // If it is no valid name, building says so.
        let _ = types.add(&name, &extension);
    }
    types.select(&name).build().map_err(|_| {
        let written = text::preview(written, 100);
        Failure(format!(
            "`type` {written:?} is unknown. It takes one such as `py`, `js` or `rust`; or use `glob`."
        ))
    })
}
