use async_trait::async_trait;
use gangway_protocol::tools::{Offer, Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Edit, Scope};
use crate::Error;
use crate::event::now;
use crate::message::ToolResult;
use crate::model::ModelName;
use crate::secrets::SecretSummary;
use crate::shelf::Shelf;

/// Listed, so that a new setting that holds a key cannot slip in. The prompt has the instructions already.
const SHOWN: &str = "models vision_model tools permissions rules pending_seconds max_rounds max_result_bytes max_timeout \
    read_before_overwrite timezone egress_allow egress_deny memory_mb cpus pids disk_mb daily_tokens messages_per_minute \
    calls_per_minute parallel_turns own_key_only image";

/// Get your own settings and limits: model, permissions, network, memory, disk and budget. Only the operator can change them.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ConfigDetails {
    /// Null if no provider is set up.
    pub model: Option<ModelName>,
    /// Since midnight UTC.
    pub tokens_today: u64,
    pub settings: Map<String, Value>,
    /// Without their values.
    pub secrets: Vec<SecretSummary>,
}

impl Tool for Config {
    const NAME: &'static str = "config";
    const OFFER: Offer = Offer::OnDemand;
    type Details = ConfigDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }
}

#[async_trait]
impl Edit for Config {
    async fn apply(&self, _: &mut Shelf<'_>, scope: &Scope<'_>) -> Result<ToolResult, Error> {
        let (agent, all) = (scope.agent, json!(scope.agent.settings));
        let details = ConfigDetails {
            model: scope.model().await.ok(),
            tokens_today: scope.bridge.store.tokens_of_day(&agent.id, now()).await?.agent,
            settings: SHOWN.split_whitespace().map(|name| (name.to_owned(), all[name].clone())).collect(),
            secrets: agent.secrets.summaries(),
        };
        Ok(ToolResult::new(json!(details).to_string(), &details))
    }
}
