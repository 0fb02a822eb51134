//! What must hold for any input to Gangway's own parsers. `tests/fuzz/run` looks for one for which it does not.
//!
//! `PARSER` names the parser. Built without libFuzzer, this tries the files that it is given.

#![cfg_attr(feature = "libfuzzer", no_main)]
// It fails by a panic.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

// The runner is a program, and no library.
#[path = "../../runner/daemon/src/egress/dns.rs"]
#[allow(dead_code)]
mod dns;

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use bytes::Bytes;
use futures::{FutureExt, stream};
use gangway_core::message::{Block, Content};
use gangway_core::permissions::{Effect, Permissions, Preset, Remembered, Rule, RuleId, Verdict};
use gangway_protocol::channel::{CHUNK_BYTES, Receiver, Sender};
use gangway_protocol::frames::{CallUpdate, Destination, FileReply, Greeting, Request, Usage};
use gangway_protocol::patch::Patch;
use gangway_protocol::tools::{Risk, Subject};
use gangway_providers::{Protocol, read_reply};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json, to_value};

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("frames") => frames,
    Ok("streams") => streams,
    Ok("dns") => query,
    Ok("patches") => patch,
    Ok("scripts") => script,
    _ => panic!("set PARSER to frames, streams, dns, patches or scripts"),
});

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));

#[cfg(not(feature = "libfuzzer"))]
fn main() {
    std::env::args().skip(1).for_each(|file| CHECK(&std::fs::read(file).unwrap()));
}

/// As a byte stream, it gives no more than it holds. As a message, it is refused or is passed on unchanged.
fn frames(input: &[u8]) {
    let (mut receiver, mut length) = (Receiver::new(input), 0);
    while let Ok(piece) = at_once(receiver.receive_bytes()) {
        length += piece.unwrap_or_default().len();
    }
    assert!(length <= input.len());

    let mut frame = Vec::new();
    at_once(Sender::new(&mut frame).send_bytes(input)).unwrap();
    for check in [
        message::<CallUpdate>,
        message::<Destination>,
        message::<FileReply>,
        message::<Greeting>,
        message::<Request>,
        message::<Usage>,
    ] {
        check(&frame);
    }
}

fn message<T: Serialize + DeserializeOwned>(frame: &[u8]) {
    let turns = tokio::sync::Semaphore::new(1);
    if let Ok(message) = at_once(Receiver::new(frame).receive_in_turn::<T>(CHUNK_BYTES, &turns)) {
        let sent = to_value(message).unwrap();
        assert_eq!(to_value(from_value::<T>(sent.clone()).unwrap()).unwrap(), sent);
    }
}

/// However it is cut up on its way, an answer is read alike.
fn streams(input: &[u8]) {
    let kind = if input.starts_with(b"{") { "application/json" } else { "text/event-stream" };
    for protocol in [Protocol::Anthropic, Protocol::OpenaiResponses, Protocol::OpenaiChat] {
        let [whole, in_pieces] = [usize::MAX, 1 + input.len() % 50].map(|size| {
            let pieces = stream::iter(input.chunks(size).map(|piece| Ok(Bytes::copy_from_slice(piece))));
            let reply = at_once(read_reply(protocol, kind, pieces, &drop)).ok();
            reply
                .map(|reply| (Vec::from_iter(reply.blocks.into_iter().map(essence)), reply.stop, reply.usage))
        });
        assert_eq!(whole, in_pieces);
    }
}

/// Without a call's id, which is drawn at random.
fn essence(block: Block) -> Value {
    match block.content {
        Content::Call(call) => json!([call.tool, call.arguments]),
        words => json!([words, block.opaque]),
    }
}

/// It gets no answer, or one that answers it.
fn query(input: &[u8]) {
    if let Some(reply) = dns::answer(input, |_| Ipv4Addr::LOCALHOST) {
        assert!(reply.len() <= dns::MAX_PACKET_BYTES && reply[..2] == input[..2]);
        assert_eq!(simple_dns::Packet::parse(&reply).unwrap().questions.len(), 1);
    }
}

/// It is refused, or names the files that it changes.
fn patch(input: &[u8]) {
    if let Ok(patch) = Patch::try_from(String::from_utf8_lossy(input).into_owned()) {
        assert!(!patch.paths().is_empty() && !patch.paths().contains(""));
    }
}

/// It gets a verdict, and an answer of "always" to it settles it for good.
fn script(input: &[u8]) {
    let subjects = [Subject::Script(String::from_utf8_lossy(input).into_owned())];
    let judge = |rules: &[Rule], remembered: &[Remembered]| {
        Permissions::new("terminal", Preset::Ask, rules, remembered).judge(Risk::Execute, &subjects, "/root")
    };
    let rule =
        |decision, pattern| from_value(json!({"tool": "*", "match": pattern, "decision": decision})).unwrap();
    let rules = [rule("allow", "git *"), rule("deny", "rm -rf *")];
    if let Verdict::Ask(doubt) = judge(&rules, &[]) {
        let remember = |pattern| Remembered {
            id: RuleId::random(),
            tool: "terminal".to_owned(),
            pattern,
            decision: Effect::Allow,
            cause: doubt.cause,
            by_admin: true,
        };
        let remembered = Vec::from_iter(doubt.always.into_iter().map(remember));
        assert!(remembered.is_empty() || judge(&rules, &remembered) == Verdict::Allow);
    }
}

/// Nothing here has anything to wait for.
fn at_once<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("it waits")
}
