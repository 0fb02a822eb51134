//! The services whose tools agents have: how each stands, connecting an account, and their webhooks.

use aide::axum::routing::{get_with, post_with};
use axum::extract::{Request, State};
use axum::response::NoContent;
use axum::{Extension, Json};
use gangway_core::Bridge;
use gangway_core::agent::AgentId;
use gangway_core::integrations::Inbox;
use gangway_core::mcp::Callback;
use gangway_tools::integrations::{CALLBACK_ROUTE, Catalog, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auth::Admin;
use super::extract::{Path, Query, read_body};
use super::list::List;
use super::openapi::about;
use super::{AgentPath, Result, Routes};

/// The most that WhatsApp sends.
const MAX_WEBHOOK_BYTES: usize = 3_000_000;

type Services = Extension<Catalog>;

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/integrations",
            get_with(list, about("list_integrations", "List the services, as they stand for a new agent")),
        )
        .api_route(
            "/v1/agents/{agent}/integrations",
            get_with(
                list_own,
                about("list_agent_integrations", "List the services, with what is enabled and missing"),
            ),
        )
        .api_route(
            "/v1/agents/{agent}/integrations/{name}/connect",
            post_with(connect, about("connect_integration", "Get a link that connects an account"))
                .delete_with(
                    disconnect,
                    about("disconnect_integration", "Forget the agent's own tokens for a service"),
                ),
        )
}

/// In place of a key, the callback has its `state` and a webhook its signature.
pub fn open_routes() -> Routes {
    Routes::new()
        .api_route(
            CALLBACK_ROUTE,
            get_with(finish, about("finish_connecting", "Where a service sends the user back to")),
        )
        .api_route(
            "/v1/integrations/{name}/webhook",
            get_with(
                confirm::<ServicePath>,
                about("confirm_webhook", "Where a service checks the operator's webhook"),
            )
            .post_with(
                receive::<ServicePath>,
                about("receive_webhook", "Where a service posts for the operator"),
            ),
        )
        .api_route(
            "/v1/integrations/{name}/webhook/{agent}",
            get_with(
                confirm::<OwnPath>,
                about("confirm_agent_webhook", "Where a service checks an agent's webhook"),
            )
            .post_with(
                receive::<OwnPath>,
                about("receive_agent_webhook", "Where a service posts for an agent"),
            ),
        )
}

#[derive(Deserialize, JsonSchema)]
struct ServicePath {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct OwnPath {
    agent: AgentId,
    name: String,
}

trait InboxPath {
    fn inbox(&self) -> Inbox<'_>;
}

impl InboxPath for ServicePath {
    fn inbox(&self) -> Inbox<'_> {
        Inbox { service: &self.name, agent: None }
    }
}

impl InboxPath for OwnPath {
    fn inbox(&self) -> Inbox<'_> {
        Inbox { service: &self.name, agent: Some(&self.agent) }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Challenge {
    #[serde(rename = "hub.verify_token")]
    token: String,
    /// It is sent back.
    #[serde(rename = "hub.challenge")]
    challenge: String,
}

#[derive(Serialize, JsonSchema)]
struct ConnectLink {
    /// For the user to open within 15 minutes.
    url: String,
}

async fn list(_: Admin, State(bridge): State<Bridge>, Extension(catalog): Services) -> Json<List<Status>> {
    Json(List::whole(catalog.statuses(&bridge, None)))
}

async fn list_own(
    State(bridge): State<Bridge>,
    Extension(catalog): Services,
    Path(path): Path<AgentPath>,
) -> Result<Json<List<Status>>> {
    Ok(Json(List::whole(catalog.statuses(&bridge, Some(&bridge.agent(&path.agent).await?)))))
}

async fn connect(
    State(bridge): State<Bridge>,
    Extension(catalog): Services,
    Path(path): Path<OwnPath>,
) -> Result<Json<ConnectLink>> {
    Ok(Json(ConnectLink { url: catalog.connect(&bridge, &path.agent, &path.name).await? }))
}

async fn disconnect(
    State(bridge): State<Bridge>,
    Extension(catalog): Services,
    Path(path): Path<OwnPath>,
) -> Result<NoContent> {
    catalog.disconnect(&bridge, &path.agent, &path.name).await?;
    Ok(NoContent)
}

/// It names the agent, so that a person who was sent somebody else's link sees whom they have let in.
async fn finish(
    State(bridge): State<Bridge>,
    Extension(catalog): Services,
    Query(callback): Query<Callback>,
) -> Result<String> {
    let (agent, service) = catalog.finish_connecting(&bridge, callback).await?;
    Ok(format!("The agent {agent} is connected to {service}. You can close this page.\n"))
}

async fn confirm<P: InboxPath>(
    State(bridge): State<Bridge>,
    Extension(catalog): Services,
    Path(path): Path<P>,
    Query(query): Query<Challenge>,
) -> Result<String> {
    catalog.confirm_webhook(&bridge, path.inbox(), &query.token).await?;
    Ok(query.challenge)
}

async fn receive<P: InboxPath>(
    State(bridge): State<Bridge>,
    Extension(catalog): Services,
    Path(path): Path<P>,
    request: Request,
) -> Result<String> {
    let (head, body) = request.into_parts();
    catalog.receive(&bridge, path.inbox(), &head.headers, &read_body(body, MAX_WEBHOOK_BYTES).await?).await?;
    // WhatsApp takes only a 200 for success.
    Ok("stored\n".to_owned())
}
