//! `gangway-runner connect`: joins its standard streams to the runner, which makes an exec into a link.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use gangway_protocol::channel::CHUNK_BYTES;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use crate::{serve, system};

/// The exec can start before the runner listens.
const STARTUP_PATIENCE: Duration = Duration::from_secs(10);

const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// Uses one thread, since at the process limit an exec can start but cannot make another.
pub fn run() -> io::Result<()> {
    // An exec gets the container's capabilities afresh.
    system::drop_network_administration()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let input = pipe::Receiver::from_owned_fd_unchecked(nonblocking(io::stdin())?)?;
        let mut output = pipe::Sender::from_owned_fd_unchecked(nonblocking(io::stdout())?)?;
        let (from_runner, mut to_runner) =
            tokio::time::timeout(STARTUP_PATIENCE, reach_runner()).await?.into_split();
        let (mut input, mut from_runner) = (buffered(input), buffered(from_runner));
        tokio::select! {
            copied = tokio::io::copy_buf(&mut input, &mut to_runner) => copied.map(drop),
            copied = tokio::io::copy_buf(&mut from_runner, &mut output) => copied.map(drop),
        }
    })
}

async fn reach_runner() -> UnixStream {
    loop {
        match UnixStream::connect(serve::SOCKET).await {
            Ok(socket) => return socket,
            Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
        }
    }
}

fn nonblocking(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}

fn buffered<R: tokio::io::AsyncRead>(reader: R) -> BufReader<R> {
    BufReader::with_capacity(2 * CHUNK_BYTES, reader)
}
