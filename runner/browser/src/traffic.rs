//! What a page is still fetching.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::events::{Requested, Resource};

/// Pictures hold up the `load` event, on which some pages act, but are not worth more than this.
const PICTURE_PATIENCE: Duration = Duration::from_secs(3);

/// Streams never finish, and workers are not seen to, so they get this long to deliver their first data.
const STREAM_PATIENCE: Duration = Duration::from_secs(1);

/// How long a page may take to act on data that has arrived.
const QUIET: Duration = Duration::from_millis(100);

const MAX_REQUESTS: usize = 2_000;

#[derive(Default)]
pub struct Traffic {
    pending: HashMap<String, Pending>,
    data_arrived: Option<Instant>,
}

struct Pending {
    kind: Kind,
    since: Instant,
    frame: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Markup, code and styles, which take effect as they arrive.
    Source,
    /// What a script asked for, and will act on.
    Data,
    Picture,
    Stream,
}

impl Traffic {
    pub fn begin(&mut self, request: Requested) {
        let kind = match request.r#type {
            _ if request.loader_id.is_empty() => Kind::Stream,
            Resource::Document | Resource::Script | Resource::Stylesheet => Kind::Source,
            Resource::Fetch | Resource::Xhr => Kind::Data,
            Resource::Image | Resource::Font => Kind::Picture,
            Resource::EventSource => Kind::Stream,
            Resource::Other => return,
        };
        self.add(request.request_id, kind, request.frame_id);
    }

    pub fn begin_stream(&mut self, id: String) {
        self.add(id, Kind::Stream, None);
    }

    pub fn answer(&mut self, id: &str, media_type: &str) {
        if let Some(request) = self.pending.get_mut(id).filter(|_| media_type == "text/event-stream") {
            (request.kind, request.since) = (Kind::Stream, Instant::now());
        }
    }

    pub fn end(&mut self, id: &str) {
        if self.pending.remove(id).is_some_and(|request| request.kind == Kind::Data) {
            self.data_arrived = Some(Instant::now());
        }
    }

    pub fn forget_frame(&mut self, frame: &str) {
        self.pending.retain(|_, request| request.frame.as_deref() != Some(frame));
    }

    /// Whether anything asked for since then is still worth waiting for.
    pub fn is_busy(&self, since: Instant) -> bool {
        self.data_arrived.is_some_and(|at| at.elapsed() < QUIET)
            || self.pending.values().filter(|request| request.since >= since).any(|request| {
                match request.kind {
                    Kind::Source | Kind::Data => true,
                    Kind::Picture => request.since.elapsed() < PICTURE_PATIENCE,
                    Kind::Stream => request.since.elapsed() < STREAM_PATIENCE,
                }
            })
    }

    fn add(&mut self, id: String, kind: Kind, frame: Option<String>) {
        if self.pending.len() < MAX_REQUESTS {
            self.pending.insert(id, Pending { kind, since: Instant::now(), frame });
        }
    }
}
