//! Showing how a file's text changes.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use gangway_protocol::text;
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffOp, DiffTag, TextDiff};

use crate::file::name;

/// After this long the comparison settles for a diff that is right, but longer than it need be.
const PATIENCE: Duration = Duration::from_secs(2);

const CONTEXT_LINES: usize = 3;

/// How much of a long line is shown on each side of its change.
const CONTEXT_BYTES: usize = 120;

/// To compare lines costs memory for each.
const MAX_LINES: usize = 2_000_000;

/// Refuses a text that has too many lines to compare.
pub fn check_length(text: &str) -> io::Result<()> {
    if memchr::memchr_iter(b'\n', text.as_bytes()).count() >= MAX_LINES {
        return Err(io::Error::other(format!("the limit is {MAX_LINES} lines. Use `terminal`")));
    }
    Ok(())
}

/// A unified diff, which is empty if nothing changes. `None` stands for a file that does not exist. This blocks.
pub fn unified(path: &Path, old: Option<&str>, new: Option<&str>) -> io::Result<String> {
    old.into_iter().chain(new).try_for_each(check_length)?;
    Ok(TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(old.unwrap_or_default(), new.unwrap_or_default())
        .unified_diff()
        .header(&label(old.and(Some(path))), &label(new.and(Some(path))))
        .to_string())
}

/// The two lines before a file's [`hunks`].
pub fn header(old: Option<&Path>, new: Option<&Path>) -> String {
    format!("--- {}\n+++ {}\n", label(old), label(new))
}

fn label(path: Option<&Path>) -> String {
    path.map_or_else(|| "/dev/null".to_owned(), name::show)
}

/// Hunks to be read and not applied: what stays the same in a long line is left out, so that its change shows.
/// This blocks.
pub fn hunks(old: &str, new: &str) -> String {
    let (old, new) = (lines(old), lines(new));
    let mut shown = String::new();
    for group in similar::group_diff_ops(compare(&old, &new), CONTEXT_LINES) {
        shown += &format!("{}\n", UnifiedHunkHeader::new(&group));
        for (tag, old_range, new_range) in group.iter().map(DiffOp::as_tag_tuple) {
            let (old, new) = (&old[old_range], &new[new_range]);
            if tag == DiffTag::Equal {
                for line in old {
                    shown.extend([" ", &text::preview(line.trim_end_matches('\n'), 2 * CONTEXT_BYTES), "\n"]);
                }
                continue;
            }
            for (sign, lines, others) in [("-", old, new), ("+", new, old)] {
                for (index, line) in lines.iter().enumerate() {
                    let other = others.get(index).copied().unwrap_or_default();
                    shown.extend([sign, &around_change(line, other)]);
                    if !line.ends_with('\n') {
                        shown += "\n\\ No newline at end of file\n";
                    }
                }
            }
        }
    }
    shown
}

/// With their newlines.
pub fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// The steps from one list of lines to the other. This blocks.
pub fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + PATIENCE))
}

/// `text` in three parts: the start that `other` shares, what differs, and the end that it shares.
pub fn split_at_change<'a>(text: &'a str, other: &str) -> [&'a str; 3] {
    let is_same = |(one, other): &(u8, u8)| one == other;
    let start = text::head(text, text.bytes().zip(other.bytes()).take_while(is_same).count());
    let (rest, other_rest) = (text.split_at(start.len()).1, other.split_at(start.len()).1);
    let end = text::tail(rest, rest.bytes().rev().zip(other_rest.bytes().rev()).take_while(is_same).count());
    [start, text::head(rest, rest.len() - end.len()), end]
}

fn around_change(line: &str, other: &str) -> String {
    let [start, changed, end] = split_at_change(line, other);
    let (near_start, near_end) = (text::tail(start, CONTEXT_BYTES), text::head(end, CONTEXT_BYTES));
    let before = if near_start == start { "" } else { "…" };
    let after = match near_end == end {
        true => "",
        false if end.ends_with('\n') => "…\n",
        false => "…",
    };
    [before, near_start, changed, near_end, after].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_with_too_many_lines_is_not_compared() {
        assert!(check_length(&"\n".repeat(MAX_LINES - 1)).is_ok());
        let long = "\n".repeat(MAX_LINES);
        for (old, new) in [(Some(long.as_str()), None), (None, Some(long.as_str()))] {
            let error = unified(Path::new("/file"), old, new).unwrap_err();
            assert!(error.to_string().contains("2000000 lines"), "{error}");
        }
    }
}
