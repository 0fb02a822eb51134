//! A call's live output, as progress notifications.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gangway_protocol::text;
use parking_lot::Mutex;
use rmcp::model::ProgressNotificationParam;

use super::server::Context;

/// Output is gathered for this long, so that a chatty command does not flood the client.
const INTERVAL: Duration = Duration::from_millis(250);

/// A silent call says this often that it still runs, which keeps clients and proxies from giving up on it.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// The end of the output is kept. The result has the rest.
const MAX_MESSAGE_BYTES: usize = 4_000;

/// The output that has not been reported yet.
#[derive(Default)]
pub struct Progress(Arc<Mutex<String>>);

impl Progress {
    pub fn sink(&self) -> Arc<dyn Fn(&str) + Send + Sync> {
        let unreported = self.0.clone();
        Arc::new(move |piece| {
            let mut unreported = unreported.lock();
            unreported.push_str(piece);
            if unreported.len() > MAX_MESSAGE_BYTES {
                *unreported = text::tail(&unreported, MAX_MESSAGE_BYTES).to_owned();
            }
        })
    }

    /// Reports until it is dropped, if the client asked for that.
    pub async fn report(&self, context: &Context) -> Infallible {
        let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
        let (mut count, mut reported_at) = (0.0, Instant::now());
        loop {
            tokio::time::sleep(INTERVAL).await;
            let output = std::mem::take(&mut *self.0.lock());
            if output.is_empty() && reported_at.elapsed() < HEARTBEAT {
                continue;
            }
            (count, reported_at) = (count + 1.0, Instant::now());
            let mut progress = ProgressNotificationParam::new(token.clone(), count);
            progress.message = Some(output).filter(|output| !output.is_empty());
            // A client whose stream broke can still come back for the result.
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}
