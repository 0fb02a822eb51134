//! The model's text on standard output.

use std::io;

use crate::screen::{self, Plain};

#[derive(Default)]
pub struct Answer {
    /// What was shown of the current reply.
    shown: String,
    cleaner: Plain,
    is_in_line: bool,
}

impl Answer {
    pub fn append(&mut self, piece: &str) -> anyhow::Result<()> {
        let text = self.cleaner.next(piece);
        self.shown += &text;
        self.write(&text)
    }

    /// Ends the current reply, and returns what was shown of it.
    pub fn take(&mut self) -> String {
        self.cleaner = Plain::default();
        std::mem::take(&mut self.shown)
    }

    pub fn write(&mut self, text: &str) -> anyhow::Result<()> {
        if !text.is_empty() {
            self.is_in_line = !text.ends_with('\n');
        }
        screen::write(io::stdout(), text)
    }

    pub fn is_in_line(&self) -> bool {
        self.is_in_line
    }

    pub fn end_line(&mut self) -> anyhow::Result<()> {
        self.write(if self.is_in_line { "\n" } else { "" })
    }
}
