//! What is known about a tab, as its events have told it.

use std::collections::HashSet;
use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::page::HandleJavaScriptDialogParams;
use gangway_protocol::text;
use gangway_protocol::tools::web_page::{Dialog, DialogKind};
use tokio::time::Instant;

use crate::devtools::Session;
use crate::downloads::Downloads;
use crate::events::{FrameInfo, PageEvent, Resource, Response};
use crate::traffic::Traffic;

/// How long after its first sign a navigation, a new tab or a download may take to show up.
pub const ONSET: Duration = Duration::from_secs(1);

/// Chromium's code for a navigation that ended with no page: it was stopped, or became a download.
pub const ABORTED: &str = "ERR_ABORTED";

pub const MAX_URL_BYTES: usize = 2_000;

const MAX_DIALOGS: usize = 5;

const MAX_DIALOG_BYTES: usize = 200;

const MAX_NOTES: usize = 10;

#[derive(Default)]
pub struct TabState {
    /// The tab's own page, then the tabs that it opened. Calls act on the last.
    pub pages: Vec<Page>,
    /// Whether a new tab is the result of an action, rather than a pop-up.
    pub follows_new_tabs: bool,
    pub dialog_policy: DialogPolicy,
    pub dialogs: Vec<Dialog>,
    pub downloads: Downloads,
    pub notes: Vec<String>,
    /// Until when something that was announced is waited for.
    expected_until: Option<Instant>,
}

/// How to answer a page's questions. Alerts and warnings about leaving are always accepted.
#[derive(Default)]
pub enum DialogPolicy {
    #[default]
    Dismiss,
    Accept {
        prompt_text: Option<String>,
    },
}

pub struct Page {
    /// The id of the target, and of its main frame.
    pub id: String,
    pub session: Session,
    pub frames: HashSet<String>,
    pub traffic: Traffic,
    /// The document that is on its way.
    pub incoming: Option<Load>,
    /// The document that is shown. `None` in a tab that has been nowhere.
    pub shown: Option<Load>,
}

/// A request for the main frame's document.
#[derive(Clone, Default)]
pub struct Load {
    request: String,
    pub url: String,
    pub status: Option<u16>,
    /// Chromium's code for why it failed.
    pub failure: Option<String>,
}

impl TabState {
    pub fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn expect(&mut self, within: Duration) {
        self.expected_until = self.expected_until.max(Some(Instant::now() + within));
    }

    pub fn stop_expecting(&mut self) {
        self.expected_until = None;
    }

    pub fn is_expecting(&self) -> bool {
        self.expected_until.is_some_and(|until| Instant::now() < until)
    }

    pub fn page_with_session(&self, session: &str) -> Option<usize> {
        self.pages.iter().position(|page| page.session.id() == Some(session))
    }

    pub fn apply(&mut self, page: usize, event: PageEvent) {
        let page = &mut self.pages[page];
        match event {
            PageEvent::Crashed {} => page.session.end(),
            PageEvent::DialogOpened { r#type, message, default_prompt } => {
                let session = page.session.clone();
                session.send(self.answer_dialog(r#type, &message, default_prompt));
            }
            PageEvent::WindowRequested {} | PageEvent::NavigationRequested {} => self.expect(ONSET),
            PageEvent::FrameAttached { frame_id } => drop(page.frames.insert(frame_id)),
            PageEvent::FrameDetached { frame_id } => {
                page.frames.remove(&frame_id);
                page.traffic.forget_frame(&frame_id);
            }
            PageEvent::Navigated { frame } => {
                if frame.id == page.id {
                    page.show(frame);
                }
                self.stop_expecting();
            }
            PageEvent::NavigatedWithinDocument {} => self.stop_expecting(),
            PageEvent::Requested(asked) => {
                if asked.r#type == Resource::Document && asked.frame_id.as_ref() == Some(&page.id) {
                    let url = text::preview(&asked.request.url, MAX_URL_BYTES);
                    page.incoming = Some(Load { request: asked.request_id, url, ..Load::default() });
                } else {
                    page.traffic.begin(asked);
                }
            }
            PageEvent::Answered { request_id, response: Response { status, mime_type } } => {
                page.traffic.answer(&request_id, &mime_type);
                if let Some(load) = page.incoming.as_mut().filter(|load| load.request == request_id) {
                    load.status = load.url.starts_with("http").then_some(status);
                    self.downloads.learn_type(load.url.clone(), mime_type);
                }
            }
            PageEvent::Finished { request_id } => page.traffic.end(&request_id),
            PageEvent::Failed { request_id, error_text } => {
                page.traffic.end(&request_id);
                if let Some(load) = page.incoming.as_mut().filter(|load| load.request == request_id) {
                    match error_code(&error_text) {
                        ABORTED => {
                            page.incoming = None;
                            self.expect(ONSET);
                        }
                        code => load.failure = Some(code.to_owned()),
                    }
                }
            }
            PageEvent::SocketOpened { request_id } => page.traffic.begin_stream(request_id),
        }
    }

    fn answer_dialog(
        &mut self,
        kind: DialogKind,
        message: &str,
        suggestion: Option<String>,
    ) -> HandleJavaScriptDialogParams {
        let (accept, prompt_text) = match &self.dialog_policy {
            DialogPolicy::Accept { prompt_text } => (true, prompt_text.clone().or(suggestion)),
            DialogPolicy::Dismiss => (matches!(kind, DialogKind::Alert | DialogKind::BeforeUnload), None),
        };
        if self.dialogs.len() < MAX_DIALOGS {
            self.dialogs.push(Dialog {
                kind,
                message: text::preview(message, MAX_DIALOG_BYTES),
                accepted: accept,
            });
        } else {
            self.note("More dialogs opened, and were answered in the same way.".to_owned());
        }
        HandleJavaScriptDialogParams { accept, prompt_text }
    }
}

impl Page {
    pub fn new(id: String, session: Session) -> Self {
        let frames = HashSet::from([id.clone()]);
        Self { id, session, frames, traffic: Traffic::default(), incoming: None, shown: None }
    }

    fn show(&mut self, frame: FrameInfo) {
        // A blank page needs no request, and can be announced after the request for the next page.
        let mut load = self.incoming.take_if(|load| load.request == frame.loader_id).unwrap_or_default();
        match frame.unreachable_url {
            Some(url) => {
                load.url = text::preview(&url, MAX_URL_BYTES);
                load.failure.get_or_insert_with(|| "ERR_FAILED".to_owned());
            }
            None => load.failure = None,
        }
        self.shown = Some(load);
        self.frames = HashSet::from([frame.id]);
        self.traffic = Traffic::default();
    }
}

pub fn error_code(error_text: &str) -> &str {
    error_text.trim_start_matches("net::")
}
