//! Carrying a TCP connection over a channel.

use std::io;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::channel::{CHUNK_BYTES, Channel};

/// How long a connection that one end has closed may stay silent. A close looks like a half-close from here, so
/// without this, servers that never close would use up a sandbox's connections.
const HALF_CLOSED_PATIENCE: Duration = Duration::from_secs(60);

/// When to start probing a silent peer, which may have vanished.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(120);

/// A connection that is reset when dropped, unless it was given all that was sent to it. So half a download does
/// not pass for a whole one.
pub struct Connection {
    pub socket: TcpStream,
    is_whole: bool,
}

impl Connection {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, is_whole: false }
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Copies both ways until both have ended. A half-close is passed on as one.
    ///
    /// `before_write` sees what is about to go to the socket and can forbid it. `after_read` sees what came from it.
    pub async fn relay(
        &mut self,
        channel: &mut Channel,
        mut before_write: impl FnMut(&[u8]) -> io::Result<()>,
        mut after_read: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        self.socket.set_nodelay(true)?;
        SockRef::from(&self.socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
        let (mut reader, mut writer) = self.socket.split();
        let sent_all = CancellationToken::new();
        let outward = async {
            let mut buffer = Vec::with_capacity(CHUNK_BYTES);
            while reader.read_buf(&mut buffer).await? > 0 {
                after_read(&buffer);
                channel.sender.send_bytes(&buffer).await?;
                buffer.clear();
            }
            channel.sender.end_bytes().await?;
            sent_all.cancel();
            io::Result::Ok(())
        };
        let inward = async {
            loop {
                let next = tokio::select! {
                    next = channel.receiver.receive_bytes() => next?,
                    () = async { sent_all.cancelled().await; tokio::time::sleep(HALF_CLOSED_PATIENCE).await } => {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                };
                let Some(bytes) = next else { break };
                before_write(&bytes)?;
                writer.write_all(&bytes).await?;
            }
            writer.shutdown().await?;
            self.is_whole = true;
            // Nothing more is due, but reading on is the only way to notice that the peer is gone.
            tokio::select! {
                biased;
                () = sent_all.cancelled() => Ok(()),
                more = channel.receiver.receive_bytes() => more.and(Err(io::ErrorKind::ConnectionReset.into())),
            }
        };
        tokio::try_join!(outward, inward).map(drop)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !self.is_whole {
            // This only fails on a connection that is already dead.
            let _ = self.socket.set_zero_linger();
        }
    }
}
