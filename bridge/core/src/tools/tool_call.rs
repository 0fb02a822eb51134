use gangway_protocol::tools::{Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{BridgeTool, Work};

/// Run a tool that is not in your list, after reading its schema with `tool_search`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    name: String,
    arguments: Option<Map<String, Value>>,
}

/// Those of the tool that ran.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ToolCallDetails {}

impl Tool for ToolCall {
    const NAME: &'static str = "tool_call";
    type Details = ToolCallDetails;

    /// It is never judged itself: the call that it names takes its place.
    fn risk(&self) -> Risk {
        Risk::Read
    }
}

impl BridgeTool for ToolCall {
    fn work(self) -> Result<Work, String> {
        if self.name == Self::NAME {
            return Err("`name` takes the tool to run, not `tool_call` itself".to_owned());
        }
        Ok(Work::Forward { tool: self.name, arguments: self.arguments.unwrap_or_default() })
    }
}
