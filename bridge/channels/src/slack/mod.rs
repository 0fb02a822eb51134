//! Slack: events come in over Socket Mode, and requests go to the Web API.
//!
//! It is not built on slack-morphism, whose Socket Mode client logs its ticket, retries a revoked token for ever,
//! and reports no heartbeats.

mod api;
mod events;
mod files;
mod markup;
mod people;
mod post;
mod socket;

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::api::Api;
pub use self::markup::Markup;
use self::people::People;
use crate::config::Variables;
use crate::intake::Intake;
use crate::markup::Dialect;
use crate::platform::{Address, Attached, Failure, Identity, Manner, Place, Platform, Post, Result, Upload};

/// Those of the manifest in `docs/slack.md`.
const SCOPES: [&str; 10] = [
    "channels:history",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "im:history",
    "mpim:history",
    "reactions:write",
    "users:read",
];

/// Slack takes 1 GB, but a file passes whole through the bridge's memory.
const MAX_UPLOAD_BYTES: u64 = 50_000_000;

/// Slack takes about one message a second in a channel.
const PACE: Duration = Duration::from_secs(1);

/// Stands for typing, which a bot cannot show.
const REACTION: &str = "eyes";

struct Slack {
    api: Api,
    people: People,
    /// The chats and ids of the messages that have the reaction.
    marked: Mutex<HashSet<(String, String)>>,
}

/// `None` if neither token is set.
pub fn set_up(variables: &Variables) -> Result<Option<Box<dyn Platform>>> {
    let Some(api) = Api::new(variables)? else { return Ok(None) };
    Ok(Some(Box::new(Slack { people: People::new(api.clone()), api, marked: Mutex::default() })))
}

#[async_trait]
impl Platform for Slack {
    fn dialect(&self) -> &dyn Dialect {
        &Markup
    }

    fn manner(&self) -> Manner {
        Manner { title: "Slack", command_prefix: "!", max_upload_bytes: MAX_UPLOAD_BYTES, nonce_life: None }
    }

    fn pace(&self, _: &Place) -> Duration {
        PACE
    }

    async fn identify(&self) -> Result<Identity> {
        #[derive(Deserialize)]
        struct Bot {
            user_id: String,
            user: String,
        }
        let (Bot { user_id, user }, granted) = self.api.call_for_scopes("auth.test").await?;
        // No events go to an address that is never opened.
        self.api.socket_url().await?;
        let is_missing =
            |scope: &&str| granted.as_ref().is_some_and(|all| !all.iter().any(|one| one == scope));
        let missing: Vec<_> = SCOPES.into_iter().filter(is_missing).collect();
        let advice = (!missing.is_empty()).then(|| format!("{}.", api::lacks_scopes(&missing.join(", "))));
        Ok(Identity { id: user_id, name: user, owners: Vec::new(), advice: Vec::from_iter(advice) })
    }

    async fn listen(&self, bot: &Identity, intake: &Intake) -> Failure {
        let Err(failure) = socket::listen(&self.api, &self.people, &bot.id, intake).await;
        failure
    }

    async fn show_typing(&self, to: &Address) -> Result<()> {
        self.mark(to, true).await
    }

    async fn stop_typing(&self, to: &Address) -> Result<()> {
        self.mark(to, false).await
    }

    async fn send(&self, to: &Address, post: &Post, _nonce: &str) -> Result<String> {
        post::send(&self.api, &to.place, post).await
    }

    async fn edit(&self, place: &Place, message: &str, post: &Post) -> Result<()> {
        post::edit(&self.api, place, message, post).await
    }

    async fn upload(&self, to: &Address, file: &Upload, _nonce: &str) -> Result<()> {
        files::upload(&self.api, &to.place, file).await
    }

    async fn download(&self, file: &Attached, max_bytes: u64) -> Result<Bytes> {
        files::download(&self.api, &file.source, max_bytes).await
    }
}

impl Slack {
    /// A reaction stays, so only a change is sent.
    async fn mark(&self, to: &Address, is_working: bool) -> Result<()> {
        let Some(message) = &to.reply_to else { return Ok(()) };
        let key = (to.place.chat.clone(), message.clone());
        let (method, is_change) = match is_working {
            true => ("reactions.add", self.marked.lock().insert(key)),
            false => ("reactions.remove", self.marked.lock().remove(&key)),
        };
        if is_change {
            let form = [("channel", &*to.place.chat), ("timestamp", message), ("name", REACTION)];
            self.api.call::<IgnoredAny>(method, &form).await?;
        }
        Ok(())
    }
}
