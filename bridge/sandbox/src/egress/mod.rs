//! Egress: the bridge makes each of a sandbox's connections for it, if the policy allows.

mod addresses;
mod config;
mod guard;
mod lookup;
mod opening;
mod policy;
mod request;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use gangway_core::agent::{Agent, AgentId};
use gangway_core::host_pattern::Host;
use gangway_core::records::Records;
use gangway_protocol::channel::Channel;
use gangway_protocol::frames::{Destination, Verdict};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tower_service::Service;

pub use self::config::{BadProxy, EgressConfig, Endpoint};
use self::guard::{Allowed, Cut};
use self::lookup::Lookups;
pub(crate) use self::policy::Rules;
use self::policy::{Policy, Refusal, Way};

/// How long a runner may take to say where it wants to go, or to hear why its connection was closed.
const REQUEST_PATIENCE: Duration = Duration::from_secs(30);

/// For the lookup and all attempts together.
const CONNECT_PATIENCE: Duration = Duration::from_secs(20);

/// For one address of several.
const ATTEMPT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Egress {
    policy: Policy,
    proxies: Matcher,
    lookups: Lookups,
}

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Failed(#[from] io::Error),
}

impl Egress {
    /// `variable` looks up the usual proxy variables, which apply unless the configuration names a proxy.
    pub fn new(config: EgressConfig, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, BadProxy> {
        Ok(Self { proxies: config.proxies(variable)?, policy: Policy::new(config), lookups: Lookups::new() })
    }

    /// Whether a service on the internet may be asked to go there for an agent. Nothing is looked up.
    pub fn is_outside(&self, agent: &Agent, to: &Endpoint) -> bool {
        addresses::of_this_host().is_ok_and(|own| self.policy.is_outside(&Rules::of(agent), to, &own))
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
        let Some(first_rules) = rules.borrow().clone() else { return };
        let record = |destination: &Destination, verdict: &Verdict| {
            record(records, &first_rules.agent, destination, verdict)
        };
        let (verdict, allowed) = self.verdict_on(&first_rules, &destination).await;
        record(&destination, &verdict);
        if channel.sender.send(&verdict).await.is_ok()
            && let Some(allowed) = allowed
            && let Some(Cut { destination, refusal }) = allowed.carry(&mut channel, &self.policy, rules).await
        {
            let reason = refusal.to_string();
            let why = destination.refused_because(&reason);
            record(&destination, &Verdict::Refused { reason });
            // The server's end is closed by now, whether or not the runner listens.
            let _ = timeout(REQUEST_PATIENCE, break_off(&mut channel, &why)).await;
        }
    }

    /// With the connection, if there is one.
    async fn verdict_on(&self, rules: &Rules, destination: &Destination) -> (Verdict, Option<Allowed>) {
        let connecting = timeout(CONNECT_PATIENCE, self.connect(rules, destination)).await;
        match connecting.unwrap_or_else(|late| Err(Trouble::Failed(late.into()))) {
            Ok(allowed) => (Verdict::Connected, Some(allowed)),
            Err(Trouble::Refused(refusal)) => (Verdict::Refused { reason: refusal.to_string() }, None),
            Err(Trouble::Failed(error)) => (Verdict::Failed { reason: error.to_string() }, None),
        }
    }

    async fn connect(&self, rules: &Rules, destination: &Destination) -> Result<Allowed, Trouble> {
        let to = Endpoint {
            host: Host::parse(&destination.host).ok_or(Refusal::NotAHost)?,
            port: destination.port,
        };
        if let Way::Route(target) = self.policy.judge(rules, &to)? {
            let addresses = self.lookups.resolve(&rules.agent, &target.host).await?;
            return Ok(Allowed { socket: connect_to_any(&addresses, target.port).await?, to, address: None });
        }
        let proxy =
            format!("https://{to}").parse().ok().and_then(|uri| Some((self.proxies.intercept(&uri)?, uri)));
        let own = addresses::of_this_host()?;
        if let Some((proxy, uri)) = proxy {
            self.policy.judge_for_proxy(rules, &to, &own)?;
            return Ok(Allowed { socket: tunnel(&proxy, uri).await?, to, address: None });
        }
        let found = self.lookups.resolve(&rules.agent, &to.host).await?;
        // These very addresses, so that a second lookup cannot give another.
        let socket = connect_to_any(&self.policy.judge_addresses(rules, &to, found, &own)?, to.port).await?;
        Ok(Allowed { address: Some(socket.peer_addr()?.ip()), socket, to })
    }
}

fn record(records: &Records, agent: &AgentId, destination: &Destination, verdict: &Verdict) {
    records.audit_verdict(agent, destination, verdict);
    let verdict = match verdict {
        Verdict::Connected => "allowed",
        Verdict::Refused { .. } => "refused",
        Verdict::Failed { .. } => "failed",
    };
    metrics::counter!("gangway_egress_verdicts_total", "verdict" => verdict).increment(1);
}

/// Reads on until the runner hangs up, since a send of its that failed would keep it from reading the reason.
async fn break_off(channel: &mut Channel, why: &str) -> io::Result<()> {
    channel.sender.break_off(why).await?;
    loop {
        channel.receiver.receive_bytes().await?;
    }
}

async fn connect_to_any(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let patience = if addresses.len() == 1 { CONNECT_PATIENCE } else { ATTEMPT_PATIENCE };
    let mut first_error = None;
    for address in addresses {
        match timeout(patience, TcpStream::connect(SocketAddr::new(*address, port))).await {
            Ok(Ok(socket)) => return Ok(socket),
            Ok(Err(error)) => first_error.get_or_insert(error),
            Err(late) => first_error.get_or_insert(late.into()),
        };
    }
    Err(first_error.unwrap_or_else(|| io::Error::other("the name has no address")))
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
