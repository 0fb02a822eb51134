//! Turning a program's output into the text that a person at a terminal would be left looking at.

use encoding_rs::{Decoder, UTF_8};

/// A line longer than this is no progress bar, and is let go before its end.
const MAX_HELD_LINE_BYTES: usize = 16 * 1024;

const ESCAPE: char = '\x1b';
const BELL: char = '\x07';
const BACKSPACE: char = '\x08';

/// Decodes one stream and strips its escape sequences, wherever the reads happen to split it.
pub struct Cleaner {
    decoder: Decoder,
    escape: Escape,
}

#[derive(Clone, Copy)]
enum Escape {
    None,
    Started,
    /// Such as a colour, which a letter ends.
    Control,
    /// Such as a window title, which a bell or another escape ends.
    Text,
}

impl Default for Cleaner {
    fn default() -> Self {
        Self { decoder: UTF_8.new_decoder_without_bom_handling(), escape: Escape::None }
    }
}

impl Cleaner {
    /// Bad bytes and NUL become U+FFFD. After a piece that `is_last`, the cleaner is as new.
    pub fn clean(&mut self, bytes: &[u8], is_last: bool) -> String {
        let mut text =
            String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        // The capacity is enough for all of it, and replacements are what is wanted.
        let _ = self.decoder.decode_to_string(bytes, &mut text, is_last);
        let is_plain =
            matches!(self.escape, Escape::None) && memchr::memchr3(0, 0x07, 0x1b, text.as_bytes()).is_none();
        if !is_plain {
            text = text.chars().filter_map(|next| self.keep(next)).collect();
        }
        if is_last {
            *self = Self::default();
        }
        text
    }

    fn keep(&mut self, next: char) -> Option<char> {
        let kept;
        (self.escape, kept) = match (self.escape, next) {
            // No sequence spans lines, so a broken one cannot swallow the rest.
            (_, '\n') => (Escape::None, Some(next)),
            (_, ESCAPE) => (Escape::Started, None),
            (_, BELL) => (Escape::None, None),
            (Escape::None, '\0') => (Escape::None, Some(char::REPLACEMENT_CHARACTER)),
            (Escape::None, _) => (Escape::None, Some(next)),
            (Escape::Started, '[') | (Escape::Control, ' '..='?') => (Escape::Control, None),
            (Escape::Started, ']' | 'P' | '^' | '_') | (Escape::Text, _) => (Escape::Text, None),
            (Escape::Started, ' '..='/') => (Escape::Started, None),
            (Escape::Started | Escape::Control, _) => (Escape::None, None),
        };
        kept
    }
}

/// Keeps only the last version of a line that is redrawn.
#[derive(Default)]
pub struct Lines {
    held: String,
    is_returned: bool,
}

impl Lines {
    /// Returns the text that can no longer be redrawn.
    pub fn push(&mut self, text: &str) -> String {
        let mut settled = String::new();
        let mut rest = text;
        while let Some(at) = memchr::memchr2(b'\r', BACKSPACE as u8, rest.as_bytes()) {
            let (plain, from_control) = rest.split_at(at);
            self.write(plain, &mut settled);
            let mut after = from_control.chars();
            match after.next() {
                Some(BACKSPACE) => drop(self.held.pop()),
                _ => self.is_returned = true,
            }
            rest = after.as_str();
        }
        self.write(rest, &mut settled);
        settled
    }

    /// The last line as it stands, which has no end yet.
    pub fn held(&self) -> &str {
        &self.held
    }

    pub fn finish(&mut self) -> String {
        std::mem::take(self).held
    }

    fn write(&mut self, plain: &str, settled: &mut String) {
        if plain.is_empty() {
            return;
        }
        if std::mem::take(&mut self.is_returned) && !plain.starts_with('\n') {
            self.held.clear();
        }
        let (whole_lines, partial) = plain.split_at(plain.rfind('\n').map_or(0, |end| end + 1));
        if !whole_lines.is_empty() {
            settled.extend([std::mem::take(&mut self.held).as_str(), whole_lines]);
        }
        self.held += partial;
        if self.held.len() > MAX_HELD_LINE_BYTES {
            *settled += &std::mem::take(&mut self.held);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(output: &[u8], piece_bytes: usize) -> String {
        let (mut cleaner, mut lines) = (Cleaner::default(), Lines::default());
        let text: String =
            output.chunks(piece_bytes).map(|piece| lines.push(&cleaner.clean(piece, false))).collect();
        text + &lines.push(&cleaner.clean(&[], true)) + &lines.finish()
    }

    #[test]
    fn output_is_left_as_a_terminal_would_show_it() {
        for (output, expected) in [
            (b"\xe6\x97\xa5\0\xff\n\xe6".as_slice(), "日\u{fffd}\u{fffd}\n\u{fffd}"),
            (b"\x1b[1;31mred\x1b(B\x1b[m \x1b]0;title\x07\x1b]8;;url\x1b\\link", "red link"),
            (b"a\n10%\r20%\r\x1b[KFAILED\r\nb\r\r\nlast\r", "a\nFAILED\nb\nlast"),
            (b"wait |\x08/\x08done\n\x08x", "wait done\nx"),
            (b"\x1b]never ended\nnext", "\nnext"),
        ] {
            assert_eq!([shown(output, 1), shown(output, 1_000)], [expected, expected]);
        }
    }

    proptest! {
        #[test]
        fn where_reads_split_makes_no_difference(
            output in prop::collection::vec(prop::sample::select(b"a[]m\r\n\0\x07\x08\x1b\xe6\x97\xa5".as_slice()), 0..60),
            piece_bytes in 1..8_usize,
        ) {
            prop_assert_eq!(shown(&output, piece_bytes), shown(&output, 1_000));
        }
    }
}
