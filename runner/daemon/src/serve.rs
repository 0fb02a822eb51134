//! The runner's end of the link.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gangway_protocol::channel::Channel;
use gangway_protocol::frames::{Epoch, Greeting, HEARTBEAT_PATIENCE, Hello, Request, VERSION};
use gangway_protocol::id::BootId;
use gangway_protocol::link::{self, Link, Side, Transport};
use gangway_protocol::secure::{Identity, PublicKey};
use parking_lot::Mutex;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::calls::Calls;
use crate::machine::Machine;
use crate::{connect, transfer, usage};

/// The largest request: a `file_write` of 50 MB, with room for JSON's escapes.
const MAX_REQUEST_BYTES: usize = 128_000_000;

/// How long to wait when descriptors or memory have run out.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Connections that have yet to prove whose they are. More stay in the kernel's queue.
const MAX_HANDSHAKES: usize = 64;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

struct Runner {
    boot: BootId,
    machine: Arc<Machine>,
    calls: Arc<Calls>,
    owner: Mutex<Owner>,
}

/// The newest bridge to have greeted this runner.
#[derive(Default)]
struct Owner {
    epoch: Epoch,
    link_closed: CancellationToken,
}

/// Where links come in.
pub enum Door {
    Socket(UnixListener),
    Port { listener: TcpListener, identity: Identity, bridge: PublicKey },
}

impl Door {
    /// Waits for a connection, and returns the handshake that makes it a transport.
    async fn accept(
        &self,
        closed: &CancellationToken,
    ) -> io::Result<BoxFuture<'static, io::Result<Box<dyn Transport>>>> {
        Ok(match self {
            Self::Socket(listener) => {
                connect::take_streams(listener.accept().await?.0, closed.clone()).boxed()
            }
            Self::Port { listener, identity, bridge } => {
                let (socket, identity, bridge) =
                    (listener.accept().await?.0, identity.clone(), bridge.clone());
                async move { identity.answer(socket, &bridge).await }.boxed()
            }
        })
    }
}

pub async fn accept_links(door: Door, machine: Arc<Machine>) {
    machine.shells.prepare_spare();
    let runner =
        Arc::new(Runner { boot: BootId::random(), machine, calls: Arc::default(), owner: Mutex::default() });
    let places = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Ok(place) = places.clone().acquire_owned().await {
        let closed = CancellationToken::new();
        let Ok(handshake) = door.accept(&closed).await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let runner = runner.clone();
        tokio::spawn(async move {
            let shaken = timeout(HANDSHAKE_PATIENCE, handshake).await;
            drop(place);
            if let Ok(Ok(transport)) = shaken {
                runner.start_link(transport, closed).await;
            }
        });
    }
}

impl Runner {
    async fn start_link(self: Arc<Self>, mut socket: impl Transport, closed: CancellationToken) {
        let greeting = link::answer_greeting(&mut socket, |hello| self.judge(&hello, &closed));
        if !matches!(timeout(HEARTBEAT_PATIENCE, greeting).await, Ok(Ok(true))) {
            return closed.cancel();
        }
        let runner = self.clone();
        let link = Link::start(socket, Side::Runner, closed.clone(), move |channel| {
            let (runner, closed) = (runner.clone(), closed.clone());
            async move {
                // An error here means that the link or the exchange is over, and the bridge knows that too.
                let _ = runner.serve(channel, &closed).await;
            }
        });
        self.machine.egress.use_link(link);
    }

    fn judge(&self, hello: &Hello, link_closed: &CancellationToken) -> Greeting {
        let mut owner = self.owner.lock();
        if hello.version != VERSION {
            return Greeting::OtherVersion { version: VERSION };
        }
        if hello.epoch < owner.epoch {
            return Greeting::NewerOwner { epoch: owner.epoch };
        }
        owner.link_closed.cancel();
        *owner = Owner { epoch: hello.epoch, link_closed: link_closed.clone() };
        Greeting::Welcome { boot: self.boot.clone() }
    }

    async fn serve(&self, mut channel: Channel, link_closed: &CancellationToken) -> io::Result<()> {
        match channel.receiver.receive_up_to(MAX_REQUEST_BYTES).await? {
            Request::Heartbeat => {
                let _close_on_silence = link_closed.clone().drop_guard();
                loop {
                    let beat: u64 = timeout(HEARTBEAT_PATIENCE, channel.receiver.receive()).await??;
                    channel.sender.send(&beat).await?;
                }
            }
            Request::Call(call) => {
                let kept = {
                    // Held so that a request that a former owner left in transit cannot start after a takeover.
                    let _owner = self.owner.lock();
                    if link_closed.is_cancelled() {
                        return Ok(());
                    }
                    self.calls.start_or_join(*call, &self.machine)
                };
                self.calls.follow(kept, &mut channel).await
            }
            Request::Download { path } => transfer::download(&path, &mut channel).await,
            Request::Upload { path } => transfer::upload(&path, &mut channel).await,
            Request::Shell(shell) => crate::shell::interactive::serve(shell, &mut channel).await,
            Request::Port { port } => crate::port::serve(port, channel, &self.machine).await,
            Request::Pipe(pipe) => crate::pipe::serve(pipe, &mut channel).await,
            Request::Inspect { path } => transfer::inspect(&path, &mut channel).await,
            Request::Usage => usage::report(&mut channel).await,
            Request::SizeOfHome => usage::report_home(&mut channel).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_owner_closes_the_older_link_and_shuts_its_owner_out() {
        let (machine, calls, owner) = Default::default();
        let runner = Runner { boot: BootId::random(), machine, calls, owner };
        let greet = |version, epoch| {
            let closed = CancellationToken::new();
            (runner.judge(&Hello { version, epoch: Epoch(epoch) }, &closed), closed)
        };
        let (_, first) = greet(VERSION, 1);
        let (greeting, second) = greet(VERSION, 2);
        assert!(matches!(greeting, Greeting::Welcome { .. }) && first.is_cancelled());
        assert!(matches!(greet(VERSION, 1).0, Greeting::NewerOwner { epoch: Epoch(2) }));
        assert!(matches!(greet(VERSION + 1, 3).0, Greeting::OtherVersion { version: VERSION }));
        assert!(!second.is_cancelled());
    }
}
