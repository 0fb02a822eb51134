//! A Jupyter notebook as its cells and their outputs.

use std::collections::BTreeMap;
use std::io;

use gangway_protocol::result::ToolResult;
use gangway_protocol::text;
use gangway_protocol::tools::file_read::{FileKind, FileRead, FileReadDetails};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::excerpt::{Excerpt, Layout};
use super::lines::{Place, Text};
use super::{Reading, report};
use crate::context::Context;
use crate::encoding::TextEncoding;
use crate::picture;
use crate::shell::clean::{Cleaner, Lines};
use crate::tools::blocking;

/// A notebook is parsed in memory.
const MAX_FILE_BYTES: u64 = 50_000_000;

/// So that a training log does not bury the cells after it.
const MAX_OUTPUT_BYTES: usize = 4_000;

pub struct Notebook {
    text: String,
    encoding: TextEncoding,
    /// Where each cell starts in the text.
    cell_starts: Vec<u64>,
    /// In base64, each with the place in the text that stands for it.
    figures: Vec<(u64, String)>,
}

impl Notebook {
    pub fn parse(file: &Text) -> io::Result<Self> {
        let json = file.content.read_all(MAX_FILE_BYTES)?;
        let Document { cells } = serde_json::from_str(&file.encoding.decode(&json).0)?;
        let (text, cell_starts, figures) = Default::default();
        let mut notebook = Self { text, encoding: file.encoding, cell_starts, figures };
        if cells.is_empty() {
            notebook.add_lines("The notebook has no cells.");
        }
        for (index, cell) in cells.into_iter().enumerate() {
            notebook.add_cell(index, cell);
        }
        Ok(notebook)
    }

    pub async fn read(self, mut call: FileRead, context: &Context) -> io::Result<Reading> {
        let Self { text, encoding, cell_starts, figures } = self;
        let budget = context.budget();
        blocking(move || {
            let (text, layout) = (Text::rendered(text), Cells(cell_starts));
            let mut excerpt = Excerpt::take(&text, &layout, &call, budget)?;
            let shown: Vec<_> = figures.iter().filter(|(place, _)| excerpt.shown.contains(place)).collect();
            if let Some((one_too_many, _)) = shown.get(ToolResult::MAX_IMAGES) {
                // Stopping before it leaves every figure to some read.
                call.max_bytes = (one_too_many - excerpt.shown.start) as u32;
                excerpt = Excerpt::take(&text, &layout, &call, budget)?;
            }
            let details = FileReadDetails {
                kind: FileKind::Notebook,
                encoding: Some(encoding.charset.name()),
                bom: encoding.bom,
                ..FileReadDetails::default()
            };
            let images = shown
                .iter()
                .take(ToolResult::MAX_IMAGES)
                .filter_map(|(_, figure)| picture::from_base64(figure))
                .collect();
            let mut reading = Reading { images, ..report(excerpt, details) };
            if reading.images.len() < shown.len().min(ToolResult::MAX_IMAGES) {
                reading.content += "\n[An image here is damaged, and was left out.]";
            }
            Ok(reading)
        })
        .await
    }

    fn add_cell(&mut self, index: usize, cell: Cell) {
        self.cell_starts.push(self.text.len() as u64);
        let id = cell.id.map(|id| format!(", id {id}")).unwrap_or_default();
        self.add_lines(&format!("--- Cell {index} ({}{id}) ---", cell.cell_type));
        self.add_lines(&joined(&cell.source));
        for output in cell.outputs.unwrap_or_default() {
            self.add_lines(&format!("--- Output of cell {index} ---"));
            if let Some(figure) = output.first_of(["image/png", "image/jpeg"]) {
                self.figures.push((self.text.len() as u64, figure));
                self.add_lines("(an image)");
                continue;
            }
            let printed = output.printed();
            if printed.len() <= MAX_OUTPUT_BYTES {
                self.add_lines(&printed);
                continue;
            }
            let size = text::size(printed.len() as u64);
            let notice = text::cut_notice(&format!("{size} in all; `jq '.cells[{index}].outputs'` has it"));
            self.add_lines(&text::around_notice(&printed, &notice, &printed, MAX_OUTPUT_BYTES));
        }
    }

    fn add_lines(&mut self, lines: &str) {
        for line in lines.lines() {
            self.text.extend([line, "\n"]);
        }
    }
}

struct Cells(Vec<u64>);

impl Layout for Cells {
    const IS_NUMBERED: bool = false;

    fn position(&self, next: Option<Place>) -> String {
        let begun = self.0.partition_point(|start| next.is_none_or(|next| *start <= next.byte));
        format!("cell {} (the last is {})", begun.saturating_sub(1), self.0.len().saturating_sub(1))
    }
}

#[derive(Deserialize)]
struct Document {
    cells: Vec<Cell>,
}

#[derive(Deserialize)]
struct Cell {
    cell_type: String,
    id: Option<String>,
    #[serde(default)]
    source: Value,
    outputs: Option<Vec<Output>>,
}

/// The fields of all four kinds of output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    text: Value,
    /// The same thing in several media types. Parsed, a chart's numbers would take many times their size.
    data: BTreeMap<String, Box<RawValue>>,
    ename: Option<String>,
    evalue: String,
    traceback: Vec<String>,
}

impl Output {
    /// The text of the first of these media types that it has.
    fn first_of(&self, kinds: [&str; 2]) -> Option<String> {
        let json = kinds.into_iter().find_map(|kind| self.data.get(kind))?;
        Some(joined(&serde_json::from_str::<Value>(json.get()).ok()?))
    }

    fn printed(&self) -> String {
        let printed = if let Some(name) = &self.ename {
            format!("{name}: {}\n{}", self.evalue, self.traceback.join("\n"))
        } else if let Some(text) = self.first_of(["text/markdown", "text/plain"]) {
            text
        } else if let Some(kind) = self.data.keys().next() {
            format!("({kind}, not shown)")
        } else {
            joined(&self.text)
        };
        // Colours and progress bars are stored as they were sent to a terminal.
        let mut lines = Lines::default();
        lines.push(&Cleaner::default().clean(printed.as_bytes(), true)) + &lines.finish()
    }
}

/// The format allows one string, or a list of lines that have their endings.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_that_is_not_shown_is_not_parsed() {
        // A parser would refuse this depth.
        let chart = "[".repeat(200) + &"]".repeat(200);
        let document = r#"{"cells": [{"cell_type": "code", "outputs": [{"data": {"a/chart": CHART}}]}]}"#;
        let notebook = Notebook::parse(&Text::rendered(document.replace("CHART", &chart))).unwrap();
        assert!(notebook.text.ends_with("(a/chart, not shown)\n"), "{}", notebook.text);
    }

    #[test]
    fn cells_come_with_their_outputs_as_plain_text() {
        let document = json!({"cells": [
            {"cell_type": "markdown", "id": "intro", "source": "# Title"},
            {"cell_type": "code", "source": ["x = 1\n", "x / 0"], "outputs": [
                {"output_type": "stream", "text": ["one\r\n", "1%\r99%\r", "two\n"]},
                {"output_type": "execute_result", "data": {"text/html": "<b>1</b>", "text/plain": ["1"]}},
                {"output_type": "display_data", "data": {"application/json": {"a": 1}}},
                {"output_type": "error", "ename": "Oops", "evalue": "zero", "traceback": ["\u{1b}[0;31mline 2\u{1b}[0m"]},
            ]},
        ]});
        let notebook = Notebook::parse(&Text::rendered(document.to_string())).unwrap();
        assert_eq!(
            notebook.text.replace("--- Output of cell 1 ---\n", "> "),
            "--- Cell 0 (markdown, id intro) ---\n# Title\n--- Cell 1 (code) ---\nx = 1\nx / 0\n\
             > one\ntwo\n> 1\n> (application/json, not shown)\n> Oops: zero\nline 2\n"
        );
    }
}
