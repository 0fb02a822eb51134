//! How a bot is doing, judged by heartbeats and completed polls, since a quiet chat says nothing.

use gangway_core::event::now;
use gangway_core::mailbox::{Mailbox, Undelivered};
use gangway_core::store::StoreError;
use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;

use crate::config::Setup;
use crate::platform::Failure;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Channel")]
pub struct Status {
    pub name: &'static str,
    /// The bot's name, once the platform has taken its token.
    pub bot: Option<String>,
    pub state: ChannelState,
    /// The last heartbeat or completed poll.
    #[schemars(with = "Option<String>")]
    pub last_contact: Option<Timestamp>,
    /// Why it is not connected.
    pub problem: Option<String>,
    /// The newest messages that failed or whose outcome is unknown.
    pub undelivered: Vec<Undelivered>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChannelState {
    Connecting,
    Connected,
    /// The platform refused it, and it stays off until the bridge is restarted.
    Stopped,
}

/// With the name that the mailbox knows the bot by.
pub struct Health(Mutex<(Status, String)>);

/// What `doctor` found.
pub struct Checkup {
    pub found: String,
    pub warnings: Vec<String>,
}

impl Health {
    pub fn new(name: &'static str) -> Self {
        let (bot, last_contact, problem, undelivered) = Default::default();
        let status =
            Status { name, bot, state: ChannelState::Connecting, last_contact, problem, undelivered };
        Self(Mutex::new((status, String::new())))
    }

    /// A bridge that only stands by reports no metric, since it is not meant to be connected.
    pub fn begin(&self) {
        self.0.lock().0.enter(ChannelState::Connecting, None);
    }

    pub fn identified(&self, bot: &str, name: &str) {
        let (status, key) = &mut *self.0.lock();
        (status.bot, *key) = (Some(name.to_owned()), bot.to_owned());
    }

    pub fn alive(&self) {
        let (status, _) = &mut *self.0.lock();
        if status.state != ChannelState::Connected {
            tracing::info!(bot = status.bot, "the bot is connected");
            status.enter(ChannelState::Connected, None);
        }
        status.last_contact = Some(now());
    }

    pub fn failed(&self, failure: &Failure) {
        let state = if let Failure::Refused(_) = failure {
            tracing::error!(%failure, "the bot has stopped");
            ChannelState::Stopped
        } else {
            tracing::warn!(%failure, "the bot is not connected, and tries again");
            ChannelState::Connecting
        };
        self.0.lock().0.enter(state, Some(failure.to_string()));
    }

    pub async fn status(&self, mailbox: &dyn Mailbox) -> Result<Status, StoreError> {
        let (status, bot) = self.0.lock().clone();
        Ok(Status { undelivered: mailbox.undelivered(&bot).await?, ..status })
    }
}

impl Status {
    fn enter(&mut self, state: ChannelState, problem: Option<String>) {
        (self.state, self.problem) = (state, problem);
        metrics::gauge!("gangway_channel_connected", "channel" => self.name)
            .set(u8::from(state == ChannelState::Connected));
    }
}

impl Setup {
    /// Checks the tokens, without taking events from a bridge that is running.
    pub async fn check(&self) -> Result<Checkup, Failure> {
        let bot = self.platform.identify().await?;
        let mut warnings = bot.advice;
        if self.config.is_closed() && bot.owners.is_empty() {
            let variable = self.name.to_uppercase();
            warnings.push(format!(
                "Nobody is let in yet. Write to the bot, and put the id that it names in {variable}_ALLOW."
            ));
        }
        Ok(Checkup { found: format!("the bot is {}", bot.name), warnings })
    }
}
