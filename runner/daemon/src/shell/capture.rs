//! Reading one output stream of a command in fixed memory, however much it prints.

use std::os::fd::AsFd;
use std::time::Duration;

use futures::StreamExt;
use gangway_protocol::text;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;

use super::clean::{Cleaner, Lines};
use crate::spill::{MAX_FILE_BYTES, Spill};

pub(super) const READ_BYTES: usize = 64 * 1024;

/// How long after the shell has ended its children may still write, as with `> >(tee log)`.
pub const DRAIN: Duration = Duration::from_millis(100);

/// Enough reads to empty the largest pipe.
pub(super) const MAX_LAST_READS: usize = 16;

/// How much of the start of a stream is shown live.
const MAX_LIVE_BYTES: u64 = 1_000_000;

pub struct Capture {
    /// The most that will be asked for.
    limit: usize,
    cleaner: Cleaner,
    lines: Lines,
    bytes_read: u64,
    /// The size of the cleaned text, with skipped bytes counted as they came.
    total: u64,
    head: String,
    tail: String,
    spill: Spill,
    /// The newest bytes once the spill file is full. Cleaning only these keeps a flood as cheap as a copy.
    flood: Vec<u8>,
    has_skipped: bool,
}

/// A stream's text, cut to fit.
pub struct Shown {
    pub text: String,
    pub is_cut: bool,
    /// The file with more of it.
    pub file: Option<String>,
}

impl Capture {
    pub fn new(limit: usize, spill: Spill) -> Self {
        let (cleaner, lines, bytes_read, total, head, tail, flood, has_skipped) = Default::default();
        Self { limit, cleaner, lines, bytes_read, total, head, tail, spill, flood, has_skipped }
    }

    /// Reads until the pipe closes, or until shortly after `ended`. Gives the pipe back if it is still open, which
    /// means that a background process holds it.
    pub async fn read<P: AsyncRead + AsFd + Unpin>(
        &mut self,
        mut pipe: P,
        ended: &CancellationToken,
        show: impl Fn(String),
    ) -> Option<P> {
        let mut buffer = Vec::with_capacity(READ_BYTES);
        let mut drained = std::pin::pin!(async {
            ended.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        });
        let mut is_open = true;
        while is_open {
            tokio::select! {
                biased;
                () = &mut drained => break,
                read = pipe.read_buf(&mut buffer) => is_open = read.is_ok_and(|length| length > 0),
            }
            self.push(&buffer, &show).await;
            buffer.clear();
        }
        // On a busy machine the time can run out while the shell's own last words are still in the pipe.
        for _ in 0..if is_open { MAX_LAST_READS } else { 0 } {
            let Ok(length) = rustix::io::read(&pipe, rustix::buffer::spare_capacity(&mut buffer)) else {
                break;
            };
            is_open = length > 0;
            self.push(&buffer, &show).await;
            buffer.clear();
        }
        self.finish().await;
        is_open.then_some(pipe)
    }

    /// The size of the whole text.
    pub fn size(&self) -> usize {
        usize::try_from(self.total).unwrap_or(usize::MAX)
    }

    /// The end of the text.
    pub fn tail(&self) -> &str {
        &self.tail
    }

    pub async fn show(mut self, max_bytes: usize) -> Shown {
        if self.size() <= max_bytes.min(self.limit) {
            return Shown { text: self.head, is_cut: false, file: None };
        }
        if self.spill.is_empty() {
            self.spill.write(self.head.as_bytes()).await;
        }
        let text = text::around_notice(&self.head, &self.spill.notice(self.total), &self.tail, max_bytes);
        Shown { text, is_cut: true, file: self.spill.file() }
    }

    async fn push(&mut self, bytes: &[u8], show: impl Fn(String)) {
        let before = self.bytes_read;
        self.bytes_read += bytes.len() as u64;
        if before >= MAX_FILE_BYTES {
            return self.push_flood(bytes);
        }
        let text = self.cleaner.clean(bytes, false);
        let settled = self.lines.push(&text);
        if before < MAX_LIVE_BYTES && !text.is_empty() {
            show(text);
        }
        self.keep(&settled).await;
    }

    fn push_flood(&mut self, bytes: &[u8]) {
        // More than the limit, since cleaning shrinks it.
        let kept = 4 * self.limit.max(READ_BYTES);
        self.flood.extend_from_slice(bytes);
        if self.flood.len() > 4 * kept {
            self.total += self.flood.drain(..self.flood.len() - kept).len() as u64;
            self.has_skipped = true;
        }
    }

    async fn finish(&mut self) {
        if self.has_skipped {
            (self.cleaner, self.lines, self.tail) = Default::default();
        }
        let text = self.cleaner.clean(&std::mem::take(&mut self.flood), true);
        let settled = self.lines.push(&text) + &self.lines.finish();
        self.keep(&settled).await;
    }

    async fn keep(&mut self, text: &str) {
        let was_whole = self.size() <= self.limit;
        self.total += text.len() as u64;
        if self.size() > self.limit && !self.has_skipped {
            if was_whole {
                self.spill.write(self.head.as_bytes()).await;
            }
            self.spill.write(text.as_bytes()).await;
        }
        if was_whole {
            self.head += text::head(text, self.limit - self.head.len());
        }
        self.tail += text::tail(text, self.limit);
        if self.tail.len() > 2 * self.limit {
            self.tail = text::tail(&self.tail, self.limit).to_owned();
        }
    }
}

/// Goes on reading the pipes that background processes hold, since they would block on a full one and die on a
/// closed one. What they print goes to `log` until that is full.
pub async fn log_background(pipes: Vec<Box<dyn AsyncRead + Send + Unpin>>, mut log: Spill) {
    let streams =
        pipes.into_iter().map(|pipe| tokio_util::io::ReaderStream::with_capacity(pipe, READ_BYTES / 4));
    let mut output = futures::stream::select_all(streams);
    while let Some(Ok(bytes)) = output.next().await {
        log.write(&bytes).await;
    }
}
