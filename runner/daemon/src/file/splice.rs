//! Changing parts of a document's text, and copying every other byte of its file.

use std::io;
use std::ops::Range;

use similar::{DiffOp, DiffTag};

use super::Document;
use crate::diff;

const INVALID: char = char::REPLACEMENT_CHARACTER;

/// New text for a range of [`Document::text`], in the same form.
#[derive(Clone, Debug)]
pub struct Replacement<'a> {
    pub range: Range<usize>,
    pub text: &'a str,
}

impl<'a> Replacement<'a> {
    /// What it takes to turn `old` into `new`, with ranges in `old`. What the two share is not replaced, and so keeps
    /// its line endings and any bytes that its text does not tell.
    pub fn between(old: &str, new: &'a str) -> Vec<Self> {
        let (old_lines, new_lines) = (diff::lines(old), diff::lines(new));
        let length = |lines: &[&str]| lines.iter().map(|line| line.len()).sum();
        let (mut old_rest, mut new_rest, mut replacements) = (old, new, Vec::new());
        for (tag, old_range, new_range) in
            diff::compare(&old_lines, &new_lines).iter().map(DiffOp::as_tag_tuple)
        {
            let offset = old.len() - old_rest.len();
            let (removed, added);
            (removed, old_rest) = old_rest.split_at(length(&old_lines[old_range]));
            (added, new_rest) = new_rest.split_at(length(&new_lines[new_range]));
            if tag != DiffTag::Equal {
                replacements.push(Self::narrowed(removed, added).moved(offset));
            }
        }
        replacements
    }

    /// Like [`Self::between`], but only spares the start and the end.
    pub fn narrowed(old: &str, new: &'a str) -> Self {
        let [start, text, end] = diff::split_at_change(new, old);
        Self { range: start.len()..old.len() - end.len(), text }
    }

    pub fn moved(&self, offset: usize) -> Self {
        Self { range: self.range.start + offset..self.range.end + offset, text: self.text }
    }
}

impl Document {
    /// The document after these replacements, which are in order and do not overlap.
    pub fn replace<'a>(&self, replacements: impl IntoIterator<Item = Replacement<'a>>) -> io::Result<Self> {
        let mark = self.encoding.mark();
        let cursor = Cursor { document: self, offset: 0, byte: mark.len() };
        let mut splicer = Splicer { cursor, output: mark.into_owned(), line: None };
        for replacement in replacements {
            splicer.copy_to(replacement.range.start);
            splicer.replace_to(replacement.range.end, replacement.text)?;
            if splicer.output.len() as u64 > Self::MAX_BYTES {
                let limit = gangway_protocol::text::size(Self::MAX_BYTES);
                return Err(io::Error::other(format!("it would grow over the limit of {limit}")));
            }
        }
        splicer.copy_to(self.text.len());
        self.with_bytes(splicer.output)
    }
}

/// One place in both the text and the file.
#[derive(Clone, Copy)]
struct Cursor<'d> {
    document: &'d Document,
    offset: usize,
    byte: usize,
}

impl<'d> Cursor<'d> {
    /// Moves in either direction, and returns the file's bytes on the way.
    fn go_to(&mut self, offset: usize) -> &'d [u8] {
        let passed = &self.document.widths[self.offset.min(offset)..self.offset.max(offset)];
        let length: usize = passed.iter().copied().map(usize::from).sum();
        let start = if offset < self.offset { self.byte - length } else { self.byte };
        self.byte = if offset < self.offset { start } else { start + length };
        self.offset = offset;
        &self.document.bytes[start..start + length]
    }

    /// The file's bytes for each `character` from here to `end`.
    fn bytes_of_each(mut self, character: char, end: usize) -> impl Iterator<Item = &'d [u8]> {
        let start = self.offset;
        self.document.text.get(start..end).unwrap_or_default().match_indices(character).map(
            move |(index, found)| {
                self.go_to(start + index);
                self.go_to(start + index + found.len())
            },
        )
    }
}

struct Splicer<'d> {
    cursor: Cursor<'d>,
    output: Vec<u8>,
    /// Where the line that was last asked about ends, and how. A line can be long, and have many replacements.
    line: Option<(usize, Option<&'d [u8]>)>,
}

impl<'d> Splicer<'d> {
    fn copy_to(&mut self, offset: usize) {
        self.output.extend_from_slice(self.cursor.go_to(offset));
    }

    /// Line endings and invalid bytes have no spelling in `text`, so it takes over in turn the ones that it replaces.
    fn replace_to(&mut self, end: usize, text: &str) -> io::Result<()> {
        let (start, document) = (self.cursor, self.cursor.document);
        self.cursor.go_to(end);
        let (mut endings, mut invalid) = (start.bytes_of_each('\n', end), start.bytes_of_each(INVALID, end));
        let written = text.matches(INVALID).count();
        if document.has_invalid_bytes && written > 0 && written != start.bytes_of_each(INVALID, end).count() {
            return Err(io::Error::other(format!(
                "it has bytes that are not valid {}, and it is unclear which of them each {INVALID} in the new text \
                 stands for. Leave them out of the change, or write the characters that were meant",
                document.encoding.charset.name()
            )));
        }
        for piece in text.split_inclusive(['\n', INVALID]) {
            let kept = match piece.chars().next_back() {
                Some('\n') => endings.next().or_else(|| self.local_ending()),
                Some(INVALID) => invalid.next(),
                _ => None,
            };
            let piece = if kept.is_some() { piece.trim_end_matches(['\n', INVALID]) } else { piece };
            self.output.extend_from_slice(&document.encoding.encode_for_file(piece)?);
            self.output.extend_from_slice(kept.unwrap_or_default());
        }
        Ok(())
    }

    /// A new line ends like the one that it follows, or failing that like the nearest.
    fn local_ending(&mut self) -> Option<&'d [u8]> {
        let mut cursor = self.cursor;
        let (text, from) = (cursor.document.text.as_bytes(), cursor.offset.saturating_sub(1));
        if self.line.is_none_or(|(end, _)| end < from) {
            let next = memchr::memchr(b'\n', &text[from..]).map(|index| from + index);
            let ending = next.or_else(|| memchr::memrchr(b'\n', text)).map(|newline| {
                cursor.go_to(newline);
                cursor.go_to(newline + 1)
            });
            self.line = Some((next.unwrap_or(text.len()), ending));
        }
        self.line?.1
    }
}
