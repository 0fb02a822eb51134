//! The MCP servers that an agent uses. What sets one up goes in and never comes out.

use aide::axum::routing::{get_with, post_with, put_with};
use axum::Json;
use axum::extract::State;
use axum::response::NoContent;
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::mcp::{CALLBACK_ROUTE, Callback, Failure, Server, ServerName, ServerStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::Admin;
use super::error::ApiError;
use super::extract::{Body, Path, Query};
use super::list::List;
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/agents/{agent}/mcp-servers",
            get_with(
                list,
                about("list_mcp_servers", "List an agent's MCP servers, with their state and tools"),
            ),
        )
        .api_route(
            "/v1/agents/{agent}/mcp-servers/{name}",
            put_with(put, about("put_mcp_server", "Give an agent an MCP server of its own"))
                .delete_with(delete, about("delete_mcp_server", "Remove an agent's own MCP server")),
        )
        .api_route(
            "/v1/agents/{agent}/mcp-servers/{name}/login",
            post_with(sign_in, about("log_in_to_mcp_server", "Get a link that signs in to an MCP server"))
                .delete_with(sign_out, about("log_out_of_mcp_server", "Forget the sign-in to an MCP server")),
        )
}

/// The route that a sign-in ends at, whose `state` stands in for a key.
pub fn open_routes() -> Routes {
    Routes::new().api_route(
        CALLBACK_ROUTE,
        get_with(finish, about("finish_mcp_login", "Where an authorization server sends the user back to")),
    )
}

#[derive(Deserialize, JsonSchema)]
struct ServerPath {
    agent: AgentId,
    name: ServerName,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StatusQuery {
    /// Ask each server for its tools, which starts those in the sandbox.
    #[serde(default)]
    connect: bool,
}

#[derive(Serialize, JsonSchema)]
struct LoginLink {
    /// For the user to open, once and within 10 minutes.
    url: String,
}

async fn list(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<StatusQuery>,
) -> Result<Json<List<ServerStatus>>> {
    Ok(Json(List::whole(bridge.mcp_statuses(&bridge.agent(&path.agent).await?, query.connect).await)))
}

async fn put(
    State(bridge): State<Bridge>,
    _: Admin,
    Path(path): Path<ServerPath>,
    Body(server): Body<Server>,
) -> Result<NoContent> {
    bridge.set_mcp_server(&path.agent, &path.name, server).await?;
    Ok(NoContent)
}

async fn delete(State(bridge): State<Bridge>, _: Admin, Path(path): Path<ServerPath>) -> Result<NoContent> {
    bridge.delete_mcp_server(&path.agent, &path.name).await?;
    Ok(NoContent)
}

async fn sign_in(State(bridge): State<Bridge>, Path(path): Path<ServerPath>) -> Result<Json<LoginLink>> {
    Ok(Json(LoginLink { url: bridge.sign_in_to_mcp_server(&path.agent, &path.name).await? }))
}

async fn sign_out(State(bridge): State<Bridge>, Path(path): Path<ServerPath>) -> Result<NoContent> {
    bridge.sign_out_of_mcp_server(&path.agent, &path.name).await?;
    Ok(NoContent)
}

/// It names the agent, so that a person who was sent somebody else's link sees whom they have let in.
async fn finish(State(bridge): State<Bridge>, Query(callback): Query<Callback>) -> Result<String> {
    match bridge.mcp.finish_sign_in(callback).await {
        Ok((agent, server)) => {
            Ok(format!("The agent {agent} is signed in to {server}. You can close this page.\n"))
        }
        Err(Failure::Unavailable(why)) => Err(ApiError::bad_request(format!("the sign-in failed: {why}"))),
        Err(failure) => Err(ApiError::bad_request(format!("the sign-in failed: the server {failure}"))),
    }
}
