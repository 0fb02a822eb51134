//! A file's problems as they are now, from a server that is asked for them or one that sends them when it likes.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::connection::News;
use super::messages::{Diagnostic, DiagnosticReport};
use super::{Document, Server, Trouble, WORK_PATIENCE};

/// Servers send in stages, such as syntax and then types, and none says which is the last. So it is the one that
/// is followed by this much silence.
const QUIET: Duration = Duration::from_millis(300);

/// The same for a clean bill that names no version, which is most often only a first stage.
const QUIET_AFTER_NOTHING: Duration = Duration::from_secs(2);

/// pylsp does its checks with optional packages, and without them calls every file clean.
const PYLSP: &str = "pylsp";
const BROKEN_PYTHON: &str = "def (\n";

pub enum Checked {
    Found(Vec<Diagnostic>),
    /// It has said nothing of this version of the file.
    Silent,
    /// It finds nothing even in a file that is plainly broken.
    Blind,
}

impl Server {
    /// For the file that was last prepared.
    pub async fn check(&mut self) -> Result<Checked, Trouble> {
        let Some(document) = self.documents.last().cloned() else { return Ok(Checked::Silent) };
        if !matches!(self.capability("/diagnosticProvider"), Value::Null | Value::Bool(false)) {
            return self.pull(&document).await.map(Checked::Found);
        }
        let Some(found) = self.provoke(document.clone()).await? else { return Ok(Checked::Silent) };
        if found.is_empty() && self.launch.name() == PYLSP && !self.has_found_problems {
            // The next call finds that the text differs from the disk's, and puts that back.
            let trial = self.provoke(Document { text: BROKEN_PYTHON.into(), ..document }).await?;
            if trial.is_none_or(|found| found.is_empty()) {
                return Ok(Checked::Blind);
            }
        }
        self.has_found_problems = true;
        Ok(Checked::Found(found))
    }

    /// A server may do both: rust-analyzer gives its own findings when asked, and sends the compiler's.
    async fn pull(&mut self, document: &Document) -> Result<Vec<Diagnostic>, Trouble> {
        self.report_saved(&document.path).await?;
        let pushed = self.settled(&document.path, document.version, false).await?.unwrap_or_default();
        let DiagnosticReport { mut items } =
            self.ask("textDocument/diagnostic", &document.path, json!({})).await?;
        let only_pushed: Vec<_> = pushed.into_iter().filter(|problem| !items.contains(problem)).collect();
        items.extend(only_pushed);
        Ok(items)
    }

    /// Opens the file anew, the one event on which every server reports. What it said before may be outdated by a
    /// change to another file.
    async fn provoke(&mut self, document: Document) -> Result<Option<Vec<Diagnostic>>, Trouble> {
        let path = document.path.clone();
        self.close(&path).await?;
        // On a close, servers send an empty list, which must not be taken for the answer.
        self.catch_up().await;
        self.open(document).await?;
        self.settled(&path, self.last_version, true).await
    }

    /// What has been sent about this version, once the server has gone quiet.
    async fn settled(
        &self,
        path: &Path,
        version: i64,
        is_awaited: bool,
    ) -> Result<Option<Vec<Diagnostic>>, Trouble> {
        let current = |news: &News| {
            news.published
                .get(path)?
                .clone()
                .filter(|published| published.version.is_none_or(|of| of == version))
        };
        let deadline = Instant::now() + WORK_PATIENCE;
        let mut news = self.connection.news().subscribe();
        loop {
            let (published, is_working, is_closed) = {
                let news = news.borrow_and_update();
                (current(&news), !news.tasks.is_empty(), news.is_closed)
            };
            let quiet = match &published {
                _ if is_closed => return Err(Trouble::Closed),
                _ if is_working => WORK_PATIENCE,
                None if is_awaited => WORK_PATIENCE,
                Some(sent) if is_awaited && sent.version.is_none() && sent.diagnostics.is_empty() => {
                    QUIET_AFTER_NOTHING
                }
                _ => QUIET,
            };
            if Instant::now() >= deadline
                || timeout_at(deadline.min(Instant::now() + quiet), news.changed()).await.is_err()
            {
                return Ok(published.map(|published| published.diagnostics));
            }
        }
    }
}
