//! Discord: events come over the gateway's WebSocket, and all else goes through its HTTP API.

mod api;
mod application;
mod directory;
mod gateway;
mod interaction;
mod markup;
mod message;
mod post;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::Method;

use self::api::Api;
use self::directory::Directory;
pub use self::markup::Markup;
use crate::config::Variables;
use crate::intake::Intake;
use crate::markup::Dialect;
use crate::platform::{
    Address, Attached, Failure, Identity, Manner, Message, Place, Platform, Post, Result, Upload,
};

const MANNER: Manner = Manner {
    title: "Discord",
    command_prefix: "/",
    // What a server without boosts takes.
    max_upload_bytes: 10 << 20,
    // Discord promises "a few minutes".
    nonce_life: Some(Duration::from_mins(2)),
};

/// A channel takes five messages in five seconds.
const PACE: Duration = Duration::from_secs(1);

struct Discord {
    api: Api,
    directory: Directory,
    has_registered_commands: AtomicBool,
}

/// `None` if the token is not set.
pub fn set_up(variables: &Variables) -> Result<Option<Box<dyn Platform>>> {
    let Some(token) = variables.token("BOT_TOKEN")? else { return Ok(None) };
    let api = Api::new(variables.base_url("https://discord.com")?, token)?;
    let (directory, has_registered_commands) = Default::default();
    Ok(Some(Box::new(Discord { api, directory, has_registered_commands })))
}

#[async_trait]
impl Platform for Discord {
    fn dialect(&self) -> &dyn Dialect {
        &Markup
    }

    fn manner(&self) -> Manner {
        MANNER
    }

    fn pace(&self, _: &Place) -> Duration {
        PACE
    }

    async fn identify(&self) -> Result<Identity> {
        application::identify(&self.api).await
    }

    async fn listen(&self, bot: &Identity, intake: &Intake) -> Failure {
        loop {
            if let Err(failure) = self.connect(bot, intake).await {
                return failure;
            }
        }
    }

    async fn place_of_answer(&self, message: &Message) -> Place {
        let mut place = message.place.clone();
        if !place.is_direct && place.thread.is_none() && message.can_be_replied_to {
            place.thread = post::start_thread(&self.api, message).await;
        }
        place
    }

    async fn show_typing(&self, to: &Address) -> Result<()> {
        let path = format!("channels/{}/typing", post::channel(&to.place));
        Ok(self.api.tell(Method::POST, &path, &serde_json::json!({})).await?)
    }

    async fn send(&self, to: &Address, post: &Post, nonce: &str) -> Result<String> {
        post::create(&self.api, to, post::Content::Post(post), nonce).await
    }

    async fn edit(&self, place: &Place, message: &str, post: &Post) -> Result<()> {
        post::edit(&self.api, place, message, post).await
    }

    async fn upload(&self, to: &Address, file: &Upload, nonce: &str) -> Result<()> {
        post::create(&self.api, to, post::Content::File(file), nonce).await.map(drop)
    }

    async fn download(&self, file: &Attached, max_bytes: u64) -> Result<Bytes> {
        self.api.download(&file.source, max_bytes).await
    }
}
