//! Hears the browser's events, and passes each to the tab that it concerns.

use std::sync::Arc;

use chromiumoxide::cdp::browser_protocol::browser::CancelDownloadParams;
use chromiumoxide::cdp::browser_protocol::emulation::{
    SetDeviceMetricsOverrideParams, SetFocusEmulationEnabledParams,
};
use chromiumoxide::cdp::browser_protocol::target::CloseTargetParams;
use chromiumoxide::cdp::browser_protocol::{network, page};
use chromiumoxide::cdp::js_protocol::runtime::RunIfWaitingForDebuggerParams;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::devtools::Session;
use crate::events::{BrowserEvent, Event, TargetInfo};
use crate::screenshot::WINDOW;
use crate::state::{ONSET, Page, TabState};

/// A page and the tabs that it opened, one from another, as a sign-in does.
const MAX_PAGES_PER_TAB: usize = 4;

pub type SharedState = Arc<watch::Sender<TabState>>;

#[derive(Default)]
pub struct Monitor {
    tabs: Mutex<Vec<SharedState>>,
}

impl Monitor {
    /// The tab of a page that was just made. Chromium announces a page before it confirms making it.
    pub fn tab_of(&self, page: &str) -> Option<SharedState> {
        self.find(|tab| tab.pages.iter().any(|candidate| candidate.id == page))
    }

    pub fn forget(&self, tab: &SharedState) {
        self.tabs.lock().retain(|other| !Arc::ptr_eq(other, tab));
    }

    pub fn hear(&self, browser: &Session, event: Event) {
        match event {
            Event::Page { session, event } => self.with_page(&session, |tab, page| tab.apply(page, event)),
            Event::Browser(BrowserEvent::Attached { session_id, target_info }) => {
                self.adopt(browser, browser.child(session_id), target_info);
            }
            Event::Browser(BrowserEvent::Detached { session_id }) => {
                self.with_page(&session_id, |tab, page| {
                    tab.pages.remove(page).session.end();
                    if page == tab.pages.len() && page > 0 {
                        tab.note("The new tab closed, so this is the one that opened it.".to_owned());
                    }
                })
            }
            Event::Browser(BrowserEvent::DownloadBegan { frame_id, guid, url, suggested_filename }) => {
                let Some(tab) = self.find(|tab| tab.pages.iter().any(|page| page.frames.contains(&frame_id)))
                else {
                    return browser.send(CancelDownloadParams::new(guid));
                };
                tab.send_modify(|tab| {
                    tab.downloads.begin(browser, guid, &url, &suggested_filename);
                    tab.stop_expecting();
                    // A tab that was opened only for this has nothing to show.
                    if tab.pages.len() > 1
                        && let Some(page) =
                            tab.pages.pop_if(|page| page.id == frame_id && page.shown.is_none())
                    {
                        close(browser, &page);
                    }
                });
            }
            Event::Browser(BrowserEvent::DownloadProgressed(progress)) => {
                if let Some(tab) = self.find(|tab| tab.downloads.has(&progress.guid)) {
                    tab.send_modify(|tab| tab.downloads.advance(browser, &progress));
                }
            }
        }
    }

    /// Takes charge of a new page, which waits to run until it is told to.
    fn adopt(&self, browser: &Session, session: Session, target: TargetInfo) {
        if target.r#type != "page" {
            return session.send(RunIfWaitingForDebuggerParams::default());
        }
        let page = Page::new(target.target_id, session);
        prepare(&page.session);
        let Some(opener) = target.opener_id else {
            let mut tab = TabState::default();
            tab.pages.push(page);
            return self.tabs.lock().push(Arc::new(watch::Sender::new(tab)));
        };
        let Some(tab) = self.tab_of(&opener) else {
            return close(browser, &page);
        };
        tab.send_modify(|tab| {
            if !tab.follows_new_tabs {
                tab.stop_expecting();
                tab.note("The page opened a pop-up, which was closed.".to_owned());
                return close(browser, &page);
            }
            if tab.pages.len() == MAX_PAGES_PER_TAB {
                close(browser, &tab.pages.remove(0));
            }
            tab.pages.push(page);
            tab.expect(ONSET);
        });
    }

    fn with_page(&self, session: &str, change: impl FnOnce(&mut TabState, usize)) {
        if let Some(tab) = self.find(|tab| tab.page_with_session(session).is_some()) {
            tab.send_modify(|tab| {
                if let Some(page) = tab.page_with_session(session) {
                    change(tab, page);
                }
            });
        }
    }

    fn find(&self, is_wanted: impl Fn(&TabState) -> bool) -> Option<SharedState> {
        self.tabs.lock().iter().find(|tab| is_wanted(&tab.borrow())).cloned()
    }
}

pub fn close(browser: &Session, page: &Page) {
    page.session.end();
    browser.send(CloseTargetParams::new(page.id.clone()));
}

fn prepare(session: &Session) {
    session.send(page::EnableParams::default());
    // Bodies are never asked for, so none need be kept.
    let no_buffers = network::EnableParams::builder().max_total_buffer_size(0).max_resource_buffer_size(0);
    session.send(no_buffers.max_post_data_size(1).build());
    // An agent that has just edited a file must see the edit, whatever its server says about caching.
    session.send(network::SetCacheDisabledParams::new(true));
    session.send(SetDeviceMetricsOverrideParams::new(WINDOW.width, WINDOW.height, 1.0, false));
    session.send(SetFocusEmulationEnabledParams::new(true));
    session.send(page::AddScriptToEvaluateOnNewDocumentParams::new(include_str!("scripts/activity.js")));
    session.send(RunIfWaitingForDebuggerParams::default());
}
