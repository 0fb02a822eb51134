//! One exchange on the link: frames that are each a length and that many bytes.
//!
//! A frame holds a JSON message or a piece of a byte stream. An empty frame ends a byte stream, so one that
//! merely stops is known to be incomplete.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Join};
use tokio::sync::Semaphore;

use crate::pace::Pace;

/// The largest piece of a byte stream, and the limit for messages that carry no content.
pub const CHUNK_BYTES: usize = 64 * 1024;

const LENGTH_BYTES: usize = size_of::<u32>();

/// Set in the length of a frame that breaks a byte stream off. A peer that does not know it sees a frame that is
/// too large, and so also fails.
const BREAKS_OFF: u32 = 1 << 31;

/// A parsed value takes up to forty times the bytes of its JSON, so size alone does not bound a message.
const MAX_VALUES: usize = 500_000;

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;

pub type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
}

/// Inside the error of a byte stream that its sender broke off: a sentence that says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BrokenOff(pub String);

impl Channel {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        Self::paced(stream, &Pace::new())
    }

    /// The rest of the channel as plain bytes. Call it between frames.
    pub fn into_stream(self) -> Join<Reader, Writer> {
        tokio::io::join(self.receiver.reader, self.sender.writer)
    }

    pub(crate) fn paced(stream: impl AsyncRead + AsyncWrite + Send + 'static, pace: &Pace) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { sender: Sender::new(Box::new(writer)), receiver: Receiver::new(Box::new(pace.limit(reader))) }
    }
}

/// Finishes a frame that was given up halfway before it starts the next.
pub struct Sender<W = Writer> {
    writer: W,
    unsent: Bytes,
}

impl<W: AsyncWrite + Unpin> Sender<W> {
    pub fn new(writer: W) -> Self {
        Self { writer, unsent: Bytes::new() }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_frame(&serde_json::to_vec(message)?).await
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.send_frame(chunk).await?;
        }
        Ok(())
    }

    pub async fn end_bytes(&mut self) -> io::Result<()> {
        self.send_frame(&[]).await
    }

    /// Ends a byte stream as incomplete.
    pub async fn break_off(&mut self, why: &str) -> io::Result<()> {
        self.send_marked_frame(BREAKS_OFF, why.as_bytes()).await
    }

    async fn send_frame(&mut self, body: &[u8]) -> io::Result<()> {
        self.send_marked_frame(0, body).await
    }

    async fn send_marked_frame(&mut self, mark: u32, body: &[u8]) -> io::Result<()> {
        let length = u32::try_from(body.len()).map_err(io::Error::other)? | mark;
        self.unsent = [&self.unsent[..], &length.to_be_bytes(), body].concat().into();
        self.writer.write_all_buf(&mut self.unsent).await?;
        // An emptied buffer would keep its memory.
        self.unsent = Bytes::new();
        self.writer.flush().await
    }
}

/// Reads no further than the frame in hand, and loses nothing when a read is given up halfway.
pub struct Receiver<R = Reader> {
    reader: R,
    frame: BytesMut,
}

impl<R: AsyncRead + Unpin> Receiver<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, frame: BytesMut::new() }
    }

    /// The next message, which carries no content.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.receive_up_to(CHUNK_BYTES).await
    }

    pub async fn receive_up_to<T: DeserializeOwned>(&mut self, max_bytes: usize) -> io::Result<T> {
        serde_json::from_slice(&self.receive_frame(max_bytes).await?).map_err(invalid)
    }

    /// Like [`Self::receive_up_to`], from a peer that is not trusted with this side's memory. A message over
    /// [`CHUNK_BYTES`] is read only while it holds one of `turns`.
    pub async fn receive_in_turn<T: DeserializeOwned>(
        &mut self,
        max_bytes: usize,
        turns: &Semaphore,
    ) -> io::Result<T> {
        let is_large = self.next_length().await? as usize > CHUNK_BYTES;
        let _turn = if is_large { turns.acquire().await.ok() } else { None };
        let frame = self.receive_frame(max_bytes).await?;
        if has_too_many_values(&frame) {
            return Err(invalid(format!("a message has more than {MAX_VALUES} values")));
        }
        serde_json::from_slice(&frame).map_err(invalid)
    }

    /// The next piece of a byte stream, or `None` at its proper end.
    pub async fn receive_bytes(&mut self) -> io::Result<Option<Bytes>> {
        let frame = self.receive_frame(CHUNK_BYTES).await?;
        Ok(Some(frame).filter(|frame| !frame.is_empty()))
    }

    async fn receive_frame(&mut self, max_bytes: usize) -> io::Result<Bytes> {
        let marked = self.next_length().await?;
        let (length, breaks_off) = ((marked & !BREAKS_OFF) as usize, marked & BREAKS_OFF != 0);
        let max_bytes = if breaks_off { CHUNK_BYTES } else { max_bytes };
        if length > max_bytes {
            return Err(invalid(format!("a frame of {length} bytes is over the limit of {max_bytes}")));
        }
        self.fill(LENGTH_BYTES + length).await?;
        let body = std::mem::take(&mut self.frame).freeze().split_off(LENGTH_BYTES);
        if breaks_off {
            return Err(invalid(BrokenOff(String::from_utf8_lossy(&body).into_owned())));
        }
        Ok(body)
    }

    async fn next_length(&mut self) -> io::Result<u32> {
        self.fill(LENGTH_BYTES).await?;
        Ok(self.frame.first_chunk().map_or(0, |length| u32::from_be_bytes(*length)))
    }

    async fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while self.frame.len() < wanted {
            let missing = wanted - self.frame.len();
            // Memory follows the bytes that came, not the length that the peer claims.
            self.frame.reserve(missing.min(CHUNK_BYTES));
            if self.reader.read_buf(&mut (&mut self.frame).limit(missing)).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the link closed"));
            }
        }
        Ok(())
    }
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// Whether parsing this would take memory out of all proportion to its size.
pub fn has_too_many_values(json: &[u8]) -> bool {
    json.len() > 2 * MAX_VALUES && count_values(json) > MAX_VALUES
}

/// Near enough: each value but the outermost follows one of these signs.
fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut is_in_string, mut values) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b':' | b'[' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_byte_stream_that_stops_short_is_an_error() {
        let mut sender = Sender::new(Vec::new());
        sender.send_bytes(b"part").await.unwrap();
        let mut receiver = Receiver::new(sender.writer.as_slice());
        assert_eq!(receiver.receive_bytes().await.unwrap().unwrap(), "part");
        assert_eq!(receiver.receive_bytes().await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    #[tokio::test]
    async fn the_reason_for_breaking_off_arrives_after_a_send_that_was_given_up() {
        let (near, far) = tokio::io::duplex(6);
        let (mut sender, mut receiver) = (Sender::new(near), Receiver::new(far));
        assert!(sender.send_bytes(b"part").now_or_never().is_none());
        tokio::spawn(async move { sender.break_off("why").await });
        assert_eq!(receiver.receive_bytes().await.unwrap().unwrap(), "part");
        assert_eq!(receiver.receive_bytes().await.unwrap_err().downcast::<BrokenOff>().unwrap().0, "why");
    }

    #[tokio::test]
    async fn an_oversized_frame_is_refused_from_its_length_alone() {
        let mut receiver = Receiver::new([0xff; 4].as_slice());
        assert_eq!(receiver.receive::<String>().await.unwrap_err().kind(), io::ErrorKind::InvalidData);
    }

    #[tokio::test]
    async fn a_read_that_is_given_up_loses_nothing() {
        let (mut near, far) = tokio::io::duplex(64);
        let mut receiver = Receiver::new(far);
        for byte in b"\0\0\0\x04\"hi" {
            near.write_u8(*byte).await.unwrap();
            assert!(receiver.receive::<String>().now_or_never().is_none());
        }
        near.write_u8(b'"').await.unwrap();
        assert_eq!(receiver.receive::<String>().await.unwrap(), "hi");
    }
}
