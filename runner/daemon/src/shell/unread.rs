//! The part of a process's output that no call has returned yet, in fixed memory.
//!
//! Positions count bytes of cleaned text from the process's start, and so are also positions in its log.

use std::ops::Range;

use gangway_protocol::text;

use super::clean::{Cleaner, Lines};

/// Between one and two times this much of the newest output is kept.
const KEPT_BYTES: usize = 128 * 1024;

/// How much of the oldest unread output is kept as well.
const HEAD_BYTES: usize = 32 * 1024;

/// How far a search looks back, for a match that began in what it has seen.
pub const OVERLAP_BYTES: usize = 4 * 1024;

#[derive(Default)]
pub struct Unread {
    cleaner: Cleaner,
    lines: Lines,
    /// The newest settled text, which ends at `total`.
    kept: String,
    total: u64,
    /// The start of the unread text, once `kept` has lost it.
    head: Option<String>,
    /// Where the first line starts that is not wholly read.
    line_start: u64,
    /// Where the unread text starts.
    cursor: u64,
    /// What was read of the line that has no end yet, to tell whether it has been redrawn since.
    read_of_last_line: String,
}

/// Output that has been taken.
pub struct Taken {
    /// Set if text was dropped between this and `rest`.
    pub head: Option<String>,
    pub rest: String,
    pub size: u64,
}

/// Text to search.
pub struct Window {
    /// What comes before `text`, but is only in the log.
    pub dropped: Range<u64>,
    pub text: String,
    /// A match that ends by here has been read.
    pub cursor: u64,
    /// Where the next search should start.
    pub next: u64,
}

impl Unread {
    /// Returns the text that has settled, for the log.
    pub fn push(&mut self, bytes: &[u8], is_last: bool) -> String {
        let mut settled = self.lines.push(&self.cleaner.clean(bytes, is_last));
        if is_last {
            settled += &self.lines.finish();
        }
        let line = if settled.is_empty() { self.lines.held() } else { &settled };
        let is_redrawn = !line.starts_with(&self.read_of_last_line);
        if is_redrawn {
            self.cursor = self.line_start;
        }
        if is_redrawn || !settled.is_empty() {
            self.read_of_last_line.clear();
        }
        self.kept += &settled;
        self.total += settled.len() as u64;
        if self.kept.len() > 2 * KEPT_BYTES {
            if self.head.is_none() {
                self.head = Some(text::head(&self.text_from(self.cursor), HEAD_BYTES).to_owned());
            }
            self.kept = text::tail(&self.kept, KEPT_BYTES).to_owned();
        }
        settled
    }

    /// The size of all the settled text, read or not.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn take(&mut self) -> Taken {
        let end = self.total + self.lines.held().len() as u64;
        let taken =
            Taken { head: self.head.take(), rest: self.text_from(self.cursor), size: end - self.cursor };
        self.kept = String::new();
        (self.line_start, self.cursor) = (self.total, end);
        self.lines.held().clone_into(&mut self.read_of_last_line);
        taken
    }

    /// The last lines, if they are unread.
    pub fn last_words(&self) -> String {
        self.text_from(self.total.saturating_sub(OVERLAP_BYTES as u64))
    }

    /// The lines from `start` on that are not wholly read.
    pub fn window(&self, start: u64) -> Window {
        let start = start.max(self.line_start);
        let overlap = match text::tail(&self.kept, OVERLAP_BYTES) {
            all if all.len() == self.kept.len() => all,
            end => end.split_once('\n').map_or(end, |(_, whole_lines)| whole_lines),
        };
        Window {
            dropped: start..start.max(self.total - self.kept.len() as u64),
            text: self.text_from(start),
            cursor: self.cursor,
            next: self.total - overlap.len() as u64,
        }
    }

    fn text_from(&self, start: u64) -> String {
        let held = self.lines.held();
        let length =
            usize::try_from((self.total + held.len() as u64).saturating_sub(start)).unwrap_or(usize::MAX);
        [text::tail(&self.kept, length.saturating_sub(held.len())), text::tail(held, length)].concat()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_without_an_end_is_given_once_unless_it_is_redrawn() {
        let mut unread = Unread::default();
        for (printed, expected) in [
            ("a\nName? ", "a\nName? "),
            ("", ""),
            ("Ann\n10%", "Ann\n10%"),
            ("\r20%", "20%"),
            ("\rok\n", "ok\n"),
        ] {
            unread.push(printed.as_bytes(), false);
            assert_eq!(unread.take().rest, expected);
        }
    }

    #[test]
    fn a_flood_keeps_its_start_and_end_and_tells_a_search_what_it_dropped() {
        let mut unread = Unread::default();
        unread.push(b"first\n", false);
        (0..100).for_each(|_| drop(unread.push("語\n".repeat(2_500).as_bytes(), false)));
        let window = unread.window(0);
        assert_eq!((window.dropped.start, window.dropped.end + window.text.len() as u64), (0, 1_000_006));
        let taken = unread.take();
        assert!(taken.head.unwrap().starts_with("first\n") && taken.rest.len() <= 2 * KEPT_BYTES);
        assert_eq!((taken.size, unread.take().size), (1_000_006, 0));
    }

    proptest! {
        #[test]
        fn reads_add_up_to_the_output(output in "[a語\n]{0,40}", piece_bytes in 1..8_usize, every in 1..4_usize) {
            let (mut unread, mut read) = (Unread::default(), String::new());
            for (count, piece) in output.as_bytes().chunks(piece_bytes).enumerate() {
                unread.push(piece, false);
                if count % every == 0 {
                    read += &unread.take().rest;
                }
            }
            unread.push(&[], true);
            prop_assert_eq!(read + &unread.take().rest, output);
        }
    }
}
