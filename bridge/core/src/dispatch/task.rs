//! Running a call in the bridge.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use super::{Answered, Dispatch};
use crate::Error;
use crate::message::{Call, CallId, ToolResult};
use crate::store::StoreError;
use crate::tools::{Checked, Edit, Scope, Work, failure};

impl Dispatch<'_> {
    /// Gets and stores the result of a recorded call that runs in the bridge. Without `checked`, it is not run.
    pub(super) async fn perform(
        &self,
        call: &Call,
        checked: Option<Checked>,
    ) -> Result<Answered, StoreError> {
        let Some(checked @ Checked { work: Work::Task(task), .. }) = &checked else {
            self.stop_child(call).await?;
            let result = ToolResult::error("The outcome is unknown: the bridge stopped during this call.");
            return self.finish(call, result, Vec::new(), Vec::new(), None).await;
        };
        let scope = self.scope(call, checked).await?;
        let result = self.guard(checked, task.run(&scope)).await.unwrap_or_else(|interruption| interruption);
        let answered = self.finish(call, with_notes(result, checked), Vec::new(), Vec::new(), None).await?;
        Ok(Answered { usage: scope.usage.into_inner(), ..answered })
    }

    /// Runs a call that only changes the store, and records it with those changes and its result in one commit.
    pub(super) async fn edit(
        &self,
        call: &Call,
        checked: &Checked,
        edit: &dyn Edit,
    ) -> Result<Answered, StoreError> {
        let (scope, mut shelf) = (self.scope(call, checked).await?, self.bridge.hold_shelf(self.agent).await);
        let result = match self.guard(checked, edit.apply(&mut shelf, &scope)).await {
            Ok(Ok(result)) | Err(result) => result,
            Ok(Err(Error::Store(error))) => return Err(error),
            Ok(Err(error)) => failure(&error),
        };
        let (started, mut changes) = self.started(call, None);
        let mut entries = vec![started];
        if !result.is_error {
            changes.append(&mut shelf.changes);
            entries.extend(shelf.events.drain(..).map(|kind| self.entry(kind)));
            changes.extend(self.agent.deliveries(scope.conversation, &entries));
        }
        self.finish(call, with_notes(result, checked), entries, changes, None).await
    }

    async fn scope(&self, call: &Call, checked: &Checked) -> Result<Scope<'_>, StoreError> {
        // Under an id of its own, since the runner would take a repeat after a crash for the first attempt.
        let mut request = self.request(CallId::random(), &call.tool, Some(checked.clone())).await?;
        request.context.notes.clear();
        Ok(Scope {
            bridge: self.bridge,
            agent: self.agent,
            conversation: self.feed.map(|feed| &feed.key.conversation),
            turn: self.turn,
            bounds: self.bounds,
            skill_model: self.skill_model,
            max_bytes: request.context.max_result_bytes.saturating_sub(footer(checked).len()),
            request,
            usage: Default::default(),
        })
    }

    /// The error is the result of work that crashed, ran out of time or was cancelled.
    async fn guard<T>(&self, checked: &Checked, work: impl Future<Output = T>) -> Result<T, ToolResult> {
        let running = tokio::time::timeout(checked.deadline, AssertUnwindSafe(work).catch_unwind());
        Err(ToolResult::error(match self.cancel.run_until_cancelled(running).await {
            Some(Ok(Ok(outcome))) => return Ok(outcome),
            Some(Ok(Err(_))) => "The tool crashed, which is a fault in Gangway.".to_owned(),
            Some(Err(_)) => format!("Gave up after {} s.", checked.deadline.as_secs()),
            None => "Cancelled while it ran.".to_owned(),
        }))
    }
}

pub(super) fn with_notes(result: ToolResult, checked: &Checked) -> ToolResult {
    ToolResult { content: result.content + &footer(checked), ..result }
}

fn footer(checked: &Checked) -> String {
    checked.notes.iter().map(|note| format!("\n[{note}]")).collect()
}
