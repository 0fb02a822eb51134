//! Compiling a model's regex, and the searcher that goes with it.

use encoding_rs::UTF_8;
use gangway_protocol::text;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{ErrorKind, RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Encoding, SearcherBuilder};

use crate::encoding::TextEncoding;
use crate::search;
use crate::tools::Failure;

/// For the compiled pattern, and for each thread's cache of its states.
const MAX_REGEX_BYTES: usize = 10_000_000;

/// A line is held whole while it is searched.
const MAX_LINE_BYTES: usize = 32_000_000;

pub fn compile(pattern: &str, ignore_case: bool) -> Result<RegexMatcher, Failure> {
    search::check_length("pattern", pattern)?;
    // The matcher puts the pattern in a group, which would shift an error's place and let `a)(b` pass.
    if let Err(regex::Error::Syntax(error)) = regex::bytes::RegexBuilder::new(pattern).size_limit(0).build() {
        let error = error.trim_start_matches("regex parse error:");
        return Err(Failure(format!(
            "`pattern` is not a valid regex:{error}\nTo match one of ()[]{{}}.*+?|^$\\ itself, put a backslash before it."
        )));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder
        .case_insensitive(ignore_case)
        .multi_line(true)
        .size_limit(MAX_REGEX_BYTES)
        .dfa_size_limit(MAX_REGEX_BYTES);
    let matcher = builder.crlf(true).build(pattern).or_else(|error| match error.kind() {
        // A pattern that asks for a CR gets to see it.
        ErrorKind::NotAllowed(_) => builder.crlf(false).line_terminator(Some(b'\n')).build(pattern),
        _ => Err(error),
    });
    matcher.map_err(|error| match error.kind() {
        ErrorKind::NotAllowed(_) => {
            Failure("`pattern` cannot match a line break. Search for one line, and use `context`.".to_owned())
        }
        _ => Failure(format!("`pattern` cannot be used: {}.", text::preview(&error.to_string(), 200))),
    })
}

/// For a text in this encoding, from after its byte order mark.
pub fn searcher(matcher: &RegexMatcher, encoding: TextEncoding) -> SearcherBuilder {
    let charset = Some(encoding.charset).filter(|charset| *charset != UTF_8);
    let mut builder = SearcherBuilder::new();
    builder
        .line_terminator(matcher.line_terminator().unwrap_or(LineTerminator::crlf()))
        .line_number(false)
        .heap_limit(Some(MAX_LINE_BYTES))
        .bom_sniffing(false)
        .encoding(charset.and_then(|charset| Encoding::new(charset.name()).ok()));
    builder
}
