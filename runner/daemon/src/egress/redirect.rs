//! Sends the sandbox's DNS, and all its TCP that is not for itself, to the runner.
//!
//! This is a convenience, so that programs need no proxy settings. The boundary is that no interface leads out.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use gangway_protocol::RESOLVER;

use super::dns;
use super::netlink::{Attributes, Batch};

/// Where redirected connections arrive: an address and a port that the agent's own servers are unlikely to want.
pub const ENTRY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 54), 61_999);

pub const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// Chosen rather than looked up, so that one batch can make the device and use it.
const DEVICE_INDEX: i32 = 1_000;

const TABLE: &str = "gangway";

const CREATE: i32 = libc::NLM_F_CREATE;

pub fn set_up() -> io::Result<()> {
    let during = |step| move |error: io::Error| io::Error::new(error.kind(), format!("{step}: {error}"));
    default_route().send(None).map_err(during("adding a route"))?;
    rules().send(Some(rustix::net::netlink::NETFILTER)).map_err(during("adding rules"))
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
    let route = Attributes::default().bytes(libc::RTA_OIF, &index);
    batch.request(libc::RTM_NEWROUTE, CREATE, &[[family, 0, 0, 0], table, [0; 4]].concat(), &route);
    batch
}

/// In the language of `nft`:
///
/// ```text
/// chain redirect { type nat hook output priority -100
///     ip daddr { 127.0.0.0/8, OWN_ADDRESS } accept
///     udp dport 53 dnat to RESOLVER:53
///     meta l4proto tcp dnat to ENTRY }
/// chain refuse { type filter hook output priority 0
///     ip daddr { 127.0.0.0/8, OWN_ADDRESS } accept
///     drop }
/// ```
///
/// A drop on output fails the send at once, so other UDP gets an error rather than silence.
fn rules() -> Batch {
    let local = [
        [destination_starts_with(&[127]), verdict(libc::NF_ACCEPT)].concat(),
        [destination_starts_with(&OWN_ADDRESS.octets()), verdict(libc::NF_ACCEPT)].concat(),
    ];
    let redirects = [
        [protocol_is(libc::IPPROTO_UDP), port_is(dns::PORT), send_to(SocketAddrV4::new(RESOLVER, dns::PORT))]
            .concat(),
        [protocol_is(libc::IPPROTO_TCP), send_to(ENTRY)].concat(),
    ];
    let [high, low] = (libc::NFNL_SUBSYS_NFTABLES as u16).to_be_bytes();
    let mut batch = Batch::default();
    batch.push(libc::NFNL_MSG_BATCH_BEGIN as u16, 0, &[0, 0, high, low]);
    add(&mut batch, libc::NFT_MSG_NEWTABLE, &in_table());
    add_chain(&mut batch, "redirect", "nat", libc::NF_IP_PRI_NAT_DST, local.iter().chain(&redirects));
    add_chain(
        &mut batch,
        "refuse",
        "filter",
        libc::NF_IP_PRI_FILTER,
        local.iter().chain([&verdict(libc::NF_DROP)]),
    );
    batch.push(libc::NFNL_MSG_BATCH_END as u16, 0, &[0, 0, high, low]);
    batch
}

/// Attribute numbers from the kernel's `nf_tables.h`, without their `NFTA_` prefix.
mod attribute {
    /// The first attribute of a table, a chain and a rule alike.
    pub const TABLE: u16 = 1;
    pub const CHAIN_NAME: u16 = 3;
    pub const CHAIN_HOOK: u16 = 4;
    pub const CHAIN_TYPE: u16 = 7;
    pub const HOOK_HOOKNUM: u16 = 1;
    pub const HOOK_PRIORITY: u16 = 2;
    pub const RULE_CHAIN: u16 = 2;
    pub const RULE_EXPRESSIONS: u16 = 4;
    pub const LIST_ELEM: u16 = 1;
    pub const EXPR_NAME: u16 = 1;
    pub const EXPR_DATA: u16 = 2;
    /// The first attribute of `payload`, `meta`, `cmp` and `immediate` alike.
    pub const REGISTER: u16 = 1;
    pub const PAYLOAD_BASE: u16 = 2;
    pub const PAYLOAD_OFFSET: u16 = 3;
    pub const PAYLOAD_LEN: u16 = 4;
    pub const META_KEY: u16 = 2;
    pub const CMP_OP: u16 = 2;
    pub const CMP_DATA: u16 = 3;
    pub const IMMEDIATE_DATA: u16 = 2;
    pub const DATA_VALUE: u16 = 1;
    pub const DATA_VERDICT: u16 = 2;
    pub const VERDICT_CODE: u16 = 1;
    pub const NAT_TYPE: u16 = 1;
    pub const NAT_FAMILY: u16 = 2;
    pub const NAT_REG_ADDR_MIN: u16 = 3;
    pub const NAT_REG_PROTO_MIN: u16 = 5;
}

type Expressions = Vec<Attributes>;

fn add(batch: &mut Batch, message: i32, attributes: &Attributes) {
    let kind = (libc::NFNL_SUBSYS_NFTABLES << 8 | message) as u16;
    batch.request(kind, CREATE | libc::NLM_F_APPEND, &[libc::NFPROTO_IPV4 as u8, 0, 0, 0], attributes);
}

fn in_table() -> Attributes {
    Attributes::default().text(attribute::TABLE, TABLE)
}

fn add_chain<'a>(
    batch: &mut Batch,
    name: &str,
    kind: &str,
    priority: i32,
    rules: impl Iterator<Item = &'a Expressions>,
) {
    let hook = Attributes::default()
        .number(attribute::HOOK_HOOKNUM, libc::NF_INET_LOCAL_OUT)
        .number(attribute::HOOK_PRIORITY, priority);
    let chain = in_table().text(attribute::CHAIN_NAME, name).text(attribute::CHAIN_TYPE, kind);
    add(batch, libc::NFT_MSG_NEWCHAIN, &chain.nested(attribute::CHAIN_HOOK, &hook));
    for rule in rules {
        let list =
            rule.iter().fold(Attributes::default(), |list, item| list.nested(attribute::LIST_ELEM, item));
        let rule = in_table().text(attribute::RULE_CHAIN, name).nested(attribute::RULE_EXPRESSIONS, &list);
        add(batch, libc::NFT_MSG_NEWRULE, &rule);
    }
}

fn destination_starts_with(octets: &[u8]) -> Expressions {
    packet_has(libc::NFT_PAYLOAD_NETWORK_HEADER, 16, octets)
}

fn port_is(port: u16) -> Expressions {
    packet_has(libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, &port.to_be_bytes())
}

fn packet_has(header: i32, offset: i32, bytes: &[u8]) -> Expressions {
    let load = register(libc::NFT_REG_1)
        .number(attribute::PAYLOAD_BASE, header)
        .number(attribute::PAYLOAD_OFFSET, offset)
        .number(attribute::PAYLOAD_LEN, bytes.len() as i32);
    vec![expression("payload", &load), loaded_is(bytes)]
}

fn protocol_is(protocol: i32) -> Expressions {
    let load = register(libc::NFT_REG_1).number(attribute::META_KEY, libc::NFT_META_L4PROTO);
    vec![expression("meta", &load), loaded_is(&[protocol as u8])]
}

fn loaded_is(bytes: &[u8]) -> Attributes {
    let compare = register(libc::NFT_REG_1).number(attribute::CMP_OP, libc::NFT_CMP_EQ);
    expression("cmp", &compare.nested(attribute::CMP_DATA, &value(bytes)))
}

fn send_to(address: SocketAddrV4) -> Expressions {
    let translate = Attributes::default()
        .number(attribute::NAT_TYPE, libc::NFT_NAT_DNAT)
        .number(attribute::NAT_FAMILY, libc::NFPROTO_IPV4)
        .number(attribute::NAT_REG_ADDR_MIN, libc::NFT_REG_1)
        .number(attribute::NAT_REG_PROTO_MIN, libc::NFT_REG_2);
    vec![
        set(libc::NFT_REG_1, &value(&address.ip().octets())),
        set(libc::NFT_REG_2, &value(&address.port().to_be_bytes())),
        expression("nat", &translate),
    ]
}

fn verdict(code: i32) -> Expressions {
    let verdict = Attributes::default().number(attribute::VERDICT_CODE, code);
    vec![set(libc::NFT_REG_VERDICT, &Attributes::default().nested(attribute::DATA_VERDICT, &verdict))]
}

fn set(target: i32, data: &Attributes) -> Attributes {
    expression("immediate", &register(target).nested(attribute::IMMEDIATE_DATA, data))
}

fn register(number: i32) -> Attributes {
    Attributes::default().number(attribute::REGISTER, number)
}

fn value(bytes: &[u8]) -> Attributes {
    Attributes::default().bytes(attribute::DATA_VALUE, bytes)
}

fn expression(name: &str, data: &Attributes) -> Attributes {
    Attributes::default().text(attribute::EXPR_NAME, name).nested(attribute::EXPR_DATA, data)
}
