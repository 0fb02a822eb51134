use std::sync::Arc;

use gangway_protocol::tools::{Offer, Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::is_within;
use super::{BridgeTool, Work};
use crate::conversation::ConversationId;
use crate::model::Usage;
use crate::turn::StopReason;

const MAX_TASK_BYTES: usize = 100_000;

/// For all the names together. They are stored with the turn, and matched against each of its calls.
const MAX_TOOLS_BYTES: usize = 16_000;

/// Hand work to a sub-agent, and get its final answer. It has your computer but knows nothing of this conversation, so say
/// all that it needs and what to report. Several in one reply run at the same time: keep them out of each other's files.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subagent {
    pub(crate) task: String,
    /// A saved profile, whose tools and model outrank those given here.
    pub(crate) profile: Option<String>,
    /// Names or globs. By default, all of yours that do not reach the user.
    #[schemars(length(max = 200))]
    pub(crate) tools: Option<Vec<String>>,
    /// As provider/name. By default, yours.
    pub(crate) model: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SubagentDetails {
    /// Whose events tell all that it did.
    pub conversation: ConversationId,
    pub stop_reason: Option<StopReason>,
    pub rounds: u32,
    pub usage: Usage,
}

impl Tool for Subagent {
    const NAME: &'static str = "subagent";
    const OFFER: Offer = Offer::OnDemand;
    type Details = SubagentDetails;

    /// Its calls are judged one by one.
    fn risk(&self) -> Risk {
        Risk::Read
    }
}

impl BridgeTool for Subagent {
    fn work(self) -> Result<Work, String> {
        if self.tools.iter().flatten().map(String::len).sum::<usize>() > MAX_TOOLS_BYTES {
            return Err(format!("`tools` takes at most {MAX_TOOLS_BYTES} bytes in all: use globs"));
        }
        let fits = is_within(&self.task, MAX_TASK_BYTES);
        fits.then(|| Work::Delegate(Arc::new(self)))
            .ok_or_else(|| format!("`task` takes 1 to {MAX_TASK_BYTES} bytes"))
    }
}
