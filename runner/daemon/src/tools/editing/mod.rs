//! What the tools that change files share.

pub mod miss;
#[cfg(test)]
mod properties;

use std::io;
use std::path::Path;

use gangway_protocol::frames::FileErrorKind;
use gangway_protocol::text;
use tokio_util::sync::CancellationToken;

use super::{Failure, Report, blocking};
use crate::context::Context;
use crate::file;

const MAX_QUOTED_NOTICE_BYTES: usize = 200;

/// A model knows what it asked for, and only needs to see that it landed in the right place.
const MAX_SHOWN_DIFF_BYTES: usize = 3_000;

const MAX_LISTED_LINES: usize = 10;

/// Whether the call that some blocking work is for has been cancelled, or has run out of time.
#[derive(Default)]
pub struct Abandoned(CancellationToken);

impl Abandoned {
    pub fn check(&self) -> io::Result<()> {
        if self.0.is_cancelled() { Err(io::Error::other("the call was cancelled")) } else { Ok(()) }
    }
}

/// Runs blocking work while no other tool changes a file.
pub async fn exclusively<T: Send + 'static>(
    context: &Context,
    work: impl FnOnce(&Abandoned) -> T + Send + 'static,
) -> T {
    let turn = context.machine.file_changes.clone().lock_owned().await;
    let abandoned = Abandoned::default();
    let _when_dropped = abandoned.0.clone().drop_guard();
    blocking(move || {
        // The work outlasts a cancel, and so must the lock.
        let _turn = turn;
        work(&abandoned)
    })
    .await
}

/// `what` names the text to its writer.
pub fn refuse_cut_text(what: &str, text: &str) -> io::Result<()> {
    let Some(notice) = text::find_cut_notice(text) else { return Ok(()) };
    Err(io::Error::other(format!(
        "{what} has the line `{}`, so it was copied from a result that was cut, and part of it is missing. \
         Read the rest first, or copy the file in `terminal`",
        text::preview(notice, MAX_QUOTED_NOTICE_BYTES)
    )))
}

/// Why a file could not be edited. An error's first line is the reason, and any others are evidence.
pub fn failure(verb: &str, path: &Path, error: &io::Error) -> Failure {
    let whole = error.to_string();
    if let Some((reason, evidence)) = whole.split_once('\n') {
        return Failure(format!(
            "{}\n{evidence}",
            file::explain(verb, path, &io::Error::other(reason)).message
        ));
    }
    let explained = file::explain(verb, path, error);
    let remedy = match explained.kind {
        FileErrorKind::NotFound => " Check the path, or make the file with `file_write`.",
        FileErrorKind::TooLarge => " Use `terminal`.",
        _ => "",
    };
    Failure(explained.message + remedy)
}

/// A summary, and the start of the diff.
pub fn report<D>(summary: &str, diff: &str, details: D) -> Report<D> {
    let shown = text::head(diff, MAX_SHOWN_DIFF_BYTES);
    let truncated = shown.len() < diff.len();
    let mut content = format!("{summary}\n{shown}").trim_end_matches('\n').to_owned();
    if truncated {
        content +=
            &format!("\n{}", text::cut_notice("the change was made in full; `file_read` shows the rest"));
    }
    Report { truncated, ..Report::new(content, details) }
}

/// Such as `line 3` or `lines 3, 8, …`, for offsets of `text` that are in order.
pub fn list_lines(text: &str, offsets: &[usize]) -> String {
    let (mut lines, mut line, mut counted) = (Vec::new(), 1, 0);
    for &offset in offsets {
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..offset]).count();
        counted = offset;
        if lines.last() != Some(&line) {
            lines.push(line);
        }
        if lines.len() > MAX_LISTED_LINES {
            break;
        }
    }
    let listed: Vec<_> = lines.iter().take(MAX_LISTED_LINES).map(usize::to_string).collect();
    let more = if lines.len() > MAX_LISTED_LINES { ", …" } else { "" };
    format!("{} {}{more}", if lines.len() == 1 { "line" } else { "lines" }, listed.join(", "))
}
