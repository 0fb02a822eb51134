//! `file_edit`: replacing one exact text by another.

use std::io;
use std::path::Path;

use gangway_protocol::tools::file_edit::{FileEdit, FileEditDetails};
use memchr::memmem;

use super::editing::{self, miss};
use super::{Failure, Report, Run};
use crate::context::Context;
use crate::diff;
use crate::file::{self, Document, Replacement, name};

/// Each costs memory.
const MAX_REPLACEMENTS: usize = 1_000_000;

impl Run for FileEdit {
    async fn run(self, context: &Context) -> Result<Report<FileEditDetails>, Failure> {
        let written = context.resolve(&self.file_path);
        editing::exclusively(context, move |abandoned| {
            let path = name::locate(&written);
            let Edit { before, after, places } = prepare(&self, &path)?;
            let saved = abandoned.check().and_then(|()| file::write_atomically(&path, after.bytes()));
            saved.map_err(|error| editing::failure("write", &path, &error))?;
            let (path, lines) = (name::show(path), editing::list_lines(before.text(), &places));
            let summary = match places.len() {
                1 => format!("Edited {path} at {lines}."),
                count => format!("Edited {path} in {count} places, at {lines}."),
            };
            let line = before.line_at(places.first().copied().unwrap_or_default());
            let details = FileEditDetails {
                path,
                replacements: places.len(),
                line,
                encoding: before.encoding.charset.name(),
            };
            Ok(editing::report(&summary, &diff::hunks(before.text(), after.text()), details))
        })
        .await
    }

    async fn diff(self, context: &Context) -> Result<String, Failure> {
        let written = context.resolve(&self.file_path);
        editing::exclusively(context, move |_| {
            let path = name::locate(&written);
            let Edit { before, after, .. } = prepare(&self, &path)?;
            Ok(diff::header(Some(&path), Some(&path)) + &diff::hunks(before.text(), after.text()))
        })
        .await
    }
}

pub(super) struct Edit {
    before: Document,
    pub after: Document,
    /// Where each replacement starts in the old text.
    places: Vec<usize>,
}

fn prepare(call: &FileEdit, path: &Path) -> Result<Edit, Failure> {
    Document::open(path)
        .and_then(|before| edit(call, before))
        .map_err(|error| editing::failure("edit", path, &error))
}

pub(super) fn edit(call: &FileEdit, before: Document) -> io::Result<Edit> {
    let (old, new) = (before.normalize(&call.old_string), before.normalize(&call.new_string));
    if old.is_empty() {
        return Err(io::Error::other(
            "`old_string` is empty. Quote the text to replace, or use `file_write`",
        ));
    }
    if call.old_string == call.new_string {
        return Err(io::Error::other("`old_string` and `new_string` are the same, so nothing would change"));
    }
    if old == new {
        return Err(io::Error::other(
            "`old_string` and `new_string` differ only in line endings or a BOM, which an edit keeps. Convert the \
             file in `terminal`",
        ));
    }
    let places: Vec<_> =
        memmem::find_iter(before.text().as_bytes(), &*old).take(MAX_REPLACEMENTS + 1).collect();
    // A file may have such a line of its own.
    if places.is_empty() || gangway_protocol::text::find_cut_notice(&old).is_none() {
        editing::refuse_cut_text("`old_string`", &old)?;
        editing::refuse_cut_text("`new_string`", &new)?;
    }
    check_places(call, before.text(), &old, &new, &places).map_err(io::Error::other)?;
    diff::check_length(&new)?;
    let replacements = Replacement::between(&old, &new);
    let after =
        before.replace(places.iter().flat_map(|place| replacements.iter().map(|one| one.moved(*place))))?;
    Ok(Edit { before, after, places })
}

fn check_places(call: &FileEdit, text: &str, old: &str, new: &str, places: &[usize]) -> Result<(), String> {
    let ambiguous = |count: &str, places: &[usize]| {
        format!(
            "`old_string` occurs {count}, at {}. Add neighbouring text to pick one, or set `replace_all`",
            editing::list_lines(text, places)
        )
    };
    match *places {
        [] => {
            Err(format!("`old_string` is not in it\n{}{}", hint(call, text, new), miss::explain(text, old)))
        }
        _ if places.len() > MAX_REPLACEMENTS => {
            Err(format!("`old_string` occurs over {MAX_REPLACEMENTS} times. Use `sed` in `terminal`"))
        }
        _ if call.replace_all => Ok(()),
        [only] => match memmem::find(&text.as_bytes()[only + 1..], old.as_bytes()) {
            Some(later) => Err(ambiguous("2 times, overlapping", &[only, only + 1 + later])),
            None => Ok(()),
        },
        _ => Err(ambiguous(&format!("{} times", places.len()), places)),
    }
}

/// A line on a cause of a miss that is not in `old_string` itself.
fn hint(call: &FileEdit, text: &str, new: &str) -> String {
    /// A shorter text may be there by chance.
    const MIN_TELLING_BYTES: usize = 12;
    if call.file_path.to_ascii_lowercase().ends_with(".ipynb") {
        return "This searches a notebook's JSON. `notebook_edit` changes its cells.\n".to_owned();
    }
    match text.find(new).filter(|_| new.trim().len() >= MIN_TELLING_BYTES && !call.old_string.contains(new)) {
        Some(place) => {
            format!(
                "`new_string` is at {}, so the edit may be made already.\n",
                editing::list_lines(text, &[place])
            )
        }
        None => String::new(),
    }
}
