//! Telling why a text is not in a file, so that the next try succeeds. Nothing here decides what is changed.

use std::collections::HashSet;

use gangway_protocol::text;
use memchr::memmem;
use unicode_normalization::UnicodeNormalization;

use crate::diff;

/// The text is looked for in this many pieces of this size, and the place where most of them meet is the nearest.
const MAX_PIECES: usize = 48;
const PIECE_BYTES: usize = 5;
const MAX_HITS_PER_PIECE: usize = 500;

/// On each side of the line that differs.
const SHOWN_LINES: usize = 4;

/// On each side of the place in a long line.
const SHOWN_BYTES: usize = 120;

/// Some lines on the likely cause and the nearest text. For whole lines, `wanted` starts and ends with a newline.
pub fn explain(file: &str, wanted: &str) -> String {
    if file.is_empty() {
        return "The file is empty.".to_owned();
    }
    let (wanted, slip) = undo_slip(file, wanted);
    let mut said: Vec<String> = slip.into_iter().map(str::to_owned).collect();
    let Some((in_file, in_wanted)) = nearest(file, &wanted) else {
        said.push("Nothing in the file is like it. Read the file again.".to_owned());
        return said.join("\n");
    };
    let line_of = |text: &str, offset| text::head(text, offset).matches('\n').count();
    let (hit_line, hit_wanted_line) = (line_of(file, in_file), line_of(&wanted, in_wanted));
    let (lines, wanted_lines): (Vec<_>, Vec<_>) = (file.split('\n').collect(), wanted.split('\n').collect());
    let differing = wanted_lines.iter().enumerate().find_map(|(index, wanted)| {
        let number = (hit_line + index).checked_sub(hit_wanted_line)?;
        let line = lines.get(number)?;
        let fits = match (index == 0, index == wanted_lines.len() - 1) {
            (true, true) => line.contains(wanted),
            (true, false) => line.ends_with(wanted),
            (false, true) => line.starts_with(wanted),
            (false, false) => line == wanted,
        };
        (!fits).then_some((number, *wanted))
    });
    let (focus, focus_wanted) = differing.unwrap_or((hit_line, wanted_lines[hit_wanted_line]));
    let column = column_of_difference(lines[focus], focus_wanted);
    if differing.is_some() {
        said.push(format!("Line {} {}.", focus + 1, difference(lines[focus], focus_wanted)));
        said.push(format!("  file:  {:?}", around(lines[focus], column)));
        said.push(format!(
            "  yours: {:?}",
            around(focus_wanted, column_of_difference(focus_wanted, lines[focus]))
        ));
    }
    said.push("The nearest lines:".to_owned());
    let count = lines.len() - usize::from(file.ends_with('\n'));
    for (index, line) in lines
        .iter()
        .enumerate()
        .take(count.min(focus + SHOWN_LINES + 1))
        .skip(focus.saturating_sub(SHOWN_LINES))
    {
        said.push(format!("{:>6}\t{}", index + 1, around(line, if index == focus { column } else { 0 })));
    }
    said.join("\n")
}

/// The text without what was added in copying it, and a sentence on that.
fn undo_slip(file: &str, wanted: &str) -> (String, Option<&'static str>) {
    let without_number = |line: &str| {
        let (number, rest) = line.split_once('\t')?;
        number.trim_start().parse::<u64>().ok().map(|_| rest.to_owned())
    };
    let unnumbered: Vec<_> =
        wanted.split('\n').map(|line| without_number(line).unwrap_or_else(|| line.into())).collect();
    let unnumbered = unnumbered.join("\n");
    let unescaped = wanted.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"");
    let is_there = |text: &str| text != wanted && fold(file).contains(&fold(text));
    if is_there(&unnumbered) {
        (
            unnumbered,
            Some("Yours has the line numbers that `file_read` adds. Leave out each with the tab after it."),
        )
    } else if is_there(&unescaped) {
        (
            unescaped,
            Some(
                "Yours has escapes, such as a backslash and `n`, where the file has the characters themselves.",
            ),
        )
    } else {
        (wanted.to_owned(), None)
    }
}

/// How a line differs, as the end of a sentence.
fn difference(line: &str, wanted: &str) -> &'static str {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let (bare, bare_wanted) = (squeeze(line), squeeze(wanted));
    let has_odd_space =
        |text: &str| text.chars().any(|one| one.is_whitespace() && !matches!(one, ' ' | '\t'));
    let trailing = |text: &str| text.len() - text.trim_end().len();
    if bare_wanted.is_empty() && !bare.is_empty() {
        "has text where yours has a blank line"
    } else if bare.is_empty() && !bare_wanted.is_empty() {
        "is a blank line that yours lacks"
    } else if bare.contains(&bare_wanted) {
        match (line.contains('\t'), wanted.contains('\t')) {
            _ if has_odd_space(line) != has_odd_space(wanted) => "differs in a special space or a CR",
            _ if line.trim_end().ends_with(wanted.trim_end()) && trailing(line) != trailing(wanted) => {
                "differs in the spaces at its end"
            }
            _ if bare != bare_wanted && line.contains(wanted) => "has more on it than yours",
            (true, false) => "has tabs where yours has spaces",
            (false, true) => "has spaces where yours has tabs",
            _ => "differs in its indentation or spacing",
        }
    } else if bare.to_lowercase().contains(&bare_wanted.to_lowercase()) {
        "differs in upper and lower case"
    } else if fold(line).contains(&fold(wanted)) {
        "differs in characters that look alike: quotes, dashes or accents"
    } else {
        "is the first that differs"
    }
}

/// An offset in each text at which the two are most alike.
fn nearest(file: &str, wanted: &str) -> Option<(usize, usize)> {
    let (folded_file, folded_wanted) = (fold(file), fold(wanted));
    let (haystack, needle) = (folded_file.as_bytes(), folded_wanted.as_bytes());
    let whole = memmem::find(haystack, needle).filter(|_| !needle.is_empty());
    let (in_file, in_wanted) = whole.map(|found| (found, 0)).or_else(|| most_pieces(haystack, needle))?;
    Some((unfold(file, in_file), unfold(wanted, in_wanted)))
}

fn most_pieces(haystack: &[u8], needle: &[u8]) -> Option<(usize, usize)> {
    let step = needle.len().div_ceil(MAX_PIECES).max(1);
    let pieces: Vec<_> = needle.windows(PIECE_BYTES).enumerate().step_by(step).collect();
    // Each hit says where the whole would end.
    let mut hits = Vec::new();
    for &(start, piece) in &pieces {
        let found = memmem::find_iter(haystack, piece).take(MAX_HITS_PER_PIECE);
        hits.extend(found.map(|found| (found + needle.len() - start, start, found)));
    }
    hits.sort_unstable();
    let slack = needle.len() / 4 + PIECE_BYTES;
    let groups = hits.iter().enumerate().map(|(index, (end, ..))| {
        let near =
            hits[index..].iter().take(2 * MAX_PIECES).take_while(move |(other, ..)| *other <= end + slack);
        (near.clone().map(|(_, start, _)| start).collect::<HashSet<_>>().len(), near)
    });
    let (count, best) = groups.rev().max_by_key(|(count, _)| *count)?;
    let (_, start, found) = best.min_by_key(|(_, start, _)| start)?;
    (count * 4 >= pieces.len()).then_some((*found, *start))
}

/// Without what is easily got wrong: spacing, case, and the kind of quote, dash or accent.
fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    text.chars().for_each(|character| fold_into(&mut folded, character));
    folded
}

fn fold_into(folded: &mut String, character: char) {
    match character {
        _ if character.is_whitespace() => {}
        '\0'..='\x7f' => folded.push(character.to_ascii_lowercase()),
        '\u{200b}'..='\u{200d}' | '\u{feff}' => {}
        '‘' | '’' => folded.push('\''),
        '“' | '”' => folded.push('"'),
        '‐'..='―' | '−' => folded.push('-'),
        _ => folded.extend(character.to_lowercase().nfkd()),
    }
}

/// The offset in `text` of an offset in its folded form.
fn unfold(text: &str, offset: usize) -> usize {
    let mut folded = String::new();
    let reaches = |(_, character): &(usize, char)| {
        fold_into(&mut folded, *character);
        folded.len() > offset
    };
    text.char_indices().find(reaches).map_or(0, |(index, _)| index)
}

/// Where in `line` to look, if it is too long to show whole.
fn column_of_difference(line: &str, other: &str) -> usize {
    let Some((here, there)) = nearest(line, other).filter(|_| line.len() > 2 * SHOWN_BYTES) else { return 0 };
    here + diff::split_at_change(line.split_at(here).1, other.split_at(there).1)[0].len()
}

fn around(line: &str, column: usize) -> String {
    let (before, after) = line.split_at(column);
    let near = text::tail(before, SHOWN_BYTES);
    let gap = if near == before { "" } else { "…" };
    format!("{gap}{near}{}", text::preview(after, 2 * SHOWN_BYTES - near.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_miss_is_explained() {
        let file = "all: main.o\n\tcc -o main main.o \n\n# It’s done\nclean:\n\trm -f main *.o\nx =\u{a0}1\n";
        for (wanted, expected) in [
            ("clean:\n    rm -f main", "Line 6 has tabs where yours has spaces"),
            ("     5\tclean:\n     6\t\trm -f", "line numbers"),
            ("clean:\\n\\trm", "escapes"),
            ("main main.o\n\n", "Line 2 differs in the spaces at its end"),
            ("# It's done", "Line 4 differs in characters that look alike"),
            ("CLEAN:", "Line 5 differs in upper and lower case"),
            ("x = 1", "special space"),
            ("\nclean\n", "Line 5 has more on it"),
            ("clean:\n\trm -rf main *.o\n", "Line 6 is the first that differs"),
            ("\trm -f mane *.o", "     6\t\trm -f main *.o\n"),
            ("main.o \n# It’s done", "Line 3 is a blank line that yours lacks"),
            ("import numpy", "Nothing in the file is like it"),
        ] {
            let said = explain(file, wanted);
            assert!(said.contains(expected), "{wanted:?}: {said}");
        }
    }

    #[test]
    fn a_long_line_is_shown_where_it_differs() {
        let line = format!("{0}\"needle\": 12345, {0}", "語".repeat(7_000));
        let said = explain(&line, "\"needle\": 12346");
        assert!(said.len() < 1_000 && said.contains("\"needle\": 12345"), "{said}");
    }

    proptest! {
        #[test]
        fn any_miss_gets_a_short_answer(file in "[ab語É\t \n]{0,600}", wanted in "[ab語é1\t \n]{1,300}") {
            prop_assert!(explain(&file, &wanted).len() < 4_000);
        }
    }
}
