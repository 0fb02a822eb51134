//! A text file as a model sees it, with the way back to each of its bytes.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use gangway_protocol::tools::file_read::LineEnding;

use super::Content;
use crate::diff;
use crate::encoding::{BYTE_ORDER_MARK, TextEncoding};

pub struct Document {
    pub(super) bytes: Vec<u8>,
    pub encoding: TextEncoding,
    /// Every line ends in LF, and U+FFFD stands for bytes that are not valid.
    pub(super) text: String,
    /// For each byte of `text`, how many of the file's it accounts for.
    pub(super) widths: Vec<u8>,
    pub(super) has_invalid_bytes: bool,
    /// As in `file_read`, only where that is the usual ending.
    lone_cr_ends_lines: bool,
}

impl Document {
    /// An edit holds a file in memory several times over.
    pub const MAX_BYTES: u64 = 50_000_000;

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::new(Content::open(path)?.read_all(Self::MAX_BYTES)?)
    }

    pub fn new(bytes: Vec<u8>) -> io::Result<Self> {
        let content = Content::from(bytes);
        let encoding = TextEncoding::detect(&content)?
            .ok_or_else(|| io::Error::other("it is a binary file. Use `terminal`"))?;
        let lone_cr_ends_lines = encoding.line_ending(&content)? == Some(LineEnding::Cr);
        Self::decode(content.into_bytes()?, encoding, lone_cr_ends_lines)
    }

    /// A later state of this file, read in the same way: a change must not sway the guess at its encoding.
    pub(super) fn with_bytes(&self, bytes: Vec<u8>) -> io::Result<Self> {
        Self::decode(bytes, self.encoding, self.lone_cr_ends_lines)
    }

    fn decode(bytes: Vec<u8>, encoding: TextEncoding, lone_cr_ends_lines: bool) -> io::Result<Self> {
        let (text, widths, has_invalid_bytes, is_after_cr) = Default::default();
        let mut decoder =
            Decoder { encoding, lone_cr_ends_lines, text, widths, has_invalid_bytes, is_after_cr };
        decoder.decode(bytes.strip_prefix(&*encoding.mark()).unwrap_or(&bytes));
        let Decoder { text, widths, has_invalid_bytes, .. } = decoder;
        diff::check_length(&text)?;
        Ok(Self { bytes, encoding, text, widths, has_invalid_bytes, lone_cr_ends_lines })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The number of the line that has this offset of the text, from 1.
    pub fn line_at(&self, offset: usize) -> usize {
        memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset]).count() + 1
    }

    /// A caller's text in the form of [`Self::text`].
    pub fn normalize<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.encoding.bom).unwrap_or(text);
        // A file without line endings has no style to follow, so new ones are as given.
        if !text.contains('\r') || !self.text.contains('\n') {
            return text.into();
        }
        let text = text.replace("\r\n", "\n");
        (if self.lone_cr_ends_lines { text.replace('\r', "\n") } else { text }).into()
    }
}

/// Makes the text of a [`Document`].
struct Decoder {
    encoding: TextEncoding,
    lone_cr_ends_lines: bool,
    text: String,
    widths: Vec<u8>,
    has_invalid_bytes: bool,
    is_after_cr: bool,
}

impl Decoder {
    fn decode(&mut self, bytes: &[u8]) {
        self.text.reserve(bytes.len() / self.encoding.unit_bytes());
        self.widths.reserve(self.text.capacity());
        if self.encoding.charset == UTF_8 {
            for chunk in bytes.utf8_chunks() {
                self.push_verbatim(chunk.valid());
                if !chunk.invalid().is_empty() {
                    self.push(None, chunk.invalid().len());
                }
            }
        } else if self.encoding.unit_bytes() == 2 {
            let order =
                if self.encoding.charset == UTF_16LE { u16::from_le_bytes } else { u16::from_be_bytes };
            let (units, odd_byte) = bytes.as_chunks();
            for character in char::decode_utf16(units.iter().copied().map(order)).map(Result::ok) {
                self.push(character, 2 * character.map_or(1, char::len_utf16));
            }
            if !odd_byte.is_empty() {
                self.push(None, 1);
            }
        } else {
            self.decode_legacy(bytes);
        }
    }

    fn decode_legacy(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (ascii, rest) = bytes.split_at(Encoding::ascii_valid_up_to(bytes));
            self.push_verbatim(str::from_utf8(ascii).unwrap_or_default());
            let length = match self.encoding.first_character(rest) {
                Some((characters, length)) => {
                    // Big5 has a few codes for a letter with its accent.
                    for (index, character) in characters.chars().enumerate() {
                        self.push(Some(character), if index == 0 { length } else { 0 });
                    }
                    length
                }
                None if rest.is_empty() => 0,
                None => {
                    self.push(None, 1);
                    1
                }
            };
            bytes = &rest[length..];
        }
    }

    /// Adds text that the file has byte for byte.
    fn push_verbatim(&mut self, mut text: &str) {
        while !text.is_empty() {
            let (run, rest) =
                text.split_at(memchr::memchr2(b'\r', b'\n', text.as_bytes()).unwrap_or(text.len()));
            self.text += run;
            self.widths.resize(self.text.len(), 1);
            self.is_after_cr &= run.is_empty();
            let mut rest = rest.chars();
            if let Some(ending) = rest.next() {
                self.push(Some(ending), 1);
            }
            text = rest.as_str();
        }
    }

    /// Adds a character that takes `width` bytes of the file. `None` is for bytes that are not valid.
    fn push(&mut self, character: Option<char>, mut width: usize) {
        self.has_invalid_bytes |= character.is_none();
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        if std::mem::replace(&mut self.is_after_cr, character == '\r') && character == '\n' {
            self.text.pop();
            self.widths.pop();
            width *= 2;
        }
        self.text.push(if character == '\r' && self.lone_cr_ends_lines { '\n' } else { character });
        self.widths.push(width as u8);
        self.widths.resize(self.text.len(), 0);
    }
}
