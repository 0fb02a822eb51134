//! The sandbox's only way out: connections are led here, and passed over the link with their host names.

mod dns;
mod lookup;
mod names;
mod netlink;
mod nftables;
pub mod proxy;
pub mod redirect;

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::RESOLVER;
use gangway_protocol::channel::BrokenOff;
use gangway_protocol::frames::{Destination, Verdict};
use gangway_protocol::link::{Link, OpenChannel};
use gangway_protocol::relay::Connection;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};

use self::names::Names;
use self::proxy::Wish;
use crate::serve::ACCEPT_RETRY;
use crate::system;

/// How long a new connection waits for a link, and for a free channel on it.
const LINK_PATIENCE: Duration = Duration::from_secs(30);

/// Connections that are open or waiting. More stay in the kernel's queue, which leaves descriptors for tools.
const MAX_CONNECTIONS: usize = 512;

const MAX_REMEMBERED_TROUBLE: usize = 64;

/// A page can fail on hundreds of hosts; the first few tell the story.
const MAX_REPORTED_TROUBLE: usize = 4;

/// An image sets this to `off` to have proxy variables even where the redirect would work.
const REDIRECT_VARIABLE: &str = "GANGWAY_REDIRECT";

/// How programs' connections leave the sandbox.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Redirect,
    Proxy,
    /// The sandbox has an ordinary network, and the runner takes no part.
    Direct,
}

#[derive(Default)]
pub struct Egress {
    pub mode: Mode,
    names: Mutex<Names>,
    link: watch::Sender<Option<Link>>,
    trouble: Mutex<VecDeque<(Instant, String)>>,
}

/// Sets up the redirect, or else the proxy's variables. Call it before any other thread exists.
pub fn capture_connections() -> Mode {
    if std::env::var_os(REDIRECT_VARIABLE).is_none_or(|value| value != "off") {
        match redirect::set_up(None) {
            Ok(()) => return Mode::Redirect,
            Err(error) => {
                tracing::warn!(%error, "cannot redirect connections, so programs get proxy variables")
            }
        }
    }
    system::set_variables(proxy::variables());
    Mode::Proxy
}

impl Egress {
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Starts answering the lookups and connections that [`capture_connections`] sends here.
    pub async fn listen(self: &Arc<Self>) -> io::Result<()> {
        let entry = match self.mode {
            Mode::Redirect => {
                tokio::spawn(self.clone().answer_lookups(UdpSocket::bind((RESOLVER, dns::PORT)).await?));
                redirect::ENTRY
            }
            Mode::Proxy => proxy::ADDRESS,
            Mode::Direct => return Ok(()),
        };
        tokio::spawn(self.clone().accept_connections(TcpListener::bind(entry).await?));
        Ok(())
    }

    pub fn use_link(&self, link: Link) {
        self.link.send_replace(Some(link));
    }

    /// The addresses at which the runner's own connections reach `name`.
    pub async fn addresses_of(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        match self.mode {
            Mode::Direct => lookup::addresses_of(name).await,
            Mode::Redirect | Mode::Proxy => Ok(vec![self.names.lock().address_of(name).into()]),
        }
    }

    /// What went wrong with connections since then, a sentence for each kind.
    pub fn trouble_since(&self, since: Instant) -> Vec<String> {
        let mut distinct: Vec<String> = Vec::new();
        for (at, trouble) in self.trouble.lock().iter() {
            if *at >= since && !distinct.contains(trouble) {
                distinct.push(trouble.clone());
            }
        }
        if distinct.len() > MAX_REPORTED_TROUBLE {
            let more = distinct.split_off(MAX_REPORTED_TROUBLE).len();
            distinct.push(format!("Connections to {more} more hosts did not succeed."));
        }
        distinct
    }

    async fn answer_lookups(self: Arc<Self>, socket: UdpSocket) {
        let mut query = [0; dns::MAX_PACKET_BYTES];
        loop {
            if let Ok((length, client)) = socket.recv_from(&mut query).await
                && let Some(answer) = dns::answer(&query[..length], |name| self.names.lock().address_of(name))
            {
                // A client that misses its answer asks again.
                let _ = socket.send_to(&answer, client).await;
            }
        }
    }

    async fn accept_connections(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let egress = self.clone();
            tokio::spawn(async move {
                egress.forward(Connection::new(socket)).await;
                drop(place);
            });
        }
    }

    /// Trouble is remembered before the connection is dropped, since the reset may end the call that reports it.
    async fn forward(&self, mut connection: Connection) {
        let wish = match self.mode {
            Mode::Proxy => proxy::read_wish(&mut connection.socket).await.ok(),
            Mode::Redirect | Mode::Direct => self.destination_of(&connection.socket).map(Wish::to_reach),
        };
        let Some(Wish { destination, reply, first_bytes }) = wish else { return };
        let (link, mut channel) = match self.connect(&destination).await {
            Ok(connected) => connected,
            Err(trouble) => return self.remember(trouble),
        };
        let carrying = async {
            connection.socket.write_all(reply).await?;
            channel.sender.send_bytes(&first_bytes).await?;
            connection.relay(&mut channel, |_| Ok(()), |_| {}).await
        };
        match carrying.await.map_err(io::Error::downcast) {
            Err(Ok(BrokenOff(why))) => self.remember(why),
            Err(Err(_)) if link.is_closed() && !connection.is_whole() => self.remember(format!(
                "The connection to {destination} was reset, because the link to the bridge dropped. \
                 Trying again should work."
            )),
            _ => {}
        }
    }

    fn destination_of(&self, socket: &TcpStream) -> Option<Destination> {
        let address =
            rustix::net::sockopt::ip_original_dst(socket).ok().filter(|to| *to != redirect::ENTRY)?;
        let name = self.names.lock().name_of(*address.ip());
        Some(Destination { host: name.unwrap_or_else(|| address.ip().to_string()), port: address.port() })
    }

    async fn connect(&self, destination: &Destination) -> Result<(Link, OpenChannel), String> {
        let failed = |reason: &str| format!("Could not connect to {destination}: {reason}.");
        let Ok(Some((link, mut channel))) = timeout(LINK_PATIENCE, self.open_channel()).await else {
            return Err(failed("the bridge is away, or too many connections are open"));
        };
        let asking = async {
            channel.sender.send(destination).await?;
            channel.receiver.receive().await
        };
        match asking.await {
            Ok(Verdict::Connected) => Ok((link, channel)),
            Ok(Verdict::Refused { reason }) => Err(destination.refused_because(&reason)),
            Ok(Verdict::Failed { reason }) => Err(failed(&reason)),
            Err(_) if link.is_closed() => {
                Err(failed("the link to the bridge dropped, so the connection was reset"))
            }
            Err(_) => Err(failed("too many connections are open")),
        }
    }

    async fn open_channel(&self) -> Option<(Link, OpenChannel)> {
        let mut links = self.link.subscribe();
        loop {
            let link = links
                .wait_for(|link| link.as_ref().is_some_and(|link| !link.is_closed()))
                .await
                .ok()?
                .clone()?;
            if let Ok(channel) = link.open().await {
                return Some((link, channel));
            }
        }
    }

    fn remember(&self, what: String) {
        let mut trouble = self.trouble.lock();
        if trouble.len() == MAX_REMEMBERED_TROUBLE {
            trouble.pop_front();
        }
        trouble.push_back((Instant::now(), what));
    }
}
