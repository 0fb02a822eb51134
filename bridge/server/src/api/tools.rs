//! Tools, for callers with a loop of their own or with none.

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use axum::extract::State;
use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationId;
use gangway_core::message::{CallResult, ToolResult};
use gangway_core::tools::{Reach, Toolbox};
use gangway_core::{Bridge, Caller};
use gangway_providers::Format;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::error::ApiError;
use super::extract::{Body, LARGE_BODY_BYTES, Path, Query};
use super::idempotency::Repeatable;
use super::list::List;
use super::openapi::about;
use super::{AgentPath, Result, Routes};

/// No vendor's reply holds more.
const MAX_CALLS: usize = 128;

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/tools",
            get_with(list, about("list_tools", "The default tools, in a vendor's format")),
        )
        .api_route(
            "/v1/agents/{agent}/tools",
            get_with(list_own, about("list_agent_tools", "An agent's tools, in a vendor's format")),
        )
        .api_route(
            "/v1/agents/{agent}/tools/{name}",
            post_with(call, about("call_tool", "Run one call; the body is its arguments")),
        )
        .api_route(
            "/v1/agents/{agent}/tool-calls",
            post_with(
                run_calls,
                about("run_tool_calls", "Run the calls of a vendor's message, and get what to append"),
            ),
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    /// `openai` unless given.
    format: Option<Format>,
    /// Include the tools that are on demand.
    #[serde(default)]
    all: bool,
}

impl ListQuery {
    fn tools(&self, toolbox: &Toolbox) -> Json<List<Value>> {
        let schemas = if self.all { toolbox.all_schemas() } else { toolbox.schemas() };
        Json(List::whole(self.format.unwrap_or(DEFAULT_FORMAT).tools(&schemas)))
    }
}

#[derive(Deserialize, JsonSchema)]
struct ToolPath {
    agent: AgentId,
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CallQuery {
    /// The conversation whose working directory, browser tab and log the call uses.
    conversation: Option<ConversationId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CallsQuery {
    /// `openai` unless given.
    format: Option<Format>,
    /// The conversation whose working directory, browser tab and log the calls use.
    conversation: Option<ConversationId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ToolCalls {
    /// The assistant message as the vendor returned it; for `openai-responses`, the `output` list.
    message: Value,
}

const DEFAULT_FORMAT: Format = Format::Openai;

async fn list(State(bridge): State<Bridge>, Query(query): Query<ListQuery>) -> Json<List<Value>> {
    query.tools(&bridge.default_toolbox())
}

async fn list_own(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<ListQuery>,
) -> Result<Json<List<Value>>> {
    let reach = if query.all { Reach::All } else { Reach::Listed { earlier: &[] } };
    Ok(query.tools(&bridge.toolbox_for_write(&path.agent, reach).await?))
}

async fn call(
    State(bridge): State<Bridge>,
    Path(path): Path<ToolPath>,
    Query(query): Query<CallQuery>,
    Repeatable(seed): Repeatable,
    Body(arguments): Body<Map<String, Value>, LARGE_BODY_BYTES>,
) -> Result<Json<ToolResult>> {
    let caller = Caller { agent: path.agent, conversation: query.conversation, seed };
    Ok(Json(bridge.call_tool(caller, path.name, arguments).await?))
}

async fn run_calls(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<CallsQuery>,
    Repeatable(seed): Repeatable,
    Body(ToolCalls { message }): Body<ToolCalls, LARGE_BODY_BYTES>,
) -> Result<Json<List<Value>>> {
    let format = query.format.unwrap_or(DEFAULT_FORMAT);
    let calls = format.read_calls(&message).map_err(ApiError::bad_request)?;
    if calls.len() > MAX_CALLS {
        return Err(ApiError::bad_request(format!("message: it may hold at most {MAX_CALLS} calls")));
    }
    let answered =
        bridge.call(Caller { agent: path.agent, conversation: query.conversation, seed }, calls).await?;
    let answered: Vec<_> =
        answered.into_iter().map(|(call, result)| (call.clone(), CallResult::new(call.id, result))).collect();
    Ok(Json(List::whole(format.write_results(&message, &answered))))
}
