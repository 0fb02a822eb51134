//! The verdicts on where a sandbox may connect. Nothing here touches the network.

use std::net::IpAddr;
use std::sync::Arc;

use gangway_core::agent::{Agent, AgentId};
use gangway_core::host_pattern::{Host, HostPattern};

use super::addresses::{is_public, unwrapped};
use super::config::{EgressConfig, Endpoint};

/// Names under these never lead to the internet.
const LOCAL_SUFFIXES: [&str; 6] = ["localhost", "localdomain", "local", "internal", "lan", "arpa"];

/// The operator's part of the policy.
pub struct Policy(EgressConfig);

/// An agent's part of the policy.
#[derive(Clone)]
pub struct Rules {
    pub agent: AgentId,
    allow: Arc<[HostPattern]>,
    deny: Arc<[HostPattern]>,
}

#[derive(Debug, PartialEq)]
pub enum Way {
    Route(Endpoint),
    /// To the internet, if its addresses pass too.
    Out,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it is not a host name or an address")]
    NotAHost,
    #[error("the `egress_deny` setting lists {0}")]
    Denied(HostPattern),
    #[error("the `egress_allow` setting does not list it")]
    NotAllowed,
    #[error("{0} is not a public address; the operator can open it with `[egress.routes]`")]
    NotPublic(IpAddr),
    #[error(
        "it resolves to {0}, which is not a public address; the operator can open it with `[egress.routes]` or \
         `[egress] allowed_ranges`"
    )]
    ResolvesInward(IpAddr),
    #[error("{0} is the bridge's own host; the operator can open it with `[egress.routes]`")]
    OwnHost(IpAddr),
    #[error("it is a local name; the operator can open it with `[egress.routes]`")]
    LocalName,
    #[error("the sandbox has no agent")]
    NoAgent,
    #[error("the rules changed while the connection was open, and now {0}")]
    NoLonger(Box<Self>),
    #[error("a connection to another host asked for it by TLS name or Host header, and {0}")]
    Fronted(Box<Self>),
    #[error("the connection began as TLS or HTTP, but the host that it asks for cannot be read")]
    UnreadableOpening,
}

impl Rules {
    pub fn of(agent: &Agent) -> Self {
        let (allow, deny) =
            (agent.settings.egress_allow.as_slice().into(), agent.settings.egress_deny.as_slice().into());
        Self { agent: agent.id.clone(), allow, deny }
    }

    fn check_not_denied(&self, host: &Host, port: u16) -> Result<(), Refusal> {
        self.deny
            .iter()
            .find(|pattern| pattern.matches(host, port))
            .cloned()
            .map(Refusal::Denied)
            .map_or(Ok(()), Err)
    }
}

impl Policy {
    pub fn new(config: EgressConfig) -> Self {
        Self(config)
    }

    /// Judges a destination by its name, before any lookup, since a lookup alone can carry data out.
    pub fn judge(&self, rules: &Rules, to: &Endpoint) -> Result<Way, Refusal> {
        rules.check_not_denied(&to.host, to.port)?;
        match self.0.routes.get(to) {
            Some(route) if route.agents.matches(rules.agent.as_str()) => Ok(Way::Route(route.to.clone())),
            _ if rules.allow.iter().any(|pattern| pattern.matches(&to.host, to.port)) => Ok(Way::Out),
            _ => Err(Refusal::NotAllowed),
        }
    }

    /// Whether a destination is allowed and, as far as its name tells, on the internet. No routed host is.
    pub fn is_outside(&self, rules: &Rules, to: &Endpoint, own: &[IpAddr]) -> bool {
        !self.0.routes.keys().any(|routed| routed.host == to.host)
            && self.judge(rules, to).is_ok()
            && self.judge_for_proxy(rules, to, own).is_ok()
    }

    /// Judges an open connection by new rules. `address` is where its name led.
    pub fn judge_again(&self, rules: &Rules, to: &Endpoint, address: Option<IpAddr>) -> Result<(), Refusal> {
        self.judge(rules, to)?;
        address.map_or(Ok(()), |address| rules.check_not_denied(&Host::Address(unwrapped(address)), to.port))
    }

    /// Those of a destination's addresses that may be connected to. `own` are this host's.
    pub fn judge_addresses(
        &self,
        rules: &Rules,
        to: &Endpoint,
        addresses: Vec<IpAddr>,
        own: &[IpAddr],
    ) -> Result<Vec<IpAddr>, Refusal> {
        let (mut allowed, mut first_refusal) = (Vec::new(), None);
        for address in addresses {
            rules.check_not_denied(&Host::Address(unwrapped(address)), to.port)?;
            match self.judge_address(&to.host, unwrapped(address), own) {
                Ok(()) => allowed.push(address),
                Err(refusal) => drop(first_refusal.get_or_insert(refusal)),
            }
        }
        first_refusal.filter(|_| allowed.is_empty()).map_or(Ok(allowed), Err)
    }

    /// A proxy resolves names itself, so only addresses and plainly local names can be judged.
    pub fn judge_for_proxy(&self, rules: &Rules, to: &Endpoint, own: &[IpAddr]) -> Result<(), Refusal> {
        match &to.host {
            Host::Address(address) => self.judge_addresses(rules, to, vec![*address], own).map(drop),
            Host::Name(name)
                if name.rsplit_once('.').is_some_and(|(_, last)| !LOCAL_SUFFIXES.contains(&last)) =>
            {
                Ok(())
            }
            Host::Name(_) => Err(Refusal::LocalName),
        }
    }

    fn judge_address(&self, asked_for: &Host, address: IpAddr, own: &[IpAddr]) -> Result<(), Refusal> {
        match asked_for {
            _ if own.contains(&address) => Err(Refusal::OwnHost(address)),
            _ if is_public(address) => Ok(()),
            Host::Name(_) if self.0.allowed_ranges.iter().any(|range| range.contains(&address)) => Ok(()),
            Host::Name(_) => Err(Refusal::ResolvesInward(address)),
            Host::Address(_) => Err(Refusal::NotPublic(address)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const PUBLIC: &str = "93.184.215.14";

    fn policy(config: Value) -> Policy {
        Policy(serde_json::from_value(config).unwrap())
    }

    fn rules(agent: &str, allow: &[&str], deny: &[&str]) -> Rules {
        let patterns =
            |texts: &[&str]| texts.iter().map(|text| (*text).to_owned().try_into().unwrap()).collect();
        Rules { agent: agent.parse().unwrap(), allow: patterns(allow), deny: patterns(deny) }
    }

    fn endpoint(text: &str) -> Endpoint {
        text.to_owned().try_into().unwrap()
    }

    fn addresses(texts: &[&str]) -> Vec<IpAddr> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    /// The verdict on `site.test` if a resolver gives these addresses.
    fn resolving_to(policy: &Policy, deny: &[&str], found: &[&str]) -> Result<Vec<IpAddr>, Refusal> {
        policy.judge_addresses(&rules("a", &["*"], deny), &endpoint("site.test:443"), addresses(found), &[])
    }

    #[test]
    fn only_public_addresses_pass_in_any_spelling() {
        let policy = policy(json!({}));
        let inward = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 168.63.129.16 169.254.169.254 172.31.0.1 192.0.0.192 \
            192.168.1.1 198.18.0.5 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 \
            ::10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1";
        for address in inward.split_whitespace() {
            assert!(
                matches!(resolving_to(&policy, &[], &[address]), Err(Refusal::ResolvesInward(_))),
                "{address}"
            );
        }
        for address in [PUBLIC, "172.32.0.1", "2606:2800:21f::1", "64:ff9b::5db8:d70e"] {
            assert_eq!(resolving_to(&policy, &[], &[address]), Ok(addresses(&[address])));
        }
        assert_eq!(resolving_to(&policy, &[], &["127.0.0.1", PUBLIC]), Ok(addresses(&[PUBLIC])));
    }

    #[test]
    fn the_hosts_own_public_address_is_refused() {
        let own = addresses(&[PUBLIC]);
        let verdict = policy(json!({})).judge_addresses(
            &rules("a", &["*"], &[]),
            &endpoint("a.test:80"),
            own.clone(),
            &own,
        );
        assert_eq!(verdict, Err(Refusal::OwnHost(own[0])));
    }

    #[test]
    fn a_route_passes_the_allow_list_for_its_agents_but_a_deny_always_wins() {
        let policy = policy(json!({"routes": {
            "wiki.test:80": "127.0.0.1:8080",
            "db.test:5432": {"to": "[::1]:5432", "agents": ["staff-*"]},
        }}));
        let judge = |agent, deny, to| policy.judge(&rules(agent, &[], deny), &endpoint(to));
        assert_eq!(judge("a", &[], "Wiki.Test.:80"), Ok(Way::Route(endpoint("127.0.0.1:8080"))));
        assert_eq!(judge("a", &[], "wiki.test:81"), Err(Refusal::NotAllowed));
        assert_eq!(judge("a", &[], "db.test:5432"), Err(Refusal::NotAllowed));
        assert_eq!(judge("staff-1", &[], "db.test:5432"), Ok(Way::Route(endpoint("[::1]:5432"))));
        assert!(matches!(judge("a", &["*.test"], "wiki.test:80"), Err(Refusal::Denied(_))));
        assert!(matches!(resolving_to(&policy, &["93.184.0.0/16"], &[PUBLIC]), Err(Refusal::Denied(_))));
    }

    #[test]
    fn a_resolvers_made_up_addresses_pass_only_in_an_allowed_range_and_by_name() {
        let refusal = resolving_to(&policy(json!({})), &[], &["198.18.0.5"]).unwrap_err().to_string();
        assert!(refusal.contains("198.18.0.5") && refusal.contains("allowed_ranges"), "{refusal}");

        let (policy, made_up) =
            (policy(json!({"allowed_ranges": ["198.18.0.0/15"]})), addresses(&["198.18.0.5"]));
        assert_eq!(resolving_to(&policy, &[], &["198.18.0.5"]), Ok(made_up.clone()));
        let direct = policy.judge_addresses(
            &rules("a", &["*"], &[]),
            &endpoint("198.18.0.5:80"),
            made_up.clone(),
            &[],
        );
        assert_eq!(direct, Err(Refusal::NotPublic(made_up[0])));
    }

    #[test]
    fn an_open_connection_is_refused_once_its_name_or_its_address_is() {
        let (policy, to) = (policy(json!({})), endpoint("site.test:443"));
        let judge = |allow, deny| policy.judge_again(&rules("a", allow, deny), &to, PUBLIC.parse().ok());
        assert_eq!(judge(&["*.test"], &["other.test"]), Ok(()));
        assert_eq!(judge(&["other.test"], &[]), Err(Refusal::NotAllowed));
        assert!(matches!(judge(&["*"], &["93.184.0.0/16"]), Err(Refusal::Denied(_))));
    }

    #[test]
    fn only_what_is_allowed_and_neither_routed_nor_local_is_outside() {
        let policy = policy(json!({"routes": {"wiki.test:80": "127.0.0.1:8080"}}));
        let is_outside = |to| policy.is_outside(&rules("a", &["*"], &["denied.test"]), &endpoint(to), &[]);
        assert!(is_outside("site.test:443"));
        for to in [
            "denied.test:443",
            "wiki.test:443",
            "localhost:80",
            "127.0.0.1:80",
            "198.18.0.1:80",
            "10.0.0.1:80",
        ] {
            assert!(!is_outside(to), "{to}");
        }
        assert!(!policy.is_outside(&rules("a", &[], &[]), &endpoint("site.test:443"), &[]));
    }

    #[test]
    fn a_proxy_is_not_asked_for_local_names_or_addresses() {
        let judge = |to| policy(json!({})).judge_for_proxy(&rules("a", &["*"], &[]), &endpoint(to), &[]);
        assert_eq!(judge("site.test:443"), Ok(()));
        for local in ["localhost:80", "intranet:80", "metadata.google.internal:80", "169.254.169.254:80"] {
            assert!(judge(local).is_err(), "{local}");
        }
    }
}
