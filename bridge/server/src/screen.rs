//! Writing for a person at a terminal. What a model or a sandbox wrote is only ever shown as text.

use std::io::{self, Write};

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

// `anstream` drops these where there is no terminal, or NO_COLOR is set.
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACTIVE: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Whatever read our output has had enough, as `head` does. That needs no message.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ReaderLeft;

impl ReaderLeft {
    /// That of a program ended by SIGPIPE.
    pub const EXIT_CODE: u8 = 141;
}

/// Writes at once, even half a line.
pub fn write(mut output: impl Write, bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    output.write_all(bytes.as_ref()).and_then(|()| output.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ReaderLeft.into(),
        _ => anyhow::Error::new(error).context("cannot write the output"),
    })
}

/// A line in one style on standard error.
pub fn tell(style: Style, text: &str) {
    anstream::eprintln!("{style}{}{style:#}", plain(text));
}

/// `text` without control sequences, or any control character but line feeds and tabs.
pub fn plain(text: &str) -> String {
    // Line by line, so that a sequence that never ends cannot hide the rest.
    let lines = text.split('\n').map(|line| {
        strip_str(line).flat_map(str::chars).filter(|next| *next == '\t' || !next.is_control()).collect()
    });
    lines.collect::<Vec<String>>().join("\n")
}

/// [`plain`], for a text that comes in pieces which may split a sequence.
#[derive(Default)]
pub struct Plain {
    /// The last sequence, if no text has followed it yet.
    held: String,
}

impl Plain {
    /// The rest of a longer sequence is shown as text.
    const MAX_HELD_BYTES: usize = 4_096;

    pub fn next(&mut self, piece: &str) -> String {
        let text = std::mem::take(&mut self.held) + piece;
        let (_, last) = text.split_at(text.rfind('\x1b').unwrap_or(text.len()));
        if last.len() <= Self::MAX_HELD_BYTES && plain(last).is_empty() {
            last.clone_into(&mut self.held);
        }
        plain(&text)
    }
}

/// `text` as one plain line of at most `columns`.
pub fn one_line(text: &str, columns: usize) -> String {
    let line = plain(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let fits = |next: &char| {
        used += next.width().unwrap_or(0);
        used < columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// What is left to show of a text, after a live view that may have missed parts of it.
#[derive(Debug, PartialEq)]
pub enum Rest<'a> {
    /// It carries on from what was shown.
    Follows(&'a str),
    /// What was shown went wrong at the line with which this starts.
    Corrects(&'a str),
}

impl<'a> Rest<'a> {
    pub fn of(whole: &'a str, shown: &str) -> Self {
        let mut rest = whole;
        for line in shown.split_inclusive('\n') {
            // Of a progress bar, the whole text has only the last state.
            let is_redrawn = line.contains(['\r', '\x08']);
            rest = match rest.strip_prefix(line) {
                Some(after) => after,
                None if is_redrawn && line.ends_with('\n') => rest.split_once('\n').unwrap_or_default().1,
                None if is_redrawn => rest.trim_start_matches(|next| next != '\n'),
                None => return Self::Corrects(rest),
            };
        }
        Self::Follows(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_steers_a_terminal_is_left_wherever_the_text_is_split() {
        let text = "\x1b[2Ja\x1b]52;c;eA==\x07\tb\r\u{9b}語\x08\x1b]never ended\nc";
        for (at, _) in text.char_indices() {
            let (mut cleaner, (first, second)) = (Plain::default(), text.split_at(at));
            assert_eq!(cleaner.next(first) + &cleaner.next(second), "a\tb語\nc");
        }
    }

    #[test]
    fn a_line_is_cut_by_its_width() {
        assert_eq!(one_line(" a\n  b ", 3), "a b");
        assert_eq!(one_line("語語語", 5), "語語…");
    }

    #[test]
    fn the_rest_of_a_text_starts_where_its_live_view_stopped_or_went_wrong() {
        for (shown, rest) in [
            ("", Rest::Follows("one\ntwo\nthree")),
            ("one\ntw", Rest::Follows("o\nthree")),
            ("1%\r2%\rone\r\n", Rest::Follows("two\nthree")),
            ("one\n1%\rtwo", Rest::Follows("\nthree")),
            ("one\nthree", Rest::Corrects("two\nthree")),
        ] {
            assert_eq!(Rest::of("one\ntwo\nthree", shown), rest, "{shown:?}");
        }
    }
}
