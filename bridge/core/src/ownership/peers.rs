//! Connections between bridges, on which one passes work to its owner.
//!
//! Each is new, so its handshake shows that the owner is awake before anything is entrusted to it. The keys of both
//! ends come from the install's secret key, and that of the one who answers is for one run of one bridge.

use std::io;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gangway_protocol::frames::Epoch;
use gangway_protocol::link::Transport;
use gangway_protocol::secure::Identity;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::{Duty, Hold, Owner};
use crate::{Bridge, Error};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(3);

/// How long work waits for its owner to answer, or else to be replaced, which takes half of this.
const OWNER_PATIENCE: Duration = Duration::from_secs(25);

const REDIAL_PAUSE: Duration = Duration::from_millis(250);

/// Another bridge.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub epoch: Epoch,
    /// A host and a port.
    pub address: String,
}

/// What a connection is for, which its first byte says.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// One HTTP request.
    Request = 1,
    /// One errand of a chat bot.
    Bot = 2,
}

/// A connection to an owner.
pub struct Line {
    pub stream: Box<dyn Transport>,
    /// Resolves if the owner loses its lease. One that hangs keeps its connections open.
    pub lost: BoxFuture<'static, ()>,
}

impl Bridge {
    /// Takes the duty if nobody has it. An owner that has just died is waited out.
    pub async fn reach_owner(&self, duty: &Duty, purpose: Purpose) -> Result<Owner<Hold, Line>, Error> {
        let deadline = Instant::now() + OWNER_PATIENCE;
        loop {
            let peer = match duty {
                Duty::Agent(agent) => match self.hold(agent).await? {
                    Owner::Here(hold) => return Ok(Owner::Here(hold)),
                    Owner::Elsewhere(peer) => peer,
                },
                _ => match self.records.ownership.claim(duty).await? {
                    Owner::Here(_) => return Ok(Owner::Here(Hold::default())),
                    Owner::Elsewhere(peer) => peer,
                },
            };
            match timeout(HANDSHAKE_PATIENCE, self.dial(&peer, purpose))
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(stream) => {
                    return Ok(Owner::Elsewhere(Line { stream, lost: self.clone().outlast(peer).boxed() }));
                }
                Err(error) if Instant::now() >= deadline => {
                    tracing::error!(peer.address, %error, "a bridge that keeps its lease cannot be reached");
                    return Err(Error::OwnerUnreachable);
                }
                Err(_) => sleep(REDIAL_PAUSE).await,
            }
        }
    }

    /// Fails unless it is a bridge of this install that has dialled.
    pub async fn answer_peer(&self, socket: TcpStream) -> io::Result<(Purpose, Box<dyn Transport>)> {
        let answering = async {
            let identity = self.identity_of(self.records.ownership.epoch)?;
            let mut stream = identity.answer(socket, &self.callers_identity()?.public).await?;
            let byte = stream.read_u8().await?;
            let purpose = [Purpose::Request, Purpose::Bot].into_iter().find(|purpose| *purpose as u8 == byte);
            Ok((purpose.ok_or(io::ErrorKind::InvalidData)?, stream))
        };
        timeout(OWNER_PATIENCE, answering).await?
    }

    async fn dial(&self, peer: &Peer, purpose: Purpose) -> io::Result<Box<dyn Transport>> {
        let mut stream =
            self.callers_identity()?.dial(&peer.address, &self.identity_of(peer.epoch)?.public).await?;
        stream.write_u8(purpose as u8).await?;
        metrics::counter!("gangway_forwarded_total").increment(1);
        Ok(stream)
    }

    async fn outlast(self, peer: Peer) {
        if let Some(shared) = &self.records.ownership.shared {
            shared.leases.outlast(&peer).await;
        }
    }

    fn identity_of(&self, bridge: Epoch) -> io::Result<Identity> {
        Identity::new(&self.records.vault.derive("a bridge that answers", &bridge.0.to_be_bytes()))
    }

    fn callers_identity(&self) -> io::Result<Identity> {
        Identity::new(&self.records.vault.derive("a bridge that dials", &[]))
    }
}
