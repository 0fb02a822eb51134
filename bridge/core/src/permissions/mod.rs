//! Deciding whether a call runs, is refused, or waits for a person.

mod command;
mod part;
mod pattern;
mod script;
#[cfg(test)]
mod tests;

use gangway_protocol::text;
use gangway_protocol::tools::{Risk, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use self::part::Part;
pub use self::pattern::Pattern;

/// A longer pattern is not remembered: nobody could check it, and it would hardly come again.
const MAX_PATTERN_BYTES: usize = 1_000;

const MAX_PATTERNS_IN_AN_ANSWER: usize = 10;

gangway_protocol::random_id!(
    /// The id of a remembered answer.
    RuleId,
    "rule_"
);

/// What becomes of a call of each risk, unless a rule says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    ReadOnly,
    Ask,
    Workspace,
    Sandbox,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A tool's name, or a glob.
    pub tool: String,
    /// Matched against each command, path or URL of a call. Without it, the rule is for every call.
    #[serde(rename = "match", default = "Pattern::anything")]
    pub pattern: Pattern,
    pub decision: Effect,
    /// With `ask`, only an admin can allow the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub admin: bool,
}

/// A rule that came of answering "always" or "never".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Remembered {
    pub id: RuleId,
    pub tool: String,
    #[serde(rename = "match")]
    pub pattern: Pattern,
    pub decision: Effect,
    /// Why the call needed approval. "Always" settles no call with a graver cause.
    #[serde(default)]
    pub cause: Cause,
    /// Then only an admin can delete it.
    pub by_admin: bool,
}

/// All that decides on one agent's calls of one tool.
pub struct Permissions<'a> {
    preset: Preset,
    rules: Vec<&'a Rule>,
    remembered: Vec<&'a Remembered>,
    asks_admin: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Ask(Doubt),
    /// With the reason, as the end of a sentence.
    Deny(String),
}

/// Why a person is asked, and what their answer can settle for good.
#[derive(Debug, PartialEq)]
pub struct Doubt {
    pub cause: Cause,
    /// The working directory, unless the call means the same in any.
    pub folder: Option<String>,
    pub warning: Option<&'static str>,
    pub always: Vec<Pattern>,
    pub never: Vec<Pattern>,
}

/// Why a call needs approval, from the lightest cause to the gravest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The preset asks for calls of this risk.
    #[default]
    Preset,
    /// An operator's rule asks for it, so only an admin can answer "always".
    Rule,
    /// What the call runs or reads cannot be told beforehand, and may be what an operator's rule denies.
    Unclear,
    /// It takes an admin's answer, by an operator's rule or because it uses the operator's credentials.
    AdminRule,
    /// It is a plan, and no call.
    Plan,
}

impl Rule {
    /// Whether what the part runs or reads may turn out to be what the rule names. A path for many tools is no command.
    fn may_name(&self, part: &Part) -> bool {
        part.may_turn_out(&self.pattern)
            && (part.is_tree || !(self.tool.contains('*') && self.pattern.is_place()))
    }
}

impl Preset {
    fn effect(self, risk: Risk) -> Effect {
        use Effect::*;
        let (write, execute, external) = match self {
            Self::ReadOnly => (Deny, Deny, Deny),
            Self::Ask => (Ask, Ask, Ask),
            Self::Workspace => (Allow, Ask, Ask),
            Self::Sandbox => (Allow, Allow, Ask),
            Self::Full => (Allow, Allow, Allow),
        };
        match risk {
            Risk::Read => Allow,
            Risk::Write => write,
            Risk::Execute => execute,
            Risk::External => external,
        }
    }
}

impl<'a> Permissions<'a> {
    pub fn new(tool: &str, preset: Preset, rules: &'a [Rule], remembered: &'a [Remembered]) -> Self {
        Self {
            preset,
            rules: rules.iter().filter(|rule| WildMatch::new(&rule.tool).matches(tool)).collect(),
            remembered: remembered.iter().filter(|rule| rule.tool == tool).collect(),
            asks_admin: false,
        }
    }

    /// If so, whatever needs an answer needs an admin's, and a user's earlier "always" settles nothing.
    pub fn asking_admin(self, asks_admin: bool) -> Self {
        Self { asks_admin, ..self }
    }

    /// Whether any call of this risk runs, so that there is no need to look at it.
    pub fn allow_all(&self, risk: Risk) -> bool {
        self.preset.effect(risk) == Effect::Allow
            && self.rules.iter().all(|rule| rule.decision == Effect::Allow)
            && self.remembered.iter().all(|rule| rule.decision == Effect::Allow)
    }

    pub fn have_a_deny_rule(&self) -> bool {
        self.rules.iter().any(|rule| rule.decision == Effect::Deny)
    }

    /// Judges each part of a call by itself, and the strictest verdict stands.
    pub fn judge(&self, risk: Risk, subjects: &[Subject], working_directory: &str) -> Verdict {
        let mut parts: Vec<_> =
            subjects.iter().flat_map(|subject| Part::of(subject, working_directory)).collect();
        let whole = match subjects {
            [Subject::Script(script) | Subject::Code(script)] => Some(script.trim()),
            _ => None,
        };
        if parts.is_empty() {
            parts.push(if subjects.is_empty() { Part::nameless() } else { Part::default() });
        }
        let mut doubted = Vec::new();
        for part in &parts {
            match self.judge_part(risk, part, whole) {
                Ok(cause) => doubted.extend(cause.map(|cause| (cause, part))),
                Err(reason) => return Verdict::Deny(reason),
            }
        }
        let Some(cause) = doubted.iter().map(|(cause, _)| *cause).max() else { return Verdict::Allow };
        let usual: Option<Vec<_>> = doubted.iter().map(|(_, part)| part.usual.clone()).collect();
        let usual = usual.filter(|_| cause != Cause::Unclear).and_then(fit_to_remember);
        let exact = whole.and_then(|script| fit_to_remember(vec![Pattern::exactly(script)]));
        // Whoever refuses `cd build && rm -r .` for good does not mean `cd`, nor by `~/.bashrc` all of `~`.
        let never = match (subjects, parts.first().and_then(|part| part.names.first())) {
            ([Subject::Path(_) | Subject::Tree(_)], Some(file)) => {
                fit_to_remember(vec![Pattern::exactly(file)])
            }
            _ => usual.clone().filter(|patterns| patterns.len() == 1 || whole.is_none()),
        };
        let is_same_anywhere = !subjects.is_empty() && subjects.iter().all(is_absolute);
        Verdict::Ask(Doubt {
            cause,
            folder: (!is_same_anywhere).then(|| working_directory.to_owned()),
            warning: whole.and_then(|_| parts.iter().find_map(Part::warning)),
            never: never.or_else(|| exact.clone()).unwrap_or_default(),
            always: usual.or(exact).unwrap_or_default(),
        })
    }

    /// Why the part needs approval if it does, or else why it is denied.
    fn judge_part(&self, risk: Risk, part: &Part, whole: Option<&str>) -> Result<Option<Cause>, String> {
        let is_whole = |pattern: &Pattern| whole.is_some_and(|script| pattern.is_exactly(script));
        let allows = |pattern: &Pattern| part.is(pattern) || is_whole(pattern);
        let restricts = |pattern: &Pattern| {
            part.resembles(pattern) || whole.is_some_and(|script| pattern.matches(script))
        };
        let rules = |effect| self.rules.iter().filter(move |rule| rule.decision == effect);
        let remembered = |effect| self.remembered.iter().filter(move |rule| rule.decision == effect);
        let quoted = |pattern: &Pattern| text::preview(pattern.as_str(), 200);

        if let Some(rule) = rules(Effect::Deny).find(|rule| restricts(&rule.pattern)) {
            return Err(format!("the operator's rule for `{}` denies it", quoted(&rule.pattern)));
        }
        if let Some(rule) = remembered(Effect::Deny).find(|rule| restricts(&rule.pattern)) {
            return Err(format!("the user has said never to allow `{}`", quoted(&rule.pattern)));
        }
        let is_allowed = rules(Effect::Allow).any(|rule| allows(&rule.pattern));
        let by_preset = if is_allowed { Effect::Allow } else { self.preset.effect(risk) };
        if by_preset == Effect::Deny && !rules(Effect::Ask).any(|rule| allows(&rule.pattern)) {
            return Err("this agent's `permissions` are read-only".to_owned());
        }
        let is_unclear = rules(Effect::Deny).any(|rule| rule.may_name(part));
        let by_rule = rules(Effect::Ask)
            .filter(|rule| restricts(&rule.pattern) || rule.may_name(part))
            .map(|rule| if rule.admin { Cause::AdminRule } else { Cause::Rule });
        let cause = by_rule
            .chain(is_unclear.then_some(Cause::Unclear))
            .chain((by_preset != Effect::Allow).then_some(Cause::Preset))
            .max()
            .map(|cause| if self.asks_admin { Cause::AdminRule } else { cause });
        // Whoever always allows `git reset HEAD` does not mean `git reset --hard`.
        let is_destructive = whole.is_some() && part.warning().is_some();
        let is_settled = |rule: &&Remembered| {
            let pattern = &rule.pattern;
            let covers =
                !is_unclear && if is_destructive { part.is_exactly(pattern) } else { part.is(pattern) };
            cause <= Some(rule.cause) && (covers || is_whole(pattern))
        };
        Ok(cause.filter(|_| !remembered(Effect::Allow).any(is_settled)))
    }
}

fn is_absolute(subject: &Subject) -> bool {
    let is_absolute = |path: &String| path.starts_with('/') || path.starts_with("~/");
    match subject {
        Subject::Path(path) | Subject::Tree(path) => is_absolute(path),
        Subject::Action { folders, .. } => folders.iter().all(is_absolute),
        Subject::Url(_) => true,
        Subject::Script(_) | Subject::Code(_) => false,
    }
}

fn fit_to_remember(patterns: Vec<Pattern>) -> Option<Vec<Pattern>> {
    let mut distinct = Vec::new();
    for pattern in patterns {
        if !distinct.contains(&pattern) {
            if distinct.len() == MAX_PATTERNS_IN_AN_ANSWER || pattern.as_str().len() > MAX_PATTERN_BYTES {
                return None;
            }
            distinct.push(pattern);
        }
    }
    Some(distinct)
}
