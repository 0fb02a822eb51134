//! Fake chat platforms. Each speaks its real protocol, and writes what a person would see on a [`Board`].

mod board;
pub mod discord;
pub mod slack;
pub mod telegram;

use std::io::{Read, Write};
use std::sync::Once;

use serde_json::Value;

pub use self::board::{Board, Fault, Posted};
use crate::bridge::Setup;

/// A person, by number. Their name is `Person N`.
pub type Person = u32;

#[expect(async_fn_in_trait)]
pub trait Fake: Sized {
    /// As in `[channels.NAME]`.
    const NAME: &str;

    /// Whether a send with the nonce of an earlier one is taken for that.
    const HAS_NONCES: bool = false;

    async fn start() -> Self;

    fn board(&self) -> &Board;

    /// Sets the tokens and the base URL.
    fn connect(&self, setup: Setup) -> Setup;

    fn id(person: Person) -> String;

    /// Of the one channel or group.
    fn channel_id() -> String;

    /// Queues a message. Like the real platform, it keeps what the bot has not got across a lost connection.
    fn say(&self, message: Say);

    /// Delivers the newest message once more, in every way that the platform can.
    fn repeat(&self);

    /// Delivers the newest message as edited, unchanged, as a link preview causes.
    fn touch(&self);

    fn press(&self, person: Person, message: &Posted, label: &str);

    fn drop_connection(&self);

    /// Leaves the connection open but of no use. A new one works, though perhaps not at the first try.
    fn go_deaf(&self);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spot {
    Direct(Person),
    Channel,
    /// In the channel.
    Thread(String),
}

#[derive(Clone, Debug)]
pub struct Say {
    pub from: Person,
    pub spot: Spot,
    /// As the person types it. `@here` is the platform's way to call everyone.
    pub text: String,
    pub mentions_bot: bool,
    /// The bot's message that it follows. Where that is in no thread, it is a reply to it.
    pub follows: Option<Posted>,
    pub file: Option<(String, Vec<u8>)>,
    pub is_from_bot: bool,
}

impl Say {
    pub fn direct(from: Person, text: &str) -> Self {
        let (text, spot) = (text.to_owned(), Spot::Direct(from));
        Self { from, spot, text, mentions_bot: false, follows: None, file: None, is_from_bot: false }
    }

    pub fn in_channel(from: Person, text: &str) -> Self {
        Self { spot: Spot::Channel, ..Self::direct(from, text) }
    }

    pub fn mention(from: Person, text: &str) -> Self {
        Self { mentions_bot: true, ..Self::in_channel(from, text) }
    }

    pub fn after(earlier: &Posted, from: Person, text: &str) -> Self {
        Self { spot: earlier.spot.clone(), follows: Some(earlier.clone()), ..Self::direct(from, text) }
    }
}

/// A vendor's spec from the reference folder. Without that folder it says so, and requests meet only our own checks.
pub fn spec(file: &str) -> Option<Value> {
    let Some(folder) = std::env::var_os("GANGWAY_REFERENCE_DIR") else {
        static SAID: Once = Once::new();
        let notice = "SKIPPED: the checks against vendors' specs, as GANGWAY_REFERENCE_DIR is not set";
        // Unlike `eprintln`, this is shown for a test that passes.
        SAID.call_once(|| std::io::stderr().write_all(format!("{notice}\n").as_bytes()).unwrap());
        return None;
    };
    let packed =
        std::fs::File::open(std::path::Path::new(&folder).join("services/specs").join(file)).unwrap();
    let mut text = String::new();
    flate2::read::GzDecoder::new(packed).read_to_string(&mut text).unwrap();
    Some(if file.contains(".yaml") {
        serde_saphyr::from_str(&text).unwrap()
    } else {
        serde_json::from_str(&text).unwrap()
    })
}
