//! Holding an open connection to the policy, as the rules change and as its first bytes name hosts.

use std::io;
use std::net::IpAddr;

use gangway_core::host_pattern::Host;
use gangway_protocol::channel::Channel;
use gangway_protocol::frames::Destination;
use gangway_protocol::relay::Connection;
use metrics::counter;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::config::Endpoint;
use super::opening::{Opening, Unreadable};
use super::policy::{Policy, Refusal, Rules};

/// Lawful openings have one, or two that agree.
const MAX_NAMES: usize = 4;

/// A connection that the policy has allowed.
pub struct Allowed {
    pub socket: TcpStream,
    pub to: Endpoint,
    /// Where its name led, unless a route or a proxy decided that.
    pub address: Option<IpAddr>,
}

/// Why a connection was closed, and which host that is about.
pub struct Cut {
    pub destination: Destination,
    pub refusal: Refusal,
}

struct Guard<'a> {
    policy: &'a Policy,
    to: Endpoint,
    address: Option<IpAddr>,
    rules: watch::Receiver<Option<Rules>>,
    /// The other hosts that its first bytes have asked for.
    names: Mutex<Vec<Host>>,
}

impl Allowed {
    /// Relays the connection until it ends, or until the policy refuses it.
    pub async fn carry(
        self,
        channel: &mut Channel,
        policy: &Policy,
        rules: watch::Receiver<Option<Rules>>,
    ) -> Option<Cut> {
        let Self { socket, to, address } = self;
        let guard = Guard { policy, to, address, rules, names: Mutex::default() };
        let (mut connection, mut opening, mut cut) = (Connection::new(socket), Opening::default(), None);
        let [sent, received] = ["sent", "received"]
            .map(|direction| counter!("gangway_egress_bytes_total", "direction" => direction));
        let before_write = |bytes: &[u8]| {
            if let Err(refused) = guard.admit(opening.read(bytes)) {
                cut = Some(refused);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            sent.increment(bytes.len() as u64);
            Ok(())
        };
        let after_read = |bytes: &[u8]| received.increment(bytes.len() as u64);
        tokio::select! {
            // The rules may have changed while it connected.
            biased;
            refused = guard.until_refused() => return Some(refused),
            // Any other failure resets both ends, which is all that there is to say.
            _ = connection.relay(channel, before_write, after_read) => {}
        }
        cut
    }
}

impl Guard<'_> {
    fn admit(&self, names: Result<Vec<String>, Unreadable>) -> Result<(), Cut> {
        let unreadable = || self.cut(&self.to.host, Refusal::UnreadableOpening);
        for name in names.map_err(|Unreadable| unreadable())? {
            let host = Host::parse(&name).ok_or_else(unreadable)?;
            if host != self.to.host {
                if self.names.lock().len() == MAX_NAMES {
                    return Err(unreadable());
                }
                self.names.lock().push(host);
                self.check()?;
            }
        }
        Ok(())
    }

    async fn until_refused(&self) -> Cut {
        let mut changes = self.rules.clone();
        loop {
            if let Err(cut) = self.check() {
                return cut;
            }
            if changes.changed().await.is_err() {
                return self.cut(&self.to.host, Refusal::NoAgent);
            }
        }
    }

    fn check(&self) -> Result<(), Cut> {
        let rules = self.rules.borrow().clone().ok_or_else(|| self.cut(&self.to.host, Refusal::NoAgent))?;
        let still_allowed = self.policy.judge_again(&rules, &self.to, self.address);
        still_allowed.map_err(|refusal| self.cut(&self.to.host, Refusal::NoLonger(refusal.into())))?;
        for host in self.names.lock().iter() {
            let named = self.policy.judge(&rules, &Endpoint { host: host.clone(), port: self.to.port });
            named.map_err(|refusal| self.cut(host, Refusal::Fronted(refusal.into())))?;
        }
        Ok(())
    }

    fn cut(&self, host: &Host, refusal: Refusal) -> Cut {
        let host = match host {
            Host::Name(name) => name.clone(),
            Host::Address(address) => address.to_string(),
        };
        Cut { destination: Destination { host, port: self.to.port }, refusal }
    }
}
