//! The link: one byte stream between bridge and runner, on which either side can open channels.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_util::compat::{FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::sync::CancellationToken;

use crate::channel::{CHUNK_BYTES, Channel, Receiver, Sender};
use crate::frames::{Greeting, Hello};
use crate::gather::Gathering;
use crate::pace::Pace;

/// Connections to the sandbox's own servers at once. More wait their turn.
pub const MAX_PORT_CHANNELS: usize = 64;

/// Calls and file transfers at once, beside those. More wait their turn.
const MAX_BRIDGE_CHANNELS: usize = 96 + MAX_PORT_CHANNELS;

/// Outbound connections at once. More wait their turn.
const MAX_RUNNER_CHANNELS: usize = 256;

/// Beyond this many, a channel that the peer opens is reset, so that a runner which ignores its own limit cannot
/// take the room of calls. The slack covers channels that only the peer has closed so far.
pub const MAX_PEER_CHANNELS: usize = MAX_RUNNER_CHANNELS + 64;

/// How long a channel beyond that waits for a place. A peer may close all of its channels and open as many at once,
/// before the tasks of the old ones have had their turn.
const PLACE_PATIENCE: Duration = Duration::from_secs(2);

/// Passing this ends the link. The slack covers channels whose end is still on its way.
const MAX_STREAMS: usize = MAX_BRIDGE_CHANNELS + MAX_PEER_CHANNELS + 32;

/// Bounds what a peer can make this side hold: each stream's fixed window, and a little for fast ones to grow.
const MAX_WINDOW_BYTES: usize = MAX_STREAMS * yamux::DEFAULT_CREDIT as usize + 8 * 1024 * 1024;

pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Transport for T {}

/// The bridge's half of the greeting.
pub async fn greet(transport: &mut impl Transport, hello: &Hello) -> io::Result<Greeting> {
    Sender::new(&mut *transport).send(hello).await?;
    Receiver::new(transport).receive().await
}

/// The runner's half of the greeting. Returns whether the bridge was welcome.
pub async fn answer_greeting(
    transport: &mut impl Transport,
    judge: impl FnOnce(Hello) -> Greeting,
) -> io::Result<bool> {
    let greeting = judge(Receiver::new(&mut *transport).receive().await?);
    Sender::new(transport).send(&greeting).await?;
    Ok(matches!(greeting, Greeting::Welcome { .. }))
}

#[derive(Clone, Copy)]
pub enum Side {
    Bridge,
    Runner,
}

/// A handle on a running link.
#[derive(Clone)]
pub struct Link {
    requests: mpsc::Sender<oneshot::Sender<yamux::Stream>>,
    free_channels: Arc<Semaphore>,
    pace: Pace,
    closed: CancellationToken,
}

impl Link {
    /// Multiplexes a transport that has been greeted, until it ends or `closed` is cancelled. Each channel that
    /// the peer opens is passed to `serve`, in a task of its own.
    pub fn start<F>(
        transport: impl Transport,
        side: Side,
        closed: CancellationToken,
        serve: impl Fn(Channel) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mode, max_channels) = match side {
            Side::Bridge => (yamux::Mode::Client, MAX_BRIDGE_CHANNELS),
            Side::Runner => (yamux::Mode::Server, MAX_RUNNER_CHANNELS),
        };
        let mut config = yamux::Config::default();
        config
            .set_max_num_streams(MAX_STREAMS)
            .set_max_connection_receive_window(Some(MAX_WINDOW_BYTES))
            .set_split_send_size(2 * CHUNK_BYTES);
        let (reader, writer) = tokio::io::split(transport);
        let transport = Gathering::new(Pace::new().limit(BufReader::new(reader)), writer).compat();
        let (requests, queue) = mpsc::channel(max_channels);
        let mut driver = Driver {
            connection: yamux::Connection::new(transport, config, mode),
            queue,
            waiting: VecDeque::new(),
        };
        let free_channels = Arc::new(Semaphore::new(max_channels));
        let link = Self { requests, free_channels, pace: Pace::new(), closed: closed.clone() };
        tokio::spawn(async move {
            // The peer's channels have a pace of their own, so that they cannot slow this side's.
            let (mut places, pace) = (Places::new(), Pace::new());
            while let Some(Some(stream)) = closed.run_until_cancelled(poll_fn(|task| driver.poll(task))).await
            {
                if let Some(place) = places.take().await {
                    tokio::spawn(serve(Channel::paced(stream.compat(), &pace)).map(|()| drop(place)));
                }
            }
            // This comes before the channels end, so that their users can tell why they did.
            closed.cancel();
        });
        link
    }

    pub async fn open(&self) -> io::Result<OpenChannel> {
        let opening = async {
            let place = self.free_channels.clone().acquire_owned().await.ok()?;
            let (reply, stream) = oneshot::channel();
            self.requests.send(reply).await.ok()?;
            Some(OpenChannel { channel: Channel::paced(stream.await.ok()?.compat(), &self.pace), place })
        };
        let opened = self.closed.run_until_cancelled(opening).await.flatten();
        opened.ok_or_else(|| io::Error::new(io::ErrorKind::NotConnected, "the link closed"))
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

/// A channel that this side opened, and that counts against its limit until dropped.
pub struct OpenChannel {
    channel: Channel,
    place: OwnedSemaphorePermit,
}

impl OpenChannel {
    /// The rest of the channel as plain bytes, and the place to hold for as long as they are used.
    pub fn into_stream(self) -> (impl Transport, OwnedSemaphorePermit) {
        (self.channel.into_stream(), self.place)
    }
}

impl std::ops::Deref for OpenChannel {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        &self.channel
    }
}

impl std::ops::DerefMut for OpenChannel {
    fn deref_mut(&mut self) -> &mut Channel {
        &mut self.channel
    }
}

/// For the channels that the peer opens.
struct Places {
    free: Arc<Semaphore>,
    /// Since when none has been free at once.
    full_since: Option<Instant>,
}

impl Places {
    fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(MAX_PEER_CHANNELS)), full_since: None }
    }

    /// All traffic stands while this waits, so the channels of a flood share one wait.
    async fn take(&mut self) -> Option<OwnedSemaphorePermit> {
        if let Ok(place) = self.free.clone().try_acquire_owned() {
            self.full_since = None;
            return Some(place);
        }
        let end = *self.full_since.get_or_insert_with(Instant::now) + PLACE_PATIENCE;
        if end <= Instant::now() {
            return None;
        }
        timeout_at(end, self.free.clone().acquire_owned()).await.ok()?.ok()
    }
}

struct Driver<T> {
    connection: yamux::Connection<T>,
    queue: mpsc::Receiver<oneshot::Sender<yamux::Stream>>,
    waiting: VecDeque<oneshot::Sender<yamux::Stream>>,
}

impl<T: futures::AsyncRead + futures::AsyncWrite + Unpin> Driver<T> {
    /// Moves all traffic along, and yields each stream that the peer opens until the connection ends.
    fn poll(&mut self, task: &mut Context<'_>) -> Poll<Option<yamux::Stream>> {
        while let Poll::Ready(Some(reply)) = self.queue.poll_recv(task) {
            self.waiting.push_back(reply);
        }
        while !self.waiting.is_empty() {
            match self.connection.poll_new_outbound(task) {
                Poll::Ready(Ok(stream)) => drop(self.waiting.pop_front().map(|reply| reply.send(stream))),
                Poll::Ready(Err(_)) => return Poll::Ready(None),
                Poll::Pending => break,
            }
        }
        self.connection
            .poll_next_inbound(task)
            .map(|next| next?.inspect_err(|error| tracing::debug!(%error, "the link broke")).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A bridge's link to a runner that echoes one message on each channel and then reads no more.
    fn echoing_link() -> Link {
        let (near, far) = tokio::io::duplex(4096);
        Link::start(far, Side::Runner, CancellationToken::new(), |mut channel| async move {
            let number: usize = channel.receiver.receive().await.unwrap();
            channel.sender.send(&number).await.unwrap();
            if number == usize::MAX {
                std::future::pending::<()>().await;
            }
        });
        Link::start(near, Side::Bridge, CancellationToken::new(), |_| async {})
    }

    async fn echo(link: &Link, number: usize) -> OpenChannel {
        let mut channel = link.open().await.unwrap();
        channel.sender.send(&number).await.unwrap();
        assert_eq!(channel.receiver.receive::<usize>().await.unwrap(), number);
        channel
    }

    #[tokio::test]
    async fn channels_past_the_limit_wait_their_turn() {
        let link = echoing_link();
        futures::future::join_all((0..3 * MAX_STREAMS).map(async |number| drop(echo(&link, number).await)))
            .await;
        assert!(!link.is_closed());
    }

    #[tokio::test]
    async fn a_runner_may_replace_all_of_its_channels_before_the_bridge_is_done_with_them() {
        let (near, far) = tokio::io::duplex(4096);
        let _bridge = Link::start(far, Side::Bridge, CancellationToken::new(), |mut channel| async move {
            let number: usize = channel.receiver.receive().await.unwrap();
            channel.sender.send(&number).await.unwrap();
            channel.receiver.receive::<usize>().await.unwrap_err();
            tokio::time::sleep(PLACE_PATIENCE / 10).await;
        });
        let runner = Link::start(near, Side::Runner, CancellationToken::new(), |_| async {});
        for _ in 0..3 {
            futures::future::join_all((0..MAX_RUNNER_CHANNELS).map(|number| echo(&runner, number))).await;
        }
    }

    #[tokio::test]
    async fn a_stalled_channel_does_not_hold_up_another() {
        let link = echoing_link();
        let mut stalled = echo(&link, usize::MAX).await;
        let flood = vec![0; 4 * yamux::DEFAULT_CREDIT as usize];
        tokio::select! {
            _ = stalled.sender.send_bytes(&flood) => panic!("nobody reads this channel"),
            () = async { for number in 0..100 { echo(&link, number).await; } } => {}
        }
    }
}
