//! `glob`: files by name, newest first.

use std::cmp::Reverse;

use gangway_protocol::text::counted;
use gangway_protocol::tools::glob::{Glob, GlobDetails};

use super::{Failure, Report, Run};
use crate::context::Context;
use crate::search::filter::PathPattern;
use crate::search::{Entry, Search, Wanted};

impl Run for Glob {
    async fn run(self, context: &Context) -> Result<Report<GlobDetails>, Failure> {
        let (folder, pattern) = self.folder_and_pattern();
        Search::run(context, &folder, self.include_ignored, move |search| find(search, &pattern, self.offset))
            .await
    }
}

fn find(search: &Search, written: &str, offset: u32) -> Result<Report<GlobDetails>, Failure> {
    let pattern = PathPattern::new("pattern", written.trim_end_matches('/'))?;
    let wanted =
        Wanted { filter: &|path| pattern.matches(path), folders_too: true, max_depth: pattern.max_depth };
    let mut found = search.walk(&wanted, || {
        |Entry { path, is_folder }| {
            let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
            Some((Reverse(modified), path.into_os_string(), is_folder))
        }
    });
    // Folders would be clutter among files, but are a better answer than none.
    let lists_folders = written.ends_with('/') || found.iter().all(|(.., is_folder)| *is_folder);
    found.retain(|(.., is_folder)| *is_folder == lists_folders);
    found.sort_unstable();

    let (total, place) = (found.len(), search.place());
    let (noun, ending) = if lists_folders { ("folder", "/") } else { ("file", "") };
    let heading = match total {
        0 => format!("Nothing matches in {place}."),
        _ => format!("{} in {place}, newest first:", counted(total, noun)),
    };
    let mut page = search.page(heading, offset, total)?;
    let files = (found.iter().skip(offset as usize))
        .take_while(|(_, path, _)| page.add(vec![search.show(path.as_ref()) + ending]))
        .map(|(_, path, _)| search.relative(path.as_ref()) + ending)
        .collect();
    Ok(page.report(|coverage| GlobDetails { files, total, coverage }))
}
