//! Running a call in the bridge.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use super::{Answered, Dispatch};
use crate::message::{Call, CallId, ToolResult};
use crate::store::StoreError;
use crate::tools::{Checked, Scope, Work};

impl Dispatch<'_> {
    /// Gets and stores the result of a recorded call that runs in the bridge. Without `checked`, it is not run.
    pub(super) async fn perform(
        &self,
        call: &Call,
        checked: Option<Checked>,
    ) -> Result<Answered, StoreError> {
        let Some(checked @ Checked { work: Work::Task(task), deadline, notes, .. }) = &checked else {
            let result = ToolResult::error("The outcome is unknown: the bridge stopped during this call.");
            return self.finish(call, result, Vec::new(), Vec::new(), None).await;
        };
        let footer: String = notes.iter().map(|note| format!("\n[{note}]")).collect();
        // Under an id of its own, since the runner would take a repeat after a crash for the first attempt.
        let mut request = self.request(CallId::random(), &call.tool, Some(checked.clone())).await?;
        request.context.notes.clear();
        let scope = Scope {
            bridge: self.bridge,
            agent: self.agent,
            conversation: self.feed.map(|feed| &feed.key.conversation),
            turn: self.turn,
            max_bytes: request.context.max_result_bytes.saturating_sub(footer.len()),
            request,
            usage: Default::default(),
        };
        let running = tokio::time::timeout(*deadline, AssertUnwindSafe(task.run(&scope)).catch_unwind());
        let mut result = match self.cancel.run_until_cancelled(running).await {
            Some(Ok(Ok(result))) => result,
            Some(Ok(Err(_))) => ToolResult::error("The tool crashed, which is a fault in Gangway."),
            Some(Err(_)) => ToolResult::error(format!("Gave up after {} s.", deadline.as_secs())),
            None => ToolResult::error("Cancelled while it ran."),
        };
        result.content += &footer;
        let answered = self.finish(call, result, Vec::new(), Vec::new(), None).await?;
        Ok(Answered { usage: scope.usage.into_inner(), ..answered })
    }
}
