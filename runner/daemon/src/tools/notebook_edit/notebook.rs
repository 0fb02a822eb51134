//! A notebook's cells, and what the format asks of each.

use gangway_protocol::text;
use gangway_protocol::tools::notebook_edit::{CellAction, CellType, NotebookEdit};
use serde_json::{Value, json};

use super::json::{Container, Style};

const FORMAT: u32 = 4;

/// From this minor version on a cell must have an id, and before it must not.
const FIRST_MINOR_WITH_IDS: u32 = 5;

/// Each costs memory, and no person's notebook comes near.
const MAX_CELLS: usize = 100_000;

/// The format's own limit.
const MAX_ID_BYTES: usize = 64;

pub struct Notebook {
    root: Container,
    cells: Container,
    style: Style,
}

#[derive(Default)]
pub struct CellChange {
    pub index: usize,
    pub id: Option<String>,
    pub cell_type: String,
    pub old_source: String,
    pub new_source: String,
    /// The parts that the cell had, and has no more.
    pub lost: Vec<&'static str>,
    pub total_cells: usize,
}

impl Notebook {
    pub fn parse(json: &str) -> Result<Self, String> {
        let root = Container::object(json)
            .map_err(|error| format!("it is not a notebook's JSON: {error}. Mend it with `file_edit`"))?;
        if let Some(format) = root.get::<u32>("nbformat").filter(|format| *format != FORMAT) {
            return Err(format!(
                "its format is {format}, and only {FORMAT} can be edited. `jupyter nbconvert` converts it"
            ));
        }
        if root.length_of("cells").is_some_and(|count| count > MAX_CELLS) {
            return Err(format!("it has over {MAX_CELLS} cells"));
        }
        let cells = root.member("cells").and_then(|cells| Container::list(&cells.json).ok());
        let cells = cells.ok_or("it is not a notebook, since it has no list `cells`")?;
        Ok(Self { style: root.style(), root, cells })
    }

    pub fn edit(&mut self, call: &NotebookEdit) -> Result<CellChange, String> {
        let by_id =
            call.cell_id.as_deref().filter(|id| !id.is_empty()).map(|id| self.find(id)).transpose()?;
        let by_id = by_id.map(|index| index + usize::from(call.action == CellAction::Insert));
        let index = match (by_id, call.index.map(|index| index as usize)) {
            (Some(one), Some(other)) if one != other => {
                return Err(format!("`cell_id` means index {one}, but `index` is {other}. Give only one"));
            }
            (by_id, by_index) => by_id.or(by_index),
        };
        let named = || index.ok_or("the cell is not named. Give `cell_id` or `index`");
        let change = match call.action {
            CellAction::Insert => self.insert(index.unwrap_or(self.cells.items.len()), call)?,
            CellAction::Replace => self.replace(named()?, call)?,
            CellAction::Delete => self.delete(named()?)?,
        };
        Ok(CellChange { total_cells: self.cells.items.len(), ..change })
    }

    pub fn into_json(mut self) -> String {
        if let Some(cells) = self.root.member_mut("cells") {
            cells.json = self.cells.to_string();
        }
        self.root.to_string()
    }

    fn insert(&mut self, index: usize, call: &NotebookEdit) -> Result<CellChange, String> {
        let source = call.source.as_deref().ok_or("`source` is missing, which a new cell needs")?;
        let count = self.cells.items.len();
        if index > count {
            return Err(format!("`index` is {index}, but a new cell's can be at most {count}"));
        }
        let cell_type = call.cell_type.unwrap_or(CellType::Code);
        let has_ids = match self.root.get::<u32>("nbformat_minor") {
            Some(minor) => minor >= FIRST_MINOR_WITH_IDS,
            None => self.ids().next().is_some(),
        };
        let id = has_ids.then(|| self.new_id());
        let mut cell = json!({"cell_type": cell_type.as_str(), "metadata": {}, "source": as_lines(source)});
        if let Some(id) = &id {
            cell["id"] = json!(id);
        }
        if cell_type == CellType::Code {
            (cell["execution_count"], cell["outputs"]) = (Value::Null, json!([]));
        }
        cell.sort_all_objects();
        self.cells.insert(index, &cell, &self.style);
        let (cell_type, new_source) = (cell_type.as_str().to_owned(), source.to_owned());
        Ok(CellChange { index, id, cell_type, new_source, ..CellChange::default() })
    }

    fn replace(&mut self, index: usize, call: &NotebookEdit) -> Result<CellChange, String> {
        let (mut cell, mut change) = self.open(index)?;
        if call.source.is_none() && call.cell_type.is_none() {
            return Err("there is neither `source` nor `cell_type` to give the cell".to_owned());
        }
        let cell_type = call.cell_type.map_or(change.cell_type.as_str(), |new| new.as_str()).to_owned();
        change.new_source = call.source.clone().unwrap_or_else(|| change.old_source.clone());
        if change.new_source != change.old_source {
            let source = &change.new_source;
            let is_one_string = cell.get::<String>("source").is_some();
            cell.set("source", &if is_one_string { json!(source) } else { as_lines(source) }, &self.style);
        } else if cell_type == change.cell_type {
            return Err(format!("cell {index} has this source and type already, so nothing would change"));
        }
        cell.set("cell_type", &json!(cell_type), &self.style);
        let outputs = cell.length_of("outputs");
        if outputs.is_some_and(|count| count > 0) {
            change.lost.push("outputs");
        }
        if cell_type == CellType::Code.as_str() {
            cell.set("execution_count", &Value::Null, &self.style);
            if outputs != Some(0) {
                cell.overwrite("outputs", &json!([]), &self.style);
            }
            change.lost.extend(cell.remove_member("attachments").then_some("attachments"));
        } else {
            cell.remove_member("execution_count");
            cell.remove_member("outputs");
        }
        self.cells.items[index].json = cell.to_string();
        Ok(CellChange { cell_type, ..change })
    }

    fn delete(&mut self, index: usize) -> Result<CellChange, String> {
        let (_, change) = self.open(index)?;
        self.cells.remove(index);
        Ok(change)
    }

    /// A cell, and what there is to say of it before any change.
    fn open(&self, index: usize) -> Result<(Container, CellChange), String> {
        let item =
            self.cells.items.get(index).ok_or_else(|| match self.cells.items.len().checked_sub(1) {
                Some(last) => format!("it has no cell {index}: they count from 0 to {last}"),
                None => "it has no cells".to_owned(),
            })?;
        let cell = Container::object(&item.json)
            .map_err(|_| format!("cell {index} is not a JSON object. Mend it with `file_edit`"))?;
        let old_source = cell.get("source").or_else(|| Some(cell.get::<Vec<String>>("source")?.concat()));
        let change = CellChange {
            index,
            id: cell.get("id"),
            cell_type: cell.get("cell_type").unwrap_or_else(|| CellType::Code.as_str().to_owned()),
            old_source: old_source.unwrap_or_default(),
            ..CellChange::default()
        };
        Ok((cell, change))
    }

    /// Each with its cell's index.
    fn ids(&self) -> impl Iterator<Item = (usize, String)> {
        let id = |json| Container::object(json).ok()?.get("id");
        self.cells.items.iter().enumerate().filter_map(move |(index, cell)| Some((index, id(&cell.json)?)))
    }

    fn find(&self, id: &str) -> Result<usize, String> {
        let mut found = self.ids().filter(|(_, other)| other == id).map(|(index, _)| index);
        let id = text::preview(id, MAX_ID_BYTES);
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some(one), Some(other)) => {
                Err(format!("cells {one} and {other} both have the id `{id}`. Use `index`"))
            }
            _ if self.ids().next().is_none() => Err("its cells have no ids. Use `index`".to_owned()),
            _ => Err(format!("no cell has the id `{id}`. `file_read` shows the ids, or use `index`")),
        }
    }

    /// Eight hex digits, as `nbformat` makes them.
    fn new_id(&self) -> String {
        loop {
            let id = format!("{:08x}", rand::random::<u32>());
            if self.ids().all(|(_, other)| other != id) {
                return id;
            }
        }
    }
}

/// As Jupyter saves a source, so that line diffs of the file are readable.
fn as_lines(source: &str) -> Value {
    source.split_inclusive('\n').collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_past_the_limit_is_refused() {
        let with_cells = |count: usize| format!(r#"{{"cells": [{}]}}"#, vec!["{}"; count].join(","));
        assert!(Notebook::parse(&with_cells(MAX_CELLS)).is_ok());
        assert_eq!(Notebook::parse(&with_cells(MAX_CELLS + 1)).err().unwrap(), "it has over 100000 cells");
    }
}
