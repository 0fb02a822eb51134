//! Finding a place in a text of any size, and taking a page of lines from there.

use std::borrow::Cow;
use std::io;
use std::time::{Duration, Instant};

use gangway_protocol::tools::file_read::LineEnding;

use crate::encoding::{MAX_CHARACTER_BYTES, TextEncoding};
use crate::file::Content;
use crate::tools::details::{MAX_FIELD_BYTES, json_length};

const BLOCK_BYTES: usize = 256 * 1024;

/// Lines are counted this far unasked, which takes a moment. Beyond it, `byte_offset` gives lines without numbers.
const MAX_COUNTED_BYTES: u64 = 32_000_000;

/// How long the way to a line may take.
const SEEK_TIME: Duration = Duration::from_secs(20);

pub struct Text {
    pub content: Content,
    pub encoding: TextEncoding,
    pub line_ending: Option<LineEnding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub byte: u64,
    /// From 1, if the lines before it were counted.
    pub line: Option<u64>,
    pub starts_line: bool,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    pub lines: usize,
    /// What each line costs besides its text.
    pub margin_bytes: usize,
}

#[derive(Default)]
pub struct Page {
    /// With their endings. A line is only cut if it is the first.
    pub lines: Vec<String>,
    /// Where the next page starts, if there is one.
    pub next: Option<Place>,
    pub has_invalid_bytes: bool,
}

impl Text {
    /// Text that was made from a file, and not read from it.
    pub fn rendered(text: String) -> Self {
        Self { content: text.into_bytes().into(), encoding: TextEncoding::PLAIN, line_ending: None }
    }

    pub fn start(&self) -> Place {
        Place { byte: self.encoding.mark().len() as u64, line: Some(1), starts_line: true }
    }

    pub fn is_empty(&self) -> bool {
        self.start().byte >= self.content.size()
    }

    /// The start of this line, or of the last one if there are fewer.
    pub fn find_line(&self, line: u64) -> io::Result<Place> {
        self.last_line_where(|number, _| number <= line)
    }

    /// The first character that starts at or after this byte.
    pub fn find_byte(&self, byte: u64) -> io::Result<Place> {
        let unit = self.encoding.unit_bytes();
        let byte = byte.max(self.start().byte).next_multiple_of(unit as u64);
        let ahead = self.content.read(byte, 2 * MAX_CHARACTER_BYTES)?;
        let starts_character = |skipped: &usize| {
            ahead
                .get(*skipped..)
                .is_some_and(|rest| rest.is_empty() || self.encoding.first_character(rest).is_some())
        };
        let byte = byte + (0..MAX_CHARACTER_BYTES).step_by(unit).find(starts_character).unwrap_or(0) as u64;
        if byte > MAX_COUNTED_BYTES {
            return Ok(Place { byte, line: None, starts_line: false });
        }
        let line_start = self.last_line_where(|_, start| start <= byte)?;
        Ok(Place { byte, line: line_start.line, starts_line: line_start.byte == byte })
    }

    pub fn count_lines(&self) -> io::Result<Option<u64>> {
        if self.is_empty() {
            return Ok(Some(0));
        }
        if self.content.size() > MAX_COUNTED_BYTES {
            return Ok(None);
        }
        Ok(self.find_line(u64::MAX)?.line)
    }

    /// As many whole lines as fit, or else the start of the first. It holds a character at least, so paging ends.
    pub fn page(&self, start: Place, limits: Limits) -> io::Result<Page> {
        // No character is over twice as long in a file as in UTF-8, so the limit comes before the window's end.
        let window = self.content.read(start.byte, 2 * (limits.bytes + 2 * MAX_CHARACTER_BYTES))?;
        let (mut page, mut line) = (Page::default(), String::new());
        let (mut read, mut line_start, mut bytes, mut json_bytes) = (0, 0, 0, 0);
        while read < window.len() {
            let piece = self.first_piece(&window[read..]);
            bytes += piece.text.len() + if line.is_empty() { limits.margin_bytes } else { 0 };
            json_bytes += json_length(&piece.text);
            let is_full =
                bytes > limits.bytes || json_bytes > MAX_FIELD_BYTES || page.lines.len() == limits.lines;
            if is_full && read > 0 {
                let whole_lines = page.lines.len() as u64;
                if whole_lines > 0 {
                    (read, line) = (line_start, String::new());
                }
                let line = start.line.map(|first| first + whole_lines);
                page.next =
                    Some(Place { byte: start.byte + read as u64, line, starts_line: whole_lines > 0 });
                break;
            }
            line += &piece.text;
            read += piece.length;
            page.has_invalid_bytes |= !piece.is_valid;
            if piece.text.ends_with('\n') || (piece.text == "\r" && self.lone_cr_ends_lines()) {
                page.lines.push(std::mem::take(&mut line));
                line_start = read;
            }
        }
        page.lines.extend(Some(line).filter(|line| !line.is_empty()));
        Ok(page)
    }

    /// Only where it is the usual ending, so that elsewhere line numbers agree with those of `grep` and `sed`.
    fn lone_cr_ends_lines(&self) -> bool {
        self.line_ending == Some(LineEnding::Cr)
    }

    fn first_piece<'a>(&self, bytes: &'a [u8]) -> Piece<'a> {
        let unit = self.encoding.unit_bytes();
        match self.encoding.first_character(bytes) {
            Some((text, _)) if text == "\r" && self.starts_with(&bytes[unit..], "\n") => {
                Piece { text: "\r\n".into(), length: 2 * unit, is_valid: true }
            }
            Some((text, length)) => Piece { text, length, is_valid: true },
            None => Piece { text: "\u{fffd}".into(), length: unit.min(bytes.len()), is_valid: false },
        }
    }

    fn starts_with(&self, bytes: &[u8], character: &str) -> bool {
        self.encoding.first_character(bytes).is_some_and(|(first, _)| first == character)
    }

    /// Walks from line to line for as long as `accepts` their number and first byte.
    fn last_line_where(&self, accepts: impl Fn(u64, u64) -> bool) -> io::Result<Place> {
        let give_up_at = Instant::now() + SEEK_TIME;
        let (mut line, mut byte) = (1, self.start().byte);
        for block_start in (byte..self.content.size()).step_by(BLOCK_BYTES) {
            if !accepts(line + 1, block_start) {
                break;
            }
            if Instant::now() > give_up_at {
                let reason =
                    format!("that line is too far in. Line {line} is at byte_offset={byte}, so go by bytes");
                return Err(io::Error::new(io::ErrorKind::TimedOut, reason));
            }
            // The character after the block tells a lone CR from half of a CRLF.
            let block = self.content.read(block_start, BLOCK_BYTES + self.encoding.unit_bytes())?;
            for end in self.line_ends(&block).take_while(|end| *end <= BLOCK_BYTES) {
                let next = block_start + end as u64;
                if next == self.content.size() || !accepts(line + 1, next) {
                    break;
                }
                (line, byte) = (line + 1, next);
            }
        }
        Ok(Place { byte, line: Some(line), starts_line: true })
    }

    /// Where lines end in `block`. Only in UTF-16 can the byte of a CR or LF be part of another character.
    fn line_ends(&self, block: &[u8]) -> impl Iterator<Item = usize> {
        let [lf, cr] = ["\n", "\r"].map(|ending| self.encoding.encode(ending).unwrap_or_default());
        let (unit, lone_cr_ends_lines) = (lf.len(), self.lone_cr_ends_lines());
        memchr::memchr2_iter(b'\n', b'\r', block).filter_map(move |found| {
            let end = found - found % unit + unit;
            let (character, rest) = (block.get(end - unit..end)?, &block[end..]);
            let is_lone_cr = || *character == *cr && !rest.starts_with(&lf);
            (*character == *lf || (lone_cr_ends_lines && is_lone_cr())).then_some(end)
        })
    }
}

/// What a cut never divides: a character, or a CRLF.
struct Piece<'a> {
    text: Cow<'a, str>,
    /// In the file.
    length: usize,
    is_valid: bool,
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GB18030, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
    use proptest::prelude::*;

    use super::*;

    fn saved(text: &str, encoding: TextEncoding) -> Text {
        let content = Content::from([encoding.mark(), encoding.encode(text).unwrap()].concat());
        Text { line_ending: encoding.line_ending(&content).unwrap(), content, encoding }
    }

    fn limits(bytes: usize) -> Limits {
        Limits { bytes, lines: 3, margin_bytes: 0 }
    }

    #[test]
    fn a_crlf_across_two_blocks_is_one_ending() {
        let text = saved(&format!("a\rb\r{}\r\nlast", "x".repeat(BLOCK_BYTES - 5)), TextEncoding::PLAIN);
        assert_eq!(text.count_lines().unwrap(), Some(4));
        assert_eq!(text.page(text.find_line(4).unwrap(), limits(9)).unwrap().lines, ["last"]);
    }

    #[test]
    fn a_stray_cr_does_not_shift_line_numbers() {
        assert_eq!(saved("a\n10%\r99%\nb\n", TextEncoding::PLAIN).count_lines().unwrap(), Some(3));
    }

    #[test]
    fn a_byte_inside_a_character_leads_to_the_next_one() {
        for (charset, byte) in [(UTF_8, 1), (UTF_8, 3), (UTF_16LE, 1), (UTF_16BE, 2)] {
            let text = saved("😀é", TextEncoding::without_bom(charset));
            assert_eq!(text.page(text.find_byte(byte).unwrap(), limits(9)).unwrap().lines, ["é"]);
        }
    }

    #[test]
    fn a_page_of_control_characters_stays_small_as_json() {
        let text = Text::rendered("\x1b".repeat(512_000));
        let page = text.page(text.start(), limits(512_000)).unwrap();
        assert!(page.next.is_some() && serde_json::to_string(&page.lines[0]).unwrap().len() < 1_200_000);
    }

    proptest! {
        #[test]
        fn pages_add_up_to_the_whole_text(
            text in "[aé語表ソ😀\u{a0d}\u{d0a}\u{100}\r\n]{0,80}",
            charset in prop::sample::select(vec![UTF_8, UTF_16LE, UTF_16BE, SHIFT_JIS, GB18030, WINDOWS_1252]),
            bom: bool,
            max_bytes in 1..30_usize,
        ) {
            let encoding = TextEncoding { charset, bom: bom && charset.output_encoding() == UTF_8 };
            let text: String = text.chars().filter(|it| encoding.encode(&it.to_string()).is_ok()).collect();
            let file = saved(&text, encoding);
            let (mut whole, mut next) = (String::new(), Some(file.start()));
            while let Some(place) = next {
                prop_assert_eq!(file.find_byte(place.byte).unwrap(), place);
                if place.starts_line {
                    prop_assert_eq!(file.find_line(place.line.unwrap()).unwrap(), place);
                }
                let page = file.page(place, limits(max_bytes)).unwrap();
                prop_assert!(page.lines.concat().len() <= max_bytes.max(MAX_CHARACTER_BYTES));
                whole += &page.lines.concat();
                next = page.next;
            }
            prop_assert_eq!(whole, text);
        }
    }
}
