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
            || self.pending.values().any(|request| request.since >= since && request.is_awaited())
    }

    fn add(&mut self, id: String, kind: Kind, frame: Option<String>) {
        if self.pending.len() == MAX_REQUESTS {
            // Sockets and workers are never seen to end, and would take all the room on a page that stays open.
            self.pending.retain(|_, request| request.is_awaited());
        }
        if self.pending.len() < MAX_REQUESTS {
            self.pending.insert(id, Pending { kind, since: Instant::now(), frame });
        }
    }
}

impl Pending {
    fn is_awaited(&self) -> bool {
        match self.kind {
            Kind::Source | Kind::Data => true,
            Kind::Picture => self.since.elapsed() < PICTURE_PATIENCE,
            Kind::Stream => self.since.elapsed() < STREAM_PATIENCE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_sockets_leave_room_for_a_request_that_matters() {
        let (mut traffic, start) = (Traffic::default(), Instant::now());
        (0..=MAX_REQUESTS).for_each(|id| traffic.begin_stream(id.to_string()));
        assert!(traffic.pending.len() <= MAX_REQUESTS);
        traffic.pending.values_mut().for_each(|socket| socket.since -= STREAM_PATIENCE);
        assert!(!traffic.is_busy(start - STREAM_PATIENCE));
        traffic.add("data".to_owned(), Kind::Data, None);
        assert!(traffic.is_busy(start));
    }
}
