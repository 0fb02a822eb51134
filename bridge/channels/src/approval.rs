//! Approvals and questions as messages with buttons, and what a press does.

use gangway_core::Error;
use gangway_core::pending::{Answer, Answerer, Approval, Closing, Decision, Outcome, Pending, Request};
use gangway_core::permissions::{Cause, Pattern};
use gangway_protocol::text;

use crate::channel::Channel;
use crate::markup::Document;
use crate::platform::{Button, Press, Tone};

const MAX_LABEL_BYTES: usize = 60;

/// Of a script or a diff. More would bury the buttons, so the whole comes as a file.
const MAX_SHOWN_BYTES: usize = 1_200;

const MAX_PATTERNS_BYTES: usize = 300;

const DECISIONS: [(Decision, &str, Tone); 4] = [
    (Decision::Allow, "Allow", Tone::Primary),
    (Decision::Always, "Always", Tone::Neutral),
    (Decision::Deny, "Deny", Tone::Danger),
    (Decision::Never, "Never", Tone::Neutral),
];

/// How something pending is put to a person.
pub struct Prompt {
    pub body: Document,
    /// The line that stands with the buttons.
    pub call_to_answer: Document,
    pub buttons: Vec<Button>,
    /// The names and texts of what `body` had to cut.
    pub files: Vec<(&'static str, String)>,
}

pub fn prompt(pending: &Pending, person: &str) -> Prompt {
    let button = |index: usize, label: &str, tone| Button {
        label: text::preview(label.trim(), MAX_LABEL_BYTES),
        data: format!("{}:{index}", pending.id),
        tone,
    };
    match &pending.request {
        Request::Question(question) => {
            let mut body = Document::from_markdown(&question.question);
            let choices = question.choices.iter().enumerate();
            if question.choices.iter().any(|choice| choice.len() > MAX_LABEL_BYTES) {
                body =
                    question.choices.iter().fold(body, |body, choice| body.plain(&format!("\n• {choice}")));
            }
            let how = if question.choices.is_empty() {
                "reply with your answer"
            } else {
                "pick one, or reply in your own words"
            };
            Prompt {
                body,
                call_to_answer: Document::default().plain(&format!("{person}, {how}.")),
                buttons: choices.map(|(index, choice)| button(index, choice, Tone::Neutral)).collect(),
                files: Vec::new(),
            }
        }
        Request::Approval(approval) => {
            let (body, files) = describe(pending, approval);
            let needs_admin = approval.cause == Cause::AdminRule;
            let offered = DECISIONS
                .iter()
                .enumerate()
                .filter(|(_, (decision, ..))| approval.check(*decision, needs_admin).is_ok());
            let who =
                if needs_admin { "An admin must allow this".to_owned() } else { format!("{person}, may I?") };
            let mut call_to_answer = Document::default().plain(&who);
            if approval.check(Decision::Always, needs_admin).is_ok() {
                call_to_answer = call_to_answer.plain("\n“Always” covers ").code(&list(&approval.always));
            }
            let buttons = offered.map(|(index, (_, label, tone))| button(index, label, *tone)).collect();
            Prompt { body, call_to_answer, buttons, files }
        }
    }
}

/// What takes the place of the buttons.
pub fn outcome(pending: &Pending, closing: &Closing) -> Document {
    let by =
        closing.by.as_deref().map(|by| format!(" by {}", by.rsplit_once(" (").map_or(by, |(name, _)| name)));
    let (done, by) = (Document::default(), by.unwrap_or_default());
    match (&pending.request, closing.outcome, closing.decision) {
        (Request::Approval(approval), _, Some(Decision::Always)) => {
            done.plain(&format!("✓ Allowed{by}, and from now on ")).code(&list(&approval.always))
        }
        (Request::Approval(approval), _, Some(Decision::Never)) => {
            done.plain(&format!("✗ Denied{by}, and from now on ")).code(&list(&approval.never))
        }
        (_, Outcome::Allowed, _) => done.plain(&format!("✓ Allowed{by}")),
        (_, Outcome::Denied, _) => done.plain(&format!("✗ Denied{by}")),
        (_, Outcome::Answered, _) => done.plain(&format!(
            "✓ Answered{by}: {}",
            text::preview(closing.answer.as_deref().unwrap_or_default(), 100)
        )),
        (_, Outcome::Expired, _) => done.plain("Nobody answered in time."),
        (_, Outcome::Cancelled, _) => done.plain("No answer is needed any more."),
    }
}

fn describe(pending: &Pending, approval: &Approval) -> (Document, Vec<(&'static str, String)>) {
    let (mut body, mut files) =
        (Document::default().bold("Approval needed: ").code(&pending.summary), Vec::new());
    for (language, name, whole) in
        [("", "call.txt", &approval.detail), ("diff", "change.diff", &approval.diff)]
    {
        let Some(whole) = whole else { continue };
        body = body.block(language, text::head(whole, MAX_SHOWN_BYTES));
        if whole.len() > MAX_SHOWN_BYTES {
            body = body.plain(&format!("That is only the start. The rest is in {name}.\n"));
            files.push((name, whole.clone()));
        }
    }
    if let Some(warning) = &approval.warning {
        body = body.plain(if approval.detail.is_some() { "⚠️ " } else { "\n⚠️ " }).bold(warning);
    }
    (body, files)
}

fn list(patterns: &[Pattern]) -> String {
    text::preview(&patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(", "), MAX_PATTERNS_BYTES)
}

impl Channel {
    /// The answer is committed before this returns, and a second one changes nothing, so no inbox is needed.
    pub async fn answer_by_button(&self, press: Press) -> String {
        match self.try_answer(&press).await {
            Ok(said) => said.to_owned(),
            Err(Error::NoLongerPending | Error::NoSuchPending(_)) => {
                "This needs no answer any more.".to_owned()
            }
            Err(error) => format!("That did not work: {error}."),
        }
    }

    async fn try_answer(&self, Press { from, data }: &Press) -> Result<&'static str, Error> {
        let unknown = || Error::NoSuchPending(String::new());
        let (id, index) = data.split_once(':').ok_or_else(unknown)?;
        let (id, index): (_, usize) =
            id.to_owned().try_into().ok().zip(index.parse().ok()).ok_or_else(unknown)?;
        let record = self.bridge.find_pending(&id).await?;
        let is_admin = self.config.is_admin(from);
        // An admin of this bot has no say in turns that came another way.
        let sender = record
            .sender
            .filter(|sender| sender.starts_with(&format!("{}:", self.name)))
            .ok_or_else(unknown)?;
        if sender != self.sender(from) && !is_admin {
            return Ok("Only the person who asked for this, or an admin, can answer.");
        }
        let answer = match record.pending.request {
            Request::Approval(_) => DECISIONS.get(index).map(|(decision, ..)| Answer::Decision(*decision)),
            Request::Question(question) => question.choices.get(index).cloned().map(Answer::Text),
        };
        let by = Answerer { name: self.author(from), is_admin };
        self.bridge.answer(&record.agent, &id, answer.ok_or_else(unknown)?, by).await?;
        Ok("Noted.")
    }
}
