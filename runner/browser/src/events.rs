//! The events that matter, with only the fields that are used, so that a newer Chromium cannot break them.

use chromiumoxide::Method;
use chromiumoxide::types::{EventMessage, MethodId};
use gangway_protocol::tools::web_page::DialogKind;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Any event, as it arrives.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    method: String,
    session_id: Option<String>,
    #[serde(default)]
    params: Value,
}

pub enum Event {
    Browser(BrowserEvent),
    Page { session: String, event: PageEvent },
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum BrowserEvent {
    #[serde(rename = "Target.attachedToTarget")]
    Attached { session_id: String, target_info: TargetInfo },
    #[serde(rename = "Target.detachedFromTarget")]
    Detached { session_id: String },
    #[serde(rename = "Browser.downloadWillBegin")]
    DownloadBegan { frame_id: String, guid: String, url: String, suggested_filename: String },
    #[serde(rename = "Browser.downloadProgress")]
    DownloadProgressed(Progress),
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum PageEvent {
    #[serde(rename = "Inspector.targetCrashed")]
    Crashed {},
    #[serde(rename = "Page.javascriptDialogOpening")]
    DialogOpened { r#type: DialogKind, message: String, default_prompt: Option<String> },
    #[serde(rename = "Page.windowOpen")]
    WindowRequested {},
    #[serde(rename = "Page.frameRequestedNavigation")]
    NavigationRequested {},
    #[serde(rename = "Page.frameAttached")]
    FrameAttached { frame_id: String },
    #[serde(rename = "Page.frameDetached")]
    FrameDetached { frame_id: String },
    #[serde(rename = "Page.frameNavigated")]
    Navigated { frame: FrameInfo },
    #[serde(rename = "Page.navigatedWithinDocument")]
    NavigatedWithinDocument {},
    #[serde(rename = "Network.requestWillBeSent")]
    Requested(Requested),
    #[serde(rename = "Network.responseReceived")]
    Answered { request_id: String, response: Response },
    #[serde(rename = "Network.loadingFinished")]
    Finished { request_id: String },
    #[serde(rename = "Network.loadingFailed")]
    Failed { request_id: String, error_text: String },
    #[serde(rename = "Network.webSocketCreated")]
    SocketOpened { request_id: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetInfo {
    pub target_id: String,
    pub r#type: String,
    pub opener_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub guid: String,
    pub total_bytes: f64,
    pub received_bytes: f64,
    pub state: DownloadState,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DownloadState {
    InProgress,
    Completed,
    Canceled,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FrameInfo {
    pub id: String,
    /// Also the id of the request for its document.
    pub loader_id: String,
    pub url: String,
    /// Set when the frame shows Chromium's error page instead.
    pub unreachable_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requested {
    pub request_id: String,
    /// Empty for a worker's script.
    pub loader_id: String,
    pub frame_id: Option<String>,
    #[serde(default)]
    pub r#type: Resource,
    pub request: Request,
}

#[derive(Deserialize)]
pub struct Request {
    pub url: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Resource {
    Document,
    Script,
    Stylesheet,
    Fetch,
    #[serde(rename = "XHR")]
    Xhr,
    Image,
    Font,
    EventSource,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub status: u16,
    pub mime_type: String,
}

impl Notification {
    /// `None` for the many events that are of no interest.
    pub fn into_event(self) -> Option<Event> {
        let tagged = Value::Object(Map::from_iter([(self.method, self.params)]));
        Some(match self.session_id {
            Some(session) => Event::Page { session, event: serde_json::from_value(tagged).ok()? },
            None => Event::Browser(serde_json::from_value(tagged).ok()?),
        })
    }
}

impl Method for Notification {
    fn identifier(&self) -> MethodId {
        self.method.clone().into()
    }
}

impl EventMessage for Notification {
    fn session_id(&self) -> Option<&str> {
        self.session_id.as_deref()
    }
}
