//! Cutting a document into messages, where a reader minds it least.

use std::ops::Range;

use gangway_protocol::text;

use super::{Dialect, Document, Style, Text};

/// More than any platform's message holds.
const MAX_PART_BYTES: usize = 16_384;

impl Document {
    /// None for a document that is blank.
    pub fn messages(&self, dialect: &dyn Dialect) -> Vec<Text> {
        self.parts(dialect).into_iter().map(|part| self.render(part, dialect)).collect()
    }

    pub(super) fn parts(&self, dialect: &dyn Dialect) -> Vec<Range<usize>> {
        let (mut parts, mut start) = (Vec::new(), 0);
        loop {
            let rest = self.slice(start..self.text.len());
            if rest.trim().is_empty() {
                return parts;
            }
            // Spaces that indent the first line stay.
            let blank = text::head(rest, rest.len() - rest.trim_start().len());
            start += blank.rfind('\n').map_or(0, |last| last + 1);
            let end = self.end_of_part(start, dialect);
            let kept = self.slice(start..end).trim_end().len();
            parts.extend((kept > 0).then_some(start..start + kept));
            start = end;
        }
    }

    fn end_of_part(&self, start: usize, dialect: &dyn Dialect) -> usize {
        let fits = |end: &usize| {
            let Text { markup, plain } =
                self.render(start..start + self.slice(start..*end).trim_end().len(), dialect);
            dialect.fits(&markup) && dialect.fits(&plain)
        };
        let window = text::head(self.slice(start..self.text.len()), MAX_PART_BYTES);
        if start + window.len() == self.text.len() && fits(&self.text.len()) {
            return self.text.len();
        }
        let ends: Vec<_> = window.char_indices().map(|(at, next)| start + at + next.len_utf8()).collect();
        let fitting = ends.partition_point(fits).max(1);
        let (ends, longest) = (&ends[..fitting], ends[fitting - 1]);

        let block = self.spans.iter().find(|(span, style)| {
            matches!(style, Style::Block { .. })
                && span.start > start
                && span.start < longest
                && longest < span.end
        });
        let fits_alone = |span: &&Range<usize>| {
            span.len() <= MAX_PART_BYTES && dialect.fits(&self.render((*span).clone(), dialect).markup)
        };
        let before_block = block.map(|(span, _)| span).filter(fits_alone).map(|span| span.start);
        // A message is not cut to less than half for the sake of a better place.
        let late = || ends[fitting / 2..].iter().rev().copied();
        let after = |mark: &str| late().find(|end| self.slice(start..*end).ends_with(mark));
        let between_symbols = late().find(|end| {
            !self.slice(start..*end).ends_with('\u{200d}')
                && !self.slice(*end..self.text.len()).starts_with(is_joined)
        });
        let choices = [before_block, after("\n\n"), after("\n"), after(" "), between_symbols];
        choices.into_iter().flatten().chain(ends.iter().rev().copied()).find(fits).unwrap_or(longest)
    }
}

/// Whether the character belongs to the one before it, as an accent or a part of an emoji does.
fn is_joined(next: char) -> bool {
    matches!(next, '\u{300}'..='\u{36f}' | '\u{200d}' | '\u{fe0f}' | '\u{1f3fb}'..='\u{1f3ff}')
}
