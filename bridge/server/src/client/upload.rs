//! Uploading from a source that can be read only once, though the request may have to be repeated.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use gangway_core::agent::AgentId;
use gangway_core::event::SavedFile;
use reqwest::{Body, Method};
use tokio::sync::Mutex;

use super::{Client, ClientError, Result, fetch};

/// The bridge asks for an approval before it reads anything, so no more is gone by then than buffers hold.
const MAX_KEPT_BYTES: usize = 32_000_000;

/// Time for a refusal to arrive while nothing is being sent.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

struct Source {
    rest: BoxStream<'static, io::Result<Bytes>>,
    /// The first pieces.
    kept: Vec<Bytes>,
    kept_bytes: usize,
    pieces_read: usize,
}

impl Client {
    pub async fn upload(
        &self,
        agent: &AgentId,
        path: &str,
        pieces: BoxStream<'static, io::Result<Bytes>>,
    ) -> Result<SavedFile> {
        let source = Source { rest: pieces.fuse().boxed(), kept: Vec::new(), kept_bytes: 0, pieces_read: 0 };
        let source = Arc::new(Mutex::new(source));
        // Its source sets the pace, and the sandbox gives up on one that stalls.
        let put =
            |pause| fetch(self.file(Method::PUT, agent, path).body(body(&source, pause)), Duration::MAX);
        self.as_own_act(agent, async || match put(None).await {
            // A refusal closes the connection, and a write can notice that before the refusal is read.
            Err(ClientError::Broken(_)) if source.lock().await.is_all_kept() => {
                put(Some(REFUSAL_PAUSE)).await
            }
            outcome => outcome,
        })
        .await
    }
}

impl Source {
    fn is_all_kept(&self) -> bool {
        self.kept.len() == self.pieces_read
    }

    async fn piece(&mut self, index: usize) -> Option<io::Result<Bytes>> {
        if index < self.pieces_read {
            let gone = || io::Error::other("the input cannot be read a second time, so run this again");
            return Some(self.kept.get(index).cloned().ok_or_else(gone));
        }
        let piece = self.rest.next().await?;
        if let Ok(piece) = &piece
            && self.kept_bytes < MAX_KEPT_BYTES
        {
            self.kept_bytes += piece.len();
            self.kept.push(piece.clone());
        }
        self.pieces_read += 1;
        Some(piece)
    }
}

/// All of the source, from its start.
fn body(source: &Arc<Mutex<Source>>, pause: Option<Duration>) -> Body {
    Body::wrap_stream(futures::stream::unfold((source.clone(), 0), move |(source, index)| async move {
        if let (Some(pause), 0) = (pause, index) {
            tokio::time::sleep(pause).await;
        }
        let piece = source.lock().await.piece(index).await?;
        Some((piece, (source, index + 1)))
    }))
}
