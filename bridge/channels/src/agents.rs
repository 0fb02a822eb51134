//! All that a bot has done to an agent, which only the bridge that owns the agent may do.
//!
//! Where that is another bridge, the errand's name and arguments go there as JSON, and its outcome comes back. What
//! only reads the store needs none of this.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use gangway_core::agent::AgentId;
use gangway_core::attachment::Attachment;
use gangway_core::conversation::{ConversationId, ConversationKey};
use gangway_core::event::Seq;
use gangway_core::idempotency::Seed;
use gangway_core::mailbox::ReplyTo;
use gangway_core::model::ModelName;
use gangway_core::ownership::{Duty, Line, Owner, Purpose};
use gangway_core::pending::{Answer, Answerer, PendingId};
use gangway_core::sandbox::SandboxState;
use gangway_core::settings::Overrides;
use gangway_core::store::StoreError;
use gangway_core::turn::TurnId;
use gangway_core::{Bridge, Error, NewMessage};
use gangway_protocol::channel::{Receiver, Sender};
use gangway_protocol::link::Transport;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Room for a message's files, in base64.
const MAX_ERRAND_BYTES: usize = 100_000_000;

/// After this the asker asks again, so that no wait outlasts an asker that has gone.
const MAX_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Agents(pub Bridge);

/// A person's message, as it goes to their agent.
#[derive(Serialize, Deserialize)]
pub struct Said {
    pub text: String,
    pub preface: String,
    pub author: String,
    pub sender: String,
    pub files: Vec<(String, FileContent)>,
    pub reply_to: ReplyTo,
    pub seed: Seed,
}

#[derive(Serialize, Deserialize)]
pub struct FileContent(#[serde(with = "gangway_protocol::shell::encoded")] pub Vec<u8>);

/// Of an error, what a bot tells apart.
#[derive(Serialize, Deserialize)]
enum Refusal {
    TryAgain(String),
    NoLongerPending,
    Forbidden(String),
    Other(String),
}

/// Gives [`Agents`] a method for each errand, and has it carry out those that other bridges send.
macro_rules! errands {
    ($(
        $(#[$documentation:meta])*
        fn $name:ident($bridge:ident, $agent:ident $(, $argument:ident: $kind:ty)*) -> $outcome:ty $work:block
    )*) => {
        impl Agents {
            $(
                $(#[$documentation])*
                pub async fn $name(&self, $agent: &AgentId $(, $argument: $kind)*) -> Result<$outcome, Error> {
                    let $bridge = &self.0;
                    match $bridge.reach_owner(&Duty::Agent($agent.clone()), Purpose::Bot).await? {
                        Owner::Here(_hold) => $work,
                        Owner::Elsewhere(line) => ask(line, &(stringify!($name), $agent, ($($argument,)*))).await,
                    }
                }
            )*

            async fn carry_out(&self, (name, agent, arguments): (String, AgentId, Value)) -> Result<Value, Error> {
                let unknown = || Error::Invalid("the bridges are of different versions".to_owned());
                match name.as_str() {
                    $(stringify!($name) => {
                        let ($($argument,)*) = serde_json::from_value(arguments).map_err(|_| unknown())?;
                        Ok(serde_json::json!(self.$name(&agent $(, $argument)*).await?))
                    })*
                    _ => Err(unknown()),
                }
            }
        }
    };
}

errands! {
    /// Returns the turn that it started or answered.
    fn send(bridge, agent, conversation: ConversationId, said: Said) -> TurnId {
        let Said { text, preface, author, sender, files, reply_to, seed } = said;
        let attach = |(name, FileContent(data))| Attachment::Data { name, data: Bytes::from(data) };
        let message = NewMessage {
            text,
            preface,
            author: Some(author),
            sender: Some(sender),
            attachments: files.into_iter().map(attach).collect(),
            reply_to: Some(reply_to),
            seed: Some(seed),
            ..NewMessage::default()
        };
        Ok(bridge.send(&key(agent, conversation), message).await?.turn.id)
    }

    /// Returns once the log may have an event after this one.
    fn wait_for_event(bridge, agent, conversation: ConversationId, after: Seq) -> () {
        let key = key(agent, conversation);
        tokio::time::timeout(MAX_WAIT, bridge.wait_for_event(&key, after)).await.unwrap_or(Ok(()))
    }

    fn answer(bridge, agent, pending: PendingId, answer: Answer, by: Answerer) -> () {
        bridge.answer(agent, &pending, answer, by).await.map(drop)
    }

    fn cancel_turn(bridge, agent, conversation: ConversationId, turn: TurnId) -> () {
        bridge.cancel_turn(&key(agent, conversation), &turn).await.map(drop)
    }

    fn add_notice(bridge, agent, conversation: ConversationId, text: String) -> () {
        bridge.add_notice(&key(agent, conversation), text).await
    }

    fn set_auto_approve(bridge, agent, conversation: ConversationId, is_on: bool) -> () {
        bridge.set_auto_approve(&key(agent, conversation), is_on).await.map(drop)
    }

    /// Returns how many there were.
    fn forget_rules(bridge, agent, is_admin: bool) -> usize {
        bridge.agent_for_write(agent).await?;
        bridge.forget_rules(agent, is_admin, |_| true).await
    }

    fn set_model(bridge, agent, model: Option<ModelName>) -> () {
        bridge.configure(agent, |old| Overrides { model: model.map(Some), ..old }).await.map(drop)
    }

    fn move_jobs(bridge, agent, from: ConversationId, to: ConversationId) -> () {
        let agent = bridge.agent(agent).await?;
        let mut shelf = bridge.hold_shelf(&agent).await;
        shelf.move_jobs(&from, &to).await?;
        shelf.commit().await
    }

    fn sandbox_state(bridge, agent) -> SandboxState {
        Ok(bridge.sandboxes.status(&bridge.agent(agent).await?).await?.state)
    }

    /// Gives the file's size in its place if it is too large.
    fn download(bridge, agent, path: String, max_bytes: u64) -> Result<FileContent, u64> {
        let (file, mut pieces) = bridge.sandboxes.download(&bridge.agent(agent).await?, &path).await?;
        let mut bytes = Vec::new();
        // The runner's word for the size is not trusted.
        while file.size.max(bytes.len() as u64) <= max_bytes {
            match pieces.try_next().await.map_err(|error| Error::Invalid(error.to_string()))? {
                Some(piece) => bytes.extend_from_slice(&piece),
                None => return Ok(Ok(FileContent(bytes))),
            }
        }
        Ok(Err(file.size))
    }
}

/// Carries out the errand that another bridge has dialled for.
pub async fn serve_errand(bridge: Bridge, mut stream: impl Transport) -> std::io::Result<()> {
    let errand = Receiver::new(&mut stream).receive_up_to(MAX_ERRAND_BYTES).await?;
    let outcome = Agents(bridge).carry_out(errand).await.map_err(Refusal::from);
    Sender::new(stream).send(&outcome).await
}

/// The error as one of the store's, if trying again can mend it.
pub fn as_passing(error: &Error) -> Option<StoreError> {
    match error {
        Error::Store(StoreError::Full) => Some(StoreError::Full),
        Error::Store(StoreError::Unavailable(why)) => Some(StoreError::Unavailable(why.clone())),
        Error::Store(StoreError::Superseded) | Error::OwnerLost | Error::OwnerUnreachable => {
            Some(StoreError::Unavailable(error.to_string()))
        }
        _ => None,
    }
}

async fn ask<T: DeserializeOwned>(line: Line, errand: &(impl Serialize + Sync)) -> Result<T, Error> {
    let Line { mut stream, lost } = line;
    let asking = async {
        Sender::new(&mut stream).send(errand).await?;
        Receiver::new(stream).receive_up_to::<Result<T, Refusal>>(MAX_ERRAND_BYTES).await
    };
    tokio::select! {
        outcome = asking => Ok(outcome.map_err(|_| Error::OwnerLost)??),
        () = lost => Err(Error::OwnerLost),
    }
}

fn key(agent: &AgentId, conversation: ConversationId) -> ConversationKey {
    ConversationKey { agent: agent.clone(), conversation }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::NoLongerPending | Error::NoSuchPending(_) => Self::NoLongerPending,
            Error::Forbidden(why) => Self::Forbidden(why),
            error if as_passing(&error).is_some() => Self::TryAgain(error.to_string()),
            error => Self::Other(error.to_string()),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::TryAgain(why) => StoreError::Unavailable(why).into(),
            Refusal::NoLongerPending => Self::NoLongerPending,
            Refusal::Forbidden(why) => Self::Forbidden(why),
            Refusal::Other(why) => Self::Invalid(why),
        }
    }
}
