use async_trait::async_trait;
use gangway_protocol::tools::{Offer, Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::edit::{Edit, needed};
use crate::Error;
use crate::conversation::ConversationKey;
use crate::event::EventKind;
use crate::message::ToolResult;
use crate::pending::{Pending, PendingId, PendingRecord};
use crate::plan::{MAX_PLAN_BYTES, Plan};
use crate::shelf::Shelf;
use crate::store::Change;

/// Have the user approve a plan before large or risky work. `enter` submits it, or replaces the last. Until it is approved
/// you can only read; end your reply, and the user is asked. `exit` withdraws it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanTool {
    action: Action,
    /// The steps, in Markdown.
    plan: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Enter,
    Exit,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PlanDetails {
    /// Whether only reads run from now on.
    pub read_only: bool,
    /// For a direct call, the approval to answer.
    pub approval: Option<PendingId>,
}

impl Tool for PlanTool {
    const NAME: &'static str = "plan";
    const OFFER: Offer = Offer::OnDemand;
    type Details = PlanDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    /// So that it holds for the very next call.
    fn parallel(&self) -> bool {
        false
    }
}

#[async_trait]
impl Edit for PlanTool {
    async fn apply(&self, shelf: &mut Shelf<'_>, scope: &Scope<'_>) -> Result<ToolResult, Error> {
        let Scope { bridge, agent, turn, .. } = *scope;
        let nowhere = || Error::Invalid("a plan holds for one conversation, so name one".to_owned());
        let key = ConversationKey {
            agent: agent.id.clone(),
            conversation: scope.conversation.ok_or_else(nowhere)?.clone(),
        };
        let earlier = bridge.conversation(&key).await?.plan;
        // Whoever makes a direct call stands for the user.
        let was_denied = turn.is_some() && earlier.as_ref().is_some_and(|plan| plan.was_denied);
        let (plan, content) = match self.action {
            Action::Enter => {
                let text = shelf.words("plan", needed("plan", &self.plan)?, MAX_PLAN_BYTES)?;
                let pending = turn.is_none().then(|| open_approval(shelf, &key, &text));
                let content = match &pending {
                    Some(id) => format!("Submitted as {id}. Until that is allowed, only reads run."),
                    None => {
                        "Submitted. You can only read now. End your reply, and the user is asked.".to_owned()
                    }
                };
                (Some(Plan { text: Some(text), was_denied, pending }), content)
            }
            Action::Exit if earlier.is_none() => {
                return Err(Error::Invalid("there is no plan to withdraw".to_owned()));
            }
            Action::Exit if was_denied => (
                Some(Plan::DENIED),
                "A plan was denied, so you can only read until the user's next message.".to_owned(),
            ),
            Action::Exit => (None, "Withdrawn.".to_owned()),
        };
        let of_turns = bridge.unfinished_turns(&key).await?.into_iter().flat_map(|turn| turn.pending);
        let of_turns = of_turns.filter(|open| open.tool == Self::NAME).map(|open| open.id);
        for id in earlier.and_then(|plan| plan.pending).into_iter().chain(of_turns) {
            bridge.withdraw(&id).await?;
        }
        let details =
            PlanDetails { read_only: plan.is_some(), approval: plan.clone().and_then(|plan| plan.pending) };
        shelf.changes.push(Change::SetPlan(plan));
        Ok(ToolResult::new(content, &details))
    }
}

/// Outside a turn there is no reply whose end would ask.
fn open_approval(shelf: &mut Shelf<'_>, key: &ConversationKey, text: &str) -> PendingId {
    let pending = Pending::plan(shelf.agent, text);
    let record = PendingRecord {
        agent: key.agent.clone(),
        conversation: Some(key.conversation.clone()),
        turn: None,
        sender: None,
        pending: pending.clone(),
        closing: None,
    };
    shelf.changes.push(Change::OpenPending { record: record.into(), fingerprint: None });
    shelf.events.push(EventKind::PendingOpened(pending.clone().into()));
    pending.id
}
