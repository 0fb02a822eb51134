//! Running a tool: finding it by name, bounding its time, and fitting its result.

mod details;
mod editing;
mod file_edit;
mod file_list;
mod file_patch;
mod file_read;
mod file_write;
mod find_file;
mod git;
mod glob;
mod grep;
mod http_request;
mod lsp;
mod notebook_edit;
mod process;
mod repl;
mod send_file;
mod terminal;
mod web_browse;
mod web_click_extract;
pub mod web_fetch;
mod web_page;
mod web_scrape;
mod web_screenshot;
mod web_snapshot;

use std::io;
use std::panic::AssertUnwindSafe;
use std::path::Path;

use futures::FutureExt;
use futures::future::BoxFuture;
use gangway_protocol::frames::Intent;
use gangway_protocol::result::{Image, ToolResult};
use gangway_protocol::tools::Tool;
use serde_json::Value;

use crate::context::Context;
use crate::file;

/// What a tool does in the sandbox.
pub trait Run: Tool {
    /// Whether `run` watches for a cancel itself, to report what it got done. Otherwise it is dropped.
    const WATCHES_CANCEL: bool = false;

    fn run(self, context: &Context) -> impl Future<Output = Result<Report<Self::Details>, Failure>> + Send;

    /// What `run` would change, as a unified diff. It is for a tool that sets [`Tool::HAS_DIFF`].
    fn diff(self, _context: &Context) -> impl Future<Output = Result<String, Failure>> + Send {
        std::future::ready(Err(Failure("This tool has no diff.".to_owned())))
    }
}

/// What came of a call that ran.
pub struct Report<D> {
    /// If this is over [`Context::budget`], its head and tail are kept and the whole is saved to a file.
    pub content: String,
    pub is_error: bool,
    /// Whether the tool itself left something out.
    pub truncated: bool,
    pub images: Vec<Image>,
    pub details: D,
}

impl<D> Report<D> {
    pub fn new(content: String, details: D) -> Self {
        Self { content, is_error: false, truncated: false, images: Vec::new(), details }
    }
}

/// Why a call could not do its work, and what to try next, in words for the model.
#[derive(Debug)]
pub struct Failure(pub String);

impl Failure {
    /// Why one could not `verb` a file.
    pub fn of_file(verb: &str, path: &Path, error: &io::Error) -> Self {
        Self(file::explain(verb, path, error).message)
    }
}

/// Runs a call to its one result, whatever the tool does.
pub async fn run(name: &str, arguments: Value, intent: Intent, context: &Context) -> ToolResult {
    type Start = for<'a> fn(Value, Intent, &'a Context) -> BoxFuture<'a, Result<ToolResult, Failure>>;
    macro_rules! entry {
        ($tool:ty) => {
            (
                <$tool>::NAME,
                (|arguments, intent, context| run_typed::<$tool>(arguments, intent, context).boxed())
                    as Start,
            )
        };
    }
    let outcome = match gangway_protocol::sandbox_tools!(entry).into_iter().find(|(tool, _)| *tool == name) {
        Some((_, start)) => contain_panic(start(arguments, intent, context)).await,
        None => {
            Err(Failure(format!("This sandbox's runner is too old to have `{name}`. Restart the sandbox.")))
        }
    };
    context.fit(outcome.unwrap_or_else(|Failure(reason)| ToolResult::error(reason))).await
}

async fn run_typed<T: Run>(
    arguments: Value,
    intent: Intent,
    context: &Context,
) -> Result<ToolResult, Failure> {
    let tool: T =
        serde_json::from_value(arguments).map_err(|error| Failure(format!("Bad arguments: {error}.")))?;
    if intent == Intent::Preview {
        let diff = Some(tool.diff(context).await?).filter(|diff| !diff.is_empty());
        return Ok(ToolResult::new(diff.unwrap_or_else(|| "Nothing would change.".to_owned()), &()));
    }
    let deadline = context.deadline();
    let report = tokio::select! {
        report = tool.run(context) => report?,
        () = context.cancelled(), if !T::WATCHES_CANCEL => {
            return Err(Failure("Cancelled while it ran. Part of it may have happened.".to_owned()));
        }
        () = tokio::time::sleep(deadline) => {
            let seconds = deadline.as_secs();
            return Err(Failure(format!("Gave up after {seconds} s. Part of it may have happened.")));
        }
    };
    let Report { content, is_error, truncated, images, details } = report;
    Ok(ToolResult { is_error, truncated, images, ..ToolResult::new(content, &details) })
}

async fn contain_panic<T>(call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    AssertUnwindSafe(call).catch_unwind().await.unwrap_or_else(|_| {
        Err(Failure("The tool crashed, which is a fault in Gangway. Try another way.".to_owned()))
    })
}

/// Runs file or CPU work on one of the runner's few spare threads. It cannot be stopped, so it must be bounded.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_a_tool_is_an_error_result() {
        let outcome: Result<(), _> = contain_panic(async { blocking(|| panic!("a fault")).await }).await;
        assert!(outcome.unwrap_err().0.contains("crashed"));
    }
}
