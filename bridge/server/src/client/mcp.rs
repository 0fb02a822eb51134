//! Passing MCP messages to an agent's endpoint as they are.

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationId;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, StatusCode};
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_MCP_METHOD, HEADER_MCP_NAME, HEADER_MCP_PROTOCOL_VERSION,
    HEADER_SESSION_ID,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{Client, ClientError, REQUEST_PATIENCE, Result, SANDBOX_PATIENCE, events, read, refusal, send};

pub struct Endpoint {
    pub agent: AgentId,
    pub conversation: Option<ConversationId>,
}

pub enum Posted {
    /// With the session that it opened, if any.
    Taken { session: Option<String>, replies: BoxStream<'static, Result<Value>> },
    /// The bridge did not get it, so it is safe to send again.
    Unsent(ClientError),
}

impl Client {
    pub async fn post_mcp(
        &self,
        endpoint: &Endpoint,
        session: Option<&str>,
        message: &Value,
    ) -> Result<Posted> {
        let mut request = self.mcp(Method::POST, endpoint, session).json(message);
        // The versions that have no sessions want these parts of a request repeated as headers.
        if let Some(version) = own_version(message) {
            for (name, value) in [
                (HEADER_MCP_PROTOCOL_VERSION, Some(version)),
                (HEADER_MCP_METHOD, message["method"].as_str()),
                (HEADER_MCP_NAME, message["params"]["name"].as_str().or(message["params"]["uri"].as_str())),
            ] {
                request = value.into_iter().fold(request, |request, value| request.header(name, value));
            }
        }
        let response = match timeout(SANDBOX_PATIENCE, request.send()).await.map_err(ClientError::broken)? {
            Err(error) if error.is_connect() => return Ok(Posted::Unsent(ClientError::broken(error))),
            sent => sent.map_err(ClientError::broken)?,
        };
        let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let (status, session) = (response.status(), header(HEADER_SESSION_ID));
        let replies = if status == StatusCode::ACCEPTED {
            stream::empty().boxed()
        } else if header(CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with(EVENT_STREAM_MIME_TYPE)) {
            events::<Value>(response)
        } else {
            let reply: Value = read(response).await.map_err(|_| ClientError::Broken(status.to_string()))?;
            if reply.get("jsonrpc").is_none() {
                return Err(refusal(status, reply));
            }
            stream::iter([Ok(reply)]).boxed()
        };
        Ok(Posted::Taken { session, replies })
    }

    pub async fn end_mcp_session(&self, endpoint: &Endpoint, session: &str) -> Result<()> {
        send(self.mcp(Method::DELETE, endpoint, Some(session)), REQUEST_PATIENCE).await.map(drop)
    }

    fn mcp(&self, method: Method, endpoint: &Endpoint, session: Option<&str>) -> RequestBuilder {
        let request = self
            .in_agent(method, &endpoint.agent, "/mcp")
            .query(&[("conversation", &endpoint.conversation)])
            .header(ACCEPT, "application/json, text/event-stream");
        if let Some(session) = session { request.header(HEADER_SESSION_ID, session) } else { request }
    }
}

/// The version that a request names for itself, as those do that belong to no session.
pub fn own_version(message: &Value) -> Option<&str> {
    message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()
}
