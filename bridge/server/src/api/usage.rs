//! The usage ledger and the audit log.

use aide::axum::routing::get_with;
use axum::Json;
use axum::extract::State;
use gangway_core::Bridge;
use gangway_core::audit::AuditEntry;
use gangway_core::settings::Within;
use gangway_core::store::{Order, Serial, Span};
use gangway_core::usage::{DailyUsage, LedgerEntry};
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::{Admin, Holder};
use super::extract::{Path, Query};
use super::list::{Limit, List, PageQuery};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

const DEFAULT_DAYS: u32 = 30;

pub fn routes() -> Routes {
    Routes::new()
        .api_route("/v1/usage", get_with(of_all, about("list_usage", "The ledger of all agents")))
        .api_route(
            "/v1/agents/{agent}/usage",
            get_with(of_agent, about("list_agent_usage", "An agent's lines of the ledger")),
        )
        .api_route(
            "/v1/agents/{agent}/usage/daily",
            get_with(daily, about("list_daily_usage", "An agent's usage, summed by day and model")),
        )
        .api_route(
            "/v1/agents/{agent}/audit",
            get_with(audit, about("list_audit", "An agent's calls and egress verdicts")),
        )
}

type Entries<T> = Result<Json<List<T, Serial>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EntriesQuery {
    /// The `next` of the page before.
    after: Option<Serial>,
    /// 100 unless given.
    limit: Option<Limit>,
    /// Which come first: the oldest, unless given.
    order: Option<Order>,
}

impl EntriesQuery {
    fn parts(self) -> (PageQuery<Serial>, Span) {
        let query = PageQuery { after: self.after, limit: self.limit };
        let span = Span::of(query.page(), self.order.unwrap_or_default());
        (query, span)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DaysQuery {
    /// How many days, of which today is the last. 30 unless given.
    days: Option<Within<1, 92>>,
}

async fn of_all(
    _: Admin,
    State(bridge): State<Bridge>,
    Query(query): Query<EntriesQuery>,
) -> Entries<LedgerEntry> {
    let (query, span) = query.parts();
    Ok(Json(query.list(bridge.ledger(None, &span).await?, |entry| entry.id)))
}

async fn of_agent(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<EntriesQuery>,
) -> Entries<LedgerEntry> {
    let (query, mut span) = query.parts();
    // The ledger outlasts agents, and an earlier one of this id may have been somebody else's.
    if let Holder::Agent { id, .. } = holder {
        span = span.since(bridge.agent(&id).await?.created_at);
    }
    Ok(Json(query.list(bridge.ledger(Some(&path.agent), &span).await?, |entry| entry.id)))
}

async fn daily(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<DaysQuery>,
) -> Result<Json<List<DailyUsage>>> {
    let days = query.days.map_or(DEFAULT_DAYS, Within::get);
    Ok(Json(List::whole(bridge.daily_usage(&path.agent, days).await?)))
}

async fn audit(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<EntriesQuery>,
) -> Entries<AuditEntry> {
    let (query, span) = query.parts();
    Ok(Json(query.list(bridge.audit(&path.agent, &span).await?, |entry| entry.id)))
}
