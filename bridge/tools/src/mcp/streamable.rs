//! Streamable HTTP: rmcp keeps the session, and its requests go through [`Http`].

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use gangway_core::mcp::Failure;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};

use super::http::{EVENTS, Events, Http, JSON, Response, failure, header, holds, read};
use super::wire::{MAX_MESSAGE_BYTES, check_size};

const SESSION: &str = "mcp-session-id";

/// How often in a row an answer that broke off is asked for again. The request itself is never repeated.
const MAX_RESUMPTIONS: usize = 3;

type Result<T> = std::result::Result<T, StreamableHttpError<Failure>>;

type Headers = HashMap<HeaderName, HeaderValue>;

pub fn open(http: Http) -> StreamableHttpClientTransport<Http> {
    // `Http` knows the URL, which can hold a secret, so rmcp's errors cannot quote it.
    let (mut config, mut retries) =
        (StreamableHttpClientTransportConfig::default(), ExponentialBackoff::default());
    retries.max_times = Some(MAX_RESUMPTIONS);
    config.retry_config = Arc::new(retries);
    StreamableHttpClientTransport::with_client(http, config)
}

impl Http {
    async fn in_session(
        &self,
        method: Method,
        session: Option<&str>,
        headers: Headers,
        body: Bytes,
    ) -> Result<Response> {
        let mut headers = HeaderMap::from_iter(headers);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(session) = session.and_then(|session| session.parse().ok()) {
            headers.insert(SESSION, session);
        }
        let response =
            self.send(method, &self.remote.url, headers, body).await.map_err(|it| self.fail(it))?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(StreamableHttpError::SessionExpired);
        }
        Ok(response)
    }

    fn fail(&self, failure: Failure) -> StreamableHttpError<Failure> {
        StreamableHttpError::Client(self.health.note(failure))
    }
}

impl StreamableHttpClient for Http {
    type Error = Failure;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<StreamableHttpPostResponse> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        let body = serde_json::to_vec(&message)?.into();
        let response = self.in_session(Method::POST, session.as_deref(), headers, body).await?;
        let (session, status) = (header(&response, SESSION), response.status());
        if status.is_success() && !matches!(message, JsonRpcMessage::Request(_)) {
            Ok(StreamableHttpPostResponse::Accepted)
        } else if holds(&response, EVENTS) {
            Ok(StreamableHttpPostResponse::Sse(self.events(response), session))
        } else if holds(&response, JSON) {
            let body = read(response.into_body(), MAX_MESSAGE_BYTES).await.map_err(|it| self.fail(it))?;
            check_size(&body).map_err(|it| self.fail(it))?;
            let unknown = |_| self.fail(Failure::Lost("its answer is not MCP".to_owned()));
            Ok(StreamableHttpPostResponse::Json(serde_json::from_slice(&body).map_err(unknown)?, session))
        } else {
            Err(self.fail(failure(response).await))
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<()> {
        self.in_session(Method::DELETE, Some(&session), headers, Bytes::new()).await.map(drop)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<Events> {
        // Only to resume an answer. A standing stream would cost a connection for each agent, and bring nothing needed.
        let last_event = last_event.and_then(|id| id.parse().ok());
        let last_event = last_event.ok_or(StreamableHttpError::ServerDoesNotSupportSse)?;
        headers.insert(HeaderName::from_static("last-event-id"), last_event);
        let response = self.in_session(Method::GET, session.as_deref(), headers, Bytes::new()).await?;
        holds(&response, EVENTS)
            .then(|| self.events(response))
            .ok_or(StreamableHttpError::ServerDoesNotSupportSse)
    }
}
