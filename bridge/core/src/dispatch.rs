//! The one path that every call takes, from any entrance: parse, authorize, record, run, redact, cap, record.

use std::borrow::Cow;

use futures::{FutureExt, StreamExt, TryStreamExt};
use gangway_protocol::frames::{self, CallContext, Finished, Intent, Output, OutputStream};
use gangway_protocol::id::BootId;
use gangway_protocol::tools::Interruption;
use gangway_protocol::{HOME, text};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::Bridge;
use crate::agent::Agent;
use crate::audit::AuditedCall;
use crate::event::{Entry, EventKind, Memo};
use crate::feed::Feed;
use crate::message::{Arguments, Call, Image, ToolResult};
use crate::sandbox::Delivery;
use crate::secrets::Redactor;
use crate::store::{CallRecord, Change, Commit, StoreError};
use crate::tools::{Checked, MAX_DEADLINE};
use crate::turn::TurnId;

const MAX_PARALLEL_CALLS: usize = 8;

/// How much of a call's output is shown live.
const MAX_LIVE_BYTES: usize = 1_000_000;

/// The longest argument that the record of a call keeps whole. A model's own calls are whole in its history.
const MAX_RECORDED_TEXT_BYTES: usize = 64_000;

/// More than any tool takes.
const MAX_RECORDED_ARGUMENTS: usize = 16;

/// The longest path on Linux.
const MAX_PATH_BYTES: usize = 4_096;

const MAX_TOOL_NAME_BYTES: usize = 128;

const CUT_OFF: &str = "Not run: your reply reached the output token limit before its calls were complete. \
    Send less at a time, for example by writing a large file in parts with `append`.";

/// A call that has no result yet.
pub struct OpenCall {
    pub call: Call,
    pub stage: Stage,
}

#[derive(Clone)]
pub enum Stage {
    New,
    /// Its reply was cut off, so it must not run.
    CutOff,
    /// An earlier attempt recorded it, and may have sent it.
    SentTo(BootId),
    /// An earlier request with the same idempotency key got this result.
    Answered(Box<ToolResult>),
}

/// Whose calls are run, and where they are recorded.
pub struct Dispatch<'a> {
    bridge: &'a Bridge,
    agent: &'a Agent,
    feed: Option<&'a Feed>,
    turn: Option<&'a TurnId>,
    cancel: &'a CancellationToken,
    keeps_results: bool,
    redactor: Redactor,
}

impl<'a> Dispatch<'a> {
    pub fn direct(
        bridge: &'a Bridge,
        agent: &'a Agent,
        feed: Option<&'a Feed>,
        cancel: &'a CancellationToken,
        keeps_results: bool,
    ) -> Self {
        Self { bridge, agent, feed, turn: None, cancel, keeps_results, redactor: agent.secrets.redactor() }
    }

    pub fn in_turn(
        bridge: &'a Bridge,
        agent: &'a Agent,
        feed: &'a Feed,
        turn: &'a TurnId,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self { turn: Some(turn), ..Self::direct(bridge, agent, Some(feed), cancel, false) }
    }

    /// Gives each call one stored result. Neighbours that may run in parallel do; all others keep their order.
    pub async fn run(&self, calls: Vec<OpenCall>) -> Result<Vec<(Call, ToolResult)>, StoreError> {
        let mut answered = Vec::new();
        let mut calls = calls
            .into_iter()
            .map(|open| (self.check(&open), open))
            .collect::<Vec<_>>()
            .into_iter()
            .peekable();
        let is_parallel =
            |checked: &Result<Checked, String>| checked.as_ref().is_ok_and(|checked| checked.parallel);
        while let Some(first) = calls.next() {
            let may_share = is_parallel(&first.0);
            let mut group = vec![self.answer(first).boxed()];
            while let Some(next) = calls.next_if(|(checked, _)| may_share && is_parallel(checked)) {
                group.push(self.answer(next).boxed());
            }
            answered.extend(
                futures::stream::iter(group).buffered(MAX_PARALLEL_CALLS).try_collect::<Vec<_>>().await?,
            );
        }
        Ok(answered)
    }

    /// Parses and authorizes a call, or says why it cannot run.
    fn check(&self, OpenCall { call, stage }: &OpenCall) -> Result<Checked, String> {
        if let Stage::CutOff = stage {
            return Err(CUT_OFF.to_owned());
        }
        let tool = self.bridge.tools.find(&call.tool, &self.agent.settings)?;
        match &call.arguments {
            Arguments::Object(arguments) => tool.check(arguments.clone(), &self.agent.settings),
            Arguments::Malformed(written) => Err(format!(
                "Not run: the arguments must be one JSON object, and were: {}",
                text::preview(written, 200)
            )),
        }
    }

    async fn answer(
        &self,
        (checked, OpenCall { call, stage }): (Result<Checked, String>, OpenCall),
    ) -> Result<(Call, ToolResult), StoreError> {
        let result = match (stage, checked) {
            (Stage::Answered(result), _) => *result,
            (Stage::SentTo(boot), checked) => self.send(&call, &boot, checked.ok()).await?,
            (_, Ok(checked)) => self.start(&call, checked).await?,
            (_, Err(reason)) => self.refuse(&call, ToolResult::error(reason)).await?,
        };
        Ok((call, result))
    }

    async fn start(&self, call: &Call, checked: Checked) -> Result<ToolResult, StoreError> {
        match self.cancel.run_until_cancelled(self.bridge.sandboxes.wake(self.agent)).await {
            Some(Ok(boot)) => {
                let (entry, changes) = self.started(call, Some(&boot));
                self.commit(vec![entry], changes).await?;
                self.send(call, &boot, Some(checked)).await
            }
            Some(Err(error)) => {
                tracing::warn!(%error, "cannot wake the sandbox");
                self.refuse(call, ToolResult::error(format!("Not run: {error}."))).await
            }
            None => {
                let result = self.interrupted(
                    call,
                    Interruption::Cancelled,
                    "Cancelled before it started.".to_owned(),
                );
                self.refuse(call, result).await
            }
        }
    }

    /// Gets and stores the result of a recorded call. Without `checked`, the call is not started, only joined.
    #[tracing::instrument(name = "call", skip_all, fields(call = %call.id, tool = call.tool))]
    pub async fn send(
        &self,
        call: &Call,
        boot: &BootId,
        checked: Option<Checked>,
    ) -> Result<ToolResult, StoreError> {
        let request = self.request(call, checked).await?;
        let live = Mutex::new(Live::default());
        let show = |Output { stream, text }| {
            if let Some(feed) = self.feed
                && let Some(text) = live.lock().admit(stream, text, &self.redactor)
            {
                feed.show(
                    self.turn,
                    EventKind::CallOutput { call: call.id.clone(), tool: call.tool.clone(), stream, text },
                );
            }
        };
        let (finished, stored) = match self
            .bridge
            .sandboxes
            .call(self.agent, boot, request, self.cancel, &show)
            .await
        {
            Ok(Delivery { finished, stored }) => (finished, Some(stored)),
            Err(error) => {
                tracing::warn!(call = %call.id, %error, "a call was lost");
                let content = format!(
                    "The outcome is unknown: {error} during this call. It may have run in whole or in part, so check \
                     before you repeat it. Files are kept; running processes may be gone."
                );
                (self.interrupted(call, Interruption::Lost, content).into(), None)
            }
        };
        let Finished { result, working_directory } = finished;
        let is_path =
            |path: &String| path.starts_with('/') && path.len() <= MAX_PATH_BYTES && !path.contains('\0');
        let moved = working_directory.filter(|path| self.feed.is_some() && is_path(path));
        self.finish(
            call,
            result,
            Vec::new(),
            moved.map(Change::SetWorkingDirectory).into_iter().collect(),
            stored,
        )
        .await
    }

    async fn request(&self, call: &Call, checked: Option<Checked>) -> Result<frames::Call, StoreError> {
        let conversation = match self.feed {
            Some(feed) => self.bridge.store.conversation(&feed.key).await?,
            None => None,
        };
        let (intent, arguments, deadline, notes) = match checked {
            Some(checked) => (Intent::Run, checked.arguments, checked.deadline, checked.notes),
            None => (Intent::Collect, Value::Null, MAX_DEADLINE, Vec::new()),
        };
        let context = CallContext {
            // With its time, so that one that is deleted and made again starts afresh.
            conversation: conversation.as_ref().map(|known| format!("{} {}", known.id, known.created_at)),
            working_directory: conversation.map_or_else(|| HOME.to_owned(), |known| known.working_directory),
            max_result_bytes: self.agent.settings.max_result_bytes.get() as usize,
            read_before_overwrite: self.agent.settings.read_before_overwrite,
            environment: self.bridge.environment(&self.agent.secrets),
            deadline,
            notes,
        };
        Ok(frames::Call { id: call.id.clone(), tool: call.tool.clone(), arguments, context, intent })
    }

    /// Records a call that is not sent, together with its result.
    async fn refuse(&self, call: &Call, result: ToolResult) -> Result<ToolResult, StoreError> {
        let (entry, changes) = self.started(call, None);
        self.finish(call, result, vec![entry], changes, None).await
    }

    fn interrupted(&self, call: &Call, how: Interruption, content: String) -> ToolResult {
        ToolResult { details: self.bridge.tools.interrupted(&call.tool, how), ..ToolResult::error(content) }
    }

    fn started(&self, call: &Call, boot: Option<&BootId>) -> (Entry, Vec<Change>) {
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
        let entry = Entry { turn: self.turn.cloned(), kind, memo: boot.cloned().map(Memo::SentTo) };
        (entry, vec![Change::StartCall(record)])
    }

    /// Redacts, caps and stores a result, after these entries and changes. The runner hears of it by `stored`.
    async fn finish(
        &self,
        call: &Call,
        mut result: ToolResult,
        mut entries: Vec<Entry>,
        mut changes: Vec<Change>,
        stored: Option<oneshot::Sender<()>>,
    ) -> Result<ToolResult, StoreError> {
        result.content = self.redactor.text(result.content);
        result.details.values_mut().for_each(|detail| self.redactor.json(detail));
        let result = capped(result, self.agent.settings.max_result_bytes.get() as usize);
        let kind = EventKind::CallFinished {
            call: call.id.clone(),
            tool: recorded_name(call),
            result: result.clone(),
        };
        entries.push(Entry { turn: self.turn.cloned(), kind, memo: None });
        let kept = self.keeps_results.then(|| result.clone());
        let finish = Change::FinishCall { id: call.id.clone(), is_error: result.is_error, kept };
        changes.push(finish.clone());
        match stored {
            Some(stored) if self.feed.is_none() && !self.keeps_results => {
                self.bridge.audit_in_background(changes, stored).await
            }
            _ => {
                match self.commit(entries, changes).await {
                    // The conversation was deleted while the call ran, but the audit log outlasts it.
                    Err(StoreError::Gone) if self.turn.is_none() => {
                        self.commit_outside_log(vec![finish]).await?
                    }
                    committed => committed?,
                }
                // If the link is gone, the runner lets go of the result in time.
                let _ = stored.map(|stored| stored.send(()));
            }
        }
        let tool = self
            .bridge
            .tools
            .all()
            .iter()
            .find(|tool| tool.name == call.tool)
            .map_or("unknown", |tool| tool.name);
        metrics::counter!("gangway_calls_total", "tool" => tool, "is_error" => if result.is_error { "true" } else { "false" }).increment(1);
        Ok(result)
    }

    async fn commit(&self, entries: Vec<Entry>, changes: Vec<Change>) -> Result<(), StoreError> {
        match self.feed {
            Some(feed) => feed.commit(&*self.bridge.store, entries, changes).await.map(drop),
            None => self.commit_outside_log(changes).await,
        }
    }

    async fn commit_outside_log(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        self.bridge.store.commit(Commit::outside_log(changes)).await.map(drop)
    }

    /// Arguments are cut before they are redacted, since redacting can make a text longer, and again afterwards.
    fn recorded_arguments(&self, call: &Call) -> Map<String, Value> {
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

/// The output of a call that has been shown live.
#[derive(Default)]
struct Live {
    bytes: usize,
    /// For each stream, an end that may be the start of a secret.
    held: [String; 2],
}

impl Live {
    /// What to show of the next piece.
    fn admit(&mut self, stream: OutputStream, text: String, redactor: &Redactor) -> Option<String> {
        self.bytes = self.bytes.saturating_add(text.len());
        let shown =
            (self.bytes <= MAX_LIVE_BYTES).then(|| redactor.piece(&mut self.held[stream as usize], text));
        shown.filter(|text| !text.is_empty())
    }
}

fn recorded_name(call: &Call) -> String {
    text::preview(&call.tool, MAX_TOOL_NAME_BYTES).replace('\0', "")
}

/// Holds a result to the contract. The runner does that too, and better, but it is not to be trusted.
fn capped(mut result: ToolResult, max_bytes: usize) -> ToolResult {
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

        let bad_image = Image { media_type: ImageType::Png, data: "not base64!".to_owned() };
        let result =
            capped(ToolResult { images: vec![bad_image], ..ToolResult::error("語\0".repeat(7_000)) }, 500);
        assert!(result.truncated && result.images.is_empty());
        assert!(result.content.len() <= 500 && !result.content.contains('\0'));
        assert!(result.content.contains("[Cut to fit: 42.1 KB in all]"), "{}", result.content);
    }
}
