//! Approvals and questions on standard error. A model wrote much of them, so all is shown as plain text.

use gangway_core::pending::{Answer, Approval, Closing, Decision, Outcome, Pending, Request};
use gangway_core::permissions::{Cause, Pattern};

use crate::client::pending::read_answer;
use crate::screen::{self, ACTIVE, BAD, BOLD, DIM, GOOD, WARNING, one_line};

const ANSWER_COLUMNS: usize = 60;

pub fn show(pending: &Pending) {
    match &pending.request {
        Request::Approval(Approval { cause: Cause::Plan, detail: Some(plan), .. }) => show_plan(plan),
        Request::Approval(approval) => show_approval(&pending.summary, approval),
        Request::Question(question) => {
            screen::tell(BOLD, &format!("? {}", question.question.trim().replace('\n', "\n  ")));
            for (choice, number) in question.choices.iter().zip(1..) {
                anstream::eprintln!("  {number}. {}", one_line(choice, usize::MAX));
            }
        }
    }
}

/// What can be typed.
pub fn options(pending: &Pending) -> String {
    match &pending.request {
        Request::Approval(Approval { always, never, .. }) => {
            let words = [
                ("allow", true),
                ("always", !always.is_empty()),
                ("deny", true),
                ("never", !never.is_empty()),
            ];
            words
                .iter()
                .filter(|(_, is_offered)| *is_offered)
                .map(|(word, _)| *word)
                .collect::<Vec<_>>()
                .join(" / ")
        }
        Request::Question(question) if question.choices.is_empty() => "Your answer".to_owned(),
        Request::Question(_) => "A number, or your own words".to_owned(),
    }
}

/// A number picks a choice, unless it is one itself.
pub fn understand(pending: &Pending, typed: &str) -> anyhow::Result<Answer> {
    let choices = if let Request::Question(question) = &pending.request { &*question.choices } else { &[] };
    let number = typed.parse::<usize>().ok().filter(|_| choices.iter().all(|choice| choice != typed));
    let chosen = number.and_then(|number| choices.get(number.checked_sub(1)?));
    read_answer(pending, chosen.map_or(typed, String::as_str))
}

pub fn show_closing(Closing { outcome, decision, answer, by, .. }: &Closing) {
    let (style, what) = match (outcome, decision) {
        (_, Some(Decision::Always)) => (GOOD, "Always allowed"),
        (_, Some(Decision::Never)) => (BAD, "Never allowed"),
        (Outcome::Allowed, _) => (GOOD, "Allowed"),
        (Outcome::Denied, _) => (BAD, "Denied"),
        (Outcome::Answered, _) => (GOOD, "Answered"),
        (Outcome::Expired, _) => (WARNING, "Nobody answered in time"),
        (Outcome::Cancelled, _) => return,
    };
    let [by, answer] = [(" by ", by), (": ", answer)].map(|(lead, text)| {
        text.as_ref().map(|text| format!("{lead}{}", one_line(text, ANSWER_COLUMNS))).unwrap_or_default()
    });
    screen::tell(style, &format!("  {what}{by}{answer}"));
}

fn show_plan(plan: &str) {
    screen::tell(BOLD, "? Approve this plan?");
    for line in plan.lines() {
        let style = if line.starts_with('#') { BOLD } else { anstyle::Style::new() };
        screen::tell(style, &format!("  │ {line}"));
    }
    screen::tell(DIM, "  Until you allow it, the agent can only read.");
}

fn show_approval(summary: &str, approval: &Approval) {
    screen::tell(BOLD, &format!("? Approval needed: {summary}"));
    // The bar keeps these lines from passing for ours.
    for line in approval.detail.iter().flat_map(|detail| detail.lines()) {
        screen::tell(anstyle::Style::new(), &format!("  │ {line}"));
    }
    for line in approval.diff.iter().flat_map(|diff| diff.lines()) {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            Some('@') => ACTIVE,
            _ => DIM,
        };
        screen::tell(style, &format!("  │ {line}"));
    }
    if let Some(warning) = &approval.warning {
        screen::tell(WARNING, &format!("  {warning}"));
    }
    if approval.cause == Cause::AdminRule {
        screen::tell(WARNING, "  Only an admin can allow this.");
    }
    for (lead, patterns) in [
        ("`always` would from now on allow", &approval.always),
        ("`never` would from now on deny", &approval.never),
    ] {
        if !patterns.is_empty() {
            let list = patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(", ");
            screen::tell(DIM, &format!("  Answering {lead}: {}", list.replace('\n', " ↵ ")));
        }
    }
}
