//! The outbox: every message is stored before it is sent, goes out in order within its chat, and goes out once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gangway_core::conversation::ConversationKey;
use gangway_core::event::now;
use gangway_core::mailbox::{Delivery, Outgoing};
use gangway_core::store::StoreError;
use gangway_protocol::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::agents::FileContent;
use crate::channel::{Backoff, Channel, from_json, insist};
use crate::lanes::Lanes;
use crate::markup::Document;
use crate::platform::{self, Address, Failure, Post, Upload};

/// Between any two sends of one bot. Telegram takes 30 a second, and Discord 50.
const SPACING: Duration = Duration::from_millis(40);

/// Between two edits in a chat, so that they never use up what the answer needs.
const EDIT_PACE: Duration = Duration::from_secs(1);

/// For how long a message is tried while the platform cannot be reached.
const PATIENCE: Duration = Duration::from_hours(6);

/// An edit is not worth holding up its chat for longer.
const EDIT_PATIENCE: Duration = Duration::from_mins(1);

/// After so many failures in a row, a file gives way to the messages behind it if those get through.
const MAX_UPLOAD_FAILURES: u32 = 3;

/// Each is whole in memory.
const MAX_UPLOADS_AT_ONCE: usize = 2;

type Result<T> = std::result::Result<T, StoreError>;

pub struct Outbox {
    /// One for each chat.
    lanes: Lanes,
    /// The chats that are waiting out a rate limit.
    held: Mutex<HashSet<String>>,
    next_send: Mutex<Instant>,
    uploads: Semaphore,
}

#[derive(Serialize, Deserialize)]
pub struct Letter {
    pub to: Address,
    pub about: Option<ConversationKey>,
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub enum Body {
    Post(Post),
    File { name: String, content: Content },
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    InSandbox(String),
    Text(String),
}

impl Default for Outbox {
    fn default() -> Self {
        let (lanes, held) = Default::default();
        Self {
            lanes,
            held,
            next_send: Mutex::new(Instant::now()),
            uploads: Semaphore::new(MAX_UPLOADS_AT_ONCE),
        }
    }
}

impl Outbox {
    pub fn is_held(&self, chat: &str) -> bool {
        self.held.lock().contains(chat)
    }

    async fn take_turn(&self) {
        let at = {
            let mut next = self.next_send.lock();
            let at = Instant::now().max(*next);
            *next = at + SPACING;
            at
        };
        tokio::time::sleep_until(at.into()).await;
    }
}

impl Channel {
    pub async fn resume_outbox(self: &Arc<Self>) -> Result<()> {
        self.mailbox.chats_with_outgoing(&self.bot).await?.iter().for_each(|chat| self.wake_outbox(chat));
        Ok(())
    }

    pub fn wake_outbox(self: &Arc<Self>, chat: &str) {
        let (channel, own) = (self.clone(), chat.to_owned());
        self.outbox.lanes.nudge(chat, async move {
            insist(|| channel.empty_outbox(&own)).await;
        });
    }

    async fn empty_outbox(&self, chat: &str) -> Result<()> {
        let (mut backoff, mut failures) = (Backoff::default(), 0);
        while let Some(outgoing) = self.mailbox.next_outgoing(&self.bot, chat).await? {
            // The wait is stored, so that it holds across a restart.
            let until = self.note::<Timestamp>(&format!("wait {chat}")).await?;
            if let Some(wait) = until.and_then(|until| Duration::try_from(until.duration_since(now())).ok()) {
                self.outbox.held.lock().insert(chat.to_owned());
                sleep(wait + SPACING).await;
                self.outbox.held.lock().remove(chat);
                continue;
            }
            let letter: Letter = match from_json(&outgoing.body) {
                Ok(letter) => letter,
                Err(error) => {
                    self.mailbox.set_delivery(&outgoing.id, Delivery::Failed(error.to_string())).await?;
                    continue;
                }
            };
            let mut pause = self.platform.pace(&letter.to.place);
            let setback = match (&outgoing.message, &letter.body) {
                (Some(message), Body::Post(post)) => {
                    pause = pause.max(EDIT_PACE);
                    self.revise(&outgoing, &letter.to, message, post).await?
                }
                _ => self.deliver(&outgoing, &letter, failures).await?,
            };
            match setback {
                Some(Failure::Wait(wait)) => {
                    self.set_note(&format!("wait {chat}"), &(now() + wait.min(PATIENCE))).await?
                }
                Some(_) => (pause, failures) = (backoff.next(), failures + 1),
                None => (backoff, failures) = Default::default(),
            }
            sleep(pause).await;
        }
        Ok(())
    }

    /// Makes one attempt at an edit. Returns the failure if there is to be another.
    async fn revise(
        &self,
        outgoing: &Outgoing,
        to: &Address,
        message: &str,
        post: &Post,
    ) -> Result<Option<Failure>> {
        self.outbox.take_turn().await;
        // A new message is recorded first, which a former owner cannot do. An edit is not.
        self.bridge.records.ownership.confirm().await?;
        let edit = |post| async move { self.platform.edit(&to.place, message, &post).await };
        match as_plain_if_refused(post, edit).await {
            Err(failure @ Failure::Wait(_)) => return Ok(Some(failure)),
            Err(failure @ (Failure::Unreachable(_) | Failure::Unknown(_)))
                if now() < outgoing.revised_at + EDIT_PATIENCE =>
            {
                return Ok(Some(failure));
            }
            Err(failure) => tracing::warn!(%failure, "cannot edit a message"),
            Ok(()) => {}
        }
        let sent = Delivery::Sent { message: Some(message.to_owned()), revision: outgoing.revision };
        self.mailbox.set_delivery(&outgoing.id, sent).await.map(|()| None)
    }

    /// Makes one attempt at a new message, and records it. Returns the failure if there is to be another.
    async fn deliver(&self, outgoing: &Outgoing, letter: &Letter, failures: u32) -> Result<Option<Failure>> {
        let Outgoing { id, revision, attempted_at, created_at, .. } = outgoing;
        // While an attempt is in doubt, only the nonce makes another one safe.
        let may_repeat =
            |since: Timestamp| self.platform.manner().nonce_life.is_some_and(|life| now() < since + life);
        let start = attempted_at.unwrap_or_else(now);
        let (delivery, label) = if attempted_at.is_some() && !may_repeat(start) {
            (
                Delivery::Unknown("the bridge stopped, or got no answer, while sending it".to_owned()),
                "unknown",
            )
        } else {
            match self.attempt(id, letter, failures).await? {
                Ok(message) => (Delivery::Sent { message, revision: *revision }, "sent"),
                Err(failure @ Failure::Unknown(_)) if may_repeat(start) => return Ok(Some(failure)),
                Err(failure @ (Failure::Wait(_) | Failure::Unreachable(_)))
                    if now() < *created_at + PATIENCE =>
                {
                    if attempted_at.is_none() {
                        insist(|| self.mailbox.set_delivery(id, Delivery::Queued)).await;
                    }
                    tracing::warn!(%failure, "a message has to wait");
                    return Ok(Some(failure));
                }
                Err(failure) if attempted_at.is_some() || matches!(failure, Failure::Unknown(_)) => {
                    (Delivery::Unknown(failure.to_string()), "unknown")
                }
                Err(failure) => (Delivery::Failed(failure.to_string()), "failed"),
            }
        };
        insist(|| self.mailbox.set_delivery(id, delivery.clone())).await;
        metrics::counter!("gangway_channel_sends_total", "channel" => self.name, "outcome" => label)
            .increment(1);
        self.report(letter, &delivery).await;
        Ok(None)
    }

    /// Returns the id of the message, if it is one that can be edited.
    async fn attempt(
        &self,
        id: &str,
        letter: &Letter,
        failures: u32,
    ) -> Result<platform::Result<Option<String>>> {
        let (to, nonce) = (&letter.to, &hex::encode(&Sha256::digest(id)[..12]));
        let begin = || async {
            self.outbox.take_turn().await;
            self.mailbox.set_delivery(id, Delivery::Sending).await
        };
        let post = match &letter.body {
            Body::Post(post) => begin().await.map(|()| post.clone())?,
            Body::File { name, content } => {
                let _room = self.outbox.uploads.acquire().await;
                let read = self.read(content, letter.about.as_ref()).await?;
                begin().await?;
                let uploaded = match read {
                    Ok(bytes) => self.platform.upload(to, &Upload { name: name.clone(), bytes }, nonce).await,
                    Err(why) => Err(Failure::Refused(why)),
                };
                match uploaded {
                    Err(Failure::Refused(why)) => self.apology(name, content, &why),
                    Err(Failure::Unreachable(why)) if failures >= MAX_UPLOAD_FAILURES => {
                        self.apology(name, content, &why)
                    }
                    outcome => return Ok(outcome.map(|()| None)),
                }
            }
        };
        let send = |post| async move { self.platform.send(to, &post, nonce).await.map(Some) };
        Ok(as_plain_if_refused(&post, send).await)
    }

    /// The inner error is why the file can never be sent.
    async fn read(
        &self,
        content: &Content,
        about: Option<&ConversationKey>,
    ) -> Result<std::result::Result<Bytes, String>> {
        let path = match content {
            Content::Text(text) => return Ok(Ok(text.clone().into())),
            Content::InSandbox(path) => path,
        };
        let Some(about) = about else { return Ok(Err("it has no agent".to_owned())) };
        let manner = self.platform.manner();
        Ok(match self.agents.download(&about.agent, path.clone(), manner.max_upload_bytes).await {
            Err(error) => {
                return crate::agents::as_passing(&error).map_or_else(|| Ok(Err(error.to_string())), Err);
            }
            Ok(Ok(FileContent(bytes))) if bytes.is_empty() => Err("it is empty".to_owned()),
            Ok(Ok(FileContent(bytes))) => Ok(bytes.into()),
            Ok(Err(size)) => {
                let most = text::size(manner.max_upload_bytes);
                Err(format!("it has {}, and {} takes {most}", text::size(size), manner.title))
            }
        })
    }

    /// What goes out in place of a file that cannot.
    fn apology(&self, name: &str, content: &Content, why: &str) -> Post {
        let why = text::preview(why.trim_end_matches('.'), 300);
        let mut apology =
            Document::default().plain("I could not send ").code(name).plain(&format!(": {why}."));
        if let Content::InSandbox(path) = content {
            apology = apology.plain(" On the computer it is ").code(path).plain(".");
        }
        let text = apology.messages(self.platform.dialect()).into_iter().next().unwrap_or_default();
        Post { text, is_plain: false, buttons: Vec::new() }
    }

    async fn report(&self, letter: &Letter, delivery: &Delivery) {
        let title = self.platform.manner().title;
        let text = match delivery {
            Delivery::Unknown(reason) => {
                format!("A message may not have reached {title}, and is not sent again: {reason}.")
            }
            Delivery::Failed(reason) => format!("A message could not be sent to {title}: {reason}."),
            _ => return,
        };
        tracing::warn!(chat = letter.to.place.chat, detail = text, "a message was not delivered");
        if let Some(key) = &letter.about {
            // The outbox has it on record too, and the conversation may be gone.
            let _ = self.agents.add_notice(&key.agent, key.conversation.clone(), text).await;
        }
    }
}

/// Only a refusal of the markup is proof that nothing was sent.
async fn as_plain_if_refused<T, F>(post: &Post, attempt: impl Fn(Post) -> F) -> platform::Result<T>
where
    F: Future<Output = platform::Result<T>>,
{
    match attempt(post.clone()).await {
        Err(Failure::BadMarkup(_)) => attempt(Post { is_plain: true, ..post.clone() }).await,
        outcome => outcome,
    }
}
