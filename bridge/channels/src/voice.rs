//! Putting what the bot has to say in the outbox.

use std::sync::Arc;

use gangway_core::conversation::ConversationKey;
use gangway_core::mailbox::Draft;
use gangway_core::store::StoreError;

use crate::channel::{Channel, to_json};
use crate::markup::Document;
use crate::outbox::{Body, Content, Letter};
use crate::platform::{Address, Button, Post};

type Result<T> = std::result::Result<T, StoreError>;

/// Says things in answer to one message. What is given a name that was used before is not said again.
pub struct Voice {
    channel: Arc<Channel>,
    errand: String,
    to: Address,
    about: Option<ConversationKey>,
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
