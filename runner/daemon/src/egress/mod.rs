//! The sandbox's only way out: connections are redirected here, and passed over the link with their host names.

mod dns;
mod names;
mod netlink;
pub mod redirect;

use std::collections::VecDeque;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gangway_protocol::frames::{Destination, Verdict};
use gangway_protocol::link::{Link, OpenChannel};
use gangway_protocol::{RESOLVER, relay};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};

use self::names::Names;
use crate::serve::ACCEPT_RETRY;

/// How long a new connection waits for a link, and for a free channel on it.
const LINK_PATIENCE: Duration = Duration::from_secs(30);

/// Connections that are open or waiting. More stay in the kernel's queue, which leaves descriptors for tools.
const MAX_CONNECTIONS: usize = 512;

const MAX_REMEMBERED_TROUBLE: usize = 64;

/// A page can fail on hundreds of hosts; the first few tell the story.
const MAX_REPORTED_TROUBLE: usize = 4;

#[derive(Default)]
pub struct Egress {
    names: Mutex<Names>,
    link: watch::Sender<Option<Link>>,
    trouble: Mutex<VecDeque<(Instant, String)>>,
    unavailable: OnceLock<String>,
}

impl Egress {
    /// Starts answering the lookups and connections that [`redirect::set_up`] sends here.
    pub async fn listen(self: &Arc<Self>) -> io::Result<()> {
        tokio::spawn(self.clone().answer_lookups(UdpSocket::bind((RESOLVER, dns::PORT)).await?));
        tokio::spawn(self.clone().accept_connections(TcpListener::bind(redirect::ENTRY).await?));
        Ok(())
    }

    /// Records that the sandbox has no way out, for results to say.
    pub fn give_up(&self, error: &io::Error) {
        tracing::error!(%error, "cannot redirect connections");
        self.unavailable.get_or_init(|| {
            format!("This sandbox has no network: the host's kernel must offer nftables with NAT ({error}).")
        });
    }

    pub fn use_link(&self, link: Link) {
        self.link.send_replace(Some(link));
    }

    /// The stand-in address at which connections reach `name`.
    pub fn address_of(&self, name: &str) -> Ipv4Addr {
        self.names.lock().address_of(name)
    }

    /// What went wrong with connections since then, a sentence for each kind.
    pub fn trouble_since(&self, since: Instant) -> Vec<String> {
        let mut distinct: Vec<String> = self.unavailable.get().cloned().into_iter().collect();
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
        let mut query = [0; dns::MAX_QUERY_BYTES];
        loop {
            if let Ok((length, client)) = socket.recv_from(&mut query).await
                && let Some(answer) = dns::answer(&query[..length], |name| self.address_of(name))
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
                egress.forward(socket).await;
                drop(place);
            });
        }
    }

    async fn forward(&self, socket: TcpStream) {
        let Some(destination) = self.destination_of(&socket) else {
            return relay::reset(socket);
        };
        match self.connect(&destination).await {
            Ok((link, mut channel)) => {
                let note_if_link_dropped = || {
                    if link.is_closed() {
                        self.remember(format!(
                            "The connection to {destination} was reset, because the link to the bridge dropped. \
                             Trying again should work."
                        ));
                    }
                };
                relay::relay(&mut channel, socket, note_if_link_dropped).await;
            }
            Err(trouble) => {
                // Remembered first, since the reset may end the call that should report it.
                self.remember(trouble);
                relay::reset(socket);
            }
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
            Ok(Verdict::Refused { reason }) => Err(format!("Egress to {destination} was refused: {reason}.")),
            Ok(Verdict::Failed { reason }) => Err(failed(&reason)),
            Err(_) => Err(failed("the link to the bridge dropped, so the connection was reset")),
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
