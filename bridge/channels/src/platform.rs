//! What the shared layer needs from a chat platform. An adapter only translates, and decides nothing.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::intake::Intake;
use crate::markup::{Dialect, Text};

pub type Result<T> = std::result::Result<T, Failure>;

/// The commands that every bot has, with what they do, for platforms that show a menu.
pub const COMMANDS: [(&str, &str); 8] = [
    ("new", "Start a new conversation; your files stay"),
    ("stop", "Stop what I am doing for you"),
    ("model", "Show the model, or switch to provider/name or default"),
    ("status", "Show what I am doing, and the state of your computer"),
    ("skill", "List the skills, or run one by its name, with what else to tell it"),
    ("auto", "Show auto-approve for this conversation, or switch it on or off"),
    ("forget", "Forget your answers of always and never"),
    ("help", "Show what I can do"),
];

#[async_trait]
pub trait Platform: Send + Sync {
    fn dialect(&self) -> &dyn Dialect;

    fn manner(&self) -> Manner;

    /// The least time between two messages or edits in this place's chat.
    fn pace(&self, place: &Place) -> Duration;

    /// Checks the tokens, and changes nothing.
    async fn identify(&self) -> Result<Identity>;

    /// Receives events for as long as it can. It acknowledges none before `intake` has taken it, and reports each
    /// heartbeat or completed poll there. Unless it fails with [`Failure::Refused`], it is called again after a pause.
    async fn listen(&self, bot: &Identity, intake: &Intake) -> Failure;

    /// Where the answer to a message belongs, for which a thread may be made. Asking again gives the same place.
    async fn place_of_answer(&self, message: &Message) -> Place {
        message.place.clone()
    }

    /// Shows that the bot is at work. It is called every few seconds for as long as that lasts.
    async fn show_typing(&self, to: &Address) -> Result<()>;

    async fn stop_typing(&self, _to: &Address) -> Result<()> {
        Ok(())
    }

    /// Makes one attempt, pings nobody, shows no link preview, and returns the message's id. `nonce` is the same
    /// for each attempt at one message, and has at most 25 characters.
    async fn send(&self, to: &Address, post: &Post, nonce: &str) -> Result<String>;

    /// Replaces a message's text and buttons. It is no failure if they are the same as before.
    async fn edit(&self, place: &Place, message: &str, post: &Post) -> Result<()>;

    async fn upload(&self, to: &Address, file: &Upload, nonce: &str) -> Result<()>;

    /// Fails as soon as the file proves larger than `max_bytes`.
    async fn download(&self, file: &Attached, max_bytes: u64) -> Result<Bytes>;
}

/// How a platform differs from the others.
#[derive(Clone, Copy)]
pub struct Manner {
    /// As people write it.
    pub title: &'static str,
    /// What to type before a command's name.
    pub command_prefix: &'static str,
    pub max_upload_bytes: u64,
    /// For how long it takes a second send with the same nonce for the first, if it does.
    pub nonce_life: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    /// The bot's own user id.
    pub id: String,
    pub name: String,
    /// The application's owners, where the platform names them.
    pub owners: Vec<String>,
    /// What the operator should still do for the bot to work fully, each a sentence.
    pub advice: Vec<String>,
}

/// No text here may hold a token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// Nothing happened, and nothing may be tried in this chat for so long.
    #[error("rate limited for {} s", .0.as_secs_f32())]
    Wait(Duration),
    /// Nothing happened, as when no connection was made, and it is worth another try.
    #[error("{0}")]
    Unreachable(String),
    /// It may have happened: the connection broke, the time ran out, or the server failed.
    #[error("{0}")]
    Unknown(String),
    /// Nothing happened, since the platform could not parse the markup.
    #[error("the markup was refused: {0}")]
    BadMarkup(String),
    /// Nothing happened, and another try would fare no better. The text gives the remedy.
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// A direct chat, group or channel. For a thread, the one that it is in.
    pub chat: String,
    pub thread: Option<String>,
    /// Whether only the bot and one person are there.
    pub is_direct: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub place: Place,
    /// The person's message that is being answered, if it is in this place.
    pub reply_to: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    pub id: String,
    pub name: String,
    /// The ids of their roles here.
    pub roles: Vec<String>,
    /// The id of the server or workspace in which they speak as a member.
    pub server: Option<String>,
}

/// A new message from a person. Bots' messages, edits and other events are none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// Unique within its chat, and the same however often and in whichever event it arrives.
    pub id: String,
    /// False for a slash command, which leaves no message to reply to.
    pub can_be_replied_to: bool,
    pub from: Person,
    pub place: Place,
    pub attention: Attention,
    /// Without the platform's escapes or the mention of the bot. A slash command is written as `/name arguments`.
    pub text: String,
    /// The message of another that it replies to or forwards.
    pub quote: Option<Quote>,
    pub files: Vec<Attached>,
}

/// Whom a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attention {
    /// It is in a direct chat, mentions the bot by its id, replies to the bot, or is a command for it.
    Bot,
    /// It is in a thread and names nobody else, so it is for the bot if the thread is the bot's.
    Thread,
    Others,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quote {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attached {
    pub name: String,
    /// A URL or an id, for [`Platform::download`].
    pub source: String,
}

/// A press of one of the bot's buttons.
pub struct Press {
    pub from: Person,
    /// The button's [`Button::data`].
    pub data: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Post {
    pub text: Text,
    /// Whether to send `text.plain` with no markup.
    pub is_plain: bool,
    /// At most 10.
    pub buttons: Vec<Button>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Button {
    /// Plain text of at most 60 bytes.
    pub label: String,
    /// At most 64 bytes of ASCII, and unique within its post.
    pub data: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tone {
    Primary,
    Neutral,
    Danger,
}

pub struct Upload {
    /// Chosen by a model, so it may hold any character but a slash.
    pub name: String,
    /// Never empty.
    pub bytes: Bytes,
}
