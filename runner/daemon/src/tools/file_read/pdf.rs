//! A PDF's text, by page. Poppler does the work in a process of its own, which can be stopped.

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use gangway_protocol::programs::Program;
use gangway_protocol::text;
use gangway_protocol::tools::file_read::{FileKind, FileRead, FileReadDetails, ReadOn};
use tokio::process::Command;

use super::excerpt::{Excerpt, Layout};
use super::lines::{Place, Text};
use super::{Reading, report};
use crate::context::Context;
use crate::program::{Bounds, End, Ran};
use crate::tools::blocking;

/// More than a result holds, and few enough that each read of a long book is quick.
const MAX_PAGES: u32 = 100;

/// About what the largest window of a model holds.
const MAX_PAGES_IN_ONE_GO: u32 = 500;

const MAX_OUTPUT_BYTES: u64 = 8_000_000;

const MAX_COMPLAINT_BYTES: usize = 500;

/// Twice this is within the call's deadline.
const TIME_LIMIT: Duration = Duration::from_secs(25);

const NO_TEXT: &str = "(no text; to see this page, make an image of it with `pdftoppm -png`)";

pub async fn read(path: &Path, call: FileRead, context: &Context) -> io::Result<Reading> {
    let total = count_pages(path, context).await?;
    let asked = parse_range(call.pages.as_deref().unwrap_or_default(), total)?;
    let (first, last) = (*asked.start(), *asked.end().min(&asked.start().saturating_add(MAX_PAGES - 1)));
    let (rendered, starts) = render(path, first..=last, total, context).await?;
    let (layout, budget) = (Pages { asked, total, starts }, context.budget());
    let excerpt = blocking(move || Excerpt::take(&Text::rendered(rendered), &layout, &call, budget)).await?;
    Ok(report(
        excerpt,
        FileReadDetails { kind: FileKind::Pdf, total_pages: Some(total), ..Default::default() },
    ))
}

/// The text of as many pages as one go takes, and whether there are more.
pub async fn text_from_start(path: &Path, context: &Context) -> io::Result<(String, bool)> {
    let total = count_pages(path, context).await?;
    let last = total.min(MAX_PAGES_IN_ONE_GO);
    if last < total {
        context.note(format!("Only {last} of {total} pages were read. Download it for `file_read`."));
    }
    Ok((render(path, 1..=last, total, context).await?.0, last < total))
}

/// The text of these pages, and where each starts in it.
async fn render(
    path: &Path,
    pages: RangeInclusive<u32>,
    total: u32,
    context: &Context,
) -> io::Result<(String, Vec<u64>)> {
    let (first, last) = pages.into_inner();
    let options = ["-layout", "-enc", "UTF-8", "-f", &first.to_string(), "-l", &last.to_string()];
    let extracted =
        run(context, Program::Pdftotext, |command| command.args(options).arg(path).arg("-")).await?;

    let (mut rendered, mut starts) = (String::new(), Vec::new());
    for (number, page) in (first..=last).zip(extracted.split('\x0c').chain(std::iter::repeat(""))) {
        starts.push(rendered.len() as u64);
        let page = Some(page.trim_end()).filter(|page| !page.is_empty()).unwrap_or(NO_TEXT);
        rendered += &format!("--- Page {number} of {total} ---\n{page}\n");
    }
    Ok((rendered, starts))
}

struct Pages {
    asked: RangeInclusive<u32>,
    total: u32,
    /// Where each page that was extracted starts in the text.
    starts: Vec<u64>,
}

impl Pages {
    /// The page of a place, and how many bytes into that page it is.
    fn locate(&self, place: Option<Place>) -> (u32, u64) {
        let (index, within) = place.map_or((self.starts.len(), 0), |place| {
            let index = self.starts.partition_point(|start| *start <= place.byte) - 1;
            (index, place.byte - self.starts[index])
        });
        (self.asked.start().saturating_add(index as u32), within)
    }
}

impl Layout for Pages {
    const IS_NUMBERED: bool = false;

    fn read_on(&self, next: Option<Place>) -> Option<ReadOn> {
        let (page, within) = self.locate(next);
        self.asked.contains(&page).then(|| ReadOn {
            pages: Some(format!("{page}-{}", self.asked.end())),
            offset: None,
            // Named even when it is zero, so that the one from the last read is not kept.
            byte_offset: Some(within),
        })
    }

    fn position(&self, next: Option<Place>) -> String {
        format!("page {} of {}", self.locate(next).0, self.total)
    }
}

/// `3`, `2-5`, `7-`, or nothing for all. A range may run past the end.
fn parse_range(pages: &str, total: u32) -> io::Result<RangeInclusive<u32>> {
    let number =
        |text: &str, missing| if text.trim().is_empty() { Some(missing) } else { text.trim().parse().ok() };
    let (first, last) = pages.split_once(['-', '–']).unwrap_or((pages, pages));
    match number(first, 1).zip(number(last, total)) {
        Some((first, _)) if first > total => {
            Err(io::Error::other(format!("page {first} is past the last page, which is {total}")))
        }
        Some((first @ 1.., last)) if first <= last => Ok(first..=last.min(total)),
        _ => Err(io::Error::other("`pages` takes one page or one range, from 1, such as \"3\" or \"2-5\"")),
    }
}

async fn count_pages(path: &Path, context: &Context) -> io::Result<u32> {
    let facts = run(context, Program::Pdfinfo, |command| command.arg(path)).await?;
    // From the end, since the title comes first and can hold anything.
    let pages = facts.lines().rev().find_map(|line| line.strip_prefix("Pages:")?.trim().parse().ok());
    pages.ok_or_else(|| io::Error::other("it is a PDF without pages"))
}

async fn run(
    context: &Context,
    program: Program,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> io::Result<String> {
    let bounds = Bounds { time: TIME_LIMIT, stdout_bytes: MAX_OUTPUT_BYTES };
    let Ran { end, stdout, stderr } = context.run(program, &[], bounds, prepare).await?;
    match end {
        End::ByItself(status) if status.success() => Ok(String::from_utf8_lossy(&stdout).into_owned()),
        End::ByItself(status) => {
            let complaint = stderr.lines().next().map(|line| text::preview(line, MAX_COMPLAINT_BYTES));
            let complaint = complaint.unwrap_or_else(|| status.to_string());
            Err(io::Error::other(format!("the PDF is damaged or needs a password ({complaint})")))
        }
        End::TimedOut => Err(ask_for_less(&format!("took over {} s", TIME_LIMIT.as_secs()))),
        End::TooMuchOutput => Err(ask_for_less(&format!("gave over {}", text::size(MAX_OUTPUT_BYTES)))),
    }
}

fn ask_for_less(what_happened: &str) -> io::Error {
    io::Error::other(format!("extracting its text {what_happened}, so ask for fewer `pages`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_one_range_within_the_document() {
        for (pages, range) in [("", 1..=9), ("3", 3..=3), (" 2 - 5 ", 2..=5), ("7-", 7..=9), ("8–20", 8..=9)]
        {
            assert_eq!(parse_range(pages, 9).unwrap(), range);
        }
        for (pages, reason) in
            [("10", "last page"), ("0", "from 1"), ("5-2", "one range"), ("1,3", "one range")]
        {
            assert!(parse_range(pages, 9).unwrap_err().to_string().contains(reason), "{pages}");
        }
    }
}
