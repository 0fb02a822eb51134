//! An agent's tools as an MCP server, over streamable HTTP.

mod approval;
mod document;
mod progress;
mod server;
mod sessions;
mod tools;

use std::sync::Arc;

use aide::axum::routing::post_with;
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use gangway_core::conversation::ConversationId;
use gangway_core::{Bridge, Error};
use rmcp::transport::common::http_header::{HEADER_SESSION_ID, JSON_MIME_TYPE};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use self::server::{Scope, Server};
use self::sessions::Sessions;
use super::auth::Holder;
use super::error::ApiError;
use super::extract::{Body, LARGE_BODY_BYTES, Path, Query, read_body};
use super::idempotency::Repeatable;
use super::{AgentPath, Result, Routes};

/// More than the SDK ever says about a request that it refuses.
const MAX_REFUSAL_BYTES: usize = 100_000;

pub fn routes() -> Routes {
    let sessionless = config().with_legacy_session_mode(false).with_json_response(true);
    let endpoint = Arc::new(Endpoint {
        sessions: Sessions::new(config()),
        sessionless: StreamableHttpService::new(
            || Ok(Server),
            NeverSessionManager::default().into(),
            sessionless,
        ),
    });
    let for_messages = endpoint.clone();
    let post = async move |holder, State(bridge), path, query, Repeatable(seed), headers, body: Message| {
        let scope = Scope { seed, ..scope(bridge, holder, path, query) };
        for_messages.serve(scope, Method::POST, headers, Some(body.0)).await
    };
    let other = async move |holder, State(bridge), path, query, method: Method, headers: HeaderMap| {
        endpoint.serve(scope(bridge, holder, path, query), method, headers, None).await
    };
    Routes::new().api_route(
        "/v1/agents/{agent}/mcp",
        post_with(post, document::post)
            .get_with(other.clone(), document::get)
            .delete_with(other, document::delete),
    )
}

/// One JSON-RPC message.
type Message = Body<Map<String, Value>, LARGE_BODY_BYTES>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct McpQuery {
    /// The conversation whose working directory, browser tab and log the calls use.
    conversation: Option<ConversationId>,
}

struct Endpoint {
    sessions: Arc<Sessions>,
    /// For the versions of the protocol that have no sessions, and for older clients that keep none.
    sessionless: StreamableHttpService<Server, NeverSessionManager>,
}

impl Endpoint {
    async fn serve(
        &self,
        scope: Scope,
        method: Method,
        headers: HeaderMap,
        message: Option<Map<String, Value>>,
    ) -> Result<Response> {
        scope.bridge.settings_for_write(&scope.agent).await?;
        let opens_session = message
            .as_ref()
            .and_then(|message| message.get("method"))
            .is_some_and(|name| name == "initialize");
        let mut request =
            Request::new(message.map(|message| Value::from(message).to_string()).unwrap_or_default());
        (*request.method_mut(), *request.headers_mut()) = (method, lenient(headers));
        let response = if opens_session {
            request.headers_mut().remove(HEADER_SESSION_ID);
            // A session must get its owner even if the client hangs up, or it would escape the limits.
            tokio::spawn(self.sessions.clone().open(scope, request)).await.map_err(Error::from)?
        } else if request.headers().contains_key(HEADER_SESSION_ID) {
            self.sessions.serve(scope, request).await?
        } else {
            request.extensions_mut().insert(scope);
            self.sessionless.handle(request).await.into_response()
        };
        finish(response).await
    }
}

fn scope(bridge: Bridge, holder: Holder, path: Path<AgentPath>, query: Query<McpQuery>) -> Scope {
    Scope {
        bridge,
        holder,
        agent: path.0.agent,
        conversation: query.0.conversation,
        seed: None,
        is_in_session: false,
        session_end: CancellationToken::new(),
    }
}

/// The SDK checks Host against DNS rebinding, which gains a page nothing here: every request needs a key.
fn config() -> StreamableHttpServerConfig {
    // The body was bounded when it was read.
    StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX)
}

/// As on other routes, the body is JSON whatever the headers say, and `*/*` accepts any answer.
fn lenient(mut headers: HeaderMap) -> HeaderMap {
    headers.remove(CONTENT_LENGTH);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON_MIME_TYPE));
    if headers.get(ACCEPT).is_none_or(|accept| accept.to_str().is_ok_and(|accept| accept.contains("*/*"))) {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    }
    headers
}

/// Gives the API's shape to what the SDK refuses in plain text. Its JSON-RPC errors stay, since clients act on them.
async fn finish(response: Response) -> Result<Response> {
    let (mut parts, body) = response.into_parts();
    if parts.status.is_success() || parts.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == JSON_MIME_TYPE)
    {
        // The header keeps nginx from holding a stream back.
        parts.headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        return Ok(Response::from_parts(parts, body));
    }
    let said = read_body(body, MAX_REFUSAL_BYTES).await.unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    Err(match parts.status {
        StatusCode::NOT_FOUND => sessions::no_such_session(),
        StatusCode::METHOD_NOT_ALLOWED => {
            let message = "outside a session, an MCP server takes only POST";
            ApiError::new(parts.status, "method_not_allowed", message).with_header("allow", "POST")
        }
        StatusCode::NOT_ACCEPTABLE => ApiError::new(parts.status, "bad_request", said),
        status if status.is_client_error() => ApiError::bad_request(said),
        status => ApiError::new(status, "internal", said),
    })
}
