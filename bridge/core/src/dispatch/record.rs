//! Recording a call and its result: redacted, capped, and stored before anyone sees them.

use std::borrow::Cow;

use gangway_protocol::id::BootId;
use gangway_protocol::text;
use gangway_protocol::tools::Tool;
use gangway_protocol::tools::send_file::{SendFile, SentFile};
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use super::{Answered, Dispatch, MAX_PATH_BYTES};
use crate::audit::AuditedCall;
use crate::event::{Entry, EventKind, Memo};
use crate::message::{Arguments, Call, Image, ToolResult};
use crate::queue::STORE_RETRY;
use crate::store::{CallRecord, Change, Commit, StoreError};

/// The longest argument that the record of a call keeps whole. A model's own calls are whole in its history.
const MAX_RECORDED_TEXT_BYTES: usize = 64_000;

/// As many as any tool takes.
const MAX_RECORDED_ARGUMENTS: usize = crate::mcp::MAX_ARGUMENTS;

const MAX_TOOL_NAME_BYTES: usize = 128;

impl Dispatch<'_> {
    pub(super) fn started(&self, call: &Call, boot: Option<&BootId>) -> (Entry, Vec<Change>) {
        let (tool, arguments) = (recorded_name(call), self.recorded_arguments(call));
        let kind = EventKind::CallStarted {
            call: call.id.clone(),
            tool: tool.clone(),
            arguments: arguments.clone(),
        };
        let conversation = self.feed.map(|feed| feed.key.conversation.clone());
        let record = CallRecord {
            agent: self.agent.id.clone(),
            call: AuditedCall {
                call: call.id.clone(),
                conversation,
                turn: self.turn.cloned(),
                tool,
                arguments,
            },
            boot: boot.cloned(),
            keeps_result: self.keeps_results,
        };
        let entry = Entry { memo: boot.cloned().map(Memo::SentTo), ..self.entry(kind) };
        (entry, vec![Change::StartCall(record)])
    }

    /// Redacts, caps and stores a result, after these entries and changes. The runner hears of it by `stored`.
    pub(super) async fn finish(
        &self,
        call: &Call,
        mut result: ToolResult,
        mut entries: Vec<Entry>,
        mut changes: Vec<Change>,
        stored: Option<oneshot::Sender<()>>,
    ) -> Result<Answered, StoreError> {
        result.content = self.redactor.text(result.content);
        result.details.values_mut().for_each(|detail| self.redactor.json(detail));
        let result = capped(result, self.agent.settings.max_result_bytes.get() as usize);
        let sent = sent_file(call, &result);
        entries.extend(sent.clone().map(|file| self.entry(EventKind::FileSent(file))));
        let kind = EventKind::CallFinished {
            call: call.id.clone(),
            tool: recorded_name(call),
            result: result.clone(),
        };
        entries.push(self.entry(kind));
        let kept = self.keeps_results.then(|| result.clone());
        let finish = Change::FinishCall { id: call.id.clone(), is_error: result.is_error, kept };
        changes.push(finish.clone());
        match stored {
            Some(stored) if self.feed.is_none() && !self.keeps_results => {
                self.bridge.audit_in_background(changes, stored).await
            }
            _ => {
                let committed = match self.commit_result(entries, changes).await {
                    // The conversation was deleted while the call ran, but the audit log outlasts it.
                    Err(StoreError::Gone) if self.turn.is_none() => {
                        self.commit_outside_log(vec![finish]).await
                    }
                    committed => committed,
                };
                match (committed, stored) {
                    // If the link is gone, the runner lets go of the result in time.
                    (Ok(()), Some(stored)) => _ = stored.send(()),
                    // It has run, so its caller must hear. The runner keeps the result for the next bridge.
                    (Err(error @ StoreError::Full), Some(_)) if self.turn.is_none() => {
                        tracing::error!(%error, "cannot note how a call ended until the next start");
                    }
                    (committed, _) => committed?,
                }
            }
        }
        let tool = self.label(&call.tool);
        metrics::counter!("gangway_calls_total", "tool" => tool, "is_error" => if result.is_error { "true" } else { "false" }).increment(1);
        Ok(Answered { call: call.clone(), result, sent, usage: Default::default() })
    }

    /// A tool's name among the metrics, where a model must not be able to add names.
    fn label(&self, tool: &str) -> Cow<'static, str> {
        if self.bridge.tools.is_built_in(tool)
            || self.bridge.records.defaults.integrations.tool(tool).is_some()
        {
            return tool.to_owned().into();
        }
        crate::mcp::names::server_of(tool).map_or("unknown", |_| "mcp").into()
    }

    pub(super) fn entry(&self, kind: EventKind) -> Entry {
        Entry { turn: self.turn.cloned(), kind, memo: None }
    }

    pub(super) async fn commit(&self, entries: Vec<Entry>, changes: Vec<Change>) -> Result<(), StoreError> {
        match self.feed {
            Some(feed) => feed.commit(&*self.bridge.store, entries, changes).await.map(drop),
            None => self.commit_outside_log(changes).await,
        }
    }

    /// A turn would collect its result again after an outage of the database, but nobody does that for a direct call.
    async fn commit_result(&self, entries: Vec<Entry>, changes: Vec<Change>) -> Result<(), StoreError> {
        while self.turn.is_none() && self.bridge.records.ownership.is_shared() {
            match self.commit(entries.clone(), changes.clone()).await {
                Err(error @ StoreError::Unavailable(_)) => tracing::error!(%error, "a result is waiting"),
                outcome => return outcome,
            }
            tokio::time::sleep(STORE_RETRY).await;
        }
        self.commit(entries, changes).await
    }

    async fn commit_outside_log(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        self.bridge.store.commit(Commit::outside_log(changes)).await.map(drop)
    }

    /// Arguments are cut before they are redacted, since redacting can make a text longer, and again afterwards.
    pub(super) fn recorded_arguments(&self, call: &Call) -> Map<String, Value> {
        let Arguments::Object(arguments) = &call.arguments else { return Map::new() };
        let abridged = |value: &Value, max_bytes| {
            let text = value.as_str().map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed);
            if text.len() > max_bytes { text::preview(&text, max_bytes).into() } else { value.clone() }
        };
        let record = |(name, value): (&String, &Value)| {
            let mut value = abridged(value, 2 * MAX_RECORDED_TEXT_BYTES);
            self.redactor.json(&mut value);
            (text::preview(name, MAX_TOOL_NAME_BYTES), abridged(&value, MAX_RECORDED_TEXT_BYTES))
        };
        arguments.iter().take(MAX_RECORDED_ARGUMENTS).map(record).collect()
    }
}

/// The file that a call handed to the user. The runner's word for it is bounded, since every later record of the
/// turn carries it.
fn sent_file(call: &Call, result: &ToolResult) -> Option<SentFile> {
    let details = (call.tool == SendFile::NAME && !result.is_error).then(|| result.details.clone())?;
    let file: SentFile = serde_json::from_value(details.into()).ok()?;
    let fits =
        [&file.name, &file.path].into_iter().chain(&file.caption).all(|text| text.len() <= MAX_PATH_BYTES);
    fits.then_some(file)
}

fn recorded_name(call: &Call) -> String {
    text::preview(&call.tool, MAX_TOOL_NAME_BYTES).replace('\0', "")
}

/// Holds a result to the contract. The runner does that too, and better, but it is not to be trusted.
fn capped(mut result: ToolResult, max_bytes: usize) -> ToolResult {
    // Clients take this for the bridge's word on which approval to give.
    result.details.remove("pending");
    result.content = result.content.replace('\0', "\u{fffd}");
    if result.content.trim().is_empty() {
        "(no output)".clone_into(&mut result.content);
    }
    let images = result.images.len();
    result.images.truncate(ToolResult::MAX_IMAGES);
    result.images.retain(Image::is_well_formed);
    if result.images.len() < images {
        result.content += "\n[An image was left out: it was malformed, too large or one too many.]";
        result.truncated = true;
    }
    if result.content.len() > max_bytes {
        let notice = text::cut_notice(&format!("{} in all", text::size(result.content.len() as u64)));
        result.content = text::around_notice(&result.content, &notice, &result.content, max_bytes);
        result.truncated = true;
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::ImageType;

    #[test]
    fn whatever_a_runner_sends_is_held_to_the_contract() {
        assert_eq!(capped(ToolResult::error(" \n"), 500).content, "(no output)");
        assert!(
            capped(ToolResult::new("a".to_owned(), &serde_json::json!({"pending": "x"})), 500)
                .details
                .is_empty()
        );

        let bad_image = Image { media_type: ImageType::Png, data: "not base64!".to_owned() };
        let result =
            capped(ToolResult { images: vec![bad_image], ..ToolResult::error("語\0".repeat(7_000)) }, 500);
        assert!(result.truncated && result.images.is_empty());
        assert!(result.content.len() <= 500 && !result.content.contains('\0'));
        assert!(result.content.contains("[Cut to fit: 42.1 KB in all]"), "{}", result.content);
    }
}
