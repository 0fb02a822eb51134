//! A call that only waits.

use std::time::Duration;

use super::task::with_notes;
use super::{Answered, Dispatch};
use crate::event::now;
use crate::message::{Call, ToolResult};
use crate::store::StoreError;
use crate::tools::Checked;
use crate::tools::sleep::SleepDetails;

impl Dispatch<'_> {
    /// The time counts from when the call was recorded, so a restart does not begin it again.
    pub(super) async fn sleep(
        &self,
        call: &Call,
        length: Duration,
        checked: &Checked,
    ) -> Result<Answered, StoreError> {
        self.let_sandbox_rest();
        let start = self.bridge.store.start_of_call(&call.id).await?.unwrap_or_else(now);
        let passed = || Duration::try_from(now().duration_since(start)).unwrap_or_default();
        let waking =
            self.cancel.run_until_cancelled(tokio::time::sleep(length.saturating_sub(passed()))).await;
        let seconds = waking.map_or_else(passed, |()| passed().max(length)).as_secs();
        let content =
            format!("{} {seconds} s.", if waking.is_some() { "Slept for" } else { "Cancelled after" });

        let result =
            ToolResult { is_error: waking.is_none(), ..ToolResult::new(content, &SleepDetails { seconds }) };
        self.finish(call, with_notes(result, checked), Vec::new(), Vec::new(), None).await
    }
}
