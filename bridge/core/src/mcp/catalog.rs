//! The tools that servers were last seen to have. Asking runs in the background, so a slow server holds nobody up.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::text;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Failure, Key, ServerTool, Target};
use crate::model::ToolSchema;

/// How long a list is taken for current, unless its server says that it has changed.
const LIFE: Duration = Duration::from_secs(5 * 60);

/// How long after a server was asked anyone but its own caller still waits for it.
const PATIENCE: Duration = Duration::from_secs(15);

/// Over all agents. Beyond these the least recently used lists are forgotten.
const MAX_BYTES: usize = 64_000_000;
const MAX_ENTRIES: usize = 10_000;

const MAX_DESCRIPTION_BYTES: usize = 4_000;

#[derive(Default)]
pub(crate) struct Catalog(Mutex<HashMap<Key, Entry>>);

pub(crate) struct Listed {
    /// With the name that it is offered under.
    pub schema: ToolSchema,
    pub original: String,
}

/// What is known of a server.
#[derive(Clone, Default)]
pub(crate) struct Known {
    pub tools: Option<Arc<[Listed]>>,
    /// Of the last attempt.
    pub failure: Option<Failure>,
    pub is_asked: bool,
}

/// How much a caller needs a server's tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// It starts nothing.
    IfKnown,
    /// Any list will do, and only a first attempt is waited for.
    Any,
    /// A recent list, if that comes soon.
    Recent,
    /// A new list, however long it takes.
    New,
}

struct Entry {
    fingerprint: u64,
    known: Known,
    bytes: usize,
    used: Instant,
    current_until: Instant,
    /// Whether the last attempt failed, and only after a long time.
    is_hanging: bool,
    attempt: Option<Attempt>,
}

#[derive(Clone)]
struct Attempt {
    start: Instant,
    ended: Arc<CancellationToken>,
}

impl Catalog {
    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    fn settle(&self, key: &Key, attempt: &Attempt, outcome: Result<Vec<Listed>, Failure>) {
        let size = |tool: &Listed| serde_json::to_vec(&tool.schema).map_or(0, |json| json.len());
        let bytes = outcome.iter().flatten().map(size).sum();
        let mut entries = self.0.lock();
        let is_this = |other: &mut Attempt| Arc::ptr_eq(&other.ended, &attempt.ended);
        let Some(entry) = entries.get_mut(key) else { return };
        if entry.attempt.take_if(is_this).is_none() {
            return;
        }
        entry.is_hanging = outcome.is_err() && attempt.start.elapsed() >= PATIENCE;
        match outcome {
            Ok(tools) => {
                entry.known = Known { tools: Some(tools.into()), ..Known::default() };
                (entry.bytes, entry.current_until) = (bytes, Instant::now() + LIFE);
            }
            Err(failure) => entry.known.failure = Some(failure),
        }
        while entries.len() > MAX_ENTRIES || entries.values().map(|it| it.bytes).sum::<usize>() > MAX_BYTES {
            let oldest = entries.iter().min_by_key(|(_, entry)| entry.used).map(|(key, _)| key.clone());
            oldest.and_then(|key| entries.remove(&key));
        }
    }
}

impl Target {
    /// Has the next search ask the server again.
    pub fn doubt_tools(&self) {
        if let Some(entry) = self.bridge.mcp_catalog.0.lock().get_mut(&self.key()) {
            entry.current_until = Instant::now();
        }
    }

    pub(crate) async fn known(&self, need: Need) -> Known {
        match self.ask_for_tools(need) {
            Some(attempt) if need == Need::New => attempt.ended.cancelled().await,
            Some(attempt) => drop(timeout_at(attempt.start + PATIENCE, attempt.ended.cancelled()).await),
            None => {}
        }
        let entries = self.bridge.mcp_catalog.0.lock();
        let entry = entries.get(&self.key()).filter(|entry| entry.fingerprint == self.fingerprint());
        entry
            .map(|entry| Known { is_asked: entry.attempt.is_some(), ..entry.known.clone() })
            .unwrap_or_default()
    }

    /// Returns the attempt that is worth waiting for.
    fn ask_for_tools(&self, need: Need) -> Option<Attempt> {
        if need == Need::IfKnown {
            return None;
        }
        let (now, fingerprint) = (Instant::now(), self.fingerprint());
        let blank = || Entry {
            fingerprint,
            known: Known::default(),
            bytes: 0,
            used: now,
            current_until: now,
            is_hanging: false,
            attempt: None,
        };
        let mut entries = self.bridge.mcp_catalog.0.lock();
        let entry = entries.entry(self.key()).or_insert_with(blank);
        if entry.fingerprint != fingerprint {
            *entry = blank();
        }
        entry.used = now;
        let (is_enough, is_worth_waiting) = match need {
            Need::IfKnown | Need::Any => (entry.known.tools.is_some(), entry.known.failure.is_none()),
            Need::Recent => (now < entry.current_until && entry.known.failure.is_none(), !entry.is_hanging),
            Need::New => (false, true),
        };
        if is_enough {
            return None;
        }
        let attempt = entry.attempt.get_or_insert_with(|| self.start_attempt(now));
        is_worth_waiting.then(|| attempt.clone())
    }

    fn start_attempt(&self, start: Instant) -> Attempt {
        let attempt = Attempt { start, ended: Arc::default() };
        let (target, own) = (self.clone(), attempt.clone());
        self.bridge.tasks.spawn(async move {
            let _tell_those_waiting = own.ended.drop_guard_ref();
            let outcome = target.bridge.mcp.tools(&target).await.map(|tools| target.name_all(tools));
            target.bridge.mcp_catalog.settle(&target.key(), &own, outcome);
        });
        attempt
    }

    fn name_all(&self, tools: Vec<ServerTool>) -> Vec<Listed> {
        let name = |ServerTool { name: original, description, parameters }| {
            let description = Some(description.trim()).filter(|text| !text.is_empty()).unwrap_or(&original);
            let description = text::preview(description, MAX_DESCRIPTION_BYTES);
            Listed {
                schema: ToolSchema { name: self.name.tool(&original), description, parameters },
                original,
            }
        };
        let mut taken = HashSet::new();
        tools.into_iter().map(name).filter(|tool| taken.insert(tool.schema.name.clone())).collect()
    }
}
