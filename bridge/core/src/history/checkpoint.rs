//! Saving a history and loading it, at a cost that does not grow with the age of the conversation.

use super::History;
use crate::conversation::ConversationKey;
use crate::event::Seq;
use crate::feed::EVENTS_PER_READ;
use crate::store::{Change, Checkpoint, Page, Store, StoreError};

/// A checkpoint writes the whole history, so it waits until it saves this much reading.
const EVENTS_PER_CHECKPOINT: u32 = 100;

impl History {
    /// Reads the newest checkpoint, and the events after it.
    pub async fn load(store: &dyn Store, key: &ConversationKey) -> Result<Self, StoreError> {
        Self::before(store, key, Seq::MAX).await
    }

    /// The history as it stood before an event. If the checkpoint is newer, the whole log is read.
    pub async fn before(store: &dyn Store, key: &ConversationKey, end: Seq) -> Result<Self, StoreError> {
        let saved =
            store.checkpoint(key).await?.filter(|(seq, _)| *seq < end).and_then(|(seq, Checkpoint(json))| {
                let unreadable =
                    |_: &_| tracing::warn!("the checkpoint is unreadable, so the whole log is read");
                Some((Some(seq), serde_json::from_str(&json).inspect_err(unreadable).ok()?))
            });
        let (after, mut history): (_, Self) = saved.unwrap_or_default();
        let (mut page, mut events) = (Page { after, limit: EVENTS_PER_READ }, 0);
        loop {
            let mut entries = store.entries(key, &page).await?;
            entries.retain(|(seq, _)| *seq < end);
            let is_last = entries.len() < page.limit as usize;
            events += entries.len();
            for (seq, entry) in entries {
                page.after = Some(seq);
                history.apply(entry);
            }
            if is_last {
                tracing::debug!(events, messages = history.messages.len(), "history loaded");
                return Ok(history);
            }
        }
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.unsaved_events >= EVENTS_PER_CHECKPOINT
    }

    /// What to commit to save the history. Every call must have its result.
    pub fn checkpoint(&mut self) -> Result<Change, StoreError> {
        debug_assert!(self.round.is_empty());
        self.unsaved_events = 0;
        let json = serde_json::to_string(self).map_err(|error| StoreError::Unreadable(error.to_string()))?;
        Ok(Change::SetCheckpoint(Checkpoint(json)))
    }
}
