//! Bounding the processor time that a peer can take with an endless run of tiny frames.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

const PERIOD: Duration = Duration::from_millis(10);

/// A frame takes about two reads whatever its size, so this leaves room for gigabytes a second in full ones.
const MAX_READS_PER_PERIOD: u32 = 1_000;

/// An allowance of reads, which several readers can share.
#[derive(Clone)]
pub struct Pace(Arc<Mutex<Period>>);

struct Period {
    end: Instant,
    reads: u32,
}

pub struct Paced<R> {
    reader: R,
    pace: Pace,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Pace {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Period { end: Instant::now(), reads: 0 })))
    }

    pub fn limit<R>(&self, reader: R) -> Paced<R> {
        Paced { reader, pace: self.clone(), pause: None }
    }

    /// Counts a read. If the allowance is spent, returns when there is a new one.
    fn count_read(&self) -> Option<Instant> {
        let (mut period, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        if now >= period.end {
            *period = Period { end: now + PERIOD, reads: 0 };
        }
        period.reads += 1;
        (period.reads >= MAX_READS_PER_PERIOD).then_some(period.end)
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Paced<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(task));
            self.pause = None;
        }
        // Neither a buffer nor a multiplexed stream makes its task yield by itself.
        let turn = ready!(coop::poll_proceed(task));
        let read = ready!(Pin::new(&mut self.reader).poll_read(task, buffer));
        turn.made_progress();
        self.pause = self.pace.count_read().map(|end| Box::pin(sleep_until(end)));
        Poll::Ready(read)
    }
}
