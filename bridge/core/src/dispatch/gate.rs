//! Authorizing a call: it runs, is refused, or is held for a person.

use gangway_protocol::HOME;
use gangway_protocol::frames::Intent;
use gangway_protocol::tools::file_read::FileRead;
use gangway_protocol::tools::{Interruption, Risk, Tool};

use super::{Dispatch, Ready, Stage};
use crate::conversation::{Conversation, ConversationKey};
use crate::integrations::Whose;
use crate::message::{Call, CallId, ToolResult};
use crate::pending::{Deed, MAX_SHOWN_BYTES, Pending, Question};
use crate::permissions::{Cause, Doubt, Verdict};
use crate::store::StoreError;
use crate::tools::{Checked, Work};

pub enum Hold {
    Approval(Doubt),
    Question(Question),
    /// What a sub-agent of the call waits for.
    Relayed(Box<Pending>),
}

impl Dispatch<'_> {
    /// Settles a call that must not run, and says what one that may not run yet waits for.
    pub async fn gate(&self, ready: &mut Ready) -> Result<Option<Hold>, StoreError> {
        let (Ok(checked), Stage::New | Stage::Allowed(_)) = (&ready.checked, &ready.stage) else {
            return Ok(None);
        };
        if self.cancel.is_cancelled() {
            ready.stage = Stage::Settled(self.cancelled(&ready.call).into());
            return Ok(None);
        }
        if let Err(switched_off) = self.bridge.find_tool(self.agent, &ready.call.tool).map(drop) {
            ready.stage = Stage::Settled(ToolResult::error(switched_off).into());
            return Ok(None);
        }
        if let Some(refusal) = self.out_of_bounds(&ready.call.tool, checked.risk).await? {
            ready.stage = Stage::Settled(ToolResult::error(refusal).into());
            return Ok(None);
        }
        let verdict = self.judge(&ready.call.tool, checked.risk, checked).await?;
        let is_approved = match (&verdict, &ready.stage) {
            (Verdict::Ask(doubt), Stage::Allowed(id)) => self
                .bridge
                .store
                .pending(id)
                .await?
                .is_some_and(|record| record.pending.covers(self.agent, doubt)),
            _ => false,
        };
        match (verdict, &checked.work) {
            (Verdict::Deny(reason), _) => {
                let content = format!("Not run: {reason}. Do not try to get around that; tell the user.");
                ready.stage = Stage::Settled(ToolResult::error(content).into());
                Ok(None)
            }
            (Verdict::Ask(doubt), _) if !is_approved => Ok(Some(Hold::Approval(doubt))),
            (_, Work::Ask(question)) => Ok(Some(Hold::Question(question.clone()))),
            _ => Ok(None),
        }
    }

    /// What to put to the person.
    pub async fn describe(
        &self,
        Ready { call, checked, .. }: &Ready,
        hold: Hold,
    ) -> Result<Pending, StoreError> {
        let checked = checked.as_ref().map_err(|_| StoreError::Gone)?;
        Ok(match hold {
            Hold::Question(question) => Pending::question(self.agent, &call.tool, question),
            Hold::Relayed(pending) => pending.passed_up(self.agent),
            Hold::Approval(doubt) => {
                let deed = Deed {
                    tool: &call.tool,
                    risk: checked.risk,
                    subjects: &checked.subjects,
                    arguments: self.recorded_arguments(call),
                    diff: self.diff(&call.tool, checked).await?,
                };
                Pending::approval(self.agent, deed, doubt)
            }
        })
    }

    pub(super) fn cancelled(&self, call: &Call) -> ToolResult {
        self.interrupted(call, Interruption::Cancelled, "Cancelled before it started.".to_owned())
    }

    async fn out_of_bounds(&self, tool: &str, risk: Risk) -> Result<Option<String>, StoreError> {
        if let Some(why) = self.bounds.refusal_of_call(tool, risk) {
            return Ok(Some(format!("Not run: {why}.")));
        }
        let plan = if risk == Risk::Read {
            None
        } else {
            self.users_conversation().await?.and_then(|known| known.plan)
        };
        Ok(plan.map(|plan| plan.refusal().to_owned()))
    }

    /// The one whose plan and auto-approve hold, which for a sub-agent is its parent's.
    async fn users_conversation(&self) -> Result<Option<Conversation>, StoreError> {
        let Some(conversation) = self.bounds.parent.as_ref().and_then(|parent| parent.conversation.clone())
        else {
            return self.conversation().await;
        };
        self.bridge.store.conversation(&ConversationKey { agent: self.agent.id.clone(), conversation }).await
    }

    async fn judge(&self, tool: &str, risk: Risk, checked: &Checked) -> Result<Verdict, StoreError> {
        let of_service = self.bridge.records.defaults.integrations.tool(tool);
        let whose = of_service.and_then(|(service, tool)| service.whose(self.agent.into(), tool));
        let permissions = self.agent.permissions(tool).asking_admin(whose == Some(Whose::Operator));
        if permissions.allow_all(risk) {
            return Ok(Verdict::Allow);
        }
        let conversation = self.conversation().await?;
        let folder = conversation.as_ref().map_or(HOME, |known| &known.working_directory);
        let is_automatic = self.users_conversation().await?.is_some_and(|known| known.auto_approve);
        Ok(match permissions.judge(risk, &checked.subjects, folder) {
            Verdict::Ask(Doubt { cause: Cause::Preset, .. }) if is_automatic => Verdict::Allow,
            verdict => verdict,
        })
    }

    /// Asks the runner what the call would change. A diff shows what a file holds, so that must be free to read.
    async fn diff(&self, tool: &str, checked: &Checked) -> Result<Option<String>, StoreError> {
        if !checked.has_diff || self.judge(FileRead::NAME, Risk::Read, checked).await? != Verdict::Allow {
            return Ok(None);
        }
        let mut request = self.request(CallId::random(), tool, Some(checked.clone())).await?;
        request.intent = Intent::Preview;
        request.context.max_result_bytes = MAX_SHOWN_BYTES;
        request.context.notes.clear();
        let sandboxes = &self.bridge.sandboxes;
        let Some(Ok(boot)) = self.cancel.run_until_cancelled(sandboxes.wake(self.agent)).await else {
            return Ok(None);
        };
        let Ok(delivery) = sandboxes.call(self.agent, &boot, request, self.cancel, &|_| {}).await else {
            return Ok(None);
        };
        let _ = delivery.stored.send(());
        Ok(Some(delivery.finished.result).filter(|result| !result.is_error).map(|result| result.content))
    }
}
