//! Sends the sandbox's DNS, and all its TCP that is not for itself, to the runner.
//!
//! That is a convenience, so that programs need no proxy settings. Under Docker the boundary is that no interface leads
//! out. A pod has one that does, and there the boundary is the rules here that drop all else.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use gangway_protocol::RESOLVER;

use super::dns;
use super::netlink::{Attributes, Batch};
use super::nftables::{
    Expressions, Ruleset, destination_port_is, device_is, icmp_type_is, is_reply, protocol_is, send_to,
    source_port_is, verdict,
};

/// Where redirected connections arrive: an address and a port that the agent's own servers are unlikely to want.
pub const ENTRY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 54), 61_999);

pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// Chosen rather than looked up, so that one batch can make the device and use it.
const DEVICE_INDEX: i32 = 1_000;

const LOOPBACK_INDEX: u32 = 1;

/// So far behind that a pod's own default route, which its link needs, comes first.
const ROUTE_METRIC: u32 = 1_000_000;

/// The ICMPv6 messages without which a neighbour cannot be found.
const NEIGHBOUR_DISCOVERY: [u8; 2] = [135, 136];

const CREATE: i32 = libc::NLM_F_CREATE;

/// With a port, connections to it from outside are let in, and answered.
pub fn set_up(link_port: Option<u16>) -> io::Result<()> {
    let during = |step| move |error: io::Error| io::Error::new(error.kind(), format!("{step}: {error}"));
    default_route().send(None).map_err(during("adding a route"))?;
    rules(link_port).send(Some(rustix::net::netlink::NETFILTER)).map_err(during("adding rules"))
}

/// Packets need a route before rules see them. It goes to a bridge device with no ports, since with `lo` alone
/// pages believe that they are offline.
fn default_route() -> Batch {
    let mut batch = Batch::default();
    let (index, up) = (DEVICE_INDEX.to_ne_bytes(), libc::IFF_UP.to_ne_bytes());
    let family = libc::AF_INET as u8;

    let kind = Attributes::default().text(libc::IFLA_INFO_KIND, "bridge");
    let device = Attributes::default().text(libc::IFLA_IFNAME, "egress").nested(libc::IFLA_LINKINFO, &kind);
    batch.request(libc::RTM_NEWLINK, CREATE, &[[0; 4], index, up, up].concat(), &device);

    let address = Attributes::default().bytes(libc::IFA_LOCAL, &OWN_ADDRESS.octets());
    batch.request(libc::RTM_NEWADDR, CREATE, &[[family, 32, 0, 0], index].concat(), &address);

    let table = [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_LINK, libc::RTN_UNICAST];
    let route = Attributes::default()
        .bytes(libc::RTA_OIF, &index)
        .bytes(libc::RTA_PRIORITY, &ROUTE_METRIC.to_ne_bytes());
    batch.request(libc::RTM_NEWROUTE, CREATE, &[[family, 0, 0, 0], table, [0; 4]].concat(), &route);
    batch
}

/// In the language of `nft`, with the rules for a link's port marked by a star:
///
/// ```text
/// table ip gangway { chain redirect { type nat hook output priority -100
///     oif lo accept
///     udp dport 53 dnat to RESOLVER:53
///     meta l4proto tcp dnat to ENTRY } }
/// table inet gangway {
///   chain leaving { type filter hook postrouting priority 0
///     oif lo accept
///   * tcp sport PORT ct direction reply accept
///   * icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
///     drop }
///   chain arriving { type filter hook input priority 0
///     iif lo accept
///   * tcp dport PORT accept
///   * meta l4proto { icmp, icmpv6 } accept
///     drop } }
/// ```
///
/// Packets are judged after routing and by their device, since a socket that is bound to one can send to any address
/// through it, a loopback address too. A drop there fails the send at once, so other UDP gets an error rather than
/// silence. ICMP may come in, for neighbours and for word of packets that are too large.
fn rules(link_port: Option<u16>) -> Batch {
    let accept = |conditions: &[Expressions]| [conditions.concat(), verdict(libc::NF_ACCEPT)].concat();
    let (tcp, icmp6) = (protocol_is(libc::IPPROTO_TCP), protocol_is(libc::IPPROTO_ICMPV6));
    let stays_inside = accept(&[device_is(libc::NFT_META_OIF, LOOPBACK_INDEX)]);

    let resolver = send_to(SocketAddrV4::new(RESOLVER, dns::PORT));
    let redirects = [
        stays_inside.clone(),
        [protocol_is(libc::IPPROTO_UDP), destination_port_is(dns::PORT), resolver].concat(),
        [tcp.clone(), send_to(ENTRY)].concat(),
    ];
    let mut leaving = vec![stays_inside];
    let mut arriving = vec![accept(&[device_is(libc::NFT_META_IIF, LOOPBACK_INDEX)])];
    if let Some(port) = link_port {
        leaving.push(accept(&[tcp.clone(), source_port_is(port), is_reply()]));
        leaving.extend(NEIGHBOUR_DISCOVERY.map(|kind| accept(&[icmp6.clone(), icmp_type_is(kind)])));
        arriving.push(accept(&[tcp, destination_port_is(port)]));
        arriving.extend([protocol_is(libc::IPPROTO_ICMP), icmp6].map(|protocol| accept(&[protocol])));
    }
    let then_drop = |rules: Vec<_>| [rules, vec![verdict(libc::NF_DROP)]].concat();

    let mut rules = Ruleset::begin();
    rules.add_table(libc::NFPROTO_IPV4);
    rules.add_chain("redirect", "nat", libc::NF_INET_LOCAL_OUT, libc::NF_IP_PRI_NAT_DST, &redirects);
    rules.add_table(libc::NFPROTO_INET);
    rules.add_chain(
        "leaving",
        "filter",
        libc::NF_INET_POST_ROUTING,
        libc::NF_IP_PRI_FILTER,
        &then_drop(leaving),
    );
    rules.add_chain(
        "arriving",
        "filter",
        libc::NF_INET_LOCAL_IN,
        libc::NF_IP_PRI_FILTER,
        &then_drop(arriving),
    );
    rules.end()
}
