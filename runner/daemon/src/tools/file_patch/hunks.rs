//! Finding where a file's hunks belong, and what they replace there.

use std::io;
use std::ops::Range;

use gangway_protocol::patch::{Hunk, Sign};
use memchr::memmem;

use crate::file::{Document, Replacement};
use crate::tools::editing::{self, Abandoned, miss};

/// Enough to list in an error.
const MAX_CANDIDATES: usize = 20;

pub struct Patched {
    pub document: Document,
    /// Whether a hunk was not at the line that it gave.
    pub has_moved_hunks: bool,
}

/// Some removed lines, and the added ones that follow them.
struct Block {
    range: Range<usize>,
    text: String,
    hunk: usize,
}

/// All hunks are about the file as it is, so their order does not matter.
pub fn apply(document: &Document, hunks: &[Hunk], abandoned: &Abandoned) -> io::Result<Patched> {
    let lines = Lines::new(document.text());
    let (mut blocks, mut drift, mut has_moved_hunks) = (Vec::new(), 0, false);
    let name = |index: usize| format!("hunk {} (line {} of the patch)", index + 1, hunks[index].patch_line);
    for (index, hunk) in hunks.iter().enumerate() {
        abandoned.check()?;
        let old: String = hunk.old_lines().map(|line| document.normalize(line)).collect();
        let start = lines
            .place(hunk, &old, drift)
            .map_err(|problem| io::Error::other(format!("{} {problem}", name(index))))?;
        if let Some(stated) = hunk.file_line {
            drift = lines.number_at(start).wrapping_sub(stated) as isize;
            has_moved_hunks |= drift != 0;
        }
        add_blocks(&mut blocks, document, hunk, index, start);
    }
    blocks.sort_by_key(|block| (block.range.start, block.range.end));
    let collide = |pair: &&[Block]| pair[0].range.end > pair[1].range.start || pair[0].range == pair[1].range;
    if let Some(pair) = blocks.windows(2).find(collide) {
        let (one, other) = (name(pair[0].hunk), name(pair[1].hunk));
        return Err(io::Error::other(format!("{one} and {other} change the same lines. Merge them")));
    }
    let marked = hunks.iter().find(|hunk| hunk.old_is_unended != hunk.new_is_unended);
    settle_final_newline(&mut blocks, document.text(), marked.map(|hunk| hunk.old_is_unended));
    let replacements = blocks.iter().map(|Block { range, text, .. }| {
        Replacement::narrowed(document.text().get(range.clone()).unwrap_or_default(), text).moved(range.start)
    });
    Ok(Patched { document: document.replace(replacements)?, has_moved_hunks })
}

fn add_blocks(blocks: &mut Vec<Block>, document: &Document, hunk: &Hunk, index: usize, mut offset: usize) {
    for run in hunk.lines.chunk_by(|one, next| (one.sign == Sign::Context) == (next.sign == Sign::Context)) {
        let (start, mut text) = (offset, String::new());
        for line in run {
            match line.sign {
                Sign::Added => text += &document.normalize(&line.text),
                Sign::Context | Sign::Removed => offset += document.normalize(&line.text).len(),
            }
        }
        if run.iter().all(|line| line.sign != Sign::Context) {
            blocks.push(Block { range: start..offset, text, hunk: index });
        }
    }
}

/// Blocks are made as if the last line had a newline. It stays with or without one, unless the patch says otherwise.
fn settle_final_newline(blocks: &mut Vec<Block>, text: &str, is_wanted: Option<bool>) {
    let is_there = text.is_empty() || text.ends_with('\n');
    let (is_wanted, end) = (is_wanted.unwrap_or(is_there), text.len() + usize::from(!is_there));
    // Two hunks can meet at the end.
    if let Some(last) = blocks.pop_if(|last| last.range == (end..end)) {
        match blocks.last_mut().filter(|before| before.range.end == end) {
            Some(before) => before.text += &last.text,
            None if is_there => blocks.push(last),
            None => blocks.push(Block { range: text.len()..end, text: format!("\n{}", last.text), ..last }),
        }
    }
    if let Some(last) = blocks.last_mut().filter(|last| last.range.end == end) {
        last.range.end = text.len();
        if !is_wanted {
            last.text.pop();
        }
    }
}

/// A text in which whole lines can be searched for.
struct Lines<'a> {
    text: &'a str,
    /// With a newline before and after every line, so that the one before a line has the line's offset in `text`.
    framed: String,
    /// Of each line, and of the end.
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        let framed = format!("\n{text}{}", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
        Self { text, starts: memchr::memchr_iter(b'\n', framed.as_bytes()).collect(), framed }
    }

    fn number_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    /// Where the hunk's `old` lines start: at the line that it gives, or as far from that as the hunk before it was,
    /// or at the only place that has them.
    fn place(&self, hunk: &Hunk, old: &str, drift: isize) -> Result<usize, String> {
        let (framed, wanted) = (self.framed.as_bytes(), format!("\n{old}"));
        let fits = |start: &usize| framed[*start..].starts_with(wanted.as_bytes());
        if hunk.old_is_unended || hunk.new_is_unended {
            return framed.len().checked_sub(wanted.len()).filter(fits).ok_or_else(|| {
                format!(
                    "has \"No newline at end of file\", but does not match the end\n{}",
                    miss::explain(self.text, &wanted)
                )
            });
        }
        let at = |drift| {
            self.starts
                .get(hunk.file_line?.checked_add_signed(drift)?.saturating_sub(1))
                .copied()
                .filter(fits)
        };
        if let Some(start) = at(drift).or_else(|| at(0)) {
            return Ok(start);
        }
        if old.is_empty() && !self.text.is_empty() {
            return Err(
                "has neither context nor a line number within the file. Add the lines around it".to_owned()
            );
        }
        let finder = memmem::Finder::new(&wanted);
        let next = |start: &usize| Some(start + 1 + finder.find(&framed[start + 1..])?);
        let found: Vec<_> = std::iter::successors(finder.find(framed), next).take(MAX_CANDIDATES).collect();
        match *found {
            [only] => Ok(only),
            [] => Err(self.explain_miss(hunk, &wanted)),
            _ => Err(format!(
                "fits at {}. Add context, or give the right line in its header",
                editing::list_lines(self.text, &found)
            )),
        }
    }

    fn explain_miss(&self, hunk: &Hunk, wanted: &str) -> String {
        let new = format!("\n{}", hunk.new_lines().collect::<String>());
        let is_applied = hunk.count(Sign::Added) > 0 && self.framed.contains(&new);
        let hint = if is_applied { "Its new lines are there, so it may be applied already.\n" } else { "" };
        format!("does not match\n{hint}{}", miss::explain(self.text, wanted))
    }
}
