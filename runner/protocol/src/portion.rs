//! Reading a long text piece by piece, by an `offset` in characters.

use crate::text;

/// Room for the notice that says where to go on.
const NOTICE_BYTES: usize = 130;

/// A piece ends at the end of a line, unless that would leave more than one part in this many unused.
const MAX_UNUSED_PART: usize = 4;

pub struct Portion<'a> {
    pub text: &'a str,
    /// Where the next piece starts, if there is one.
    pub next_offset: Option<u32>,
    offset: u32,
    total_chars: u32,
}

impl<'a> Portion<'a> {
    /// `rest` starts at `offset`, in a text of `total_chars`. With its notice, the piece fits in `max_bytes`.
    pub fn take(rest: &'a str, offset: u32, total_chars: u32, max_bytes: usize) -> Self {
        let mut text = text::head(rest, max_bytes.saturating_sub(NOTICE_BYTES).max(char::MAX.len_utf8()));
        if text.len() < rest.len()
            && let Some(line_end) = text.rfind('\n')
            && text.len() - line_end <= text.len() / MAX_UNUSED_PART
        {
            text = text::head(text, line_end + 1);
        }
        let end = offset.saturating_add(count(text));
        Self { text, next_offset: Some(end).filter(|end| *end < total_chars), offset, total_chars }
    }

    /// The piece, and what is missing. `how` is what else the next call needs, such as " and no `url`".
    pub fn with_notice(&self, how: &str) -> String {
        let Self { text, offset, total_chars, .. } = *self;
        match self.next_offset {
            Some(next) => {
                let what = format!(
                    "characters {offset} to {next} of {total_chars}; go on with `offset` {next}{how}"
                );
                format!("{}\n{}", text.trim_end_matches('\n'), text::cut_notice(&what))
            }
            None if text.is_empty() && offset > 0 => {
                format!("`offset` is past the end: there are {total_chars} characters.")
            }
            None => text.to_owned(),
        }
    }
}

pub fn count(text: &str) -> u32 {
    u32::try_from(text.chars().count()).unwrap_or(u32::MAX)
}

/// The first so many characters, and the rest.
pub fn split(text: &str, chars: u32) -> (&str, &str) {
    text.split_at(text.char_indices().nth(chars as usize).map_or(text.len(), |(at, _)| at))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_pieces_fit_and_add_up_to_the_text(whole in "(\\PC|\n){0,600}", max_bytes in 140..400_usize) {
            let (mut read, mut next) = (String::new(), Some(0));
            while let Some(offset) = next {
                let portion = Portion::take(split(&whole, offset).1, offset, count(&whole), max_bytes);
                prop_assert!(portion.with_notice(" and no `url`").len() <= max_bytes);
                read += portion.text;
                next = portion.next_offset;
            }
            prop_assert_eq!(read, whole);
        }
    }
}
