//! The sandbox's name server.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, ResourceRecord, TYPE};

pub const PORT: u16 = 53;

pub const MAX_PACKET_BYTES: usize = 1_500;

/// Short, since stand-in addresses do not outlast the runner.
const TIME_TO_LIVE_SECONDS: u32 = 30;

/// Answers an `A` question with a stand-in address, and any other with no records.
pub fn answer(query: &[u8], address_of: impl Fn(&str) -> Ipv4Addr) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))?;
    let question = query.questions.first()?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    if question.qtype == QTYPE::TYPE(TYPE::A) {
        let name = question.qname.to_string();
        let is_local = name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"));
        let address = RData::A(if is_local { Ipv4Addr::LOCALHOST } else { address_of(&name) }.into());
        reply.answers.push(ResourceRecord::new(
            question.qname.clone(),
            CLASS::IN,
            TIME_TO_LIVE_SECONDS,
            address,
        ));
    }
    reply.questions.push(question.clone());
    reply.build_bytes_vec_compressed().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use simple_dns::{Name, Question};

    use super::*;

    const STAND_IN: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 7);

    fn look_up(name: &str, kind: TYPE) -> Vec<RData<'static>> {
        let mut query = Packet::new_query(9);
        query.questions.push(Question::new(Name::new(name).unwrap(), kind.into(), CLASS::IN.into(), false));
        let reply = answer(&query.build_bytes_vec().unwrap(), |_| STAND_IN).unwrap();
        Packet::parse(&reply).unwrap().answers.into_iter().map(|record| record.rdata.into_owned()).collect()
    }

    #[test]
    fn only_ipv4_questions_get_an_address() {
        assert_eq!(look_up("site.test", TYPE::A), [RData::A(STAND_IN.into())]);
        assert_eq!(look_up("app.localhost", TYPE::A), [RData::A(Ipv4Addr::LOCALHOST.into())]);
        assert_eq!(look_up("site.test", TYPE::AAAA), []);
    }

    proptest! {
        #[test]
        fn noise_gets_no_answer_or_a_valid_one(body in prop::collection::vec(any::<u8>(), 0..60)) {
            let query = [&[0, 9, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0], body.as_slice()].concat();
            prop_assert!(answer(&query, |_| STAND_IN).is_none_or(|reply| Packet::parse(&reply).is_ok()));
        }
    }
}
