//! `notebook_edit`: changing one cell of a Jupyter notebook, and no other byte of it.

mod json;
mod notebook;

use std::io;
use std::path::Path;

use gangway_protocol::tools::notebook_edit::{CellAction, NotebookEdit, NotebookEditDetails};

use self::notebook::{CellChange, Notebook};
use super::{Failure, Report, Run, editing};
use crate::context::Context;
use crate::diff;
use crate::file::{self, Document, Replacement, name};

impl Run for NotebookEdit {
    async fn run(self, context: &Context) -> Result<Report<NotebookEditDetails>, Failure> {
        let written = context.resolve(&self.file_path);
        editing::exclusively(context, move |abandoned| {
            let path = name::locate(&written);
            let (after, change) =
                edit(&self, &path).map_err(|error| editing::failure("edit", &path, &error))?;
            let saved = abandoned.check().and_then(|()| file::write_atomically(&path, after.bytes()));
            saved.map_err(|error| editing::failure("write", &path, &error))?;
            let (verb, effect) = match self.action {
                CellAction::Replace => ("Replaced", String::new()),
                CellAction::Insert => ("Inserted", format!(" The cells now number {}.", change.total_cells)),
                CellAction::Delete => ("Deleted", format!(" The cells now number {}.", change.total_cells)),
            };
            let (path, shown) = (name::show(path), change.diff());
            let losses = change.losses().map(|lost| format!(" Its {lost} were removed.")).unwrap_or_default();
            let summary = format!("{verb} {} of {path}.{losses}{effect}", change.cell());
            let CellChange { index, id, total_cells, .. } = change;
            Ok(editing::report(
                &summary,
                &shown,
                NotebookEditDetails { path, index, cell_id: id, total_cells },
            ))
        })
        .await
    }

    /// Of the cell's source, which is easier to judge than its JSON.
    async fn diff(self, context: &Context) -> Result<String, Failure> {
        let written = context.resolve(&self.file_path);
        editing::exclusively(context, move |_| {
            let path = name::locate(&written);
            let (_, change) = edit(&self, &path).map_err(|error| editing::failure("edit", &path, &error))?;
            let verb = match self.action {
                CellAction::Replace => "Replaces",
                CellAction::Insert => "Inserts",
                CellAction::Delete => "Deletes",
            };
            let losses = change.losses().map(|lost| format!(", and removes its {lost}")).unwrap_or_default();
            let header = diff::header(Some(&path), Some(&path));
            Ok(format!("{header}{verb} {}{losses}.\n{}", change.cell(), change.diff()))
        })
        .await
    }
}

fn edit(call: &NotebookEdit, path: &Path) -> io::Result<(Document, CellChange)> {
    let source = call.source.as_deref().unwrap_or_default();
    editing::refuse_cut_text("`source`", source)?;
    diff::check_length(source)?;
    let before = Document::open(path)?;
    let mut notebook = Notebook::parse(before.text()).map_err(io::Error::other)?;
    let change = notebook.edit(call).map_err(io::Error::other)?;
    Ok((before.replace(Replacement::between(before.text(), &notebook.into_json()))?, change))
}

impl CellChange {
    /// As `file_read` names it.
    fn cell(&self) -> String {
        let id = self.id.as_ref().map(|id| format!(", id {id}")).unwrap_or_default();
        format!("cell {} ({}{id})", self.index, self.cell_type)
    }

    fn losses(&self) -> Option<String> {
        (!self.lost.is_empty()).then(|| self.lost.join(" and "))
    }

    /// A cell's last line seldom has a newline, which is not worth a remark.
    fn diff(&self) -> String {
        let ended = |source: &str| source.lines().flat_map(|line| [line, "\n"]).collect::<String>();
        diff::hunks(&ended(&self.old_source), &ended(&self.new_source))
    }
}
