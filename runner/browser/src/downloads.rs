//! Files that a tab saves.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use chromiumoxide::cdp::browser_protocol::browser::CancelDownloadParams;
use gangway_protocol::text;
use gangway_protocol::tools::web_page::Download;

use crate::devtools::Session;
use crate::events::{DownloadState, Progress};
use crate::{chromium, downloads_folder};

const MAX_BYTES: u64 = 500_000_000;

/// How many a page may start from one call to the next, so that it cannot fill the disk.
const MAX_PER_CALL: usize = 10;

#[derive(Default)]
pub struct Downloads {
    running: Vec<Running>,
    /// Each is a file, or a sentence on why there is none.
    ended: Vec<Result<Download, String>>,
    /// The URL and media type of the last document to arrive. Download events do not give the type.
    last_document: Option<(String, String)>,
}

struct Running {
    guid: String,
    name: String,
    media_type: Option<String>,
}

/// Where Chromium writes, so that the downloads folder never holds half a file.
pub fn unfinished_folder() -> PathBuf {
    chromium::folder().join("unfinished-downloads")
}

impl Downloads {
    pub fn learn_type(&mut self, url: String, media_type: String) {
        self.last_document = Some((url, media_type));
    }

    pub fn begin(&mut self, browser: &Session, guid: String, url: &str, name: &str) {
        let count = self.running.len() + self.ended.len();
        if count >= MAX_PER_CALL {
            if count == MAX_PER_CALL {
                self.ended.push(Err(format!("Downloads after the first {MAX_PER_CALL} were refused.")));
            }
            return browser.send(CancelDownloadParams::new(guid));
        }
        let media_type = self.last_document.take().filter(|(seen, _)| seen == url).map(|(_, kind)| kind);
        let name = Path::new(name).file_name().map_or("download".into(), |name| name.to_string_lossy());
        self.running.push(Running { guid, name: name.into_owned(), media_type });
    }

    pub fn has(&self, guid: &str) -> bool {
        self.running.iter().any(|download| download.guid == guid)
    }

    pub fn advance(&mut self, browser: &Session, progress: &Progress) {
        let Some(index) = self.running.iter().position(|download| download.guid == progress.guid) else {
            return;
        };
        let Running { guid, name, .. } = &self.running[index];
        let bytes = progress.received_bytes.max(progress.total_bytes) as u64;
        let outcome = match progress.state {
            DownloadState::InProgress if bytes <= MAX_BYTES => return,
            DownloadState::InProgress => {
                browser.send(CancelDownloadParams::new(guid));
                let limit = text::size(MAX_BYTES);
                Err(format!(
                    "The download of {name} was stopped, as it is over {limit}. Use curl in `terminal`."
                ))
            }
            DownloadState::Canceled => {
                Err(format!("The download of {name} broke off, and nothing was saved."))
            }
            DownloadState::Completed => self.running[index]
                .keep()
                .map_err(|error| format!("The download {name} was not saved: {error}.")),
        };
        self.running.remove(index);
        self.ended.push(outcome);
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty() && self.ended.is_empty()
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn saved(&self) -> Vec<Download> {
        self.ended.iter().flatten().cloned().collect()
    }

    /// A sentence for each download. One that has ended is told of only once.
    pub fn take_notes(&mut self) -> Vec<String> {
        let ended = self
            .ended
            .drain(..)
            .map(|ended| ended.map_or_else(|why| why, |file| format!("Downloaded {file}.")));
        let running = self.running.iter().map(|Running { name, .. }| {
            format!(
                "{name} is still downloading, and will appear in {} when it is whole.",
                downloads_folder::path().display()
            )
        });
        ended.chain(running).collect()
    }

    pub fn cancel_all(&mut self, browser: &Session) {
        for download in self.running.drain(..) {
            browser.send(CancelDownloadParams::new(download.guid));
        }
    }
}

impl Running {
    fn keep(&self) -> io::Result<Download> {
        let unfinished = unfinished_folder().join(&self.guid);
        let size = fs::metadata(&unfinished)?.len();
        let path = downloads_folder::claim_name(&self.name)?;
        fs::rename(unfinished, &path)?;
        Ok(Download { path: path.display().to_string(), media_type: self.media_type.clone(), size })
    }
}
