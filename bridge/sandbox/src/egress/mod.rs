//! Egress: the bridge makes each of a sandbox's connections for it, if the policy allows.

mod addresses;
mod config;
mod policy;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use gangway_core::host_pattern::Host;
use gangway_core::records::Records;
use gangway_protocol::channel::Channel;
use gangway_protocol::frames::{Destination, Verdict};
use gangway_protocol::relay::relay;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tower_service::Service;

pub use self::config::{BadProxy, EgressConfig, Endpoint};
pub(crate) use self::policy::Rules;
use self::policy::{Policy, Refusal, Way};

/// How long a runner may take to say where it wants to go.
const REQUEST_PATIENCE: Duration = Duration::from_secs(30);

/// For the lookup and all attempts together.
const CONNECT_PATIENCE: Duration = Duration::from_secs(20);

/// For one address of several.
const ATTEMPT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Egress {
    policy: Policy,
    proxies: Matcher,
}

enum Trouble {
    Refused(Refusal),
    Failed(io::Error),
}

impl Egress {
    /// `variable` looks up the usual proxy variables, which apply unless the configuration names a proxy.
    pub fn new(config: EgressConfig, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, BadProxy> {
        Ok(Self { proxies: config.proxies(variable)?, policy: Policy::new(config) })
    }

    /// Serves one channel that a runner opened. A sandbox that has no agent yet has no rules, and reaches nothing.
    pub(crate) async fn serve(
        &self,
        mut channel: Channel,
        rules: watch::Receiver<Option<Rules>>,
        records: &Records,
    ) {
        let Ok(Ok(destination)) = timeout(REQUEST_PATIENCE, channel.receiver.receive::<Destination>()).await
        else {
            return;
        };
        let Some(rules) = rules.borrow().clone() else { return };
        let connecting = timeout(CONNECT_PATIENCE, self.connect(&rules, &destination)).await;
        let (verdict, socket) =
            match connecting.unwrap_or_else(|_| Err(Trouble::Failed(io::ErrorKind::TimedOut.into()))) {
                Ok(socket) => (Verdict::Connected, Some(socket)),
                Err(Trouble::Refused(refusal)) => (Verdict::Refused { reason: refusal.to_string() }, None),
                Err(Trouble::Failed(error)) => (Verdict::Failed { reason: error.to_string() }, None),
            };
        records.audit_verdict(&rules.agent, &destination, &verdict);
        if channel.sender.send(&verdict).await.is_ok()
            && let Some(socket) = socket
        {
            relay(&mut channel, socket, || {}).await;
        }
    }

    async fn connect(&self, rules: &Rules, destination: &Destination) -> Result<TcpStream, Trouble> {
        let host = Host::parse(&destination.host).ok_or(Trouble::Refused(Refusal::NotAHost))?;
        let to = Endpoint { host, port: destination.port };
        if let Way::Route(target) = self.policy.judge(rules, &to).map_err(Trouble::Refused)? {
            return connect_to_any(&resolve(&target).await?, target.port).await;
        }
        let proxy =
            format!("https://{to}").parse().ok().and_then(|uri| Some((self.proxies.intercept(&uri)?, uri)));
        let own = addresses::of_this_host().map_err(Trouble::Failed)?;
        if let Some((proxy, uri)) = proxy {
            self.policy.judge_for_proxy(rules, &to, &own).map_err(Trouble::Refused)?;
            return tunnel(&proxy, uri).await.map_err(Trouble::Failed);
        }
        let allowed =
            self.policy.judge_addresses(rules, &to, resolve(&to).await?, &own).map_err(Trouble::Refused)?;
        // These very addresses, so that a second lookup cannot give another.
        connect_to_any(&allowed, to.port).await
    }
}

/// IPv4 first, since many hosts have an IPv6 address that leads nowhere.
async fn resolve(endpoint: &Endpoint) -> Result<Vec<IpAddr>, Trouble> {
    let mut addresses: Vec<_> = match &endpoint.host {
        Host::Address(address) => vec![*address],
        Host::Name(name) => {
            let unknown = |_| Trouble::Failed(io::Error::other("the name does not resolve"));
            let found = tokio::net::lookup_host((name.as_str(), endpoint.port)).await.map_err(unknown)?;
            found.map(|address| address.ip().to_canonical()).collect()
        }
    };
    addresses.sort_by_key(IpAddr::is_ipv6);
    Ok(addresses)
}

async fn connect_to_any(addresses: &[IpAddr], port: u16) -> Result<TcpStream, Trouble> {
    let patience = if addresses.len() == 1 { CONNECT_PATIENCE } else { ATTEMPT_PATIENCE };
    let mut first_error = None;
    for address in addresses {
        match timeout(patience, TcpStream::connect(SocketAddr::new(*address, port))).await {
            Ok(Ok(socket)) => return Ok(socket),
            Ok(Err(error)) => first_error.get_or_insert(error),
            Err(_) => first_error.get_or_insert(io::ErrorKind::TimedOut.into()),
        };
    }
    Err(Trouble::Failed(first_error.unwrap_or_else(|| io::Error::other("the name has no address"))))
}

async fn tunnel(proxy: &Intercept, to: http::Uri) -> io::Result<TcpStream> {
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let connected = tunnel
        .call(to)
        .await
        .map_err(|error| io::Error::other(format!("the operator's proxy failed ({error})")));
    Ok(connected?.into_inner())
}
