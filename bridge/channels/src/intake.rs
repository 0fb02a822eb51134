//! Taking in what a platform delivers: deciding whether it is for the bot, and storing it before it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use gangway_core::conversation::ConversationKey;
use gangway_core::event::now;
use gangway_core::idempotency::Seed;
use gangway_core::mailbox::{Incoming, UnpromptedMail};
use gangway_core::store::StoreError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::channel::{Channel, from_json, insist, to_json};
use crate::commands::Command;
use crate::platform::{Address, Attention, Failure, Message, Press, Result};

/// The time in which a person has `max_turns`, and is told once that they are past it.
const TURN_WINDOW: Duration = Duration::from_mins(5);

/// Commands do not count towards `max_turns`, so one is skipped while so many of its person's messages wait.
const MAX_WAITING: usize = 1_000;

/// How often a stranger is told in one chat how to be let in.
const STRANGER_WINDOW: Duration = Duration::from_mins(10);

/// The adapters' way into the shared layer. Cheap to clone.
#[derive(Clone)]
pub struct Intake(pub(crate) Arc<Channel>);

/// A message for the bot, as the inbox holds it until all is said about it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Errand {
    pub id: String,
    pub message: Message,
    pub standing: Standing,
    /// Gives its turn the same id at each attempt.
    pub seed: Seed,
    /// Fixed before its turn starts, so that a later `new` cannot move it.
    pub route: Option<Route>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Allowed,
    Stranger,
    TooFast,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    pub key: ConversationKey,
    pub to: Address,
}

impl Intake {
    /// Once this returns, the message is safe and can be acknowledged. One that came before is passed over.
    pub async fn message(&self, message: Message) -> Result<()> {
        Ok(self.0.receive(message).await?)
    }

    /// Acts on a press, and if it is refused, returns a line of plain text to show to that person alone.
    pub async fn press(&self, press: Press) -> Option<String> {
        self.0.answer_by_button(press).await
    }

    /// Notes that the platform has just been heard from.
    pub fn alive(&self) {
        self.0.health.alive();
    }

    /// How far an earlier connection got, even one of an earlier bridge.
    pub async fn position<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(self.0.note("position").await?)
    }

    pub async fn set_position(&self, position: &impl Serialize) -> Result<()> {
        Ok(self.0.set_note("position", position).await?)
    }
}

impl Channel {
    pub async fn resume_inbox(self: &Arc<Self>) -> std::result::Result<(), StoreError> {
        for body in self.mailbox.unfinished_incoming(&self.bot).await? {
            match from_json(&body) {
                Ok(errand) => self.queue(errand),
                Err(_) if from_json::<UnpromptedMail>(&body).is_ok() => {}
                Err(error) => tracing::error!(%error, "a stored message is passed over"),
            }
        }
        Ok(())
    }

    async fn receive(self: &Arc<Self>, message: Message) -> std::result::Result<(), StoreError> {
        if message.is_blank() && message.attention != Attention::Bot {
            return Ok(());
        }
        let is_command = Command::parse(&message.text).is_some();
        if !is_command {
            self.overhear_person(&message, &message.place, None).await?;
        }
        let Message { from, place, .. } = &message;
        let is_allowed = self.config.allows(from, place) || self.identity.owners.contains(&from.id);
        let is_for_bot = match message.attention {
            Attention::Bot => true,
            Attention::Thread => is_allowed && self.is_own_thread(place).await?,
            Attention::Others => false,
        };
        if !is_for_bot {
            return Ok(());
        }
        // With one id for a whole window, all but the first of such messages count as repeats.
        let once_in =
            |window: Duration| format!("{} {}", from.id, now().as_second().unsigned_abs() / window.as_secs());
        let (standing, id) = if !is_allowed {
            (Standing::Stranger, format!("stranger {} {}", place.chat, once_in(STRANGER_WINDOW)))
        } else if self.is_too_fast(&from.id, is_command).await? {
            (Standing::TooFast, format!("too fast {}", once_in(TURN_WINDOW)))
        } else {
            (Standing::Allowed, format!("{} {}", place.chat, message.id))
        };
        let counts_for = (standing == Standing::Allowed && !is_command).then(|| from.id.clone());
        let errand =
            Errand { id: format!("{} {id}", self.bot), message, standing, seed: Seed::random(), route: None };
        let incoming =
            Incoming { id: errand.id.clone(), bot: self.bot.clone(), counts_for, body: to_json(&errand) };
        if self.mailbox.add_incoming(&incoming).await? {
            metrics::counter!("gangway_channel_messages_total", "channel" => self.name).increment(1);
            self.queue(errand);
        }
        Ok(())
    }

    async fn is_too_fast(&self, person: &str, is_command: bool) -> std::result::Result<bool, StoreError> {
        if is_command {
            return Ok(self.lanes.waiting(person) >= MAX_WAITING);
        }
        let turns = self.mailbox.count_incoming(&self.bot, person, now() - TURN_WINDOW).await?;
        Ok(turns >= u64::from(self.config.max_turns()))
    }

    fn queue(self: &Arc<Self>, errand: Errand) {
        let channel = self.clone();
        self.lanes.push(&errand.message.from.id.clone(), async move {
            insist(|| channel.handle(errand.clone())).await;
        });
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Unreachable(error.to_string())
    }
}
