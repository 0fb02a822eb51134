use std::sync::Arc;

use async_trait::async_trait;
use gangway_protocol::tools::{Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ranking::{rank, words};
use super::{BridgeTool, Reach, Scope, Task, Work};
use crate::message::ToolResult;
use crate::model::ToolSchema;

/// Room for the line that names the tools that did not fit.
const NOTICE_BYTES: usize = 300;

/// Find tools by name or keywords, and get their schemas.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolSearch {
    query: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ToolSearchDetails {
    /// The names of those found, best first.
    pub tools: Vec<String>,
}

impl Tool for ToolSearch {
    const NAME: &'static str = "tool_search";
    type Details = ToolSearchDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }
}

impl BridgeTool for ToolSearch {
    fn work(self) -> Result<Work, String> {
        Ok(Work::Task(Arc::new(self)))
    }
}

#[async_trait]
impl Task for ToolSearch {
    async fn run(&self, scope: &Scope<'_>) -> ToolResult {
        let Scope { bridge, agent, .. } = *scope;
        let (words, services) = (words(&self.query), &bridge.records.defaults.integrations);
        // Asking by name waits for no server but those named.
        let is_name = |word: &&str| {
            bridge.tools.is_built_in(word) || services.tool(word).is_some() || word.starts_with("mcp__")
        };
        let named: Vec<_> = words.iter().map(|word| word.trim_end_matches('_')).collect();
        let reach = if named.iter().all(is_name) { Reach::Named(&named) } else { Reach::All };
        let toolbox = bridge.toolbox(agent, reach).await;
        let trouble: String = toolbox.trouble.iter().map(|sentence| format!("[{sentence}]\n")).collect();
        let all = toolbox.whole_schemas();
        let found =
            rank(&self.query, &all, |name| services.tool(name).map_or("", |(_, tool)| &tool.keywords));
        let details = ToolSearchDetails { tools: found.iter().map(|tool| tool.name.clone()).collect() };
        if found.is_empty() {
            let names: Vec<_> = all.iter().map(|tool| tool.name.as_str()).collect();
            return ToolResult::new(
                format!("{trouble}No tool matches. There are: {}.", names.join(", ")),
                &details,
            );
        }
        let (mut content, mut left_out) = (String::new(), Vec::new());
        for ToolSchema { name, description, parameters } in found {
            let line =
                format!("{}\n", json!({"name": name, "description": description, "parameters": parameters}));
            let needed = content.len() + line.len() + trouble.len() + NOTICE_BYTES;
            if content.is_empty() || needed <= scope.max_bytes {
                content += &line;
            } else {
                left_out.push(name.as_str());
            }
        }
        if !left_out.is_empty() {
            content +=
                &gangway_protocol::text::cut_notice(&format!("search for {} by name", left_out.join(", ")));
        }
        let is_of = |name: &str, word: &str| match services.tool(name) {
            Some((service, _)) => service.name.eq_ignore_ascii_case(word),
            None => name.starts_with(&format!("{word}__")),
        };
        let is_other = |name: &&str| {
            !details.tools.iter().any(|found| found == name) && named.iter().any(|word| is_of(name, word))
        };
        let others: Vec<_> = all.iter().map(|tool| tool.name.as_str()).filter(is_other).collect();
        if !others.is_empty() {
            content += &format!("[There are also: {}]\n", others.join(", "));
        }
        ToolResult { truncated: !left_out.is_empty(), ..ToolResult::new(trouble + &content, &details) }
    }
}
