//! Counting the matching lines of one file after another. This is where a search spends its time, so a file of
//! plain UTF-8 is opened once, never asked for its size, and spared the detection of its encoding.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use gangway_protocol::tools::search::SkipReason;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkMatch};

use super::pattern;
use crate::encoding::{BYTE_ORDER_MARK, PDF_START, TextEncoding};
use crate::file::Content;
use crate::search::{Allowance, Search};

/// Nearly every source file is smaller, and is searched in one piece.
const START_BYTES: usize = 256 * 1024;

pub struct Found {
    pub path: PathBuf,
    pub encoding: TextEncoding,
    pub count: usize,
}

pub struct Scanner<'a> {
    search: &'a Search,
    matcher: RegexMatcher,
    plain: Searcher,
    start: Vec<u8>,
    counter: Counter,
}

struct Counter {
    count: usize,
    goes_past_first: bool,
}

/// A file that can be read only while there is time.
pub struct Source<'a> {
    file: File,
    allowance: &'a Allowance,
    is_ascii: bool,
    has_failed: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(search: &'a Search, matcher: RegexMatcher, counts_lines: bool) -> Self {
        let plain = pattern::searcher(&matcher, TextEncoding::PLAIN).build();
        let counter = Counter { count: 0, goes_past_first: counts_lines };
        Self { search, matcher, plain, start: vec![0; START_BYTES], counter }
    }

    /// `None` if the file was not searched, which the search is told.
    pub fn scan(&mut self, path: PathBuf) -> Option<Found> {
        match self.count(&path) {
            Ok(Some(encoding)) => return Some(Found { path, encoding, count: self.counter.count }),
            Ok(None) => self.search.skip(SkipReason::Binary, &path),
            Err(_) if self.search.is_out_of_time() => {}
            Err(_) => self.search.skip(SkipReason::Unreadable, &path),
        }
        None
    }

    /// Returns the file's encoding, or `None` if it is not text.
    fn count(&mut self, path: &Path) -> io::Result<Option<TextEncoding>> {
        let mut source = Source::open(path, self.search.allowance())?;
        self.counter.count = 0;
        let length = fill(&mut source.file, &mut self.start)?;
        let start = &self.start[..length];
        let (is_whole, is_plain) = (length < START_BYTES, looks_plain(start));
        if is_whole && is_plain {
            self.plain.search_slice(&self.matcher, start, &mut self.counter)?;
            return Ok(Some(TextEncoding::PLAIN));
        }
        // A large file that starts as ASCII mostly is so to its end, and need not be read twice to find that out.
        let was_searched = is_plain && self.stream(&mut source, path, TextEncoding::PLAIN).is_ok();
        if was_searched && (source.is_ascii || self.search.allowance().is_spent()) {
            return Ok(Some(TextEncoding::PLAIN));
        }
        let content =
            if is_whole { Content::from(self.start[..length].to_vec()) } else { Content::open(path)? };
        let Some(encoding) = TextEncoding::detect(&content)? else { return Ok(None) };
        if !was_searched || encoding.charset != UTF_8 {
            self.stream(&mut source, path, encoding)?;
        }
        Ok(Some(encoding))
    }

    /// What was found before the time ran out, or before a line that is too long, still counts.
    fn stream(&mut self, source: &mut Source, path: &Path, encoding: TextEncoding) -> io::Result<()> {
        self.counter.count = 0;
        source.rewind(encoding)?;
        let mut searcher = pattern::searcher(&self.matcher, encoding).build();
        match searcher.search_reader(&self.matcher, &mut *source, &mut self.counter) {
            Err(_) if self.search.is_out_of_time() => {}
            Err(error) if source.has_failed => return Err(error),
            Err(_) => self.search.skip(SkipReason::LineTooLong, path),
            Ok(()) => {}
        }
        Ok(())
    }
}

/// Reads as much as there is room for. Unlike `read_to_end`, it does not begin with small reads.
fn fill(file: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while let length @ 1.. = file.read(&mut buffer[filled..])? {
        filled += length;
    }
    Ok(filled)
}

/// Whether these first bytes of a file are UTF-8 text with no mark.
fn looks_plain(start: &[u8]) -> bool {
    memchr::memchr(0, start).is_none()
        && Encoding::utf8_valid_up_to(start) == start.len()
        && !start.starts_with(BYTE_ORDER_MARK.as_bytes())
        && !start.starts_with(PDF_START)
}

impl Sink for Counter {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        self.count += 1;
        Ok(self.goes_past_first)
    }
}

impl<'a> Source<'a> {
    /// The walk has seen a regular file here. Should a pipe have taken its place, this still does not block.
    pub fn open(path: &Path, allowance: &'a Allowance) -> io::Result<Self> {
        if allowance.is_spent() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        Ok(Self { file, allowance, is_ascii: true, has_failed: false })
    }

    /// Goes to where the text starts, and returns that place.
    pub fn rewind(&mut self, encoding: TextEncoding) -> io::Result<u64> {
        self.file.seek(SeekFrom::Start(encoding.mark().len() as u64))
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = if self.allowance.is_spent() {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            self.file.read(buffer)
        };
        match read {
            Ok(length) => self.is_ascii = self.is_ascii && buffer[..length].is_ascii(),
            Err(_) => self.has_failed = true,
        }
        read
    }
}
