//! One fake server for the services of all integrations. It records each request, and answers as it is told to.

pub mod spec;

use std::collections::VecDeque;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use url::form_urlencoded;

use crate::bridge::Setup;
use crate::site::Site;

/// Each with the secret for its token, and what its real base URL has after the host.
pub const SERVICES: [(&str, &str, &str); 13] = [
    ("discord", "DISCORD_BOT_TOKEN", ""),
    ("github", "GITHUB_TOKEN", ""),
    ("gmail", "GMAIL_TOKEN", ""),
    ("google_calendar", "GOOGLE_CALENDAR_TOKEN", ""),
    ("google_docs", "GOOGLE_DOCS_TOKEN", ""),
    ("google_drive", "GOOGLE_DRIVE_TOKEN", ""),
    ("google_sheets", "GOOGLE_SHEETS_TOKEN", ""),
    ("google_tasks", "GOOGLE_TASKS_TOKEN", ""),
    ("notion", "NOTION_TOKEN", ""),
    ("slack", "SLACK_BOT_TOKEN", "/api"),
    ("telegram", "TELEGRAM_BOT_TOKEN", ""),
    ("whatsapp", "WHATSAPP_TOKEN", "/v23.0"),
    ("x", "X_TOKEN", ""),
];
const OAUTH_CLIENTS: [&str; 4] = ["GITHUB", "GOOGLE", "NOTION", "X"];

/// Every variable that says where a service is, with its path on the fake.
pub fn url_variables() -> impl Iterator<Item = (String, &'static str)> {
    let bases = SERVICES.map(|(name, _, path)| (format!("{}_BASE_URL", name.to_uppercase()), path));
    let of_client =
        |name| [(format!("{name}_AUTHORIZE_URL"), "/authorize"), (format!("{name}_TOKEN_URL"), "/token")];
    bases.into_iter().chain(OAUTH_CLIENTS.into_iter().flat_map(of_client))
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// As it was sent, so encoded.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    /// JSON, or the fields of a form or a multipart body. A file is `{"file", "content"}`, and any other body null.
    pub body: Value,
}

#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
}

type Usual = Box<dyn Fn(&Seen) -> Answer + Send>;

#[derive(Default)]
struct State {
    seen: Vec<Seen>,
    script: VecDeque<Answer>,
    usual: Option<Usual>,
}

pub struct Fake {
    pub site: Site,
    state: Arc<Mutex<State>>,
}

impl Fake {
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, bytes: Bytes| {
            let query =
                form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
            let seen = Seen {
                method,
                path: uri.path().to_owned(),
                query,
                body: read(&headers, &bytes).await,
                headers,
                bytes,
            };
            let mut state = shared.lock();
            let answer = state.script.pop_front().or_else(|| state.usual.as_ref().map(|usual| usual(&seen)));
            state.seen.push(seen);
            answer.unwrap_or(Answer::status(418, json!({"message": "no answer was scripted"})))
        };
        Self {
            site: Site::serve(Router::new().fallback(answer).layer(DefaultBodyLimit::disable())).await,
            state,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.site.address)
    }

    /// Points every service here.
    pub fn serve(&self, setup: Setup) -> Setup {
        url_variables().fold(setup, |setup, (name, path)| setup.env(&name, &format!("{}{path}", self.url())))
    }

    /// Answers for the next requests, in order.
    pub fn script(&self, answers: impl IntoIterator<Item = Answer>) {
        self.state.lock().script.extend(answers);
    }

    /// What answers when nothing is scripted.
    pub fn usually(&self, answer: impl Fn(&Seen) -> Answer + Send + 'static) {
        self.state.lock().usual = Some(Box::new(answer));
    }

    /// The requests since the last look, by which time all that was scripted must have been asked for.
    #[track_caller]
    pub fn take(&self) -> Vec<Seen> {
        let mut state = self.state.lock();
        assert!(state.script.is_empty(), "{} answers are left after {:?}", state.script.len(), state.seen);
        std::mem::take(&mut state.seen)
    }
}

impl Answer {
    pub fn ok(body: Value) -> Self {
        Self::status(200, body)
    }

    pub fn status(status: u16, body: Value) -> Self {
        Self { status, ..Self::bytes(body.to_string()) }.header("content-type", "application/json")
    }

    pub fn bytes(body: impl Into<Bytes>) -> Self {
        Self { status: 200, headers: Vec::new(), body: body.into() }
    }

    pub fn redirect(status: u16, to: &str) -> Self {
        Self { status, ..Self::bytes("") }.header("location", to)
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        (
            StatusCode::from_u16(self.status).unwrap(),
            AppendHeaders(self.headers),
            axum::body::Body::from(self.body),
        )
            .into_response()
    }
}

impl Seen {
    /// Empty if it has none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// From the query or the body, as a text.
    pub fn field(&self, name: &str) -> Option<String> {
        let in_body = || {
            self.body.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        self.query.iter().find(|(given, _)| given == name).map(|(_, value)| value.clone()).or_else(in_body)
    }

    /// All of it, to be searched.
    pub fn whole(&self) -> String {
        format!("{} {:?} {:?} {}", self.path, self.query, self.headers, String::from_utf8_lossy(&self.bytes))
    }
}

async fn read(headers: &HeaderMap, bytes: &Bytes) -> Value {
    let media_type = headers.get("content-type").map_or("", |value| value.to_str().unwrap());
    match media_type.split(';').next().unwrap() {
        "application/json" => serde_json::from_slice(bytes).unwrap(),
        "application/x-www-form-urlencoded" => form_urlencoded::parse(bytes).into_owned().collect(),
        // The parts of a related body have no names, so they get their positions.
        "multipart/form-data" | "multipart/related" => {
            let request =
                Request::post("/").header("content-type", media_type.replace("related", "form-data"));
            let mut parts =
                Multipart::from_request(request.body(bytes.clone().into()).unwrap(), &()).await.unwrap();
            let mut fields = Map::new();
            while let Some(part) = parts.next_field().await.unwrap() {
                let name = part.name().map_or(fields.len().to_string(), str::to_owned);
                let (file, is_json) =
                    (part.file_name().map(str::to_owned), part.content_type() == Some("application/json"));
                let content = part.text().await.unwrap();
                let value = match file {
                    Some(file) => json!({"file": file, "content": content}),
                    None if is_json => serde_json::from_str(&content).unwrap(),
                    None => content.into(),
                };
                fields.insert(name, value);
            }
            fields.into()
        }
        _ => Value::Null,
    }
}
