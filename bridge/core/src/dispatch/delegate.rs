//! A call that a sub-agent answers.
//!
//! A sub-agent is a turn in a conversation of its own, both named after the call. So it is stored, resumed and cancelled like
//! any turn, and a call that is taken up again finds it. It opens no approval itself: its parent does, under the same id,
//! and hands down the answer. So whatever can answer a turn can answer its sub-agents.

use futures::{StreamExt, TryStreamExt};
use gangway_protocol::frames::OutputStream;
use gangway_protocol::text;
use tokio_util::sync::CancellationToken;

use super::{Answered, Dispatch};
use crate::bounds::Parent;
use crate::conversation::ConversationKey;
use crate::event::{Event, EventKind};
use crate::idempotency::Seed;
use crate::message::{Call, ToolResult};
use crate::pending::Pending;
use crate::queue::{Errand, Origin};
use crate::store::StoreError;
use crate::tools::subagent::{Subagent, SubagentDetails};
use crate::tools::{MAX_DEADLINE, gist};
use crate::turn::{StopReason, Turn, TurnId, TurnStatus};
use crate::{Error, NewMessage};

const MAX_SHOWN_CALL_BYTES: usize = 160;

pub(super) enum Delegated {
    Answered(Box<Answered>),
    /// The call stays open while a person answers this, or something for another sub-agent. Those that can, work on.
    Paused(Option<Box<Pending>>),
}

struct Child {
    key: ConversationKey,
    seed: Seed,
    turn: TurnId,
}

impl Dispatch<'_> {
    /// `pause` is shared by the calls that run together.
    pub(super) async fn delegate(
        &self,
        call: &Call,
        order: &Subagent,
        pause: &CancellationToken,
    ) -> Result<Delegated, StoreError> {
        self.let_sandbox_rest();
        let child = self.child_of(call)?;
        let (result, usage) = match self.see_through(call, order, &child, pause).await {
            Ok(Err(pending)) => return Ok(Delegated::Paused(pending)),
            Ok(Ok(turn)) => (report(&turn, &child), turn.usage),
            Err(Error::Store(error)) if !matches!(error, StoreError::Gone) => return Err(error),
            Err(error) => {
                (ToolResult::error(format!("The sub-agent gave no answer: {error}.")), Default::default())
            }
        };
        let answered = self.finish(call, result, Vec::new(), Vec::new(), None).await?;
        Ok(Delegated::Answered(Answered { usage, ..answered }.into()))
    }

    /// For a call that was begun and cannot be taken up again. Nothing else would stop its sub-agent, if it has one.
    pub(super) async fn stop_child(&self, call: &Call) -> Result<(), StoreError> {
        let child = self.child_of(call)?;
        match self.bridge.cancel_turn(&child.key, &child.turn).await {
            Err(Error::Store(error)) if !matches!(error, StoreError::Gone) => Err(error),
            _ => Ok(()),
        }
    }

    fn child_of(&self, call: &Call) -> Result<Child, StoreError> {
        let seed = Seed::of_call(&call.id);
        let conversation = format!("sub-{seed}").parse().map_err(|_| StoreError::Gone)?;
        Ok(Child {
            key: ConversationKey { agent: self.agent.id.clone(), conversation },
            turn: seed.turn(),
            seed,
        })
    }

    /// The finished turn, or else what the pause is for.
    async fn see_through(
        &self,
        call: &Call,
        order: &Subagent,
        child: &Child,
        pause: &CancellationToken,
    ) -> Result<Result<Turn, Option<Box<Pending>>>, Error> {
        let seen = self.bridge.store.conversation(&child.key).await?.map(|known| known.last_seq);
        let mut events = self.bridge.follow(&child.key, seen.unwrap_or(0)).await?;
        if seen.is_none() {
            if self.cancel.is_cancelled() {
                return Err(Error::Invalid("it was cancelled before it started".to_owned()));
            }
            self.start_child(order, child).await?;
        }
        // In a turn, its own rounds are its limit.
        let mut deadline = std::pin::pin!(tokio::time::sleep(MAX_DEADLINE));
        while !self.cancel.is_cancelled() {
            let turn = self.bridge.turn(&child.key, &child.turn).await?;
            if turn.status == TurnStatus::Finished {
                return Ok(Ok(turn));
            }
            if let Some(pending) = turn.pending.first().filter(|_| self.turn.is_some()) {
                let Some(closing) =
                    self.bridge.store.pending(&pending.id).await?.and_then(|record| record.closing)
                else {
                    pause.cancel();
                    return Ok(Err(Some(pending.clone().into())));
                };
                self.bridge.hand_down(&child.key, &child.turn, closing).await?;
            }
            let stored = events.by_ref().try_filter(|event| std::future::ready(event.seq.is_some()));
            let mut stored = std::pin::pin!(stored);
            tokio::select! {
                () = self.cancel.cancelled() => {}
                () = &mut deadline, if self.turn.is_none() => break,
                () = pause.cancelled() => return Ok(Err(None)),
                event = stored.try_next() => self.pass_on(call, event?.ok_or(StoreError::Gone)?).await?,
            }
        }
        self.bridge.cancel_turn(&child.key, &child.turn).await.map(Ok)
    }

    async fn start_child(&self, order: &Subagent, child: &Child) -> Result<(), Error> {
        let Self { bridge, agent, .. } = *self;
        let profile = match order.profile.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => Some(bridge.shelf(agent).profile(&name.parse()?).await?),
            None => None,
        };
        let instructions =
            profile.as_ref().map(|profile| profile.instructions()).transpose()?.unwrap_or_default();
        let (tools, model) = profile.map(|profile| (profile.tools, profile.model)).unwrap_or_default();
        let given = order.tools.as_ref().filter(|tools| !tools.is_empty());
        let tools = tools.or_else(|| Some(crate::shelf::tool_names(&given?.join(" "))));
        let inherited = match self.turn {
            Some(turn) => bridge.store.turn_order(turn).await?.map(|order| order.input.model),
            None => None,
        };
        let named = bridge.model_named(agent, model.as_deref().or(order.model.as_deref())).await?;
        let conversation = self.conversation().await?;
        let parent = Parent {
            conversation: conversation.as_ref().map(|known| known.id.clone()),
            turn: self.turn.cloned(),
        };
        let message = NewMessage {
            text: order.task.clone(),
            model: bridge.unless_default(agent, named.or_else(|| self.skill_model.cloned()).or(inherited)),
            instructions: instructions.try_into().map_err(|error| Error::Invalid(format!("{error}")))?,
            origin: Some(Origin {
                working_directory: conversation.map(|known| known.working_directory),
                ..Origin::default()
            }),
            seed: Some(child.seed.clone()),
            ..NewMessage::default()
        };
        let errand = Errand { bounds: self.bounds.of_subagent(parent, tools), changes: Vec::new() };
        bridge.send_on_errand(&child.key, message, Some(errand)).await.map(drop)
    }

    /// Shows the sub-agent's calls as this call's output.
    async fn pass_on(&self, call: &Call, Event { kind, .. }: Event) -> Result<(), StoreError> {
        match kind {
            EventKind::CallStarted { tool, arguments, .. } => {
                let line =
                    format!("{tool} {}", gist(&arguments).unwrap_or_default().trim().replace('\n', " ↵ "));
                self.show(
                    call,
                    OutputStream::Stdout,
                    text::preview(line.trim(), MAX_SHOWN_CALL_BYTES) + "\n",
                );
            }
            EventKind::TasksChanged { .. } if self.feed.is_some() => {
                self.commit(vec![self.entry(kind)], Vec::new()).await?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn report(turn: &Turn, child: &Child) -> ToolResult {
    let Turn { stop_reason, rounds, usage, .. } = *turn;
    let (is_error, note) = match stop_reason {
        Some(StopReason::EndTurn) => (false, ""),
        Some(StopReason::MaxRounds | StopReason::MaxTokens | StopReason::Loop) => {
            (false, "[The sub-agent reached a limit, so its work may be unfinished.]\n")
        }
        _ => (true, "[The sub-agent did not finish. What it did so far stays done.]\n"),
    };
    let details =
        SubagentDetails { conversation: child.key.conversation.clone(), stop_reason, rounds, usage };
    ToolResult { is_error, ..ToolResult::new(format!("{note}{}", turn.text), &details) }
}
