//! Showing matching lines with their context, and of a long line the part that matters.

use std::io::{self, Read};

use encoding_rs::{Decoder, UTF_8};
use gangway_protocol::text;
use gangway_protocol::tools::grep::{FoundLine, Grep, MatchingFile};
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};

use super::pattern;
use super::scan::{Found, Source};
use crate::search::{Allowance, Page, Search};

/// More than a line that a person wrote.
const MAX_SHOWN_BYTES: usize = 500;

/// How much of a long line is shown before its match.
const LEAD_BYTES: usize = 150;

/// Fills the page, from the call's `offset` on.
pub fn show(
    search: &Search,
    found: &[Found],
    matcher: &RegexMatcher,
    call: &Grep,
    page: &mut Page,
) -> Vec<MatchingFile> {
    let (allowance, context) = (search.allowance().renewed(), call.context as usize);
    let (mut files, mut offset) = (Vec::new(), call.offset as usize);
    for same_encoding in found.chunk_by(|one, other| one.encoding == other.encoding) {
        let mut searcher = None;
        for file in same_encoding {
            let to_skip = offset.min(file.count);
            offset -= to_skip;
            if to_skip == file.count {
                continue;
            }
            let searcher = searcher.get_or_insert_with(|| {
                let mut builder = pattern::searcher(matcher, file.encoding);
                builder.line_number(true).before_context(context).after_context(context).build()
            });
            let mut printer = Printer {
                page,
                matcher,
                offsets: Offsets { file, allowance: &allowance, decoding: None },
                heading: format!("\n{}", search.show(&file.path)),
                context: call.context.into(),
                to_skip,
                to_show: file.count - to_skip,
                context_until: 0,
                waiting: Vec::new(),
                shown: Vec::new(),
                is_full: false,
            };
            // A failure shows below, as matches that are missing.
            let _ = Source::open(&file.path, &allowance).and_then(|mut source| {
                source.rewind(file.encoding)?;
                searcher.search_reader(matcher, source, &mut printer)
            });
            let Printer { to_show: missing, shown: lines, is_full, heading, .. } = printer;
            if !lines.is_empty() {
                files.push(MatchingFile {
                    path: search.relative(&file.path),
                    count: Some(file.count),
                    lines,
                });
            }
            if is_full {
                return files;
            }
            if missing > 0 {
                let why = if allowance.is_spent() { "the time ran out" } else { "it has changed" };
                if !page.add(vec![format!("{heading}: {missing} more matched, but {why}.")]) {
                    return files;
                }
                page.pass(missing - 1);
            }
        }
    }
    files
}

struct Printer<'a, 'page> {
    page: &'a mut Page<'page>,
    matcher: &'a RegexMatcher,
    offsets: Offsets<'a>,
    heading: String,
    context: u64,
    to_skip: usize,
    to_show: usize,
    /// The last line that is context after a match that was shown.
    context_until: u64,
    /// Context that is shown only if the match after it is, each line with how it is printed.
    waiting: Vec<(FoundLine, String)>,
    shown: Vec<FoundLine>,
    is_full: bool,
}

impl Printer<'_, '_> {
    /// `start` is where the line is in the text as UTF-8.
    fn line(
        &mut self,
        bytes: &[u8],
        number: u64,
        start: u64,
        is_match: bool,
    ) -> io::Result<(FoundLine, String)> {
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let label = format!("{number}{}", if is_match { ':' } else { '-' });
        if bytes.len() <= MAX_SHOWN_BYTES {
            let text = printable(bytes);
            let printed = label + &text;
            return Ok((FoundLine { number, text, is_match, byte_offset: None }, printed));
        }
        let (mut first, mut matches) = (None, 0_usize);
        if is_match {
            self.matcher.find_iter(bytes, |found| {
                first.get_or_insert(found.start());
                matches += 1;
                true
            })?;
        }
        let from = character_start(bytes, first.unwrap_or(0).saturating_sub(LEAD_BYTES));
        let to = character_start(bytes, bytes.len().min(from + MAX_SHOWN_BYTES));
        let (text, offset) = (printable(&bytes[from..to]), self.offsets.in_file(start + from as u64)?);
        let [before, after] = [from > 0, to < bytes.len()].map(|is_cut| if is_cut { "…" } else { "" });
        let others = if matches > 1 { format!(" with {matches} matches") } else { String::new() };
        let size = text::size(bytes.len() as u64);
        let printed = format!(
            "{label}{before}{text}{after} [of a {size} line{others}; `file_read` with byte_offset={offset}]"
        );
        Ok((FoundLine { number, text, is_match, byte_offset: Some(offset) }, printed))
    }
}

impl Sink for Printer<'_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            self.waiting.clear();
            return Ok(true);
        }
        if self.to_show == 0 {
            return Ok(false);
        }
        let number = found.line_number().unwrap_or_default();
        let line = self.line(found.bytes(), number, found.absolute_byte_offset(), true)?;
        self.waiting.retain(|(line, _)| line.number + self.context >= number);
        let (lines, printed): (Vec<_>, Vec<_>) = self.waiting.drain(..).chain([line]).unzip();
        let opening = match self.shown.last() {
            None => Some(self.heading.clone()),
            Some(last) => (self.context > 0 && last.number + 1 < lines[0].number).then(|| "--".to_owned()),
        };
        self.is_full = !self.page.add(opening.into_iter().chain(printed).collect());
        if self.is_full {
            return Ok(false);
        }
        self.shown.extend(lines);
        (self.to_show, self.context_until) = (self.to_show - 1, number + self.context);
        Ok(self.to_show > 0 || self.context > 0)
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        let number = near.line_number().unwrap_or_default();
        if self.to_skip > 0 {
            return Ok(true);
        }
        let (line, printed) = self.line(near.bytes(), number, near.absolute_byte_offset(), false)?;
        if number > self.context_until {
            self.waiting.push((line, printed));
        } else if self.page.extend(printed) {
            self.shown.push(line);
        } else {
            self.is_full = true;
        }
        Ok(!self.is_full && (self.to_show > 0 || number < self.context_until))
    }
}

/// Finds places in a file from those in its text as UTF-8, which is what is searched. They must come in order.
struct Offsets<'a> {
    file: &'a Found,
    allowance: &'a Allowance,
    decoding: Option<Decoding<'a>>,
}

struct Decoding<'a> {
    source: Source<'a>,
    decoder: Decoder,
    read: u64,
    decoded: u64,
}

impl Offsets<'_> {
    fn in_file(&mut self, in_text: u64) -> io::Result<u64> {
        /// No byte decodes to more, so a step cannot go past the place.
        const MAX_GROWTH: u64 = 4;
        const MAX_STEP_BYTES: u64 = 64 * 1024;
        let encoding = self.file.encoding;
        if encoding.charset == UTF_8 {
            return Ok(encoding.mark().len() as u64 + in_text);
        }
        let Decoding { source, decoder, read, decoded } = match &mut self.decoding {
            Some(decoding) => decoding,
            unstarted => {
                let mut source = Source::open(&self.file.path, self.allowance)?;
                let (read, decoder) =
                    (source.rewind(encoding)?, encoding.charset.new_decoder_without_bom_handling());
                unstarted.insert(Decoding { source, decoder, read, decoded: 0 })
            }
        };
        while *decoded < in_text {
            let mut step = vec![0; ((in_text - *decoded) / MAX_GROWTH).clamp(1, MAX_STEP_BYTES) as usize];
            source.read_exact(&mut step)?;
            let mut text = vec![0; decoder.max_utf8_buffer_length(step.len()).unwrap_or_default()];
            *decoded += decoder.decode_to_utf8(&step, &mut text, false).2 as u64;
            *read += step.len() as u64;
        }
        Ok(*read)
    }
}

/// The start of the character that `place` is in.
fn character_start(bytes: &[u8], place: usize) -> usize {
    let is_start = |place: &usize| bytes.get(*place).is_none_or(|byte| !(0x80..0xc0).contains(byte));
    (place.saturating_sub(3)..=place).rev().find(is_start).unwrap_or(place)
}

fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .replace(|character: char| character.is_control() && character != '\t', "\u{fffd}")
}
