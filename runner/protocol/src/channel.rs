//! One exchange on the link: frames that are each a length and that many bytes.
//!
//! A frame holds a JSON message or a piece of a byte stream. An empty frame ends a byte stream, so one that
//! merely stops is known to be incomplete.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The largest piece of a byte stream, and the limit for messages that carry no content.
pub const CHUNK_BYTES: usize = 64 * 1024;

const LENGTH_BYTES: usize = size_of::<u32>();

pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Channel {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { sender: Sender(Box::new(writer)), receiver: Receiver::new(Box::new(reader)) }
    }
}

pub struct Sender<W = Box<dyn AsyncWrite + Send + Unpin>>(pub(crate) W);

impl<W: AsyncWrite + Unpin> Sender<W> {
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

    async fn send_frame(&mut self, body: &[u8]) -> io::Result<()> {
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        self.0.write_all(&[&length.to_be_bytes(), body].concat()).await?;
        self.0.flush().await
    }
}

/// Reads no further than the frame in hand, and loses nothing when a read is given up halfway.
pub struct Receiver<R = Box<dyn AsyncRead + Send + Unpin>> {
    reader: R,
    frame: BytesMut,
}

impl<R: AsyncRead + Unpin> Receiver<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self { reader, frame: BytesMut::new() }
    }

    /// The next message, which carries no content.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.receive_up_to(CHUNK_BYTES).await
    }

    pub async fn receive_up_to<T: DeserializeOwned>(&mut self, max_bytes: usize) -> io::Result<T> {
        let frame = self.receive_frame(max_bytes).await?;
        serde_json::from_slice(&frame).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// The next piece of a byte stream, or `None` at its proper end.
    pub async fn receive_bytes(&mut self) -> io::Result<Option<Bytes>> {
        let frame = self.receive_frame(CHUNK_BYTES).await?;
        Ok(Some(frame).filter(|frame| !frame.is_empty()))
    }

    async fn receive_frame(&mut self, max_bytes: usize) -> io::Result<Bytes> {
        self.fill(LENGTH_BYTES).await?;
        let length = self.frame.first_chunk().map_or(0, |length| u32::from_be_bytes(*length) as usize);
        if length > max_bytes {
            let message = format!("a frame of {length} bytes is over the limit of {max_bytes}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        self.fill(LENGTH_BYTES + length).await?;
        Ok(std::mem::take(&mut self.frame).freeze().split_off(LENGTH_BYTES))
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

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_byte_stream_that_stops_short_is_an_error() {
        let mut sender = Sender(Vec::new());
        sender.send_bytes(b"part").await.unwrap();
        let mut receiver = Receiver::new(sender.0.as_slice());
        assert_eq!(receiver.receive_bytes().await.unwrap().unwrap(), "part");
        assert_eq!(receiver.receive_bytes().await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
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
