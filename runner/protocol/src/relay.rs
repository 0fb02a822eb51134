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

/// Copies both ways until both have ended. A half-close is passed on as one. If what `socket` receives is cut short
/// it is reset, so that half a download does not pass for a whole one; `on_break` is called first.
pub async fn relay(channel: &mut Channel, mut socket: TcpStream, on_break: impl FnOnce()) {
    let mut is_whole = false;
    if copy_both_ways(channel, &mut socket, &mut is_whole).await.is_err() && !is_whole {
        on_break();
        reset(socket);
    }
}

async fn copy_both_ways(
    channel: &mut Channel,
    socket: &mut TcpStream,
    is_whole: &mut bool,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(&*socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    let (mut reader, mut writer) = socket.split();
    let sent_all = CancellationToken::new();
    let outward = async {
        let mut buffer = Vec::with_capacity(CHUNK_BYTES);
        while reader.read_buf(&mut buffer).await? > 0 {
            channel.sender.send_bytes(&buffer).await?;
            buffer.clear();
        }
        channel.sender.end_bytes().await?;
        sent_all.cancel();
        Ok(())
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
            writer.write_all(&bytes).await?;
        }
        writer.shutdown().await?;
        *is_whole = true;
        // Nothing more is due, but reading on is the only way to notice that the peer is gone.
        tokio::select! {
            biased;
            () = sent_all.cancelled() => Ok(()),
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
