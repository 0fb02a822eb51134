//! What lasts from call to call in a sandbox.

use std::sync::Arc;

use gangway_browser::Browser;

use crate::egress::Egress;
use crate::file::Seen;
use crate::interpreter::Interpreters;
use crate::language_server::Servers;
use crate::shell::Shells;
use crate::shell::background::Jobs;

#[derive(Default)]
pub struct Machine {
    pub browser: Arc<Browser>,
    pub egress: Arc<Egress>,
    /// Held from reading a file to saving it, so that no change is lost. One serves for all files, under all names.
    pub file_changes: Arc<tokio::sync::Mutex<()>>,
    pub files_seen: Seen,
    pub interpreters: Interpreters,
    pub jobs: Jobs,
    pub language_servers: Servers,
    pub shells: Arc<Shells>,
}

impl Machine {
    /// Saves what would be lost when the container stops.
    pub async fn shut_down(&self) {
        self.browser.close().await;
    }
}
