//! The answers that an agent remembers: "always" and "never".

use super::{Approval, Decision};
use crate::agent::{Agent, AgentId};
use crate::permissions::{Effect, Remembered, RuleId};
use crate::store::{Change, Commit};
use crate::{Bridge, Error};

/// They are read with the agent, for every call.
const MAX_REMEMBERED: usize = 200;

/// What to commit to remember a decision, if it is one for good.
pub(super) fn remember(
    agent: &Agent,
    tool: &str,
    approval: &Approval,
    decision: Decision,
    by_admin: bool,
) -> Result<Option<Change>, Error> {
    let (decision, patterns) = match decision {
        Decision::Always => (Effect::Allow, &approval.always),
        Decision::Never => (Effect::Deny, &approval.never),
        Decision::Allow | Decision::Deny => return Ok(None),
    };
    let mut rules = agent.remembered.clone();
    for pattern in patterns {
        let cause = approval.cause;
        let new = Remembered {
            id: RuleId::random(),
            tool: tool.to_owned(),
            pattern: pattern.clone(),
            decision,
            cause,
            by_admin,
        };
        // Else forgetting one would leave its twin in force.
        if !rules.iter().any(|old| *old == Remembered { id: old.id.clone(), ..new.clone() }) {
            rules.push(new);
        }
    }
    if rules.len() > MAX_REMEMBERED {
        return Err(Error::Invalid(format!(
            "this agent remembers at most {MAX_REMEMBERED} answers: answer once, or delete some under /v1/agents/{}/rules",
            agent.id
        )));
    }
    Ok(Some(Change::SetRemembered(agent.id.clone(), rules)))
}

impl Bridge {
    /// Forgets the remembered answers that `chosen` picks, except an admin's for one who is none. Returns how many.
    pub async fn forget_rules(
        &self,
        agent: &AgentId,
        is_admin: bool,
        chosen: impl Fn(&Remembered) -> bool,
    ) -> Result<usize, Error> {
        let _one_change_at_a_time = self.configuring.take(agent, 1).await;
        let (forgotten, kept): (Vec<_>, _) = self
            .agent(agent)
            .await?
            .remembered
            .into_iter()
            .partition(|rule| chosen(rule) && (is_admin || !rule.by_admin));
        self.store.commit(Commit::outside_log(vec![Change::SetRemembered(agent.clone(), kept)])).await?;
        Ok(forgotten.len())
    }
}
