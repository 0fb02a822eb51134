//! Approvals and questions.

use gangway_core::agent::AgentId;
use gangway_core::conversation::{Conversation, ConversationId, ConversationKey};
use gangway_core::event::Seq;
use gangway_core::pending::{Answer, Closing, Decision, Pending, PendingId, Request};
use gangway_core::permissions::Cause;
use gangway_core::turn::TurnId;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Client, ClientError, REQUEST_PATIENCE, Result, fetch};

#[derive(Deserialize)]
pub struct OpenPending {
    #[serde(flatten)]
    pub pending: Pending,
    conversation: Option<ConversationId>,
    turn: Option<TurnId>,
}

/// A turn that waits for a person.
pub struct Waiting {
    pub turn: TurnId,
    pub pending: PendingId,
    /// An event from before the wait ended.
    pub seen: Seq,
}

impl Client {
    pub async fn open_pending(&self, agent: &AgentId) -> Result<Vec<OpenPending>> {
        self.all(agent, "pending").await
    }

    pub async fn waiting(&self, key: &ConversationKey) -> Result<Option<Waiting>> {
        let Some(Conversation { last_seq: seen, .. }) = self.conversation(key).await? else {
            return Ok(None);
        };
        let open = self.open_pending(&key.agent).await?.into_iter();
        let mut here = open.filter(|open| open.conversation.as_ref() == Some(&key.conversation));
        Ok(here.find_map(|open| Some(Waiting { turn: open.turn?, pending: open.pending.id, seen })))
    }

    pub async fn answer(&self, agent: &AgentId, id: &PendingId, answer: &Answer) -> Result<Closing> {
        let body = match answer {
            Answer::Decision(decision) => json!({"decision": decision}),
            Answer::Text(text) => json!({"answer": text}),
        };
        fetch(self.in_agent(Method::POST, agent, &format!("/pending/{id}")).json(&body), REQUEST_PATIENCE)
            .await
    }

    pub async fn set_auto_approve(&self, key: &ConversationKey, is_on: bool) -> Result<Conversation> {
        let request = self.in_conversation(Method::PATCH, key, "").json(&json!({"auto_approve": is_on}));
        fetch(request, REQUEST_PATIENCE).await
    }

    pub(super) async fn allow(&self, agent: &AgentId, id: &PendingId) -> Result<()> {
        match self.answer(agent, id, &Answer::Decision(Decision::Allow)).await {
            // Someone else was quicker, and the repeat shows what they said.
            Err(error) if error.has_code("not_pending") => Ok(()),
            answered => answered.map(drop),
        }
    }

    /// Whoever holds the key asked for this themselves, so an approval that it meets is allowed without asking them.
    pub(super) async fn as_own_act<T>(
        &self,
        agent: &AgentId,
        attempt: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        match attempt().await {
            Err(ClientError::Refused { pending: Some(id), .. }) => {
                self.allow(agent, &id).await?;
                attempt().await
            }
            outcome => outcome,
        }
    }
}

/// What a person's words mean as an answer to this.
pub fn read_answer(pending: &Pending, words: &str) -> anyhow::Result<Answer> {
    let Request::Approval(approval) = &pending.request else { return Ok(Answer::Text(words.to_owned())) };
    Ok(Answer::Decision(match words.trim().to_lowercase().as_str() {
        "allow" | "yes" | "y" => Decision::Allow,
        "deny" | "no" | "n" => Decision::Deny,
        _ if approval.cause == Cause::Plan => anyhow::bail!("this is a plan: answer allow or deny"),
        "always" => Decision::Always,
        "never" => Decision::Never,
        _ => anyhow::bail!("this is an approval: answer allow, always, deny or never"),
    }))
}
