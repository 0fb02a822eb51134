//! As many of a search's results as fit, and the way to the rest.

use gangway_protocol::text;
use gangway_protocol::tools::search::Coverage;

use super::Search;
use crate::tools::{Failure, Report};

/// With [`MAX_LINES`], this keeps the same results as fields within what `details` may hold.
const MAX_BYTES: usize = 150_000;

const MAX_LINES: usize = 2_000;

/// Kept free for the notice.
const NOTICE_BYTES: usize = 100;

pub struct Page<'a> {
    search: &'a Search,
    lines: Vec<String>,
    room: usize,
    offset: usize,
    shown: usize,
    total: usize,
}

impl Search {
    /// Starts a page of the results from `offset` on, once the walk is over.
    pub fn page(&self, heading: String, offset: u32, total: usize) -> Result<Page<'_>, Failure> {
        let offset = offset as usize;
        if total > 0 && offset >= total {
            return Err(Failure(format!("offset={offset} skips all {total} of the results.")));
        }
        let taken = heading.len() + size(&self.remarks()) + NOTICE_BYTES;
        let room = self.budget.min(MAX_BYTES).saturating_sub(taken);
        Ok(Page { search: self, lines: vec![heading], room, offset, shown: 0, total })
    }
}

impl Page<'_> {
    /// Adds the lines of one result if they fit. The first always does, so that following the notices comes to an end.
    pub fn add(&mut self, lines: Vec<String>) -> bool {
        let fits = self.shown == 0 || self.has_room(&lines);
        if fits {
            self.shown += 1;
            self.push(lines);
        }
        fits
    }

    /// Adds a line to the last result if it fits.
    pub fn extend(&mut self, line: String) -> bool {
        let lines = vec![line];
        let fits = self.has_room(&lines);
        if fits {
            self.push(lines);
        }
        fits
    }

    /// Counts results as shown that are no longer there.
    pub fn pass(&mut self, results: usize) {
        self.shown += results;
    }

    pub fn report<D>(mut self, details: impl FnOnce(Coverage) -> D) -> Report<D> {
        let next = Some(self.offset + self.shown).filter(|next| *next < self.total);
        self.lines.extend(next.map(|next| {
            text::cut_notice(&format!("{} more; continue with offset={next}", self.total - next))
        }));
        self.lines.extend(self.search.remarks());
        let coverage = self.search.coverage(next);
        let truncated = next.is_some() || coverage.stopped_by.is_some();
        Report { truncated, ..Report::new(self.lines.join("\n"), details(coverage)) }
    }

    fn has_room(&self, lines: &[String]) -> bool {
        size(lines) <= self.room && self.lines.len() + lines.len() <= MAX_LINES
    }

    fn push(&mut self, lines: Vec<String>) {
        self.room = self.room.saturating_sub(size(&lines));
        self.lines.extend(lines);
    }
}

fn size(lines: &[String]) -> usize {
    lines.iter().map(|line| line.len() + "\n".len()).sum()
}
