//! The output of a process that outlives calls: always read, so that it never blocks, and handed out once.

use std::io::{self, PipeWriter, Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::text;
use regex::bytes::Regex;
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, watch};

use super::capture::{MAX_LAST_READS, READ_BYTES, Shown};
use super::unread::{OVERLAP_BYTES, Unread};
use crate::file;
use crate::spill::Spill;
use crate::tools::blocking;

/// Once the log is full, reads are this far apart, so that an endless flood cannot occupy the runner.
const FLOOD_PAUSE: Duration = Duration::from_millis(1);

const MAX_MATCHED_LINE_BYTES: usize = 200;

pub struct Transcript {
    pipe: pipe::Receiver,
    /// Whoever holds this may read the pipe, so that pieces stay in order.
    record: Mutex<Record>,
    grown: watch::Sender<()>,
}

struct Record {
    unread: Unread,
    log: Spill,
}

/// A search that goes on as the output grows.
pub struct Search {
    pattern: Regex,
    next: u64,
    /// Whether some output was neither in memory nor in the log.
    pub has_gaps: bool,
}

impl Search {
    pub fn new(pattern: Regex) -> Self {
        Self { pattern, next: 0, has_gaps: false }
    }

    /// The line of the first match in a text of its own.
    pub fn line_in(&self, text: &str) -> Option<String> {
        matched_line(&self.pattern, text.as_bytes(), 0, 0)
    }
}

impl Transcript {
    /// Also returns the end for the process, of which the runner must keep no copy.
    pub fn start(log_name: String) -> io::Result<(Arc<Self>, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let transcript = Arc::new(Self {
            pipe: pipe::Receiver::from_owned_fd(reader.into())?,
            record: Mutex::new(Record { unread: Unread::default(), log: Spill::new(log_name) }),
            grown: watch::Sender::default(),
        });
        tokio::spawn(transcript.clone().follow());
        Ok((transcript, writer))
    }

    /// All that is unread, or its head and tail around a notice.
    pub async fn take(&self, max_bytes: usize) -> Shown {
        let mut record = self.caught_up().await;
        let taken = record.unread.take();
        if taken.head.is_none() && taken.rest.len() <= max_bytes {
            return Shown { text: taken.rest, is_cut: false, file: None };
        }
        let notice = record.log.notice(record.unread.total().max(taken.size));
        let text =
            text::around_notice(taken.head.as_ref().unwrap_or(&taken.rest), &notice, &taken.rest, max_bytes);
        Shown { text, is_cut: true, file: record.log.file() }
    }

    /// The end of what is unread, which stays so.
    pub async fn last_words(&self) -> String {
        self.caught_up().await.unread.last_words()
    }

    pub async fn log_file(&self) -> Option<String> {
        self.record.lock().await.log.file()
    }

    /// Changes whenever there is more output.
    pub fn growth(&self) -> watch::Receiver<()> {
        self.grown.subscribe()
    }

    /// Looks through the unread output that the search has not seen, and returns the line of a match.
    pub async fn search(&self, search: &mut Search) -> Option<String> {
        let record = self.caught_up().await;
        let window = record.unread.window(search.next);
        search.next = window.next;
        if !window.dropped.is_empty() {
            // The lock is kept meanwhile, or a flood would stay ahead of the search.
            let (path, dropped) = (record.log.path().to_owned(), window.dropped.clone());
            let pattern = search.pattern.clone();
            let (line, has_gaps) = blocking(move || {
                let logged = read_log(&path, &dropped).unwrap_or_default();
                let has_gaps = (logged.len() as u64) < dropped.end - dropped.start;
                (matched_line(&pattern, &logged, dropped.start, window.cursor), has_gaps)
            })
            .await;
            search.has_gaps |= has_gaps;
            if line.is_some() {
                return line;
            }
        }
        matched_line(&search.pattern, window.text.as_bytes(), window.dropped.end, window.cursor)
    }

    async fn follow(self: Arc<Self>) {
        while self.pipe.readable().await.is_ok() {
            let mut record = self.record.lock().await;
            match self.pipe.try_io(|| self.read()) {
                Ok(piece) if !piece.is_empty() => self.keep(&mut record, &piece).await,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return self.keep(&mut record, &[]).await,
            }
            let is_flood = record.log.is_full();
            drop(record);
            if is_flood {
                tokio::time::sleep(FLOOD_PAUSE).await;
            }
        }
    }

    /// The record, with all in it that was printed before now.
    async fn caught_up(&self) -> tokio::sync::MutexGuard<'_, Record> {
        let mut record = self.record.lock().await;
        for _ in 0..MAX_LAST_READS {
            let Some(piece) = self.read().ok().filter(|piece| !piece.is_empty()) else { break };
            self.keep(&mut record, &piece).await;
            if piece.len() < READ_BYTES {
                break;
            }
        }
        record
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        let mut piece = Vec::with_capacity(READ_BYTES);
        rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut piece))?;
        Ok(piece)
    }

    /// An empty piece is the last.
    async fn keep(&self, record: &mut Record, piece: &[u8]) {
        let settled = record.unread.push(piece, piece.is_empty());
        self.grown.send_replace(());
        if !settled.is_empty() {
            record.log.write(settled.as_bytes()).await;
        }
    }
}

/// The line of the first match that ends after `cursor`, in text that begins at `start`.
fn matched_line(pattern: &Regex, text: &[u8], start: u64, cursor: u64) -> Option<String> {
    let found = pattern.find_iter(text).find(|found| start + found.end() as u64 > cursor)?;
    let line_start = memchr::memrchr(b'\n', &text[..found.start()]).map_or(0, |end| end + 1);
    let from = line_start.max(found.start().saturating_sub(MAX_MATCHED_LINE_BYTES / 2));
    let line = text[from..].split(|byte| *byte == b'\n').next()?;
    Some(text::preview(&String::from_utf8_lossy(line), MAX_MATCHED_LINE_BYTES))
}

/// It reads a little further, for a match that begins in the range and ends after it.
fn read_log(path: &Path, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let (mut log, mut bytes) = (file::open(path)?, Vec::new());
    log.seek(io::SeekFrom::Start(range.start))?;
    let length = (range.end - range.start + OVERLAP_BYTES as u64).min(crate::spill::MAX_FILE_BYTES);
    log.take(length).read_to_end(&mut bytes).map(|_| bytes)
}
