//! What waits for a person: approvals and questions.

mod close;
mod direct;
mod rules;

use gangway_protocol::tools::{Risk, Subject};
use gangway_protocol::{HOME, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::close::Closure;
pub use self::close::{Answer, Answerer};
pub use self::direct::Access;
pub(crate) use self::direct::Standing;
use crate::agent::{Agent, AgentId};
use crate::conversation::{ConversationId, ConversationKey};
use crate::event::now;
use crate::message::{CallId, ToolResult, UserMessage};
use crate::permissions::{Cause, Doubt, Pattern};
use crate::store::Page;
use crate::tools::ask_user::AskUserDetails;
use crate::turn::TurnId;
use crate::{Bridge, Error};

const MAX_SUMMARY_BYTES: usize = 200;

/// The most of a script or a diff that a person is shown.
pub(crate) const MAX_SHOWN_BYTES: usize = 20_000;

gangway_protocol::random_id!(
    /// The id of an approval or a question.
    PendingId,
    "pend_"
);

/// An approval or a question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pending {
    pub id: PendingId,
    /// One line.
    pub summary: String,
    /// The call that waits, if it is a turn's or its sub-agent's.
    pub call: Option<CallId>,
    pub tool: String,
    #[serde(flatten)]
    pub request: Request,
    /// Without an answer by then, the call does not run.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Approval(Approval),
    Question(Question),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub risk: Risk,
    pub cause: Cause,
    /// With long texts abridged.
    pub arguments: Map<String, Value>,
    /// The conversation's, unless the call means the same in any. The approval holds only there.
    pub working_directory: Option<String>,
    /// The folder, the script and the other arguments, where `summary` cannot show them.
    pub detail: Option<String>,
    /// What would change in files, as a unified diff.
    pub diff: Option<String>,
    /// Set for a plainly destructive command.
    pub warning: Option<String>,
    /// The patterns that "always" would allow. With none, it cannot be chosen.
    pub always: Vec<Pattern>,
    /// The patterns that "never" would deny. With none, it cannot be chosen.
    pub never: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub question: String,
    /// Suggestions. Any text is an answer.
    pub choices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Always,
    Deny,
    Never,
}

/// How an approval or a question ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Closing {
    pub id: PendingId,
    pub call: Option<CallId>,
    pub outcome: Outcome,
    /// For an approval that was answered.
    pub decision: Option<Decision>,
    /// The answer to a question, or the message that denied an approval.
    pub answer: Option<String>,
    /// Who answered: `admin` or `user` for a key, or else the author.
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Allowed,
    Denied,
    Answered,
    Expired,
    Cancelled,
}

/// A [`Pending`] as the store holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRecord {
    pub agent: AgentId,
    pub conversation: Option<ConversationId>,
    pub turn: Option<TurnId>,
    /// Whose turn it is.
    pub sender: Option<String>,
    pub pending: Pending,
    #[serde(skip)]
    pub closing: Option<Closing>,
}

/// What a person is asked to allow.
pub(crate) struct Deed<'a> {
    pub tool: &'a str,
    pub risk: Risk,
    pub subjects: &'a [Subject],
    /// Redacted.
    pub arguments: Map<String, Value>,
    pub diff: Option<String>,
}

impl Pending {
    pub(crate) fn approval(agent: &Agent, deed: Deed, doubt: Doubt) -> Self {
        let Deed { tool, risk, subjects, arguments, diff } = deed;
        let redactor = agent.secrets.redactor();
        let written = subjects.iter().map(Subject::text).collect::<Vec<_>>().join(" ").trim().to_owned();
        let named = redactor.text(written.clone());
        // A pattern with a secret or a hidden character can be neither shown as it is nor, once changed, matched.
        let if_showable = |patterns: Vec<Pattern>| {
            let is_showable = |pattern: &Pattern| {
                (named == written || named.contains(pattern.literal().trim_end()))
                    && !pattern.as_str().contains(is_hidden)
            };
            if patterns.iter().all(is_showable) { patterns } else { Vec::new() }
        };
        let (always, never) = (if_showable(doubt.always), if_showable(doubt.never));
        let working_directory = doubt.folder.map(|folder| redactor.text(folder));
        let summary = one_line(&format!("{tool} {named}"));
        let mut others = arguments.clone();
        others.retain(|name, value| {
            diff.is_none() && name != "timeout" && value.as_str().map(str::trim) != Some(&named)
        });
        let detail = [
            working_directory.as_ref().filter(|folder| *folder != HOME).map(|folder| format!("In {folder}")),
            (!summary.ends_with(&named)).then_some(named),
            (!others.is_empty()).then(|| format!("{:#}", Value::Object(others))),
        ];
        let detail = detail.into_iter().flatten().reduce(|script, others| format!("{script}\n\n{others}"));
        let approval = Approval {
            risk,
            cause: doubt.cause,
            arguments,
            working_directory,
            detail: detail.map(|detail| visible(&detail)),
            diff: diff.map(|diff| visible(&redactor.text(diff))),
            warning: doubt.warning.map(|effect| format!("This command is destructive: it {effect}.")),
            always,
            never,
        };
        Self::new(agent, tool, summary, Request::Approval(approval))
    }

    /// Whether allowing this allowed a call as it is judged now. A folder or a rule can change during the wait.
    pub(crate) fn covers(&self, agent: &Agent, doubt: &Doubt) -> bool {
        let folder = doubt.folder.clone().map(|folder| agent.secrets.redactor().text(folder));
        matches!(&self.request, Request::Approval(shown) if shown.cause >= doubt.cause && shown.working_directory == folder)
    }

    /// `text` holds no secret.
    pub(crate) fn plan(agent: &Agent, text: &str) -> Self {
        let (working_directory, diff, warning, always, never) = Default::default();
        let (arguments, detail) = (Map::new(), Some(visible(text)));
        let approval = Approval {
            risk: Risk::Execute,
            cause: Cause::Plan,
            arguments,
            working_directory,
            detail,
            diff,
            warning,
            always,
            never,
        };
        let first = text.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
        Self::new(agent, "plan", one_line(&format!("plan {first}")), Request::Approval(approval))
    }

    /// A sub-agent's, as its parent puts it. Its time starts now, since it may have waited behind another.
    pub(crate) fn passed_up(self, agent: &Agent) -> Self {
        Self { expires_at: expiry(agent), ..self }
    }

    pub(crate) fn question(agent: &Agent, tool: &str, Question { question, choices }: Question) -> Self {
        let redactor = agent.secrets.redactor();
        let question = redactor.text(question);
        let choices = choices.into_iter().map(|choice| redactor.text(choice)).collect();
        Self::new(agent, tool, one_line(&question), Request::Question(Question { question, choices }))
    }

    fn new(agent: &Agent, tool: &str, summary: String, request: Request) -> Self {
        let expires_at = expiry(agent);
        Self { id: PendingId::random(), summary, call: None, tool: tool.to_owned(), request, expires_at }
    }

    fn closing(&self, outcome: Outcome) -> Closing {
        Closing {
            id: self.id.clone(),
            call: self.call.clone(),
            outcome,
            decision: None,
            answer: None,
            by: None,
        }
    }
}

impl PendingRecord {
    pub fn key(&self) -> Option<ConversationKey> {
        Some(ConversationKey { agent: self.agent.clone(), conversation: self.conversation.clone()? })
    }
}

impl Closing {
    /// The call's result, unless it is to run. `message` is the user's, if that is how they answered.
    pub(crate) fn result(&self, message: Option<UserMessage>) -> Option<ToolResult> {
        let (said, images) = match message {
            Some(UserMessage { text, images }) => (Some(text), images),
            None => (self.answer.clone(), Vec::new()),
        };
        let content = match (self.outcome, said) {
            (Outcome::Allowed, _) => return None,
            (Outcome::Answered, said) => {
                let details = AskUserDetails { answer: self.answer.clone().unwrap_or_default() };
                let content = format!("The user answered: {}", said.unwrap_or_default());
                return Some(ToolResult { images, ..ToolResult::new(content, &details) });
            }
            (Outcome::Denied, Some(said)) => format!("Not run: the user denied this call, and said: {said}"),
            (Outcome::Denied, None) => {
                "Not run: the user denied this call. Do not do the same another way; go on without it, or ask.".to_owned()
            }
            (Outcome::Expired, _) => {
                "Not run: nobody answered in time. Do not ask again now; say what is left to do.".to_owned()
            }
            (Outcome::Cancelled, _) => "Cancelled before it started.".to_owned(),
        };
        Some(ToolResult { images, ..ToolResult::error(content) })
    }
}

impl Bridge {
    /// An approval or a question of any agent, open or not.
    pub async fn find_pending(&self, id: &PendingId) -> Result<PendingRecord, Error> {
        self.store.pending(id).await?.ok_or_else(|| Error::NoSuchPending(id.to_string()))
    }

    pub async fn open_pending(
        &self,
        agent: &AgentId,
        page: &Page<PendingId>,
    ) -> Result<Vec<PendingRecord>, Error> {
        self.agent(agent).await?;
        Ok(self.store.open_pending(agent, page).await?)
    }
}

fn expiry(agent: &Agent) -> Timestamp {
    now() + std::time::Duration::from_secs(agent.settings.pending_seconds.get().into())
}

fn one_line(text: &str) -> String {
    text::preview(&visible(text.trim()).replace('\n', " ↵ "), MAX_SUMMARY_BYTES)
}

fn is_hidden(character: char) -> bool {
    let is_invisible = matches!(
        character,
        '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
    );
    let turns_text_around = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (character.is_control() && !matches!(character, '\n' | '\t')) || is_invisible || turns_text_around
}

/// Spells out the characters that could make a text look other than it is, and says if it is cut.
fn visible(text: &str) -> String {
    let mut shown = String::new();
    for next in text::head(text, MAX_SHOWN_BYTES).chars() {
        if is_hidden(next) { shown.extend(next.escape_default()) } else { shown.push(next) }
    }
    if text.len() > MAX_SHOWN_BYTES {
        shown += &format!("\n{}", text::cut_notice(&format!("{} in all", text::size(text.len() as u64))));
    }
    shown
}
