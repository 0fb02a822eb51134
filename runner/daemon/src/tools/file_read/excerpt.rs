//! The part of a text that a call asks for, laid out for a model and with the way on.

use std::io;
use std::ops::Range;

use gangway_protocol::text;
use gangway_protocol::tools::file_read::{FileRead, ReadOn};

use super::lines::{Limits, Page, Place, Text};

/// Kept free for the longest notice.
const NOTICE_BYTES: usize = 200;

/// As `cat -n` has it.
const NUMBER_WIDTH: usize = 6;

const NUL_SYMBOL: &str = "␀";

/// What differs between a file's own text and one that was made from it.
pub trait Layout {
    /// Whether the lines are the file's own, so that their numbers mean something to other tools.
    const IS_NUMBERED: bool;

    /// The arguments that read on from `next`, where `None` is the end of this text.
    fn read_on(&self, next: Option<Place>) -> Option<ReadOn> {
        next.map(|place| match place.line {
            Some(line) if place.starts_line => ReadOn { offset: Some(line), ..ReadOn::default() },
            _ => ReadOn { byte_offset: Some(place.byte), ..ReadOn::default() },
        })
    }

    /// Where the reader has got to, as in "stopped at line 7 of 90".
    fn position(&self, next: Option<Place>) -> String;
}

pub struct Excerpt {
    /// For the model, within the budget.
    pub content: String,
    /// The bytes of the text that `content` covers.
    pub shown: Range<u64>,
    pub is_cut: bool,
    /// For programs, within `max_bytes`.
    pub text: String,
    pub next: Option<ReadOn>,
}

impl Excerpt {
    pub fn take<L: Layout>(text: &Text, layout: &L, call: &FileRead, budget: usize) -> io::Result<Self> {
        let start = find_start(text, call)?;
        let asked = Limits { bytes: call.max_bytes as usize, lines: call.limit as usize, margin_bytes: 0 };
        let whole = text.page(start, asked)?;
        let plain = whole.lines.concat();

        let first_number = start.line.filter(|_| L::IS_NUMBERED);
        let remarks = remarks(&whole, L::IS_NUMBERED && first_number.is_none());
        let room = budget.saturating_sub(NOTICE_BYTES + remarks.len());
        let mut content = lay_out(&whole, first_number);
        let mut next = whole.next;
        if content.len() > room {
            let widest = first_number.map(|first| margin(first + whole.lines.len() as u64));
            let mut limits = Limits { bytes: room, lines: whole.lines.len(), margin_bytes: 0 };
            limits.margin_bytes = widest.map_or(0, |margin| margin.len());
            // A symbol is longer than the NUL that it stands for.
            limits.bytes /= if plain.contains('\0') { NUL_SYMBOL.len() } else { 1 };
            let fitting = text.page(start, limits)?;
            (content, next) = (lay_out(&fitting, first_number), fitting.next);
        }

        let read_on = layout.read_on(next);
        if let Some(read_on) = &read_on {
            let notice =
                format!("stopped at {}; continue with {}", layout.position(next), arguments(read_on));
            content += &format!("\n{}", text::cut_notice(&notice));
        }
        Ok(Self {
            content: content + &remarks,
            shown: start.byte..next.map_or(text.content.size(), |next| next.byte),
            is_cut: read_on.is_some(),
            text: plain,
            next: layout.read_on(whole.next),
        })
    }
}

/// Given both, the further one counts: models fill in a zero for the other, or keep it from their last read.
fn find_start(text: &Text, call: &FileRead) -> io::Result<Place> {
    let (line, byte, size) = (call.offset.unwrap_or(1), call.byte_offset.unwrap_or(0), text.content.size());
    if byte >= size {
        return Err(io::Error::other(format!("byte_offset={byte} is past the end, which is at {size}")));
    }
    let (by_line, by_byte) = (text.find_line(line)?, text.find_byte(byte)?);
    match by_line.line {
        Some(last) if last < line => {
            Err(io::Error::other(format!("offset={line} is past the last line, which is {last}")))
        }
        _ => Ok(if by_byte.byte > by_line.byte { by_byte } else { by_line }),
    }
}

fn lay_out(page: &Page, first_number: Option<u64>) -> String {
    let lay_out_line = |(line, index): (&String, u64)| {
        let line = line.strip_suffix('\n').unwrap_or(line);
        let line = line.strip_suffix('\r').unwrap_or(line);
        first_number.map(|first| margin(first + index)).unwrap_or_default() + &line.replace('\0', NUL_SYMBOL)
    };
    page.lines.iter().zip(0..).map(lay_out_line).collect::<Vec<_>>().join("\n")
}

fn margin(number: u64) -> String {
    format!("{number:>NUMBER_WIDTH$}\t")
}

fn remarks(page: &Page, lacks_numbers: bool) -> String {
    [
        (
            page.has_invalid_bytes,
            "\n[Bytes that are not valid in the file's encoding are shown as \u{fffd}.]",
        ),
        (page.lines.iter().any(|line| line.contains('\0')), "\n[NUL bytes are shown as ␀.]"),
        (lacks_numbers, "\n[Lines are not numbered this far into a file.]"),
    ]
    .into_iter()
    .filter_map(|(applies, remark)| applies.then_some(remark))
    .collect()
}

fn arguments(ReadOn { pages, offset, byte_offset }: &ReadOn) -> String {
    let arguments = [
        pages.as_ref().map(|pages| format!("pages=\"{pages}\"")),
        offset.map(|line| format!("offset={line}")),
        byte_offset.map(|byte| format!("byte_offset={byte}")),
    ];
    arguments.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// A text file as it is.
pub struct Numbered {
    pub size: u64,
    pub total_lines: Option<u64>,
}

impl Layout for Numbered {
    const IS_NUMBERED: bool = true;

    fn position(&self, next: Option<Place>) -> String {
        let of_total = self.total_lines.map(|total| format!(" of {total}")).unwrap_or_default();
        let place = match next {
            Some(Place { line: Some(line), starts_line: true, .. }) => format!("line {line}{of_total}"),
            Some(Place { line: Some(line), .. }) => format!("a point inside line {line}{of_total}"),
            _ => format!("byte {}", next.map_or(self.size, |next| next.byte)),
        };
        format!("{place} ({} in all)", text::size(self.size))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn an_excerpt_fits_its_budget_and_goes_no_further_than_asked(
            file in "([a語\0]{0,150}\r?\n){1,20}",
            budget in 300..900_usize,
            max_bytes in 4..900_usize,
        ) {
            let call = serde_json::from_value(json!({"file_path": "", "max_bytes": max_bytes})).unwrap();
            let layout = Numbered { size: u64::MAX, total_lines: Some(u64::MAX) };
            let excerpt = Excerpt::take(&Text::rendered(file.clone()), &layout, &call, budget).unwrap();
            prop_assert!(excerpt.content.len() <= budget);
            prop_assert!(file.starts_with(&excerpt.text) && excerpt.text.len() <= max_bytes);
            prop_assert!((1..=excerpt.text.len() as u64).contains(&excerpt.shown.end));
            prop_assert_eq!(text::find_cut_notice(&excerpt.content).is_some(), excerpt.shown.end < file.len() as u64);
        }
    }
}
