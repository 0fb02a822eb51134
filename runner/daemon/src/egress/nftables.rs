//! Just enough of nftables to write the sandbox's rules.

use std::net::SocketAddrV4;

use super::netlink::{Attributes, Batch};

const TABLE: &str = "gangway";

/// The direction of a packet that answers the one that began its connection.
const REPLY: u8 = 1;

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
    /// The first attribute of `payload`, `meta`, `ct`, `cmp` and `immediate` alike.
    pub const REGISTER: u16 = 1;
    pub const PAYLOAD_BASE: u16 = 2;
    pub const PAYLOAD_OFFSET: u16 = 3;
    pub const PAYLOAD_LEN: u16 = 4;
    /// Of `meta` and `ct` alike.
    pub const KEY: u16 = 2;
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

pub type Expressions = Vec<Attributes>;

/// Tables and chains that the kernel takes whole, or not at all.
pub struct Ruleset {
    batch: Batch,
    /// Of the table that was added last.
    family: i32,
}

impl Ruleset {
    pub fn begin() -> Self {
        let mut rules = Self { batch: Batch::default(), family: libc::NFPROTO_UNSPEC };
        rules.mark(libc::NFNL_MSG_BATCH_BEGIN);
        rules
    }

    pub fn add_table(&mut self, family: i32) {
        self.family = family;
        self.add(libc::NFT_MSG_NEWTABLE, &in_table());
    }

    pub fn add_chain(&mut self, name: &str, kind: &str, hook: i32, priority: i32, rules: &[Expressions]) {
        let hook = Attributes::default()
            .number(attribute::HOOK_HOOKNUM, hook)
            .number(attribute::HOOK_PRIORITY, priority);
        let chain = in_table().text(attribute::CHAIN_NAME, name).text(attribute::CHAIN_TYPE, kind);
        self.add(libc::NFT_MSG_NEWCHAIN, &chain.nested(attribute::CHAIN_HOOK, &hook));
        for rule in rules {
            let list =
                rule.iter().fold(Attributes::default(), |list, item| list.nested(attribute::LIST_ELEM, item));
            let rule =
                in_table().text(attribute::RULE_CHAIN, name).nested(attribute::RULE_EXPRESSIONS, &list);
            self.add(libc::NFT_MSG_NEWRULE, &rule);
        }
    }

    pub fn end(mut self) -> Batch {
        self.mark(libc::NFNL_MSG_BATCH_END);
        self.batch
    }

    fn mark(&mut self, message: i32) {
        let [high, low] = (libc::NFNL_SUBSYS_NFTABLES as u16).to_be_bytes();
        self.batch.push(message as u16, 0, &[0, 0, high, low]);
    }

    fn add(&mut self, message: i32, attributes: &Attributes) {
        let kind = (libc::NFNL_SUBSYS_NFTABLES << 8 | message) as u16;
        let flags = libc::NLM_F_CREATE | libc::NLM_F_APPEND;
        self.batch.request(kind, flags, &[self.family as u8, 0, 0, 0], attributes);
    }
}

fn in_table() -> Attributes {
    Attributes::default().text(attribute::TABLE, TABLE)
}

pub fn source_port_is(port: u16) -> Expressions {
    header_has(0, &port.to_be_bytes())
}

pub fn destination_port_is(port: u16) -> Expressions {
    header_has(2, &port.to_be_bytes())
}

pub fn icmp_type_is(kind: u8) -> Expressions {
    header_has(0, &[kind])
}

pub fn protocol_is(protocol: i32) -> Expressions {
    fact_is("meta", libc::NFT_META_L4PROTO, &[protocol as u8])
}

/// `side` says whether it is the device by which the packet came, or by which it goes.
pub fn device_is(side: i32, index: u32) -> Expressions {
    fact_is("meta", side, &index.to_ne_bytes())
}

pub fn is_reply() -> Expressions {
    fact_is("ct", libc::NFT_CT_DIRECTION, &[REPLY])
}

fn header_has(offset: i32, bytes: &[u8]) -> Expressions {
    let load = register(libc::NFT_REG_1)
        .number(attribute::PAYLOAD_BASE, libc::NFT_PAYLOAD_TRANSPORT_HEADER)
        .number(attribute::PAYLOAD_OFFSET, offset)
        .number(attribute::PAYLOAD_LEN, bytes.len() as i32);
    vec![expression("payload", &load), loaded_is(bytes)]
}

fn fact_is(source: &str, key: i32, bytes: &[u8]) -> Expressions {
    vec![expression(source, &register(libc::NFT_REG_1).number(attribute::KEY, key)), loaded_is(bytes)]
}

fn loaded_is(bytes: &[u8]) -> Attributes {
    let compare = register(libc::NFT_REG_1).number(attribute::CMP_OP, libc::NFT_CMP_EQ);
    expression("cmp", &compare.nested(attribute::CMP_DATA, &value(bytes)))
}

pub fn send_to(address: SocketAddrV4) -> Expressions {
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

pub fn verdict(code: i32) -> Expressions {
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
