//! Waiting for a page: as long as it is fetching or about to change, within bounds, and no longer.

use std::time::Duration;

use chromiumoxide::cdp::js_protocol::runtime::{EvaluateParams, EvaluateReturns};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::error::{Error, Result};
use crate::state::ONSET;
use crate::tab::Tab;

/// How long a server may take to begin its answer.
pub const NAVIGATION_PATIENCE: Duration = Duration::from_secs(30);

/// How often a page is asked again about something that sends no event.
const POLL: Duration = Duration::from_millis(25);

/// A download that takes longer goes on after the call.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(30);

/// How long a page may keep its thread to itself.
const BUSY_PATIENCE: Duration = Duration::from_secs(15);

/// How many times a page may send the tab on to another, each with bounds of its own.
const MAX_FORWARDS: usize = 5;

/// How long to wait for a page that does not come to rest.
#[derive(Clone, Copy)]
pub struct Patience {
    fetching: Duration,
    /// For timers, animations and changes, which on many pages never end.
    changing: Duration,
    is_before_reading: bool,
}

impl Patience {
    /// Before a page is read.
    pub const FULL: Self =
        Self { fetching: Duration::from_secs(10), changing: Duration::from_secs(4), is_before_reading: true };

    /// Before or after a wait for a selector, which says better than any guess when the page is ready.
    pub const BRIEF: Self = Self {
        fetching: Duration::from_secs(3),
        changing: Duration::from_millis(500),
        is_before_reading: false,
    };
}

/// As `scripts/activity.js` reports it.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Activity {
    Parsing,
    Changing,
    Still,
}

impl Tab {
    /// Waits for the effects of the last navigation or action. At the bound, the page is left as it is.
    pub async fn settle(&mut self, patience: Patience) -> Result<()> {
        let (mut since, mut forwards) = (Instant::now(), 0);
        let unfinished = loop {
            if self.await_document().await? {
                forwards += 1;
                if forwards > MAX_FORWARDS {
                    break Some("forwarding to other pages");
                }
                since = Instant::now();
            }
            let Some(activity) = self.activity().await? else {
                if since.elapsed() >= patience.fetching {
                    break Some("loading");
                }
                sleep(POLL).await;
                continue;
            };
            let (is_leaving, is_fetching) =
                self.with_page(|page| (page.incoming.is_some(), page.traffic.is_busy(self.acted_at)))?;
            let is_expecting = self.state.borrow().is_expecting();
            let (what, bound) = match activity {
                _ if is_leaving => continue,
                _ if is_expecting => ("loading", Patience::FULL.fetching),
                _ if is_fetching => ("fetching", patience.fetching),
                Activity::Parsing => ("loading", patience.fetching),
                Activity::Changing => ("changing", patience.changing),
                Activity::Still => break None,
            };
            if since.elapsed() >= bound {
                break Some(what);
            }
            sleep(POLL).await;
        };
        if let Some(what) = unfinished.filter(|_| patience.is_before_reading) {
            self.is_settled = false;
            self.note(format!(
                "The page was still {what} after {} s, so more may come.",
                since.elapsed().as_secs()
            ));
        }
        self.finish_downloads().await?;
        self.check_shown()
    }

    /// Waits for the document that is on its way, and says whether there was one.
    pub(crate) async fn await_document(&self) -> Result<bool> {
        let started = Instant::now();
        let (mut changes, mut has_waited) = (self.state.subscribe(), false);
        while let Some(url) = self.with_page(|page| page.incoming.as_ref().map(|load| load.url.clone()))? {
            if started.elapsed() >= NAVIGATION_PATIENCE {
                self.stop_loading();
                return Err(Error::NoAnswer { url, waited: NAVIGATION_PATIENCE });
            }
            has_waited = true;
            // The browser's death sends no event.
            let _ = timeout(POLL, changes.changed()).await;
        }
        Ok(has_waited)
    }

    /// Waits for a download that was announced to begin, and then to end.
    pub(crate) async fn await_download(&self) -> Result<()> {
        let mut changes = self.state.subscribe();
        // If it never begins, the result lists none.
        let _ = timeout(ONSET * 5, changes.wait_for(|state| !state.downloads.is_empty())).await;
        self.finish_downloads().await
    }

    /// Calls a method of the page's activity watcher. `None` if the page changed under the question.
    pub(crate) async fn ask_watcher(&self, call: &'static str) -> Result<Option<Value>> {
        let question = EvaluateParams {
            await_promise: Some(true),
            return_by_value: Some(true),
            ..EvaluateParams::new(format!("window[Symbol.for('gangway.activity')]?.{call}"))
        };
        let (session, mut changes) = (self.session()?, self.state.subscribe());
        let leaving = changes.wait_for(|state| state.pages.last().is_none_or(|page| page.incoming.is_some()));
        let answer = tokio::select! {
            answer = session.call_within::<EvaluateReturns>(BUSY_PATIENCE, question) => answer,
            _ = leaving => return Ok(None),
        };
        match answer {
            Ok(answer) => Ok(Some(answer.result.value.unwrap_or_default())),
            Err(Error::Refused(_) | Error::Gone) => self.session().map(|_| None),
            Err(error) => Err(error),
        }
    }

    async fn activity(&self) -> Result<Option<Activity>> {
        // A page with no watcher, or one that has broken it, is judged by its traffic alone.
        let answer = self.ask_watcher("state()").await?;
        Ok(answer.map(|answer| serde_json::from_value(answer).unwrap_or(Activity::Still)))
    }

    async fn finish_downloads(&self) -> Result<()> {
        while self.state.borrow().downloads.is_running() && self.acted_at.elapsed() < DOWNLOAD_PATIENCE {
            self.session()?;
            sleep(POLL).await;
        }
        Ok(())
    }
}
