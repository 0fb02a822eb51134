//! Work in a sandbox outside any turn, for callers with a loop of their own or with none.

use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::frames::WindowSize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, AgentId};
use crate::audit::{AuditKind, AuditedCall};
use crate::conversation::{ConversationId, ConversationKey};
use crate::dispatch::{Answered, Dispatch, Hold, OpenCall, OutputSink, Ready, Stage};
use crate::event::now;
use crate::feed::Feed;
use crate::idempotency::Seed;
use crate::message::{Call, CallId, ToolResult};
use crate::pending::{PendingId, Standing};
use crate::sandbox::ShellChannel;
use crate::store::{CallRecord, Change, KeptCall, StoreError};
use crate::tools::MAX_DEADLINE;
use crate::{Bridge, Error};

/// How often a repeated request looks for the result that is being collected for the first.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Whose direct calls they are.
pub struct Caller {
    pub agent: AgentId,
    pub conversation: Option<ConversationId>,
    /// With one, the results are kept for a repeat of the request.
    pub seed: Option<Seed>,
}

/// A caller's hold on a call while it runs.
#[derive(Clone)]
pub struct Watch {
    /// Ends this call with its processes, and no other.
    pub cancel: CancellationToken,
    pub output: Arc<OutputSink>,
}

impl Bridge {
    pub async fn call_tool(
        &self,
        caller: Caller,
        tool: String,
        arguments: Map<String, Value>,
    ) -> Result<ToolResult, Error> {
        let agent = caller.agent.clone();
        match self.call_watched(caller, tool, arguments, None).await {
            Err(Error::NeedsAnswers(pending)) => {
                Ok(awaiting(&agent, pending.first().ok_or(StoreError::Gone)?))
            }
            result => result,
        }
    }

    /// Like [`Self::call_tool`], but a call that needs a person fails with [`Error::NeedsAnswers`].
    pub async fn call_watched(
        &self,
        caller: Caller,
        tool: String,
        arguments: Map<String, Value>,
        watch: Option<Watch>,
    ) -> Result<ToolResult, Error> {
        let agent = self.active_agent(&caller.agent).await?;
        self.find_tool(&agent, &tool).map_err(Error::NoSuchTool)?;
        let mut answered = self.run_directly(agent, caller, vec![Call::new(tool, arguments)], watch).await?;
        Ok(answered.pop().ok_or(StoreError::Gone)?.1)
    }

    /// Runs calls as a round would, and returns their results in order. If any needs a person, none runs.
    pub async fn call(&self, caller: Caller, calls: Vec<Call>) -> Result<Vec<(Call, ToolResult)>, Error> {
        self.run_directly(self.active_agent(&caller.agent).await?, caller, calls, None).await
    }

    /// Opens an interactive terminal. The audit log notes that, but not what is typed.
    pub async fn open_shell(
        &self,
        agent: &AgentId,
        size: WindowSize,
        term: String,
    ) -> Result<ShellChannel, Error> {
        let agent = self.active_agent(agent).await?;
        self.tools.find("terminal", &agent.settings).map_err(Error::NoSuchTool)?;
        let (conversation, turn, arguments) = Default::default();
        let call =
            AuditedCall { call: CallId::random(), conversation, turn, tool: "shell".to_owned(), arguments };
        self.store
            .add_to_audit(now(), vec![(agent.id.clone(), AuditKind::Call { call, is_error: Some(false) })])
            .await?;
        let mut environment = self.environment(&agent.secrets);
        environment.insert("TERM".to_owned(), term);
        Ok(self.sandboxes.open_shell(&agent, gangway_protocol::frames::Shell { size, environment }).await?)
    }

    /// Records the result of a call that an earlier bridge sent.
    pub(crate) async fn collect_direct_call(&self, record: CallRecord) -> Result<(), Error> {
        let CallRecord { agent, call: AuditedCall { call: id, conversation, tool, .. }, boot, keeps_result } =
            record;
        let Some(boot) = boot else { return Ok(()) };
        let agent = self.agent(&agent).await?;
        let (feed, cancel) = self.direct_scope(&agent.id, conversation).await;
        let dispatch = Dispatch::direct(self, &agent, feed.as_deref(), &cancel, keeps_result);
        dispatch.send(&Call { id, ..Call::new(tool, Map::new()) }, &boot, None).await?;
        Ok(())
    }

    async fn run_directly(
        &self,
        agent: Agent,
        caller: Caller,
        calls: Vec<Call>,
        watch: Option<Watch>,
    ) -> Result<Vec<(Call, ToolResult)>, Error> {
        for _ in &calls {
            self.call_rates.count(&agent.id, "calls_per_minute", agent.settings.calls_per_minute)?;
        }
        self.outlive_caller(|bridge| async move {
            let _awake = bridge.sandboxes.lease(&agent);
            let mut open = Vec::new();
            for (index, call) in calls.into_iter().enumerate() {
                open.push(match &caller.seed {
                    Some(seed) => bridge.find_again(Call { id: seed.call(index), ..call }).await?,
                    None => OpenCall { call, stage: Stage::New },
                });
            }
            let (feed, with_conversation) = bridge.direct_scope(&agent.id, caller.conversation).await;
            // Once and beforehand, so that later calls do not bring back a conversation that is deleted meanwhile.
            if let Some(feed) = &feed
                && bridge.store.conversation(&feed.key).await?.is_none()
            {
                feed.commit(&*bridge.store, Vec::new(), vec![Change::OpenConversation]).await?;
            }
            let cancel = watch.as_ref().map(|watch| watch.cancel.child_token()).unwrap_or_default();
            let dispatch = Dispatch::direct(&bridge, &agent, feed.as_deref(), &cancel, caller.seed.is_some())
                .with_sink(watch.as_ref().map(|watch| &*watch.output));
            let names: Vec<_> = open.iter().map(|open| open.call.tool.clone()).collect();
            let running = async {
                let mut calls = dispatch.prepare(open);
                bridge.take_answers(&dispatch, &agent, feed.as_deref(), &mut calls).await?;
                Ok::<_, Error>(dispatch.run(calls).await?.0)
            };
            let answered = passing_on(&with_conversation, &cancel, running).await?;
            // The caller's vendor knows a `tool_call` by that name.
            Ok(answered
                .into_iter()
                .zip(names)
                .map(|(Answered { call, result, .. }, tool)| (Call { tool, ..call }, result))
                .collect())
        })
        .await
    }

    /// Gives the calls that need a person the answers to an earlier, equal request. Fails if any is missing.
    async fn take_answers(
        &self,
        dispatch: &Dispatch<'_>,
        agent: &Agent,
        feed: Option<&Feed>,
        calls: &mut [Ready],
    ) -> Result<(), Error> {
        let (mut missing, mut answers) = (Vec::new(), Vec::new());
        for (index, ready) in calls.iter_mut().enumerate() {
            while let Some(hold) = dispatch.gate(ready).await? {
                let circumstances = match &hold {
                    Hold::Approval(doubt) => json!([doubt.cause, doubt.folder]),
                    Hold::Question(_) | Hold::Relayed(_) => Value::Null,
                };
                let request = json!([index, circumstances, ready.call.tool, ready.call.arguments]);
                match self.standing(agent, feed, request, dispatch.describe(ready, hold)).await? {
                    Standing::Open(id) => {
                        missing.push(id);
                        break;
                    }
                    // It was tried already and no longer covers the call, since the agent's secrets have changed.
                    Standing::Closed(closing) if answers.contains(&closing.id) => break,
                    Standing::Closed(closing) => {
                        ready.stage = Stage::after(&closing, None);
                        answers.push(closing.id);
                    }
                }
            }
        }
        if missing.is_empty() { self.spend(answers).await } else { Err(Error::NeedsAnswers(missing)) }
    }

    /// Finds out how far an earlier request got with this call.
    async fn find_again(&self, call: Call) -> Result<OpenCall, StoreError> {
        let finding = async {
            loop {
                match self.store.kept_call(&call.id).await? {
                    KeptCall::Unknown => return Ok::<_, StoreError>(Stage::New),
                    KeptCall::Finished(result) => return Ok(Stage::Answered(Box::new(result))),
                    KeptCall::Running => tokio::time::sleep(POLL_INTERVAL).await,
                }
            }
        };
        let unknown =
            || Stage::Answered(Box::new(ToolResult::error("This ran before, and its outcome is unknown.")));
        let stage = tokio::time::timeout(MAX_DEADLINE, finding).await.unwrap_or_else(|_| Ok(unknown()))?;
        Ok(OpenCall { call, stage })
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

/// Runs `work` to its end, and meanwhile passes a cancel on, since a token can have only one parent.
async fn passing_on<T>(from: &CancellationToken, to: &CancellationToken, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        () = from.cancelled() => to.cancel(),
        outcome = &mut work => return outcome,
    }
    work.await
}

/// The result of a call that cannot run before a person has answered.
fn awaiting(agent: &AgentId, id: &PendingId) -> ToolResult {
    let content = format!(
        "Not run: this call waits for a person. Answer with POST /v1/agents/{agent}/pending/{id}, then repeat it."
    );
    ToolResult { is_error: true, ..ToolResult::new(content, &json!({"pending": id})) }
}
