//! The usage ledger and the audit log.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use gangway_core::Bridge;
use gangway_core::audit::AuditEntry;
use gangway_core::store::Serial;
use gangway_core::usage::LedgerEntry;

use super::auth::{Admin, Holder};
use super::extract::{Path, Query};
use super::list::{List, PageQuery};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new()
        .api_route(
            "/v1/usage",
            get_with(of_all, about("list_usage", "The ledger of all agents, oldest first")),
        )
        .api_route(
            "/v1/agents/{agent}/usage",
            get_with(of_agent, about("list_agent_usage", "An agent's lines of the ledger")),
        )
        .api_route(
            "/v1/agents/{agent}/audit",
            get_with(audit, about("list_audit", "An agent's calls and egress verdicts")),
        )
}

type Entries<T> = Result<Json<List<T, Serial>>>;

async fn of_all(
    _: Admin,
    State(bridge): State<Bridge>,
    Query(query): Query<PageQuery<Serial>>,
) -> Entries<LedgerEntry> {
    Ok(Json(query.list(bridge.ledger(None, &query.page()).await?, |entry| entry.id)))
}

async fn of_agent(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<Serial>>,
) -> Entries<LedgerEntry> {
    let mut page = query.page();
    // The ledger outlasts agents, and an earlier one of this id may have been somebody else's.
    if let Holder::Agent { id, .. } = holder {
        page.after =
            page.after.max(Some(bridge.agent(&id).await?.created_at.as_microsecond().unsigned_abs() - 1));
    }
    Ok(Json(query.list(bridge.ledger(Some(&path.agent), &page).await?, |entry| entry.id)))
}

async fn audit(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<PageQuery<Serial>>,
) -> Entries<AuditEntry> {
    Ok(Json(query.list(bridge.audit(&path.agent, &query.page()).await?, |entry| entry.id)))
}
