//! Long polling.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gangway_protocol::text;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Telegram;
use super::api::Error;
use super::update::Update;
use crate::intake::Intake;
use crate::platform::{COMMANDS, Failure, Identity, Press, Result};

/// For how long Telegram holds a poll. Some proxies cut a request that is silent for 30 seconds.
const POLL_TIME: Duration = Duration::from_secs(20);

/// A poll that is this late is on a dead connection.
const POLL_GRACE: Duration = Duration::from_secs(10);

/// Of the answer to a press.
const MAX_TOAST_BYTES: usize = 190;

impl Telegram {
    /// Telegram keeps an update until a poll's offset is past it, so the position needs no storing here.
    pub(super) async fn poll(&self, bot: &Identity, intake: &Intake) -> Result<Infallible> {
        self.offer_commands().await;
        // The first poll returns at once, to show that the bot is connected.
        let (mut wait, mut offset) = (Duration::ZERO, None);
        loop {
            let mut fields =
                json!({"timeout": wait.as_secs(), "allowed_updates": ["message", "callback_query"]});
            // An offset is sent only once, since after a quiet week the ids start anywhere.
            if let Some(offset) = offset.take() {
                fields["offset"] = json!(offset);
            }
            let updates: Vec<Value> =
                match self.api.call_within("getUpdates", &fields, wait + POLL_GRACE).await {
                    // It says nothing of the token, so it is no reason to stop for good.
                    Err(Error::Rejected(description)) => return Err(Failure::Unreachable(description)),
                    updates => updates?,
                };
            intake.alive();
            for update in updates {
                match Update::deserialize(&update) {
                    Ok(update) => self.take(update, bot, intake).await?,
                    Err(_) => {
                        tracing::warn!(update = %update["update_id"], "cannot read an update, so it is skipped")
                    }
                }
                offset = update["update_id"].as_i64().map(|id| id.saturating_add(1)).or(offset);
            }
            wait = POLL_TIME;
        }
    }

    async fn take(&self, update: Update, bot: &Identity, intake: &Intake) -> Result<()> {
        if let Some(message) = update.message.and_then(|message| message.translate(bot)) {
            intake.message(message).await?;
        }
        if let Some(query) = update.callback_query {
            let said = intake.press(Press { from: query.from.person(), data: query.data }).await;
            let fields = json!({"callback_query_id": query.id, "text": text::preview(&said.unwrap_or_default(), MAX_TOAST_BYTES)});
            // A press from while the bridge was down still counts, but is too old to answer.
            if let Err(error) = self.api.call::<IgnoredAny>("answerCallbackQuery", &fields).await {
                tracing::debug!(failure = %Failure::from(error), "cannot answer a press");
            }
        }
        Ok(())
    }

    /// Commands work without their menu, so a failure only means another try with the next connection.
    async fn offer_commands(&self) {
        if self.has_menu.load(Ordering::Relaxed) {
            return;
        }
        let commands = COMMANDS.map(|(name, about)| json!({"command": name, "description": about}));
        match self.api.call::<IgnoredAny>("setMyCommands", &json!({"commands": commands})).await {
            Ok(_) => self.has_menu.store(true, Ordering::Relaxed),
            Err(error) => tracing::warn!(failure = %Failure::from(error), "cannot set the menu of commands"),
        }
    }
}
