//! Telegram, through the Bot API with long polling.

mod api;
mod markup;
mod poll;
mod update;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use self::api::{Api, Error, Part};
pub use self::markup::Markup;
use crate::config::Variables;
use crate::intake::Intake;
use crate::markup::Dialect;
use crate::platform::{
    Address, Attached, Button, Failure, Identity, Manner, Place, Platform, Post, Result, Tone, Upload,
};

const MAX_UPLOAD_BYTES: u64 = 50_000_000;

const MAX_PHOTO_BYTES: usize = 10_000_000;

const DIRECT_PACE: Duration = Duration::from_secs(1);

/// A group takes 20 messages a minute.
const GROUP_PACE: Duration = Duration::from_secs(3);

/// Of all the labels together. A phone would cut longer ones that share a row.
const MAX_ROW_BYTES: usize = 24;

const MAX_ROW_BUTTONS: usize = 4;

const PRIVACY_ADVICE: &str = "Privacy mode is on, so in a group the bot gets commands and replies but no mentions. \
    Send /setprivacy to @BotFather, choose Disable, and add the bot to its groups again.";

struct Telegram {
    api: Api,
    has_menu: AtomicBool,
}

/// `None` if the token is not set.
pub fn set_up(variables: &Variables) -> Result<Option<Box<dyn Platform>>> {
    let Some(token) = variables.token("BOT_TOKEN")? else { return Ok(None) };
    let api = Api::new(variables.base_url("https://api.telegram.org")?, token)?;
    Ok(Some(Box::new(Telegram { api, has_menu: AtomicBool::new(false) })))
}

#[async_trait]
impl Platform for Telegram {
    fn dialect(&self) -> &dyn Dialect {
        &Markup
    }

    fn manner(&self) -> Manner {
        Manner {
            title: "Telegram",
            command_prefix: "/",
            max_upload_bytes: MAX_UPLOAD_BYTES,
            nonce_life: None,
        }
    }

    fn pace(&self, place: &Place) -> Duration {
        if place.is_direct { DIRECT_PACE } else { GROUP_PACE }
    }

    async fn identify(&self) -> Result<Identity> {
        #[derive(Deserialize)]
        struct Me {
            id: i64,
            username: String,
            #[serde(default)]
            can_join_groups: bool,
            #[serde(default)]
            can_read_all_group_messages: bool,
        }
        #[derive(Deserialize)]
        struct Webhook {
            url: String,
        }

        let me: Me = self.api.call("getMe", &json!({})).await?;
        if !self.api.call::<Webhook>("getWebhookInfo", &json!({})).await?.url.is_empty() {
            return Err(api::webhook_in_the_way());
        }
        let misses_mentions = me.can_join_groups && !me.can_read_all_group_messages;
        let advice = misses_mentions.then(|| PRIVACY_ADVICE.to_owned()).into_iter().collect();
        Ok(Identity { id: me.id.to_string(), name: me.username, owners: Vec::new(), advice })
    }

    async fn listen(&self, bot: &Identity, intake: &Intake) -> Failure {
        let Err(failure) = self.poll(bot, intake).await;
        failure
    }

    async fn show_typing(&self, to: &Address) -> Result<()> {
        let to = Address { reply_to: None, place: to.place.clone() };
        self.post_to::<IgnoredAny>(&to, "sendChatAction", json!({"action": "typing"}), None).await.map(drop)
    }

    /// The id includes the chat, which is not the one asked for if that has moved.
    async fn send(&self, to: &Address, post: &Post, _nonce: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Sent {
            message_id: i64,
            chat: update::Chat,
        }

        let sent: Sent = self.post_to(to, "sendMessage", content(post), None).await?;
        Ok(format!("{}/{}", sent.chat.id, sent.message_id))
    }

    async fn edit(&self, _: &Place, message: &str, post: &Post) -> Result<()> {
        let (chat, message) = message.split_once('/').unwrap_or_default();
        let mut fields = content(post);
        (fields["chat_id"], fields["message_id"]) = (number(chat)?.into(), number(message)?.into());
        match self.api.call::<IgnoredAny>("editMessageText", &fields).await {
            Err(error) if !error.says("message is not modified") => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn upload(&self, to: &Address, file: &Upload, _nonce: &str) -> Result<()> {
        let send_as = async |method, field| {
            self.post_to::<IgnoredAny>(to, method, json!({}), Some(Part { field, file })).await.map(drop)
        };
        let is_picture = file.bytes.starts_with(b"\x89PNG") || file.bytes.starts_with(b"\xff\xd8\xff");
        if is_picture && file.bytes.len() <= MAX_PHOTO_BYTES {
            match send_as("sendPhoto", "photo").await {
                // As for the screenshot of a very long page.
                Err(Failure::Refused(_)) => {}
                outcome => return outcome,
            }
        }
        send_as("sendDocument", "document").await
    }

    async fn download(&self, file: &Attached, max_bytes: u64) -> Result<Bytes> {
        #[derive(Deserialize)]
        struct File {
            file_path: String,
        }

        match self.api.call("getFile", &json!({"file_id": file.source})).await {
            Ok(File { file_path }) => self.api.download(&file_path, max_bytes).await,
            Err(error) if error.says("file is too big") => {
                Err(Failure::Refused("Telegram gives bots no file over 20 MB".to_owned()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Telegram {
    /// Calls a method that puts something in a chat, and follows a group that has become a supergroup.
    async fn post_to<T: DeserializeOwned>(
        &self,
        Address { place, reply_to }: &Address,
        method: &str,
        fields: Value,
        part: Option<Part<'_>>,
    ) -> Result<T> {
        let mut addressed = fields.clone();
        addressed["chat_id"] = number(&place.chat)?.into();
        if let Some(topic) = &place.thread {
            addressed["message_thread_id"] = number(topic)?.into();
        }
        // With only two in a chat, it is plain who is being answered.
        if let Some(message) = reply_to.as_ref().filter(|_| !place.is_direct) {
            addressed["reply_parameters"] =
                json!({"message_id": number(message)?, "allow_sending_without_reply": true});
        }
        match self.api.call_with(method, &addressed, part).await {
            Err(Error::Moved(chat)) => {
                tracing::warn!(
                    old = place.chat,
                    new = chat,
                    "a group has a new id, which an allow list needs"
                );
                // Its messages have new ids too, so there is none to reply to.
                let mut moved = fields;
                moved["chat_id"] = chat.into();
                Ok(self.api.call_with(method, &moved, part).await?)
            }
            outcome => Ok(outcome?),
        }
    }
}

fn content(Post { text, is_plain, buttons }: &Post) -> Value {
    let mut fields = match is_plain {
        true => json!({"text": text.plain}),
        false => json!({"text": text.markup, "parse_mode": "HTML"}),
    };
    fields["link_preview_options"] = json!({"is_disabled": true});
    if !buttons.is_empty() {
        let is_short = buttons.iter().map(|button| button.label.len()).sum::<usize>() <= MAX_ROW_BYTES;
        let keys: Vec<_> = buttons.iter().map(key).collect();
        let rows: Vec<_> = keys.chunks(if is_short { MAX_ROW_BUTTONS } else { 1 }).collect();
        fields["reply_markup"] = json!({"inline_keyboard": rows});
    }
    fields
}

fn key(button: &Button) -> Value {
    let mut key = json!({"text": button.label, "callback_data": button.data});
    match button.tone {
        Tone::Primary => key["style"] = "primary".into(),
        Tone::Danger => key["style"] = "danger".into(),
        Tone::Neutral => {}
    }
    key
}

fn number(id: &str) -> Result<i64> {
    id.parse().map_err(|_| Failure::Refused(format!("{id:?} is not one of Telegram's ids")))
}
