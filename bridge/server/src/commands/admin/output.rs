//! Tables for people, and the API's own JSON for programs.

use std::io;
use std::pin::pin;

use futures::{Stream, TryStreamExt};
use jiff::Timestamp;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::client::ClientError;
use crate::screen::{self, BOLD, DIM};

/// The longest id fits, since it may be needed for the next command.
const MAX_CELL_COLUMNS: usize = 128;

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print JSON, in which a list is {"data": […]}
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    /// Prints an answer, or what it means to a person.
    pub fn one(self, answer: &Value, meaning: &str) -> anyhow::Result<()> {
        let line = if self.json { format!("{answer}\n") } else { format!("{}\n", screen::plain(meaning)) };
        screen::write(io::stdout(), line)
    }

    /// Prints each page as it comes, so that a list can be of any length.
    pub async fn list<const N: usize>(
        self,
        pages: impl Stream<Item = Result<Vec<Value>, ClientError>>,
        headings: [&str; N],
        row: impl Fn(&Value) -> [String; N],
    ) -> anyhow::Result<()> {
        const OPENING: &str = r#"{"data":["#;
        let (mut pages, mut table, mut is_empty) = (pin!(pages), Table::new(headings), true);
        while let Some(page) = pages.try_next().await? {
            if self.json {
                let before = || if std::mem::take(&mut is_empty) { OPENING } else { "," };
                let items = page.iter().zip(std::iter::repeat_with(before));
                let text: String = items.map(|(item, before)| format!("{before}{item}")).collect();
                screen::write(io::stdout(), text)?;
            } else {
                table.print(page.iter().map(&row).collect())?;
            }
        }
        if self.json {
            return screen::write(io::stdout(), format!("{}]}}\n", if is_empty { OPENING } else { "" }));
        }
        table.finish();
        Ok(())
    }
}

pub struct Table<const N: usize> {
    /// Until they are printed.
    headings: Option<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N]) -> Self {
        Self { widths: headings.map(UnicodeWidthStr::width), headings: Some(headings.map(str::to_owned)) }
    }

    pub fn print(&mut self, mut rows: Vec<[String; N]>) -> anyhow::Result<()> {
        for (cell, column) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(0..)) {
            *cell = screen::one_line(cell, MAX_CELL_COLUMNS);
            self.widths[column] = self.widths[column].max(cell.width());
        }
        let headings = self.headings.take_if(|_| !rows.is_empty());
        let headings = headings.map(|headings| format!("{BOLD}{}{BOLD:#}\n", self.line(&headings)));
        let lines = headings.into_iter().chain(rows.iter().map(|row| self.line(row) + "\n"));
        screen::write(anstream::stdout(), lines.collect::<String>())
    }

    pub fn finish(self) {
        if self.headings.is_some() {
            screen::tell(DIM, "There are none.");
        }
    }

    fn line(&self, cells: &[String; N]) -> String {
        let padded =
            |(cell, width): (&String, usize)| format!("{cell}{}  ", " ".repeat(width - cell.width()));
        cells.iter().zip(self.widths).map(padded).collect::<String>().trim_end().to_owned()
    }
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => items.iter().map(cell).collect::<Vec<_>>().join(","),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}={}", cell(value))).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

/// To the second.
pub fn time(value: &Value) -> String {
    let time = value.as_str().and_then(|text| text.parse::<Timestamp>().ok());
    time.map_or_else(|| cell(value), |time| format!("{time:.0}"))
}
