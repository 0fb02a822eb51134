//! Requests to a remote server, under the agent's egress policy and with its credentials.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use gangway_core::mcp::{Failure, Remote, Target};
use gangway_core::outbound::OutboundError;
use gangway_core::sandbox::{ByteStream, read_whole};
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, USER_AGENT, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use sse_stream::{Sse, SseStream};
use url::Url;

use super::Result;
use super::tokens::Tokens;
use super::wire::{Health, MAX_MESSAGE_BYTES, check_size, too_large};
pub use crate::oauth::JSON;

pub const EVENTS: &str = "text/event-stream";

/// Enough for a server that adds a slash to the path.
const MAX_REDIRECTS: usize = 2;

/// For discovery, registration, tokens and errors.
const MAX_SMALL_BYTES: usize = 256_000;
const SMALL_PATIENCE: Duration = Duration::from_secs(30);

pub type Response = http::Response<ByteStream>;

pub type Events = BoxStream<'static, std::result::Result<Sse, sse_stream::Error>>;

#[derive(Clone)]
pub struct Http {
    pub remote: Arc<Remote>,
    pub health: Arc<Health>,
    target: Arc<Target>,
    tokens: Arc<Tokens>,
}

impl Http {
    pub fn new(target: &Target, remote: &Remote, tokens: &Arc<Tokens>, health: &Arc<Health>) -> Self {
        let (remote, target) = (Arc::new(remote.clone()), Arc::new(target.clone()));
        Self { remote, target, tokens: tokens.clone(), health: health.clone() }
    }

    /// Any answer but one about credentials.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response> {
        for (name, value) in &self.remote.headers {
            let invalid = || Failure::Unavailable(format!("its header {name} has a line break or the like"));
            let name: HeaderName = name.parse().map_err(|_| invalid())?;
            headers.entry(name).or_insert(sensitive(value.trim()).ok_or_else(invalid)?);
        }
        if headers.contains_key(AUTHORIZATION) {
            let response = self.follow(&method, url, &headers, &body).await?;
            if response.status() == StatusCode::UNAUTHORIZED {
                return Err(Failure::Unavailable(
                    "it refused its Authorization header (HTTP 401)".to_owned(),
                ));
            }
            return Ok(response);
        }
        let mut refused = None;
        loop {
            let token = self.tokens.get(&self.target, refused.as_deref()).await?;
            headers.remove(AUTHORIZATION);
            headers.extend(
                token.iter().filter_map(|it| Some((AUTHORIZATION, sensitive(&format!("Bearer {it}"))?))),
            );
            let response = self.follow(&method, url, &headers, &body).await?;
            let challenge = header(&response, WWW_AUTHENTICATE);
            let lacks_scope = challenge.as_ref().is_some_and(|text| text.contains("insufficient_scope"));
            match response.status() {
                // It was refused unread, so sending it again repeats nothing.
                StatusCode::UNAUTHORIZED if refused.is_none() && token.is_some() => refused = token,
                StatusCode::UNAUTHORIZED => return Err(Failure::NeedsSignIn { challenge }),
                StatusCode::FORBIDDEN if lacks_scope => return Err(Failure::NeedsSignIn { challenge }),
                _ => return Ok(response),
            }
        }
    }

    /// The events of a response, each within bounds.
    pub fn events(&self, response: Response) -> Events {
        let (health, mut event_bytes, mut before) = (self.health.clone(), 0, b'\n');
        let bounded = response.into_body().map(move |piece| {
            let piece = piece?;
            for &byte in piece.iter().filter(|byte| **byte != b'\r') {
                event_bytes = if (before, byte) == (b'\n', b'\n') { 0 } else { event_bytes + 1 };
                before = byte;
            }
            if event_bytes > MAX_MESSAGE_BYTES {
                return Err(io::Error::other(health.note(too_large())));
            }
            Ok(piece)
        });
        let health = self.health.clone();
        let check = move |event: std::result::Result<Sse, sse_stream::Error>| {
            let event = event?;
            check_size(event.data.as_deref().unwrap_or_default().as_bytes())
                .map_err(|failure| sse_stream::Error::Body(health.note(failure).into()))?;
            Ok(event)
        };
        SseStream::from_bytes_stream(bounded).map(check).boxed()
    }

    /// Credentials go to the server's own origin and to no other, wherever it points.
    async fn follow(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<Response> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            if url.origin() != self.remote.url.origin() {
                break;
            }
            let mut request = request(method.clone(), url.as_str(), body.clone())?;
            *request.headers_mut() = headers.clone();
            let response = outbound(&self.target, request).await?;
            let moved = header(&response, LOCATION).and_then(|location| url.join(&location).ok());
            match moved.filter(|_| matches!(response.status().as_u16(), 307 | 308)) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Failure::Unavailable("it points to another host, or on and on: give its final `url`".to_owned()))
    }
}

pub fn request(method: Method, url: &str, body: Bytes) -> Result<Request<Bytes>> {
    let built = Request::builder().method(method).uri(url).body(body);
    built.map_err(|_| Failure::Unavailable("one of its addresses is not valid".to_owned()))
}

/// One short exchange, such as with an authorization server. It adds no credentials.
pub async fn exchange(target: &Target, request: Request<Bytes>) -> Result<http::Response<Vec<u8>>> {
    let exchanging = async {
        let (head, body) = outbound(target, request).await?.into_parts();
        Ok(http::Response::from_parts(head, read(body, MAX_SMALL_BYTES).await?))
    };
    let late = |_| Failure::Unavailable("its authorization server did not answer in time".to_owned());
    tokio::time::timeout(SMALL_PATIENCE, exchanging).await.map_err(late)?
}

pub async fn read(body: ByteStream, max_bytes: usize) -> Result<Vec<u8>> {
    read_whole(body, max_bytes).await.map(Vec::from).map_err(|why| Failure::Lost(format!("its answer {why}")))
}

/// What a response that is of no use comes to.
pub async fn failure(response: Response) -> Failure {
    let status = response.status();
    let body = read(response.into_body(), MAX_SMALL_BYTES).await.unwrap_or_default();
    let body: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let said = body["error"]["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default();
    match status.as_u16() {
        500.. => Failure::Lost(format!("it answered HTTP {status}{said}")),
        ..400 | 404 | 405 => Failure::Unavailable(format!(
            "it answered HTTP {status}, and not in MCP: check its `url` and `type`"
        )),
        _ => Failure::Unavailable(format!("it answered HTTP {status}{said}")),
    }
}

pub fn header(response: &Response, name: impl http::header::AsHeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

/// Whether it is a success with a body of this media type.
pub fn holds(response: &Response, media_type: &str) -> bool {
    let given = header(response, CONTENT_TYPE).unwrap_or_default();
    response.status().is_success() && given.to_ascii_lowercase().starts_with(media_type)
}

pub fn sensitive(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

async fn outbound(target: &Target, mut request: Request<Bytes>) -> Result<Response> {
    let us = HeaderValue::from_static(concat!("Gangway/", env!("CARGO_PKG_VERSION")));
    request.headers_mut().entry(USER_AGENT).or_insert(us);
    target.bridge.outbound.send(&target.current_agent().await?, request).await.map_err(|error| match error {
        OutboundError::Refused(why) => Failure::Unavailable(why),
        // It may have failed after the request went out.
        OutboundError::Failed(why) => Failure::Lost(why),
    })
}
