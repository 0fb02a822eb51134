//! Conversations: each is a log of events, and a queue of turns.

use std::fmt;

use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::{AgentId, chosen_id};
use crate::event::{Entry, Event, EventKind, Seq};
use crate::feed::{Follower, next_read};
use crate::message::Image;
use crate::plan::Plan;
use crate::store::Page;
use crate::{Bridge, Error};

const MAX_PAGE_BYTES: usize = 16_000_000;

chosen_id!(
    /// A conversation's id within its agent, chosen by the caller.
    ConversationId
);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ConversationKey {
    pub agent: AgentId,
    pub conversation: ConversationId,
}

impl fmt::Display for ConversationKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.agent, self.conversation)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub id: ConversationId,
    /// The start of its first message, unless it was renamed. Null until then.
    pub title: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// The time of the newest event.
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    /// The `seq` of the newest event.
    pub last_seq: Seq,
    /// Where its next command starts.
    pub working_directory: String,
    /// Whether calls that the preset would ask about run unasked.
    pub auto_approve: bool,
    /// While it has one, only reads run.
    pub plan: Option<Plan>,
    /// For a sub-agent's, the conversation that started it.
    pub parent: Option<ConversationId>,
}

impl Bridge {
    pub async fn conversation(&self, key: &ConversationKey) -> Result<Conversation, Error> {
        match self.store.conversation(key).await? {
            Some(conversation) => Ok(conversation),
            None => {
                self.agent(&key.agent).await.and(Err(Error::NoSuchConversation(key.conversation.clone())))
            }
        }
    }

    pub async fn conversations(
        &self,
        agent: &AgentId,
        page: &Page<ConversationId>,
    ) -> Result<Vec<Conversation>, Error> {
        self.agent(agent).await?;
        Ok(self.store.conversations(agent, page).await?)
    }

    /// Cancels a conversation's turns and forgets it. Its files stay in the sandbox.
    pub async fn delete_conversation(&self, key: &ConversationKey) -> Result<(), Error> {
        self.conversation(key).await?;
        let feed = self.feeds.get(key);
        self.outlive_caller(|bridge| async move {
            bridge.cancel_all(&feed).await?;
            bridge.store.delete_conversation(&feed.key).await?;
            feed.announce_deletion();
            Ok(())
        })
        .await
    }

    /// Adds a notice to a conversation that exists, outside any turn.
    pub async fn add_notice(&self, key: &ConversationKey, text: String) -> Result<(), Error> {
        let notice = Entry { turn: None, kind: EventKind::notice(text), memo: None };
        Ok(self.feeds.get(key).commit(&*self.store, vec![notice], Vec::new()).await.map(drop)?)
    }

    /// A page of stored events, and where the next starts if there is one. A page of large events is shorter.
    pub async fn events(
        &self,
        key: &ConversationKey,
        page: Page<Seq>,
    ) -> Result<(Vec<Event>, Option<Seq>), Error> {
        let newest = self.conversation(key).await?.last_seq;
        let mut read = page.after.unwrap_or(0);
        let end = newest.min(read.saturating_add(page.limit.into()));
        let (mut events, mut bytes) = (Vec::new(), 0);
        while read < end && bytes < MAX_PAGE_BYTES {
            let more = self.store.events(key, &next_read(&mut read, end)).await?;
            bytes += serde_json::to_vec(&more).map_or(0, |json| json.len());
            events.extend(more);
        }
        Ok((events, (read < newest).then_some(read)))
    }

    /// Waits until the log has an event after this one, or is deleted.
    pub async fn wait_for_event(&self, key: &ConversationKey, after: Seq) -> Result<(), Error> {
        let mut follower = self.feeds.get(key).follow(self.store.clone());
        while self.conversation(key).await?.last_seq <= after {
            follower.changed().await;
        }
        Ok(())
    }

    /// A picture in the result that an event holds.
    pub async fn image(&self, key: &ConversationKey, seq: Seq, index: usize) -> Result<Image, Error> {
        let event =
            self.store.events(key, &Page { after: Some(seq.saturating_sub(1)), limit: 1 }).await?.pop();
        match event.map(|event| event.kind) {
            Some(EventKind::CallFinished { result, .. }) => {
                result.images.into_iter().nth(index).ok_or(Error::BadLink)
            }
            _ => Err(Error::BadLink),
        }
    }

    /// The stored events after `after`, then all events as they happen. The conversation need not exist yet.
    pub async fn follow(
        &self,
        key: &ConversationKey,
        after: Seq,
    ) -> Result<BoxStream<'static, Result<Event, Error>>, Error> {
        self.read_on(self.feeds.get(key).follow(self.store.clone()), key, after).await
    }

    /// Like [`Self::follow`], and between the two come the text so far and the newest output of running calls.
    pub async fn catch_up(
        &self,
        key: &ConversationKey,
        after: Seq,
    ) -> Result<BoxStream<'static, Result<Event, Error>>, Error> {
        self.read_on(self.feeds.get(key).catch_up(self.store.clone()), key, after).await
    }

    async fn read_on(
        &self,
        follower: Follower,
        key: &ConversationKey,
        after: Seq,
    ) -> Result<BoxStream<'static, Result<Event, Error>>, Error> {
        let newest = self.store.conversation(key).await?.map_or(0, |conversation| conversation.last_seq);
        Ok(follower.events(after.min(newest), newest).boxed())
    }
}
