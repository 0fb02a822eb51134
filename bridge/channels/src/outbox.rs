//! The outbox: every message is stored before it is sent, goes out in order within its chat, and goes out once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use gangway_core::conversation::ConversationKey;
use gangway_core::event::now;
use gangway_core::mailbox::{Delivery, Draft, Outgoing};
use gangway_core::store::StoreError;
use gangway_protocol::text;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::channel::{Backoff, Channel, from_json, insist, to_json};
use crate::lanes::Lanes;
use crate::markup::Document;
use crate::platform::{Address, Button, Failure, Post, Upload};

/// Between any two sends of one bot. Telegram takes 30 a second, and Discord 50.
const SPACING: Duration = Duration::from_millis(40);

/// Between two edits in a chat, so that they never use up what the answer needs.
const EDIT_PACE: Duration = Duration::from_secs(1);

/// For how long a message is tried while the platform cannot be reached.
const PATIENCE: Duration = Duration::from_hours(6);

/// How often a send of unknown outcome is repeated where that is safe.
const MAX_REPEATS: u32 = 3;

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

/// Says things in answer to one message. What is given a name that was used before is not said again.
pub struct Voice {
    channel: Arc<Channel>,
    errand: String,
    to: Address,
    about: Option<ConversationKey>,
}

#[derive(Serialize, Deserialize)]
struct Letter {
    to: Address,
    about: Option<ConversationKey>,
    body: Body,
}

#[derive(Serialize, Deserialize)]
enum Body {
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

impl Voice {
    pub fn new(channel: &Arc<Channel>, errand: &str, to: Address) -> Self {
        Self { channel: channel.clone(), errand: errand.to_owned(), to, about: None }
    }

    /// Names the conversation whose files are sent, and whose log hears of what fails.
    pub fn about(self, key: ConversationKey) -> Self {
        Self { about: Some(key), ..self }
    }

    /// In as many messages as it takes.
    pub async fn say(&self, name: &str, document: &Document) -> Result<()> {
        let texts = document.messages(self.channel.platform.dialect()).into_iter().enumerate();
        let post = |text| Body::Post(Post { text, is_plain: false, buttons: Vec::new() });
        self.put(
            texts
                .map(|(part, text)| self.draft(&format!("{name} {part}"), 0, post(text), part == 0))
                .collect(),
        )
        .await
    }

    /// In one message, which a later revision under the same name edits.
    pub async fn show(
        &self,
        name: &str,
        revision: u64,
        document: &Document,
        buttons: Vec<Button>,
    ) -> Result<()> {
        let text = document.messages(self.channel.platform.dialect()).into_iter().next();
        let post = text.map(|text| Body::Post(Post { text, is_plain: false, buttons }));
        self.put(post.map(|post| self.draft(name, revision, post, true)).into_iter().collect()).await
    }

    pub async fn upload(&self, name: &str, file_name: &str, content: Content) -> Result<()> {
        self.put(vec![self.draft(name, 0, Body::File { name: file_name.to_owned(), content }, true)]).await
    }

    fn draft(&self, name: &str, revision: u64, body: Body, is_reply: bool) -> Draft {
        let to =
            Address { reply_to: self.to.reply_to.clone().filter(|_| is_reply), place: self.to.place.clone() };
        let letter = Letter { to, about: self.about.clone(), body };
        Draft { id: format!("{} {name}", self.errand), revision, body: to_json(&letter) }
    }

    async fn put(&self, drafts: Vec<Draft>) -> Result<()> {
        let Self { channel, errand, to, .. } = self;
        if !drafts.is_empty() {
            channel.mailbox.put_outgoing(&channel.bot, errand, &to.place.chat, &drafts).await?;
            channel.wake_outbox(&to.place.chat);
        }
        Ok(())
    }
}

impl Channel {
    pub async fn resume_outbox(self: &Arc<Self>) -> Result<()> {
        self.mailbox.chats_with_outgoing(&self.bot).await?.iter().for_each(|chat| self.wake_outbox(chat));
        Ok(())
    }

    fn wake_outbox(self: &Arc<Self>, chat: &str) {
        let (channel, own) = (self.clone(), chat.to_owned());
        self.outbox.lanes.nudge(chat, async move {
            insist(|| channel.empty_outbox(&own)).await;
        });
    }

    async fn empty_outbox(&self, chat: &str) -> Result<()> {
        let mut backoff = Backoff::default();
        while let Some(outgoing) = self.mailbox.next_outgoing(&self.bot, chat).await? {
            // The wait is stored, so that it holds across a restart.
            let until = self.note::<jiff::Timestamp>(&format!("wait {chat}")).await?;
            if let Some(wait) = until.and_then(|until| Duration::try_from(until.duration_since(now())).ok()) {
                self.outbox.held.lock().insert(chat.to_owned());
                sleep(wait + SPACING).await;
                self.outbox.held.lock().remove(chat);
                continue;
            }
            let letter: Letter = from_json(&outgoing.body)?;
            let mut pause = self.platform.pace(&letter.to.place);
            match self.deliver(&outgoing, &letter).await? {
                Some(Failure::Wait(wait)) => {
                    self.set_note(&format!("wait {chat}"), &(now() + wait.min(PATIENCE))).await?
                }
                Some(_) => pause = backoff.next(),
                None if outgoing.message.is_some() => pause = pause.max(EDIT_PACE),
                None => backoff = Backoff::default(),
            }
            sleep(pause).await;
        }
        Ok(())
    }

    /// Makes one attempt and records it. Returns the failure if there is to be another.
    async fn deliver(&self, outgoing: &Outgoing, letter: &Letter) -> Result<Option<Failure>> {
        let Outgoing { id, revision, message, attempted_at, created_at, .. } = outgoing;
        let may_repeat = |since: jiff::Timestamp| {
            self.platform.manner().nonce_life.is_some_and(|life| now() < since + life)
        };
        let outcome = match (message, &letter.body, attempted_at) {
            (Some(message), Body::Post(post), _) => {
                self.outbox.take_turn().await;
                let editing = as_plain_if_refused(post, |post| async move {
                    self.platform.edit(&letter.to.place, message, &post).await
                });
                match editing.await {
                    Err(failure @ Failure::Wait(_)) => return Ok(Some(failure)),
                    // An edit is not worth holding up its chat for long.
                    Err(failure @ (Failure::Unreachable(_) | Failure::Unknown(_)))
                        if now() < outgoing.revised_at + EDIT_PACE * 60 =>
                    {
                        return Ok(Some(failure));
                    }
                    Err(failure) => tracing::warn!(%failure, "cannot edit a message"),
                    Ok(()) => {}
                }
                Ok(Some(message.clone()))
            }
            (.., Some(since)) if !may_repeat(*since) => {
                Err(Failure::Unknown("the bridge stopped while it was being sent".to_owned()))
            }
            _ => self.send_letter(outgoing, letter).await?,
        };
        let (delivery, label) = match outcome {
            Ok(message) => (Delivery::Sent { message, revision: *revision }, "sent"),
            Err(failure @ (Failure::Wait(_) | Failure::Unreachable(_))) if now() < *created_at + PATIENCE => {
                // Unless an earlier attempt may have arrived, nothing has.
                if attempted_at.is_none() {
                    self.mailbox.set_delivery(id, Delivery::Queued).await?;
                }
                tracing::warn!(%failure, "a message has to wait");
                return Ok(Some(failure));
            }
            Err(Failure::Unknown(reason)) => (Delivery::Unknown(reason), "unknown"),
            Err(failure) => (Delivery::Failed(failure.to_string()), "failed"),
        };
        insist(|| self.mailbox.set_delivery(id, delivery.clone())).await;
        if message.is_none() {
            metrics::counter!("gangway_channel_sends_total", "channel" => self.name, "outcome" => label)
                .increment(1);
        }
        self.report(letter, &delivery).await;
        Ok(None)
    }

    /// Returns the id of the message, if it is one that can be edited.
    async fn send_letter(
        &self,
        outgoing: &Outgoing,
        letter: &Letter,
    ) -> Result<crate::platform::Result<Option<String>>> {
        let (to, nonce) = (&letter.to, &hex::encode(&Sha256::digest(&outgoing.id)[..12]));
        let _room =
            if let Body::File { .. } = letter.body { self.outbox.uploads.acquire().await.ok() } else { None };
        let parcel = match &letter.body {
            Body::Post(post) => Err(post.clone()),
            Body::File { name, content } => match self.read(content, letter.about.as_ref()).await {
                Ok(bytes) => Ok(Upload { name: name.clone(), bytes }),
                Err(why) => Err(self.apology(name, content, &why)),
            },
        };
        self.outbox.take_turn().await;
        self.mailbox.set_delivery(&outgoing.id, Delivery::Sending).await?;
        let repeats = if self.platform.manner().nonce_life.is_some() { MAX_REPEATS } else { 0 };
        let (mut backoff, mut doubt) = (Backoff::default(), None);
        for _ in 0..=repeats {
            if doubt.is_some() {
                sleep(backoff.next()).await;
            }
            let send = |post| async move { self.platform.send(to, &post, nonce).await.map(Some) };
            let outcome = match (&parcel, &letter.body) {
                (Ok(file), Body::File { name, content }) => match self.platform.upload(to, file, nonce).await
                {
                    Err(Failure::Refused(why)) => {
                        as_plain_if_refused(&self.apology(name, content, &why), send).await
                    }
                    uploaded => uploaded.map(|()| None),
                },
                (Err(post), _) | (_, Body::Post(post)) => as_plain_if_refused(post, send).await,
            };
            match outcome {
                Err(failure @ Failure::Unknown(_)) => doubt = Some(failure),
                // Whatever became of this attempt, the one before may have arrived.
                Err(_) if doubt.is_some() => {}
                outcome => return Ok(outcome),
            }
        }
        Ok(doubt.map_or(Ok(None), Err))
    }

    async fn read(
        &self,
        content: &Content,
        about: Option<&ConversationKey>,
    ) -> std::result::Result<Bytes, String> {
        let path = match content {
            Content::Text(text) => return Ok(text.clone().into()),
            Content::InSandbox(path) => path,
        };
        let agent = self
            .bridge
            .agent(&about.ok_or("it has no agent")?.agent)
            .await
            .map_err(|error| error.to_string())?;
        let (file, mut pieces) =
            self.bridge.sandboxes.download(&agent, path).await.map_err(|error| error.to_string())?;
        let (manner, mut bytes) = (self.platform.manner(), BytesMut::new());
        // The runner's word for the size is not trusted.
        while file.size.max(bytes.len() as u64) <= manner.max_upload_bytes {
            match pieces.try_next().await.map_err(|error| error.to_string())? {
                Some(piece) => bytes.extend_from_slice(&piece),
                None if bytes.is_empty() => return Err("it is empty".to_owned()),
                None => return Ok(bytes.freeze()),
            }
        }
        Err(format!(
            "it has {}, and {} takes {}",
            text::size(file.size),
            manner.title,
            text::size(manner.max_upload_bytes)
        ))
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
            let _ = self.bridge.add_notice(key, text).await;
        }
    }
}

/// Only a refusal of the markup is proof that nothing was sent.
async fn as_plain_if_refused<T, F>(post: &Post, attempt: impl Fn(Post) -> F) -> crate::platform::Result<T>
where
    F: Future<Output = crate::platform::Result<T>>,
{
    match attempt(post.clone()).await {
        Err(Failure::BadMarkup(_)) => attempt(Post { is_plain: true, ..post.clone() }).await,
        outcome => outcome,
    }
}
