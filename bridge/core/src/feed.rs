//! A conversation while anything is happening in it: writing to its log, and telling those who follow it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use futures::Stream;
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;

use crate::Error;
use crate::agent::AgentId;
use crate::conversation::ConversationKey;
use crate::event::{Entry, Event, EventKind, Seq, now};
use crate::queue::{STORE_RETRY, Work};
use crate::store::{Change, Commit, Page, Store, StoreError};
use crate::turn::TurnId;
use crate::underway::{Ended, Underway};

/// A follower that falls this far behind misses live events. It never misses stored ones.
const MAX_BACKLOG: usize = 1_024;

/// Few, since one event can hold megabytes of images.
pub const EVENTS_PER_READ: u32 = 32;

/// The next read of the events after `read` and up to `end`, past which `read` is moved.
pub fn next_read(read: &mut Seq, end: Seq) -> Page<Seq> {
    let page = Page { after: Some(*read), limit: (end - *read).min(EVENTS_PER_READ.into()) as u32 };
    *read += u64::from(page.limit);
    page
}

#[derive(Default)]
pub struct Feeds(Mutex<HashMap<ConversationKey, Weak<Feed>>>);

impl Feeds {
    /// The conversation's one feed, which lasts while anything holds it.
    pub fn get(self: &Arc<Self>, key: &ConversationKey) -> Arc<Feed> {
        let mut feeds = self.0.lock();
        feeds.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (work, newest, underway) = Default::default();
            let signals = broadcast::Sender::new(MAX_BACKLOG);
            let feed =
                Arc::new(Feed { key: key.clone(), work, signals, newest, underway, feeds: self.clone() });
            feeds.insert(key.clone(), Arc::downgrade(&feed));
            feed
        })
    }

    /// Those that have one.
    pub fn agents(&self) -> HashSet<AgentId> {
        self.0.lock().keys().map(|key| key.agent.clone()).collect()
    }

    pub fn of_agent(&self, agent: &AgentId) -> Vec<Arc<Feed>> {
        self.0
            .lock()
            .iter()
            .filter(|(key, _)| key.agent == *agent)
            .filter_map(|(_, feed)| feed.upgrade())
            .collect()
    }
}

pub struct Feed {
    pub key: ConversationKey,
    pub work: tokio::sync::Mutex<Work>,
    signals: broadcast::Sender<Signal>,
    /// The newest `seq` stored through this feed, or zero.
    newest: AtomicU64,
    /// Its lock also orders live events, so that a new follower gets each once.
    underway: Mutex<Underway>,
    feeds: Arc<Feeds>,
}

/// Stored events are only announced, and each follower reads them at its own pace, so a slow one holds no memory.
#[derive(Clone)]
enum Signal {
    Stored { newest: Seq },
    Live { event: Arc<Event>, after: Seq },
    Deleted,
}

impl Feed {
    /// Appends to the log, together with other changes. Returns the `seq` of the last entry.
    pub async fn commit(
        &self,
        store: &dyn Store,
        entries: Vec<Entry>,
        changes: Vec<Change>,
    ) -> Result<Seq, StoreError> {
        let ended: Vec<_> = entries.iter().filter_map(|entry| Ended::by(&entry.kind)).collect();
        let newest = store
            .commit(Commit { conversation: Some(self.key.clone()), at: now(), entries, changes })
            .await?;
        self.underway.lock().settle(ended, newest);
        self.newest.fetch_max(newest, Ordering::Relaxed);
        self.signal(Signal::Stored { newest });
        Ok(newest)
    }

    /// Like [`Self::commit`], but waits out a full disk. It is for what would cost money to get again, as a reply does.
    pub async fn commit_once_there_is_room(
        &self,
        store: &dyn Store,
        entries: Vec<Entry>,
        changes: Vec<Change>,
    ) -> Result<Seq, StoreError> {
        loop {
            match self.commit(store, entries.clone(), changes.clone()).await {
                Err(error @ StoreError::Full) => tracing::error!(%error, "a turn is waiting"),
                outcome => return outcome,
            }
            tokio::time::sleep(STORE_RETRY).await;
        }
    }

    /// Sends an event that is not stored.
    pub fn show(&self, turn: Option<&TurnId>, kind: EventKind) {
        let event = Arc::new(Event::live(turn.cloned(), kind));
        let mut underway = self.underway.lock();
        underway.add(&event);
        self.signal(Signal::Live { event, after: self.newest.load(Ordering::Relaxed) });
    }

    pub fn announce_deletion(&self) {
        self.newest.store(0, Ordering::Relaxed);
        self.signal(Signal::Deleted);
    }

    pub fn follow(self: Arc<Self>, store: Arc<dyn Store>) -> Follower {
        Follower { signals: self.signals.subscribe(), missed: Underway::default(), feed: self, store }
    }

    /// Like [`Self::follow`], and the follower also gets the text and the output so far.
    pub fn catch_up(self: Arc<Self>, store: Arc<dyn Store>) -> Follower {
        let underway = self.underway.lock();
        Follower { missed: underway.clone(), ..self.clone().follow(store) }
    }

    fn signal(&self, signal: Signal) {
        // Often nobody follows.
        let _ = self.signals.send(signal);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut feeds = self.feeds.0.lock();
        if feeds.get(&self.key).is_some_and(|feed| feed.strong_count() == 0) {
            feeds.remove(&self.key);
        }
    }
}

/// Hears of all that happens from its creation on.
pub struct Follower {
    feed: Arc<Feed>,
    store: Arc<dyn Store>,
    signals: broadcast::Receiver<Signal>,
    missed: Underway,
}

impl Follower {
    /// Waits until the log may have changed.
    pub async fn changed(&mut self) {
        while let Ok(Signal::Live { .. }) = self.signals.recv().await {}
    }

    /// The stored events after `after` and up to `backlog_end`, then every event in order, until the
    /// conversation is deleted.
    pub fn events(self, after: Seq, backlog_end: Seq) -> impl Stream<Item = Result<Event, Error>> {
        let reader = Reader {
            follower: self,
            read: after,
            announced: backlog_end,
            backlog_end,
            ready: VecDeque::new(),
        };
        futures::stream::try_unfold(reader, |mut reader| async {
            Ok(reader.next().await?.map(|event| (event, reader)))
        })
    }
}

struct Reader {
    follower: Follower,
    read: Seq,
    announced: Seq,
    backlog_end: Seq,
    ready: VecDeque<Event>,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Event>, StoreError> {
        let Follower { feed, store, signals, missed } = &mut self.follower;
        loop {
            if self.ready.is_empty() && self.read < self.announced {
                self.ready =
                    store.events(&feed.key, &next_read(&mut self.read, self.announced)).await?.into();
            }
            if self.ready.is_empty() {
                self.ready = missed.take().into();
            }
            if let Some(event) = self.ready.pop_front() {
                missed.allow_for(&event);
                return Ok(Some(event));
            }
            match signals.recv().await {
                Ok(Signal::Stored { newest }) => self.announced = self.announced.max(newest),
                // The backlog has already told how this part ended.
                Ok(Signal::Live { after, .. }) if (1..self.backlog_end).contains(&after) => {}
                Ok(Signal::Live { event, .. }) => return Ok(Some(Arc::unwrap_or_clone(event))),
                Err(RecvError::Lagged(_)) => {
                    self.backlog_end = feed.newest.load(Ordering::Relaxed);
                    self.announced = self.announced.max(self.backlog_end);
                }
                Ok(Signal::Deleted) | Err(RecvError::Closed) => return Ok(None),
            }
        }
    }
}
