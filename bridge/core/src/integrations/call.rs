//! A call to a service's tool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gangway_protocol::tools::{Risk, Subject};
use serde_json::{Map, Value};

use super::{Examined, Integration, Order, ServiceTool};
use crate::Bridge;
use crate::agent::Agent;
use crate::message::ToolResult;
use crate::reply::present;
use crate::tools::arguments::{self, is_required};
use crate::tools::{Checked, Scope, Task, Work};

/// For all the files of one call, which are held in memory.
const MAX_UPLOAD_BYTES: usize = 50_000_000;
/// Room for a few waits at a rate limit, and for a large file.
const DEADLINE: Duration = Duration::from_secs(300);

#[derive(Debug)]
struct ServiceCall {
    tool: String,
    arguments: Map<String, Value>,
    files: Vec<String>,
}

/// Nobody is asked to approve a call that has no credentials.
pub fn check(
    bridge: &Bridge,
    agent: &Agent,
    (service, tool): (&Integration, &ServiceTool),
    given: Map<String, Value>,
) -> Result<Checked, String> {
    if service.whose(agent.into(), tool).is_none() {
        return Err(format!("Not run: {}", tool.action.advise(bridge, agent)));
    }
    let (schema, mut notes) = (&tool.schema.parameters, Vec::new());
    let not_run = |problem| format!("Not run: {problem}.");
    let conformed = mend(given, schema).and_then(|given| arguments::conform(given, schema, &mut notes));
    let arguments = conformed.map_err(not_run)?.as_object().cloned().unwrap_or_default();
    let Examined { subjects, files } = tool.action.examine(&arguments).map_err(not_run)?;
    let call = ServiceCall { tool: tool.schema.name.clone(), arguments: arguments.clone(), files };
    Ok(Checked {
        work: Work::Task(Arc::new(call)),
        risk: tool.risk,
        subjects: subjects.into_iter().map(|words| Subject::Action { words, folders: Vec::new() }).collect(),
        has_diff: false,
        arguments: arguments.into(),
        parallel: tool.risk == Risk::Read,
        deadline: DEADLINE,
        notes,
    })
}

/// Models fill what they do not need with blanks, write ids as numbers, and give one thing where a list is due.
fn mend(given: Map<String, Value>, schema: &Value) -> Result<Map<String, Value>, String> {
    let mut mended = Map::new();
    for (name, value) in given {
        let wanted = &schema["properties"][&name];
        let value = match (wanted["type"].as_str(), value) {
            (Some(_), Value::String(text)) if text.is_empty() && !is_required(schema, &name) => continue,
            (Some(_), Value::Array(items)) if items.is_empty() && !is_required(schema, &name) => continue,
            // Only a list's length is harmless to lower.
            (Some("integer"), value) if name != "limit" && is_above(&value, &wanted["maximum"]) => {
                return Err(format!("`{name}` takes {}", arguments::describe(wanted)));
            }
            // Its last digits may be lost already.
            (Some("string"), Value::Number(number)) if number.is_f64() => {
                return Err(format!("`{name}` takes a string: put it in quotes, with all of its digits"));
            }
            (Some("string"), Value::Number(number)) => number.to_string().into(),
            (Some("array"), Value::String(text)) if !text.trim_start().starts_with('[') => vec![text].into(),
            (_, value) => value,
        };
        mended.insert(name, value);
    }
    Ok(mended)
}

fn is_above(value: &Value, maximum: &Value) -> bool {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    number.zip(maximum.as_f64()).is_some_and(|(number, maximum)| number > maximum)
}

#[async_trait]
impl Task for ServiceCall {
    async fn run(&self, scope: &Scope<'_>) -> ToolResult {
        self.attempt(scope).await.unwrap_or_else(ToolResult::error)
    }
}

impl ServiceCall {
    async fn attempt(&self, scope: &Scope<'_>) -> Result<ToolResult, String> {
        let Scope { bridge, agent, max_bytes, .. } = *scope;
        let found = bridge.records.defaults.integrations.tool(&self.tool);
        let (service, tool) = found.ok_or("Not run: its service has been removed.")?;
        // By the same copy of the agent as the call was allowed by.
        let whose = service.whose(agent.into(), tool).ok_or("Not run: its credentials have been removed.")?;
        let (mut files, mut room) = (BTreeMap::new(), MAX_UPLOAD_BYTES);
        for path in &self.files {
            let bytes = scope.read_bytes(path, room).await;
            let bytes =
                bytes.map_err(|error| format!("Not run: {}.", error.to_string().trim_end_matches('.')))?;
            room -= bytes.len();
            files.insert(path.clone(), bytes);
        }
        let order = Order { bridge, agent, whose, arguments: &self.arguments, files, max_bytes };
        Ok(present(tool.action.run(order).await?, scope).await)
    }
}
