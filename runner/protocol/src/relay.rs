//! Carrying a TCP connection over a channel.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::channel::{CHUNK_BYTES, Channel};

/// Copies both ways until both have ended. A half-close is passed on as one. Any other end resets `socket`, so
/// that a download that was cut short does not pass for a whole one; `before_reset` is called first.
pub async fn relay(channel: &mut Channel, mut socket: TcpStream, before_reset: impl FnOnce()) {
    if copy_both_ways(channel, &mut socket).await.is_err() {
        before_reset();
        reset(socket);
    }
}

async fn copy_both_ways(channel: &mut Channel, socket: &mut TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reader, mut writer) = socket.split();
    let sent_all = Notify::new();
    let outward = async {
        let mut buffer = Vec::with_capacity(CHUNK_BYTES);
        while reader.read_buf(&mut buffer).await? > 0 {
            channel.sender.send_bytes(&buffer).await?;
            buffer.clear();
        }
        channel.sender.end_bytes().await?;
        sent_all.notify_one();
        Ok(())
    };
    let inward = async {
        while let Some(bytes) = channel.receiver.receive_bytes().await? {
            writer.write_all(&bytes).await?;
        }
        writer.shutdown().await?;
        // Nothing more is due, but reading on is the only way to notice that the peer is gone.
        tokio::select! {
            biased;
            () = sent_all.notified() => Ok(()),
            _ = channel.receiver.receive_bytes() => Err(io::ErrorKind::ConnectionReset.into()),
        }
    };
    tokio::try_join!(outward, inward).map(drop)
}

/// Closes a connection so that its other end gets an error rather than an end of file.
pub fn reset(socket: TcpStream) {
    // This only fails on a connection that is already dead.
    let _ = socket.set_zero_linger();
}
