//! `gangway-runner connect`, which makes an exec into a link: it hands its standard streams to the runner, and lives for
//! as long as the runner uses them.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::time::{Duration, Instant};

use futures::FutureExt;
use gangway_protocol::link::Transport;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::unix::pipe;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

use crate::system;

/// In the abstract namespace, where no `rm` can reach it. Neither this nor the handover may change, since after an
/// upgrade a newer `connect` meets an older runner here.
const SOCKET: &str = "gangway-runner";

const ROOM_FOR_STREAMS: usize = rustix::cmsg_space!(ScmRights(2));

/// The exec can start before the runner listens.
const STARTUP_PATIENCE: Duration = Duration::from_secs(10);

const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// Uses one thread, since at the process limit an exec can start but cannot make another.
pub fn run() -> io::Result<()> {
    // An exec gets the container's capabilities afresh.
    system::drop_network_administration()?;
    let (address, start) = (SocketAddr::from_abstract_name(SOCKET)?, Instant::now());
    let mut runner = loop {
        match std::os::unix::net::UnixStream::connect_addr(&address) {
            Err(_) if start.elapsed() < STARTUP_PATIENCE => std::thread::sleep(RETRY_INTERVAL),
            reached => break reached?,
        }
    };
    let (input, output, mut room) = (io::stdin(), io::stdout(), [MaybeUninit::uninit(); ROOM_FOR_STREAMS]);
    let (streams, mut message) = ([input.as_fd(), output.as_fd()], SendAncillaryBuffer::new(&mut room));
    message.push(SendAncillaryMessage::ScmRights(&streams));
    rustix::net::sendmsg(&runner, &[IoSlice::new(&[0])], &mut message, SendFlags::empty())?;
    runner.read_to_end(&mut Vec::new()).map(drop)
}

pub fn listen() -> io::Result<UnixListener> {
    UnixListener::bind(format!("\0{SOCKET}"))
}

/// The streams of the `connect` that has called. Its end cancels `closed`, and `closed` ends it.
pub async fn take_streams(
    mut caller: UnixStream,
    closed: CancellationToken,
) -> io::Result<Box<dyn Transport>> {
    let streams = caller.async_io(Interest::READABLE, || receive_streams(&caller)).await?;
    let [input, output] = <[OwnedFd; 2]>::try_from(streams).map_err(|_| io::ErrorKind::InvalidData)?;
    for stream in [&input, &output] {
        rustix::io::ioctl_fionbio(stream, true)?;
    }
    let input = pipe::Receiver::from_owned_fd_unchecked(input)?;
    let output = pipe::Sender::from_owned_fd_unchecked(output)?;
    tokio::spawn(async move { closed.run_until_cancelled(caller.read_u8().map(|_| closed.cancel())).await });
    Ok(Box::new(tokio::io::join(input, output)))
}

fn receive_streams(caller: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut room = [MaybeUninit::uninit(); ROOM_FOR_STREAMS];
    let mut message = RecvAncillaryBuffer::new(&mut room);
    rustix::net::recvmsg(caller, &mut [IoSliceMut::new(&mut [0])], &mut message, RecvFlags::CMSG_CLOEXEC)?;
    let streams = match message.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(streams)) => streams.collect(),
        _ => Vec::new(),
    };
    Ok(streams)
}
