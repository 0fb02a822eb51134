//! The one path that every call takes, from any entrance: parse, authorize, record, run, redact, cap, record.

mod delegate;
mod gate;
mod record;
mod sleep;
mod task;

use std::collections::VecDeque;

use futures::{FutureExt, StreamExt, TryStreamExt};
use gangway_protocol::frames::{self, CallContext, Finished, Intent, Output, OutputStream};
use gangway_protocol::id::BootId;
use gangway_protocol::tools::send_file::SentFile;
use gangway_protocol::tools::{Interruption, Risk};
use gangway_protocol::{HOME, text};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::delegate::Delegated;
pub use self::gate::Hold;
use crate::Bridge;
use crate::agent::Agent;
use crate::bounds::Bounds;
use crate::conversation::Conversation;
use crate::event::EventKind;
use crate::feed::Feed;
use crate::message::{Arguments, Call, CallId, ToolResult, UserMessage};
use crate::model::{ModelName, Usage};
use crate::pending::{Closing, PendingId};
use crate::sandbox::{Delivery, Lease};
use crate::secrets::Redactor;
use crate::store::{Change, StoreError};
use crate::tools::{Checked, MAX_DEADLINE, Work};
use crate::turn::TurnId;

const MAX_PARALLEL_CALLS: usize = 8;

/// How much of a call's output is shown live.
const MAX_LIVE_BYTES: usize = 1_000_000;

/// The longest path on Linux.
const MAX_PATH_BYTES: usize = 4_096;

const CUT_OFF: &str = "Not run: your reply reached the output token limit before its calls were complete. \
    Send less at a time, for example by writing a large file in parts with `append`.";

const NOW_HELD: &str =
    "Not run: after the calls before it, this one needs approval. Send it again by itself.";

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
    /// A person has approved it.
    Allowed(PendingId),
    /// It does not run, and gets this result.
    Settled(Box<ToolResult>),
}

/// A call whose arguments have been checked.
pub struct Ready {
    pub call: Call,
    pub stage: Stage,
    /// Or else why it cannot run.
    pub checked: Result<Checked, String>,
}

/// Takes the next piece of a call's output, already redacted. It must not block.
pub type OutputSink = dyn Fn(&str) + Send + Sync;

/// A call that waits for a person.
pub type Held = (Ready, Hold);

pub struct Answered {
    pub call: Call,
    pub result: ToolResult,
    pub sent: Option<SentFile>,
    /// Of a model that the tool asked.
    pub usage: Usage,
}

impl Stage {
    /// Where a person's answer leaves the call that waited for it.
    pub fn after(closing: &Closing, message: Option<UserMessage>) -> Self {
        closing
            .result(message)
            .map_or_else(|| Self::Allowed(closing.id.clone()), |result| Self::Settled(result.into()))
    }
}

impl Ready {
    fn is_parallel(&self) -> bool {
        self.checked.as_ref().is_ok_and(|checked| checked.parallel)
    }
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
    bounds: &'a Bounds,
    /// The model that a skill has moved the turn to.
    skill_model: Option<&'a ModelName>,
    /// The turn's hold on the sandbox.
    lease: Option<&'a Mutex<Option<Lease>>>,
    sink: Option<&'a OutputSink>,
}

impl<'a> Dispatch<'a> {
    pub fn direct(
        bridge: &'a Bridge,
        agent: &'a Agent,
        feed: Option<&'a Feed>,
        cancel: &'a CancellationToken,
        keeps_results: bool,
    ) -> Self {
        let redactor = agent.secrets.redactor();
        Self {
            bridge,
            agent,
            feed,
            turn: None,
            cancel,
            keeps_results,
            redactor,
            bounds: Bounds::NONE,
            skill_model: None,
            lease: None,
            sink: None,
        }
    }

    /// Live output goes to `sink` as well as to the conversation.
    pub fn with_sink(self, sink: Option<&'a OutputSink>) -> Self {
        Self { sink, ..self }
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

    pub fn within(
        self,
        bounds: &'a Bounds,
        skill_model: Option<&'a ModelName>,
        lease: &'a Mutex<Option<Lease>>,
    ) -> Self {
        Self { bounds, skill_model, lease: Some(lease), ..self }
    }

    /// A `tool_call` is replaced by the call that it names, which keeps its id.
    pub fn prepare(&self, calls: Vec<OpenCall>) -> Vec<Ready> {
        let prepare = |mut open: OpenCall| {
            let mut checked = self.check(&open);
            if let Ok(Checked { work: Work::Forward { tool, arguments }, .. }) = checked {
                (open.call.tool, open.call.arguments) = (tool, Arguments::Object(arguments));
                checked = self.check(&open);
            }
            Ready { checked, call: open.call, stage: open.stage }
        };
        calls.into_iter().map(prepare).collect()
    }

    /// Gives each call one stored result, up to one that must wait for a person. Neighbours that may run in parallel
    /// do; all others keep their order. Each is authorized only when its time comes, by the settings of that moment.
    pub async fn run(&self, calls: Vec<Ready>) -> Result<(Vec<Answered>, Option<Held>), StoreError> {
        let mut calls = VecDeque::from(calls);
        let (mut answered, mut held) = self.run_group(&mut calls).await?;
        while held.is_none() && !calls.is_empty() {
            let record = self.bridge.store.agent(&self.agent.id).await?;
            let record =
                record.filter(|record| record.instance == self.agent.instance).ok_or(StoreError::Gone)?;
            let agent = &self.bridge.records.agent_from(record)?;
            // Calls that name no conversation are not among those that a suspension cancels by itself.
            if agent.settings.suspended && self.feed.is_none() {
                self.cancel.cancel();
            }
            let more;
            (more, held) =
                Dispatch { agent, redactor: agent.secrets.redactor(), ..*self }.run_group(&mut calls).await?;
            answered.extend(more);
        }
        Ok((answered, held))
    }

    async fn run_group(
        &self,
        calls: &mut VecDeque<Ready>,
    ) -> Result<(Vec<Answered>, Option<Held>), StoreError> {
        let may_share = calls.front().is_some_and(Ready::is_parallel);
        let pause = CancellationToken::new();
        let (mut group, mut held) = (Vec::new(), None);
        while let Some(mut next) =
            calls.pop_front_if(|next| group.is_empty() || (may_share && next.is_parallel()))
        {
            match self.gate(&mut next).await? {
                // A direct call cannot wait. Its request was let through, but the folder or the rules have changed.
                Some(_) if self.turn.is_none() => {
                    next.stage = Stage::Settled(ToolResult::error(NOW_HELD).into())
                }
                Some(hold) => {
                    held = Some((next, hold));
                    break;
                }
                None => {}
            }
            group.push(self.answer_or_pause(next, &pause).boxed());
        }
        let outcomes: Vec<_> =
            futures::stream::iter(group).buffered(MAX_PARALLEL_CALLS).try_collect().await?;
        let (mut answered, mut relayed) = (Vec::new(), None);
        for outcome in outcomes {
            match outcome {
                Ok(one) => answered.push(one),
                Err(waiting) => relayed = relayed.or(waiting),
            }
        }
        Ok((answered, relayed.or(held)))
    }

    /// A call for a sub-agent stays open if it, or one beside it, needs a person.
    async fn answer_or_pause(
        &self,
        ready: Ready,
        pause: &CancellationToken,
    ) -> Result<Result<Answered, Option<Held>>, StoreError> {
        let (
            Ok(Checked { work: Work::Delegate(order), .. }),
            Stage::New | Stage::Allowed(_) | Stage::SentTo(_),
        ) = (&ready.checked, &ready.stage)
        else {
            return self.answer(ready).await.map(Ok);
        };
        if pause.is_cancelled() && !matches!(ready.stage, Stage::SentTo(_)) {
            return Ok(Err(None));
        }
        self.begin(&ready.call, &ready.stage).await?;
        Ok(match self.delegate(&ready.call, order, pause).await? {
            Delegated::Answered(answered) => Ok(*answered),
            Delegated::Paused(pending) => Err(pending.map(|pending| (ready, Hold::Relayed(pending)))),
        })
    }

    /// Parses a call, or says why it cannot run.
    fn check(&self, OpenCall { call, stage }: &OpenCall) -> Result<Checked, String> {
        if let Stage::CutOff = stage {
            return Err(CUT_OFF.to_owned());
        }
        let tool = self.bridge.find_tool(self.agent, &call.tool)?;
        match &call.arguments {
            Arguments::Object(arguments) => tool.check(arguments.clone()),
            Arguments::Malformed(written) => Err(format!(
                "Not run: the arguments must be one JSON object, and were: {}",
                text::preview(written, 200)
            )),
        }
    }

    async fn answer(&self, Ready { call, stage, checked }: Ready) -> Result<Answered, StoreError> {
        match (stage, checked) {
            (Stage::Answered(result), _) => {
                Ok(Answered { call, result: *result, sent: None, usage: Usage::default() })
            }
            (
                stage @ (Stage::New | Stage::Allowed(_) | Stage::SentTo(_)),
                Ok(checked @ Checked { work: Work::Sleep(length), .. }),
            ) => {
                self.begin(&call, &stage).await?;
                self.sleep(&call, length, &checked).await
            }
            (Stage::SentTo(boot), checked) => self.send(&call, &boot, checked.ok()).await,
            (Stage::Settled(result), _) => self.conclude(&call, *result, None).await,
            (_, Ok(Checked { work: Work::Notify(text), .. })) => self.notify(&call, text).await,
            (_, Ok(ref checked @ Checked { work: Work::Edit(ref edit), .. })) => {
                self.edit(&call, checked, &**edit).await
            }
            (stage, Ok(checked @ Checked { work: Work::Task(_), .. })) => {
                self.begin(&call, &stage).await?;
                self.perform(&call, Some(checked)).await
            }
            (_, Ok(checked)) => self.start(&call, checked).await,
            (_, Err(reason)) => self.conclude(&call, ToolResult::error(reason), None).await,
        }
    }

    /// Records a call that runs in the bridge, unless an earlier attempt has.
    async fn begin(&self, call: &Call, stage: &Stage) -> Result<(), StoreError> {
        if let Stage::SentTo(_) = stage {
            return Ok(());
        }
        // No runner has this boot, so it only marks the call as begun.
        let (entry, changes) = self.started(call, Some(&BootId::random()));
        self.commit(vec![entry], changes).await
    }

    /// For a call that only waits. Any call that needs the sandbox holds it for itself.
    fn let_sandbox_rest(&self) {
        self.lease.map(|lease| lease.lock().take());
    }

    /// Shows a piece of a running call's output, which holds no secret.
    fn show(&self, call: &Call, stream: OutputStream, text: String) {
        if let Some(sink) = self.sink {
            sink(&text);
        }
        if let Some(feed) = self.feed {
            feed.show(
                self.turn,
                EventKind::CallOutput { call: call.id.clone(), tool: call.tool.clone(), stream, text },
            );
        }
    }

    async fn notify(&self, call: &Call, text: String) -> Result<Answered, StoreError> {
        let result = match self.feed {
            Some(_) => ToolResult::new("The user has been told.".to_owned(), &()),
            None => ToolResult::error("Not run: only a call in a conversation has a user to tell."),
        };
        let notice = EventKind::Notice { text: self.redactor.text(text), call: Some(call.id.clone()) };
        self.conclude(call, result, Some(notice)).await
    }

    async fn start(&self, call: &Call, checked: Checked) -> Result<Answered, StoreError> {
        match self.cancel.run_until_cancelled(self.bridge.sandboxes.wake(self.agent)).await {
            Some(Ok(boot)) => {
                let (entry, changes) = self.started(call, Some(&boot));
                self.commit(vec![entry], changes).await?;
                self.send(call, &boot, Some(checked)).await
            }
            Some(Err(error)) => {
                tracing::warn!(%error, "cannot wake the sandbox");
                self.conclude(call, ToolResult::error(format!("Not run: {error}.")), None).await
            }
            None => self.conclude(call, self.cancelled(call), None).await,
        }
    }

    /// Gets and stores the result of a recorded call. Without `checked`, the call is not started, only joined.
    #[tracing::instrument(name = "call", skip_all, fields(call = %call.id, tool = call.tool))]
    pub async fn send(
        &self,
        call: &Call,
        boot: &BootId,
        checked: Option<Checked>,
    ) -> Result<Answered, StoreError> {
        if self.bridge.tools.is_in_bridge(&call.tool)
            || matches!(checked, Some(Checked { work: Work::Task(_), .. }))
        {
            // Of a server's tool it is never certain that it merely reads.
            let is_known = crate::mcp::names::server_of(&call.tool).is_none();
            return self
                .perform(call, checked.filter(|checked| is_known && checked.risk == Risk::Read))
                .await;
        }
        let request = self.request(call.id.clone(), &call.tool, checked).await?;
        let live = Mutex::new(Live::default());
        let show = |Output { stream, text }| {
            if let Some(text) = live.lock().admit(stream, text, &self.redactor) {
                self.show(call, stream, text);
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

    async fn conversation(&self) -> Result<Option<Conversation>, StoreError> {
        match self.feed {
            Some(feed) => self.bridge.store.conversation(&feed.key).await,
            None => Ok(None),
        }
    }

    async fn request(
        &self,
        id: CallId,
        tool: &str,
        checked: Option<Checked>,
    ) -> Result<frames::Call, StoreError> {
        let conversation = self.conversation().await?;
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
            is_unwatched: self.feed.is_none() && self.sink.is_none(),
            environment: self.bridge.environment(&self.agent.secrets),
            programs: self.agent.settings.programs.clone(),
            language_servers: self.agent.settings.language_servers.clone(),
            deadline,
            notes,
        };
        Ok(frames::Call { id, tool: tool.to_owned(), arguments, context, intent })
    }

    /// Records a call that is not sent, together with its result and the event that it caused.
    async fn conclude(
        &self,
        call: &Call,
        result: ToolResult,
        caused: Option<EventKind>,
    ) -> Result<Answered, StoreError> {
        let (started, changes) = self.started(call, None);
        let entries = [started].into_iter().chain(caused.map(|kind| self.entry(kind))).collect();
        self.finish(call, result, entries, changes, None).await
    }

    fn interrupted(&self, call: &Call, how: Interruption, content: String) -> ToolResult {
        ToolResult { details: self.bridge.tools.interrupted(&call.tool, how), ..ToolResult::error(content) }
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
