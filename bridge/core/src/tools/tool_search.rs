use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use gangway_protocol::tools::{Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{BridgeTool, Reach, Scope, Task, Work};
use crate::message::ToolResult;
use crate::model::ToolSchema;

const MAX_FOUND: usize = 5;

const MAX_KEYWORDS: usize = 32;

/// Words this short are in every description.
const MIN_KEYWORD_BYTES: usize = 3;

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
        let words = words(&self.query);
        // Asking by name waits for no server but those named.
        let is_name = |word: &&str| bridge.tools.is_built_in(word) || word.starts_with("mcp__");
        let named: Vec<_> = words.iter().map(|word| word.trim_end_matches('_')).collect();
        let reach = if named.iter().all(is_name) { Reach::Named(&named) } else { Reach::All };
        let toolbox = bridge.toolbox(agent, reach).await;
        let trouble: String = toolbox.trouble.iter().map(|sentence| format!("[{sentence}]\n")).collect();
        let all = toolbox.whole_schemas();
        let found = rank(&self.query, &all);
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
        let is_other = |name: &&str| {
            !details.tools.iter().any(|found| found == name)
                && named.iter().any(|word| name.starts_with(&format!("{word}__")))
        };
        let others: Vec<_> = all.iter().map(|tool| tool.name.as_str()).filter(is_other).collect();
        if !others.is_empty() {
            content += &format!("[There are also: {}]\n", others.join(", "));
        }
        ToolResult { truncated: !left_out.is_empty(), ..ToolResult::new(trouble + &content, &details) }
    }
}

fn words(query: &str) -> Vec<&str> {
    let words = query.split(|next: char| !next.is_alphanumeric() && !"_-".contains(next));
    words.filter(|word| !word.is_empty()).take(MAX_KEYWORDS).collect()
}

/// A query that is all names gets just those tools.
fn rank<'a>(query: &str, tools: &'a [ToolSchema]) -> Vec<&'a ToolSchema> {
    let query = query.to_lowercase();
    let words = words(&query);
    let is_named = |tool: &ToolSchema| words.iter().any(|word| tool.name.eq_ignore_ascii_case(word));
    if words.iter().all(|word| tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(word))) {
        return tools.iter().filter(|tool| is_named(tool)).collect();
    }
    let score = |tool: &ToolSchema| {
        let places = [
            (tool.name.to_lowercase(), 10),
            (tool.description.to_lowercase(), 3),
            (tool.parameters.to_string().to_lowercase(), 1),
        ];
        let keywords = words
            .iter()
            .flat_map(|word| word.split(['_', '-']))
            .filter(|word| word.len() >= MIN_KEYWORD_BYTES);
        let weigh = |word: &str| {
            let singular =
                word.strip_suffix('s').filter(|stem| stem.len() >= MIN_KEYWORD_BYTES).unwrap_or(word);
            places.iter().filter(|(text, _)| text.contains(singular)).map(|(_, weight)| weight).sum::<u32>()
        };
        keywords.map(weigh).sum::<u32>() + if is_named(tool) { 100 } else { 0 }
    };
    let mut scored: Vec<_> =
        tools.iter().map(|tool| (score(tool), tool)).filter(|(score, _)| *score > 0).collect();
    scored.sort_by_key(|(score, _)| Reverse(*score));
    scored.into_iter().take(MAX_FOUND).map(|(_, tool)| tool).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;
    use crate::tools::Tools;

    #[test]
    fn names_weigh_most() {
        let tools = Tools::default().all_schemas(&Settings::default());
        let found = |query| rank(query, &tools).iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>();
        assert_eq!(found("notify_user, Terminal"), ["terminal", "notify_user"]);
        assert_eq!(found("take screenshots of a page")[0], "web_screenshot");
        assert_eq!(found("bash script")[0], "terminal");
        assert_eq!([found("xylophone"), found("")], [[""; 0]; 2]);
    }
}
