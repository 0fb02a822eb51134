//! Sending what is ready at one moment in one write, since each write wakes every process on its way.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

/// The multiplexer writes a frame's header and body apart, and flushes after each frame. It reads last of all, so here
/// a flush is put off until a read finds nothing.
pub struct Gathering<R, W> {
    reader: R,
    writer: BufWriter<W>,
}

impl<R, W: AsyncWrite> Gathering<R, W> {
    pub fn new(reader: R, writer: W) -> Self {
        Self { reader, writer: BufWriter::new(writer) }
    }
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> AsyncRead for Gathering<R, W> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.reader).poll_read(task, buffer);
        if read.is_pending() {
            // If it cannot finish, it has the task woken when it can.
            _ = Pin::new(&mut self.writer).poll_flush(task)?;
        }
        read
    }
}

impl<R: Unpin, W: AsyncWrite + Unpin> AsyncWrite for Gathering<R, W> {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(task, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(task)
    }
}
