//! A hunk. Its counts are too often wrong to say where it ends, so they only settle doubts.

use super::{Reader, is_fence};

/// What tools print between two files.
const SEPARATORS: [&str; 4] = ["diff ", "Index: ", "Only in ", "Binary files "];

#[derive(Debug, Default)]
pub struct Hunk {
    /// Where its header is in the patch, from 1.
    pub patch_line: usize,
    /// Where its header says that it starts in the old file, from 1.
    pub file_line: Option<usize>,
    pub lines: Vec<Line>,
    /// Whether the old side is marked "No newline at end of file".
    pub old_is_unended: bool,
    pub new_is_unended: bool,
}

#[derive(Debug)]
pub struct Line {
    pub sign: Sign,
    /// With its newline, and any CR before that.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Context,
    Removed,
    Added,
}

impl Hunk {
    pub fn count(&self, sign: Sign) -> usize {
        self.lines.iter().filter(|line| line.sign == sign).count()
    }

    /// The lines that it expects in the file.
    pub fn old_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.sign != Sign::Added).map(|line| line.text.as_str())
    }

    /// The lines that it leaves there.
    pub fn new_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| line.sign != Sign::Removed).map(|line| line.text.as_str())
    }
}

pub(super) fn read(reader: &mut Reader) -> Result<Hunk, String> {
    let header = reader.peek(0).unwrap_or_default();
    if header.starts_with("@@@") {
        return Err(reader.problem("is from the diff of a merge, which cannot be applied"));
    }
    let mut words = header.trim_start_matches('@').split([' ', '@']).filter(|word| !word.is_empty());
    let [old, new] = ['-', '+'].map(|sign| range(words.next()?.strip_prefix(sign)?));
    // An empty range is named by the line before it.
    let file_line = old.map(|(start, count)| start.saturating_add(usize::from(count == 0)));
    let mut hunk = Hunk { patch_line: reader.number(), file_line, ..Hunk::default() };
    let empty = reader.problem("starts a hunk with no lines");
    reader.advance();

    let stated = old.zip(new).map(|((_, old), (_, new))| (old, new));
    let (mut old_count, mut new_count) = (0, 0);
    // Context that has lost its space, unless the hunk ends there.
    let mut blanks = 0;
    while let (Some(line), Some(raw)) = (reader.peek(0), reader.raw(0)) {
        if is_at_next_file(reader, stated == Some((old_count + 1, new_count + 1))) || reader.is_at_signature()
        {
            break;
        }
        let mut characters = raw.chars();
        let sign = match characters.next() {
            Some(' ') => Sign::Context,
            Some('-') => Sign::Removed,
            Some('+') => Sign::Added,
            _ if line.is_empty() => {
                (blanks, old_count, new_count) = (blanks + 1, old_count + 1, new_count + 1);
                reader.advance();
                continue;
            }
            _ if line.starts_with("\\ ") => {
                let marked = hunk.lines.last().map(|line| line.sign);
                hunk.old_is_unended |= matches!(marked, Some(Sign::Context | Sign::Removed));
                hunk.new_is_unended |= matches!(marked, Some(Sign::Context | Sign::Added));
                reader.advance();
                continue;
            }
            _ if line.starts_with("@@") || is_fence(line) => break,
            _ if SEPARATORS.iter().any(|start| line.starts_with(start)) => break,
            _ if (0..=blanks).any(|spare| stated == Some((old_count - spare, new_count - spare))) => break,
            _ => return Err(reader.problem("is in a hunk, so it must start with a space, `-` or `+`")),
        };
        let blank = || Line { sign: Sign::Context, text: "\n".to_owned() };
        hunk.lines.extend(std::iter::repeat_with(blank).take(std::mem::take(&mut blanks)));
        hunk.lines.push(Line { sign, text: format!("{}\n", characters.as_str()) });
        old_count += usize::from(sign != Sign::Added);
        new_count += usize::from(sign != Sign::Removed);
        reader.advance();
    }
    // Spaces that were left after the patch look like one more line of context.
    if stated.is_some() && stated == old_count.checked_sub(blanks + 1).zip(new_count.checked_sub(blanks + 1))
    {
        hunk.lines
            .pop_if(|last| last.sign == Sign::Context && last.text.trim().is_empty() && !hunk.old_is_unended);
    }
    if hunk.lines.is_empty() { Err(empty) } else { Ok(hunk) }
}

/// The start and the count of `7,3` or `7`.
fn range(text: &str) -> Option<(usize, usize)> {
    let (start, count) = text.split_once(',').unwrap_or((text, "1"));
    Some((start.parse().ok()?, count.parse().ok()?))
}

/// To change the line `-- x` to `++ y` looks like a header, but for the counts and the names.
fn is_at_next_file(reader: &Reader, would_complete_hunk: bool) -> bool {
    let Some((old, new)) = reader.names() else { return false };
    let are_paths = old.rsplit('/').next() == new.rsplit('/').next()
        || (old.starts_with("a/") || new.starts_with("b/"))
        || [old, new].contains(&super::header::NO_FILE);
    are_paths || !would_complete_hunk && reader.peek(2).is_some_and(|line| line.starts_with("@@"))
}
