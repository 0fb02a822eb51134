//! A conversation's tab: going to a page, and telling what happened there.

use std::sync::Arc;
use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::page::{NavigateParams, NavigateReturns, StopLoadingParams};
use chromiumoxide::cdp::browser_protocol::target::CreateTargetParams;
use chromiumoxide::cdp::js_protocol::runtime::EvaluateParams;
use gangway_protocol::text;
use gangway_protocol::tools::web_page::Visit;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::Instant;
use url::Url;

use crate::address::Address;
use crate::chromium::Chromium;
use crate::devtools::Session;
use crate::error::{Error, Result};
use crate::monitor::{self, SharedState};
use crate::settle::NAVIGATION_PATIENCE;
use crate::state::{ABORTED, DialogPolicy, Load, MAX_URL_BYTES, Page, error_code};

/// A page that is silent this long at the start of a call is taken to be stuck.
const STUCK: Duration = Duration::from_secs(5);

/// A `data:` URL holds the whole page, which its reader has no need to see again.
const MAX_DATA_URL_BYTES: usize = 100;

const BLANK: &str = "about:blank";

/// Closed when dropped.
pub struct Tab {
    chromium: Arc<Chromium>,
    pub(crate) state: SharedState,
    /// When the last navigation or action began. What the page was fetching before is not waited for.
    pub(crate) acted_at: Instant,
    pub(crate) is_settled: bool,
    /// `None` before its first outline.
    pub(crate) next_ref: Option<u64>,
}

/// What a URL turned out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opened {
    Page,
    /// The tab still shows what it showed before.
    Download,
}

impl Tab {
    /// Goes to an address, and returns once the page has begun to arrive. [`Tab::settle`] waits for the rest.
    pub async fn open(&mut self, address: &Address) -> Result<Opened> {
        self.state.send_modify(|state| {
            state.stop_expecting();
            for page in state.pages.drain(1.min(state.pages.len())..) {
                monitor::close(&self.chromium.session, &page);
            }
        });
        match (self.navigate(&address.url).await, &address.fallback) {
            (Err(error), Some(fallback)) if error.is_unreachable() => self.navigate(fallback).await,
            (outcome, _) => outcome,
        }
    }

    /// Checks that there is a page to carry on in.
    pub fn require_page(&self) -> Result<()> {
        if self.with_page(|page| page.shown.is_some())? { Ok(()) } else { Err(Error::NoPage) }
    }

    /// Holds until the end of this call.
    pub fn answer_dialogs(&self, policy: DialogPolicy) {
        self.state.send_modify(|state| state.dialog_policy = policy);
    }

    /// Where the tab is now, and what happened on the way.
    pub async fn visit(&self) -> Result<Visit> {
        #[derive(Deserialize)]
        struct Identity {
            url: String,
            title: String,
        }
        let shown = self.with_page(|page| page.shown.clone())?.unwrap_or_default();
        let Identity { url, title } = match shown.failure {
            Some(_) => Identity { url: shown.url, title: String::new() },
            None => self.main_frame().await?.run("identify", &[]).await?,
        };
        Ok(Visit { status: shown.status, title, ..self.visit_to(&url) })
    }

    /// Like [`Tab::visit`], for an address that was a download.
    pub fn download_visit(&self, address: &Address) -> Visit {
        self.visit_to(address.url.as_str())
    }

    /// Puts logins beyond the reach of a crash.
    pub async fn save_cookies(&self) {
        if let Err(error) = self.chromium.save_cookies().await
            && !self.chromium.session.has_ended()
        {
            self.note(format!("Cookies could not be saved, so a login may not outlast the browser: {error}"));
        }
    }

    /// What the model should know beside the page itself, a sentence each. Each is told once.
    pub fn take_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        self.state.send_modify(|state| {
            notes.append(&mut state.notes);
            notes.extend(state.downloads.take_notes());
            notes.extend(state.dialogs.drain(..).map(|dialog| dialog.to_string()));
        });
        notes
    }

    pub(crate) async fn new(chromium: Arc<Chromium>) -> Result<Self> {
        let target = chromium.session.call(CreateTargetParams::new(BLANK)).await?.target_id;
        let state = chromium.monitor.tab_of(target.as_ref()).ok_or(Error::Gone)?;
        let tab = Self { chromium, state, acted_at: Instant::now(), is_settled: true, next_ref: None };
        // The answer shows that the commands that set the page up have been carried out.
        tab.session()?.call(EvaluateParams::new("0")).await?;
        tab.state.send_modify(|state| state.pages.iter_mut().for_each(|page| page.shown = None));
        Ok(tab)
    }

    /// Gets ready for a call, wherever the last one was cut off, and says whether the tab still works.
    pub(crate) async fn resume(&mut self) -> bool {
        self.is_settled = true;
        let Ok((session, is_loading)) =
            self.with_page(|page| (page.session.clone(), page.incoming.is_some()))
        else {
            return false;
        };
        if is_loading {
            self.stop_loading();
        }
        !matches!(
            session.call_within::<IgnoredAny>(STUCK, EvaluateParams::new("0")).await,
            Err(Error::Gone | Error::Unresponsive(_))
        )
    }

    /// Takes back what a call allowed.
    pub(crate) fn pause(&self) {
        self.state.send_modify(|state| {
            state.follows_new_tabs = false;
            state.dialog_policy = DialogPolicy::Dismiss;
        });
    }

    pub(crate) fn note(&self, note: impl Into<String>) {
        self.state.send_modify(|state| state.note(note.into()));
    }

    /// Looks at the page that calls act on.
    pub(crate) fn with_page<T>(&self, look: impl FnOnce(&Page) -> T) -> Result<T> {
        self.state.borrow().pages.last().filter(|page| !page.session.has_ended()).map(look).ok_or(Error::Gone)
    }

    pub(crate) fn session(&self) -> Result<Session> {
        self.with_page(|page| page.session.clone())
    }

    /// Gives up on the document that is on its way. Until then, Chromium holds back all questions to the page.
    pub(crate) fn stop_loading(&self) {
        self.state.send_modify(|state| {
            if let Some(page) = state.pages.last_mut() {
                page.incoming = None;
                page.session.send(StopLoadingParams::default());
            }
        });
    }

    /// Whether the page is Chromium's own error page, which is not worth reading.
    pub(crate) fn shows_failure(&self) -> Result<bool> {
        self.with_page(|page| page.shown.as_ref().is_some_and(|shown| shown.failure.is_some()))
    }

    /// Fails if the last navigation, begun by a call or by the page, ended on Chromium's error page.
    pub(crate) fn check_shown(&self) -> Result<()> {
        match self.with_page(|page| page.shown.clone())? {
            // An error status with no body also ends there, but is the server's answer.
            Some(Load { url, failure: Some(code), status: None | Some(..400), .. }) => {
                Err(Error::Navigation { url, code })
            }
            _ => Ok(()),
        }
    }

    async fn navigate(&mut self, url: &Url) -> Result<Opened> {
        if url.fragment().is_some() {
            // Otherwise a tab that is on that page already would only scroll, and not load it afresh.
            self.request(BLANK).await?;
            self.await_document().await?;
        }
        self.acted_at = Instant::now();
        let reply = self.request(url.as_str()).await?;
        if reply.is_download == Some(true) {
            self.await_download().await?;
            return Ok(Opened::Download);
        }
        if reply.error_text.as_deref().map(error_code) == Some(ABORTED) {
            return Err(Error::Navigation { url: shorten(url.as_str()), code: ABORTED.to_owned() });
        }
        self.await_document().await?;
        self.check_shown().map(|()| Opened::Page)
    }

    async fn request(&self, url: &str) -> Result<NavigateReturns> {
        match self.session()?.call_within(NAVIGATION_PATIENCE, NavigateParams::new(url)).await {
            Err(Error::Unresponsive(waited)) => {
                self.stop_loading();
                Err(Error::NoAnswer { url: shorten(url), waited })
            }
            outcome => outcome,
        }
    }

    fn visit_to(&self, url: &str) -> Visit {
        let state = self.state.borrow();
        Visit {
            url: shorten(url),
            status: None,
            title: String::new(),
            settled: self.is_settled,
            dialogs: state.dialogs.clone(),
            downloads: state.downloads.saved(),
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let Chromium { session, monitor, .. } = &*self.chromium;
        monitor.forget(&self.state);
        self.state.send_modify(|state| {
            state.downloads.cancel_all(session);
            state.pages.iter().for_each(|page| monitor::close(session, page));
        });
    }
}

fn shorten(url: &str) -> String {
    text::preview(url, if url.starts_with("data:") { MAX_DATA_URL_BYTES } else { MAX_URL_BYTES })
}
