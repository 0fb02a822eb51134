//! What an agent keeps between conversations, for its user to see and change.

mod documents;
mod memories;
mod schedules;
mod tasks;

use gangway_core::Bridge;
use gangway_core::agent::{Agent, AgentId};
use gangway_core::shelf::Name;
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Holder;
use super::{Result, Routes};

pub fn routes() -> Routes {
    [memories::routes(), documents::routes(), tasks::routes(), schedules::routes()]
        .into_iter()
        .fold(Routes::new(), Routes::merge)
}

#[derive(Deserialize, JsonSchema)]
struct NamePath {
    agent: AgentId,
    name: Name,
}

#[derive(Deserialize, JsonSchema)]
struct IdPath {
    agent: AgentId,
    id: String,
}

/// The agent to add to, if this key may do what that action of that tool does. Any key may delete.
async fn agent_to_change(
    bridge: &Bridge,
    holder: &Holder,
    id: &AgentId,
    tool: &str,
    action: &str,
) -> Result<Agent> {
    let agent = bridge.agent_for_write(id).await?;
    if !holder.is_admin() {
        bridge.check_users_change(&agent, tool, action)?;
    }
    Ok(agent)
}
