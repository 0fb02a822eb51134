//! One run of Chromium, from its start to its end.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::browser::{
    CloseParams, GetVersionParams, SetDownloadBehaviorBehavior, SetDownloadBehaviorParams,
};
use chromiumoxide::cdp::browser_protocol::target::SetAutoAttachParams;
use gangway_protocol::HOME;
use serde::de::IgnoredAny;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::cookies::Jar;
use crate::devtools::Session;
use crate::downloads;
use crate::error::{Error, Result};
use crate::monitor::Monitor;
use crate::process::Process;

/// For saving cookies, and again for writing the profile. Both fit in the time that a stopping container gets.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

const PING_PATIENCE: Duration = Duration::from_secs(5);

pub struct Chromium {
    pub session: Session,
    pub monitor: Arc<Monitor>,
    /// What the operator chose to run, if anything.
    pub program: Option<String>,
    process: Process,
    saved_cookies: Mutex<Jar>,
}

/// Holds all that the browser keeps. It is in the home folder, which outlasts the container.
pub fn folder() -> PathBuf {
    Path::new(HOME).join(".gangway/browser")
}

impl Chromium {
    pub async fn start(program: Option<&str>) -> Result<Self> {
        // Only a crash leaves anything there.
        let _ = tokio::fs::remove_dir_all(downloads::unfinished_folder()).await;
        let process = Process::start(&folder().join("profile"), program).await?;
        let monitor = Arc::new(Monitor::default());
        let listener = monitor.clone();
        let session = Session::connect(&process.devtools_url, move |browser, notification| {
            if let Some(event) = notification.into_event() {
                listener.hear(browser, event);
            }
        })
        .await?;
        let saved_cookies = set_up(&session).await.map_err(|error| match error {
            Error::Gone => Error::Launch("it crashed while starting".to_owned()),
            other => other,
        })?;
        Ok(Self {
            session,
            monitor,
            program: program.map(str::to_owned),
            process,
            saved_cookies: Mutex::new(saved_cookies),
        })
    }

    pub fn control_port(&self) -> Option<u16> {
        url::Url::parse(&self.process.devtools_url).ok()?.port()
    }

    pub async fn responds(&self) -> bool {
        self.session.call_within::<IgnoredAny>(PING_PATIENCE, GetVersionParams::default()).await.is_ok()
    }

    pub async fn save_cookies(&self) -> io::Result<()> {
        self.saved_cookies.lock().await.update(&self.session).await
    }

    /// Returns once its processes are gone, so that the profile is free.
    pub async fn close(&self) {
        // After a crash there is nothing to ask, and the last call's cookies are saved already.
        let _ = timeout(CLOSE_PATIENCE, self.save_cookies()).await;
        self.session.send(CloseParams::default());
        self.process.end_within(if self.session.has_ended() { Duration::ZERO } else { CLOSE_PATIENCE }).await;
    }
}

async fn set_up(browser: &Session) -> Result<Jar> {
    browser.call(SetAutoAttachParams { flatten: Some(true), ..SetAutoAttachParams::new(true, true) }).await?;
    browser
        .call(SetDownloadBehaviorParams {
            download_path: Some(downloads::unfinished_folder().display().to_string()),
            events_enabled: Some(true),
            ..SetDownloadBehaviorParams::new(SetDownloadBehaviorBehavior::AllowAndName)
        })
        .await?;
    Jar::restore(browser).await
}
