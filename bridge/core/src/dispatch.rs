//! The one path that every call takes, from any entrance: parse, authorize, record, run, cap, record.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{FutureExt, StreamExt, TryStreamExt};
use gangway_protocol::frames::{self, CallContext, Finished, Intent, Output};
use gangway_protocol::id::BootId;
use gangway_protocol::tools::Interruption;
use gangway_protocol::{HOME, text};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, AgentId};
use crate::conversation::{ConversationId, ConversationKey};
use crate::event::{Entry, EventKind, Memo, now};
use crate::feed::Feed;
use crate::message::{Arguments, Call, CallId, Image, ToolResult};
use crate::sandbox::Delivery;
use crate::store::{CallRecord, Change, Commit, StoreError};
use crate::tools::{Checked, MAX_DEADLINE};
use crate::turn::TurnId;
use crate::{Bridge, Error};

const MAX_PARALLEL_CALLS: usize = 8;

/// How much of a call's output is shown live.
const MAX_LIVE_BYTES: usize = 1_000_000;

/// The longest argument that the record of a call keeps whole. A model's own calls are whole in its history.
const MAX_RECORDED_TEXT_BYTES: usize = 64_000;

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
}

impl Bridge {
    /// Runs one call outside any turn.
    pub async fn call_tool(
        &self,
        agent: &AgentId,
        conversation: Option<ConversationId>,
        tool: String,
        arguments: Map<String, Value>,
    ) -> Result<ToolResult, Error> {
        let agent = self.agent_for_write(agent).await?;
        self.tools.find(&tool, &agent.settings).map_err(Error::NoSuchTool)?;
        let call = Call {
            id: CallId::random(),
            provider_id: String::new(),
            tool,
            arguments: Arguments::Object(arguments),
        };
        let answered = self.call(agent, conversation, vec![call]).await?.pop();
        Ok(answered.ok_or(StoreError::Gone)?.1)
    }

    /// Runs calls outside any turn, as a round would, and returns their results in order.
    pub async fn call(
        &self,
        agent: Agent,
        conversation: Option<ConversationId>,
        calls: Vec<Call>,
    ) -> Result<Vec<(Call, ToolResult)>, Error> {
        self.outlive_caller(|bridge| async move {
            let (feed, cancel) = bridge.direct_scope(&agent.id, conversation).await;
            let dispatch = Dispatch {
                bridge: &bridge,
                agent: &agent,
                feed: feed.as_deref(),
                turn: None,
                cancel: &cancel,
            };
            Ok(dispatch
                .run(calls.into_iter().map(|call| OpenCall { call, stage: Stage::New }).collect())
                .await?)
        })
        .await
    }

    /// Records the result of a direct call that an earlier bridge sent.
    pub(crate) async fn collect_direct_call(&self, record: CallRecord) -> Result<(), Error> {
        let CallRecord { id, agent, conversation, tool, boot: Some(boot), .. } = record else {
            return Ok(());
        };
        let agent = self.agent(&agent).await?;
        let (feed, cancel) = self.direct_scope(&agent.id, conversation).await;
        let dispatch =
            Dispatch { bridge: self, agent: &agent, feed: feed.as_deref(), turn: None, cancel: &cancel };
        let call = Call { id, provider_id: String::new(), tool, arguments: Arguments::Object(Map::new()) };
        dispatch.send(&call, &boot, None).await?;
        Ok(())
    }

    async fn direct_scope(
        &self,
        agent: &AgentId,
        conversation: Option<ConversationId>,
    ) -> (Option<Arc<Feed>>, CancellationToken) {
        let Some(conversation) = conversation else { return Default::default() };
        let feed = self.feeds.get(&ConversationKey { agent: agent.clone(), conversation });
        let cancel = feed.work.lock().await.direct_calls.clone();
        (Some(feed), cancel)
    }
}

/// Whose calls are run, and where they are recorded.
pub struct Dispatch<'a> {
    pub bridge: &'a Bridge,
    pub agent: &'a Agent,
    pub feed: Option<&'a Feed>,
    pub turn: Option<&'a TurnId>,
    pub cancel: &'a CancellationToken,
}

impl Dispatch<'_> {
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
    async fn send(
        &self,
        call: &Call,
        boot: &BootId,
        checked: Option<Checked>,
    ) -> Result<ToolResult, StoreError> {
        let request = self.request(call, checked).await?;
        let shown = AtomicUsize::new(0);
        let show = |Output { stream, text }| {
            if let Some(feed) = self.feed
                && shown.fetch_add(text.len(), Ordering::Relaxed) + text.len() <= MAX_LIVE_BYTES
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
        let result = self
            .finish(call, result, Vec::new(), moved.map(Change::SetWorkingDirectory).into_iter().collect())
            .await?;
        // If the link is gone, the runner lets go of the result in time.
        let _ = stored.map(|stored| stored.send(()));
        Ok(result)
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
            deadline,
            notes,
        };
        Ok(frames::Call { id: call.id.clone(), tool: call.tool.clone(), arguments, context, intent })
    }

    /// Records a call that is not sent, together with its result.
    async fn refuse(&self, call: &Call, result: ToolResult) -> Result<ToolResult, StoreError> {
        let (entry, changes) = self.started(call, None);
        self.finish(call, result, vec![entry], changes).await
    }

    fn interrupted(&self, call: &Call, how: Interruption, content: String) -> ToolResult {
        ToolResult { details: self.bridge.tools.interrupted(&call.tool, how), ..ToolResult::error(content) }
    }

    fn started(&self, call: &Call, boot: Option<&BootId>) -> (Entry, Vec<Change>) {
        let record = CallRecord {
            id: call.id.clone(),
            agent: self.agent.id.clone(),
            conversation: self.feed.map(|feed| feed.key.conversation.clone()),
            turn: self.turn.cloned(),
            tool: recorded_name(call),
            arguments: abridged(&call.arguments),
            boot: boot.cloned(),
        };
        let kind = EventKind::CallStarted {
            call: call.id.clone(),
            tool: record.tool.clone(),
            arguments: record.arguments.clone(),
        };
        let opening = (self.feed.is_some() && self.turn.is_none()).then_some(Change::OpenConversation);
        let entry = Entry { turn: self.turn.cloned(), kind, memo: boot.cloned().map(Memo::SentTo) };
        (entry, opening.into_iter().chain([Change::StartCall(record)]).collect())
    }

    async fn finish(
        &self,
        call: &Call,
        result: ToolResult,
        mut entries: Vec<Entry>,
        mut changes: Vec<Change>,
    ) -> Result<ToolResult, StoreError> {
        let result = capped(result, self.agent.settings.max_result_bytes.get() as usize);
        let kind = EventKind::CallFinished {
            call: call.id.clone(),
            tool: recorded_name(call),
            result: result.clone(),
        };
        entries.push(Entry { turn: self.turn.cloned(), kind, memo: None });
        changes.push(Change::FinishCall { id: call.id.clone(), is_error: result.is_error });
        self.commit(entries, changes).await?;
        Ok(result)
    }

    async fn commit(&self, entries: Vec<Entry>, changes: Vec<Change>) -> Result<(), StoreError> {
        let store = &*self.bridge.store;
        match self.feed {
            Some(feed) => feed.commit(store, entries, changes).await?,
            None => {
                store.commit(Commit { conversation: None, at: now(), entries: Vec::new(), changes }).await?
            }
        };
        Ok(())
    }
}

fn recorded_name(call: &Call) -> String {
    text::preview(&call.tool, MAX_TOOL_NAME_BYTES).replace('\0', "")
}

fn abridged(arguments: &Arguments) -> Map<String, Value> {
    let Arguments::Object(arguments) = arguments else { return Map::new() };
    let abridge = |value: &Value| match value {
        Value::String(text) => text::preview(text, MAX_RECORDED_TEXT_BYTES).into(),
        other => other.clone(),
    };
    arguments.iter().map(|(name, value)| (name.clone(), abridge(value))).collect()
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
