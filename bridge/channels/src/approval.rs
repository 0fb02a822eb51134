//! Approvals and questions as messages with buttons, and what a press does.

use gangway_core::Error;
use gangway_core::pending::{Answer, Answerer, Closing, Decision, Outcome, Pending, Question, Request};
use gangway_core::permissions::{Cause, Pattern};
use gangway_protocol::text;

use crate::channel::Channel;
use crate::markup::{Dialect, Document, sentence};
use crate::platform::{Button, Press, Tone};

const MAX_LABEL_BYTES: usize = 60;

/// How much of a script, a diff or a question is shown: the first with which all fits one message.
const ROOMS: [usize; 3] = [1_200, 400, 0];

/// With the bounds on a summary and a name, this fits one message however much is escaped.
const MAX_PATTERNS_BYTES: usize = 200;

const DECISIONS: [(Decision, &str, Tone); 4] = [
    (Decision::Allow, "Allow", Tone::Primary),
    (Decision::Always, "Always", Tone::Neutral),
    (Decision::Deny, "Deny", Tone::Danger),
    (Decision::Never, "Never", Tone::Neutral),
];

/// How something pending is put to a person.
#[derive(Default)]
pub struct Prompt {
    /// One message, since in a busy chat buttons on their own could land under another call.
    pub card: Document,
    pub buttons: Vec<Button>,
    /// A question that is too long for `card`.
    pub lead: Document,
    /// The names and texts of what `card` had to cut.
    pub files: Vec<(&'static str, String)>,
}

pub fn prompt(pending: &Pending, person: &str, dialect: &dyn Dialect) -> Prompt {
    let button = |index: usize, label: &str, tone| Button {
        label: text::preview(label.trim(), MAX_LABEL_BYTES),
        data: format!("{}:{index}", pending.id),
        tone,
    };
    let (person, start) = (text::preview(person, MAX_LABEL_BYTES), Document::default());
    let (last, buttons) = match &pending.request {
        Request::Question(Question { choices, .. }) => {
            let how = if choices.is_empty() {
                "reply with your answer"
            } else {
                "pick one, or reply in your own words"
            };
            let buttons =
                choices.iter().enumerate().map(|(index, choice)| button(index, choice, Tone::Neutral));
            (start.plain(&format!("{person}, {how}.")), buttons.collect())
        }
        Request::Approval(approval) => {
            let needs_admin = approval.cause == Cause::AdminRule;
            let always = list(&approval.always);
            // Nobody should grant what they cannot read.
            let is_readable = always.len() <= MAX_PATTERNS_BYTES;
            let is_offered = |decision| {
                approval.check(decision, needs_admin).is_ok() && (decision != Decision::Always || is_readable)
            };
            let mut last = start.plain(&match needs_admin {
                true => format!("{person} needs an admin to allow this."),
                false => format!("{person}, may I?"),
            });
            if is_offered(Decision::Always) {
                last = last.plain("\n“Always” covers ").code(&always);
            }
            let offered = DECISIONS.iter().enumerate().filter(|(_, (decision, ..))| is_offered(*decision));
            (last, offered.map(|(index, (_, label, tone))| button(index, label, *tone)).collect())
        }
    };
    Prompt { buttons, ..fit(pending, "Approval needed: ", &last, dialect) }
}

/// What the card becomes once its buttons are gone.
pub fn outcome(pending: &Pending, closing: &Closing, dialect: &dyn Dialect) -> Document {
    let by =
        closing.by.as_deref().map(|by| format!(" by {}", by.rsplit_once(" (").map_or(by, |(name, _)| name)));
    let (done, by) = (Document::default(), by.unwrap_or_default());
    let covered = |patterns: &[Pattern]| text::preview(&list(patterns), MAX_PATTERNS_BYTES);
    let last = match (&pending.request, closing.outcome, closing.decision) {
        (Request::Approval(approval), _, Some(Decision::Always)) => {
            done.plain(&format!("✓ Allowed{by}, and from now on ")).code(&covered(&approval.always))
        }
        (Request::Approval(approval), _, Some(Decision::Never)) => {
            done.plain(&format!("✗ Denied{by}, and from now on ")).code(&covered(&approval.never))
        }
        (_, Outcome::Allowed, _) => done.plain(&format!("✓ Allowed{by}")),
        (_, Outcome::Denied, _) => done.plain(&format!("✗ Denied{by}")),
        (_, Outcome::Answered, _) => done.plain(&format!(
            "✓ Answered{by}: {}",
            text::preview(closing.answer.as_deref().unwrap_or_default(), 100)
        )),
        (_, Outcome::Expired, _) => done.plain("Nobody answered in time."),
        (_, Outcome::Cancelled, _) => done.plain("No answer is needed any more."),
    };
    fit(pending, "", &last, dialect).card
}

/// Describes it as fully as one message allows that ends in `last`.
fn fit(pending: &Pending, heading: &str, last: &Document, dialect: &dyn Dialect) -> Prompt {
    let mut prompt = Prompt::default();
    for room in ROOMS {
        prompt = describe(pending, heading, room);
        prompt.card = prompt.card.below(last);
        if prompt.card.messages(dialect).len() == 1 {
            break;
        }
    }
    prompt
}

fn describe(pending: &Pending, heading: &str, room: usize) -> Prompt {
    let approval = match &pending.request {
        Request::Approval(approval) => approval,
        Request::Question(Question { question, choices }) => {
            let mut whole = Document::from_markdown(question);
            if choices.iter().any(|choice| choice.len() > MAX_LABEL_BYTES) {
                let bullet = |choice| Document::default().plain(&format!("• {choice}"));
                whole = choices.iter().fold(whole, |whole, choice| whole.below(&bullet(choice)));
            }
            return match question.len() <= room {
                true => Prompt { card: whole, ..Prompt::default() },
                false => Prompt {
                    card: Document::default().plain(&pending.summary),
                    lead: whole,
                    ..Prompt::default()
                },
            };
        }
    };
    let (mut card, mut files) = (Document::default().bold(heading).code(&pending.summary), Vec::new());
    for (language, name, whole) in
        [("", "call.txt", &approval.detail), ("diff", "change.diff", &approval.diff)]
    {
        let Some(whole) = whole else { continue };
        card = card.block(language, text::head(whole, room));
        if whole.len() > room {
            card = card.bold("That is only the start.").plain(&format!(" The rest is in {name}."));
            files.push((name, whole.clone()));
        }
    }
    if let Some(warning) = &approval.warning {
        card = card.below(&Document::default().plain("⚠️ ").bold(warning));
    }
    Prompt { card, files, ..Prompt::default() }
}

fn list(patterns: &[Pattern]) -> String {
    patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(", ")
}

impl Channel {
    /// The answer is committed before this returns, and a second one changes nothing, so no inbox is needed.
    pub async fn answer_by_button(&self, press: Press) -> Option<String> {
        Some(match self.try_answer(&press).await.err()? {
            Error::NoLongerPending | Error::NoSuchPending(_) => "This needs no answer any more.".to_owned(),
            Error::Forbidden(why) => sentence(why),
            error => sentence(format!("That did not work: {error}")),
        })
    }

    async fn try_answer(&self, Press { from, data }: &Press) -> Result<(), Error> {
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
            return Err(Error::Forbidden(
                "Only the person who asked for this, or an admin, can answer".to_owned(),
            ));
        }
        let answer = match record.pending.request {
            Request::Approval(_) => DECISIONS.get(index).map(|(decision, ..)| Answer::Decision(*decision)),
            Request::Question(question) => question.choices.get(index).cloned().map(Answer::Text),
        };
        let by = Answerer { name: self.author(from), is_admin };
        self.agents.answer(&record.agent, id, answer.ok_or_else(unknown)?, by).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{discord, slack, telegram};

    fn pending(mut fields: Value) -> Pending {
        fields["id"] = "pend_0123456789abcdef01234567".into();
        fields["tool"] = "terminal".into();
        fields["expires_at"] = "2030-01-01T00:00:00Z".into();
        serde_json::from_value(fields).unwrap()
    }

    fn approval(summary: &str, detail: &str, always: &str) -> Pending {
        pending(json!({
            "kind": "approval", "summary": summary, "risk": "execute", "cause": "preset", "arguments": {},
            "detail": detail, "diff": detail, "warning": "It is destructive.", "always": [always], "never": [always],
        }))
    }

    #[test]
    fn the_buttons_share_one_message_with_what_they_answer() {
        for dialect in [&discord::Markup as &dyn Dialect, &slack::Markup, &telegram::Markup] {
            for (filler, length) in
                ["a", "&", "`", "*"].into_iter().flat_map(|one| [(one, 10), (one, 1_000), (one, 4_000)])
            {
                let (summary, long) = (filler.repeat(200), filler.repeat(length));
                let asked = prompt(&approval(&summary, &long, &summary), &filler.repeat(80), dialect);
                let [card] = &asked.card.messages(dialect)[..] else { panic!("{filler} {length}") };
                assert!(["destructive", "may I?", "covers"].iter().all(|part| card.markup.contains(part)));
                assert_eq!(card.markup.matches("only the start").count(), asked.files.len());

                let question = json!({"kind": "question", "summary": summary, "question": long, "choices": vec![&summary; 10]});
                assert_eq!(prompt(&pending(question), "A", dialect).card.messages(dialect).len(), 1);
            }
        }
    }

    #[test]
    fn always_is_offered_only_where_all_that_it_covers_is_shown() {
        for (length, expected) in [(200, "Allow Always Deny Never"), (201, "Allow Deny Never")] {
            let Prompt { buttons, .. } =
                prompt(&approval("a", "b", &"c".repeat(length)), "A", &slack::Markup);
            assert_eq!(Vec::from_iter(buttons.into_iter().map(|button| button.label)).join(" "), expected);
        }
    }
}
