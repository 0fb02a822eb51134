//! What a turn may do, where that is less than its agent may. Bounds only ever take away.

use gangway_protocol::tools::Risk;
use serde::{Deserialize, Serialize};

use crate::conversation::ConversationId;
use crate::settings::Globs;
use crate::turn::TurnId;

/// A list of tools leaves these, which only lead to other tools or hand in the result.
const ALWAYS_ALLOWED: [&str; 3] = ["tool_search", "tool_call", "structured_output"];
/// A sub-agent answers only to its parent, and what it does ends with it.
const NOT_FOR_SUBAGENTS: [&str; 8] = [
    "subagent",
    "subagent_profile",
    "plan",
    "cron",
    "ask_user",
    "notify_user",
    "send_file",
    "structured_output",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    limits: Vec<Limit>,
    /// Set for a sub-agent.
    pub(crate) parent: Option<Parent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limit {
    /// Whom it is for, such as "a scheduled run".
    whom: String,
    tools: Globs,
    is_of_skill: bool,
}

/// Where a sub-agent was started. A direct call has no turn, and may have no conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub conversation: Option<ConversationId>,
    pub turn: Option<TurnId>,
}

impl Bounds {
    pub(crate) const NONE: &'static Self = &Self { limits: Vec::new(), parent: None };

    /// Else "remind me in a minute" would go on for ever.
    pub(crate) fn of_job() -> Self {
        Self::default().with([Limit::without("a scheduled run", &["cron"])])
    }

    pub(crate) fn of_subagent(&self, parent: Parent, tools: Option<Vec<String>>) -> Self {
        let own = tools.map(|tools| Limit::only("this sub-agent".to_owned(), tools));
        let limits = [Limit::without("a sub-agent", &NOT_FOR_SUBAGENTS)].into_iter().chain(own);
        Self { parent: Some(parent), ..self.clone().with(limits) }
    }

    pub(crate) fn with(mut self, more: impl IntoIterator<Item = Limit>) -> Self {
        self.limits.extend(more);
        self
    }

    /// Why a tool cannot be used, if it cannot.
    pub(crate) fn refusal(&self, tool: &str) -> Option<String> {
        self.limits.iter().find_map(|limit| limit.refusal(tool))
    }

    /// Whatever its tools, a skill's instructions can be read to their end. Running another only takes more away.
    pub(crate) fn refusal_of_call(&self, tool: &str, risk: Risk) -> Option<String> {
        let reads_skill = tool == "skill" && risk == Risk::Read;
        let mut binding = self.limits.iter().filter(|limit| !(reads_skill && limit.is_of_skill));
        binding.find_map(|limit| limit.refusal(tool))
    }

    /// Whether a list has this very tool, and not only by a glob.
    pub(crate) fn names(&self, tool: &str) -> bool {
        self.limits.iter().any(|limit| limit.tools.names(tool))
    }

    /// The turn that puts this one's approvals to the user, and is charged for it.
    pub(crate) fn parent_turn(&self) -> Option<(&ConversationId, &TurnId)> {
        let parent = self.parent.as_ref()?;
        parent.conversation.as_ref().zip(parent.turn.as_ref())
    }
}

impl Limit {
    pub fn of_skill(name: &str, tools: Vec<String>) -> Self {
        Self {
            is_of_skill: true,
            ..Self::only(format!("the skill `{name}`, for the rest of this turn"), tools)
        }
    }

    fn refusal(&self, tool: &str) -> Option<String> {
        (!self.tools.matches(tool)).then(|| format!("`{tool}` is not among the tools of {}", self.whom))
    }

    fn only(whom: String, mut tools: Vec<String>) -> Self {
        if tools.is_empty() || tools.iter().any(|glob| !glob.starts_with('!')) {
            tools.extend(ALWAYS_ALLOWED.map(str::to_owned));
        }
        Self { whom, tools: tools.into(), is_of_skill: false }
    }

    fn without(whom: &str, tools: &[&str]) -> Self {
        Self {
            whom: whom.to_owned(),
            tools: tools.iter().map(|tool| format!("!{tool}")).collect::<Vec<_>>().into(),
            is_of_skill: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subagent_never_has_more_than_its_parent() {
        let list = |names: &str| names.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let parent = Bounds::of_job().with([Limit::of_skill("s", list("file_* grep cron subagent"))]);
        let child =
            parent.of_subagent(Parent { conversation: None, turn: None }, Some(list("* !file_write")));
        let tried = list("file_read file_write grep terminal cron subagent tool_call structured_output");
        let allowed =
            |bounds: &Bounds| tried.iter().filter(|tool| bounds.refusal(tool).is_none()).collect::<Vec<_>>();
        assert_eq!(
            allowed(&parent),
            ["file_read", "file_write", "grep", "subagent", "tool_call", "structured_output"]
        );
        assert_eq!(allowed(&child), ["file_read", "grep", "tool_call"]);
    }

    #[test]
    fn a_skill_that_limits_tools_can_be_read_on_but_not_replaced() {
        let tools = vec!["grep".to_owned()];
        let bounds = Bounds::default().with([Limit::of_skill("s", tools.clone())]);
        assert_eq!(bounds.refusal_of_call("skill", Risk::Read), None);
        assert!(bounds.refusal_of_call("skill", Risk::Write).is_some());
        let child = bounds.of_subagent(Parent { conversation: None, turn: None }, Some(tools));
        assert!(child.refusal_of_call("skill", Risk::Read).is_some());
    }
}
