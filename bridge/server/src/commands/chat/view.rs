//! A turn as a person sees it: the answer on standard output, and all else on standard error.

use std::io::{self, IsTerminal};

use anstyle::Style;
use gangway_core::agent::AgentId;
use gangway_core::event::{Event, EventKind};
use gangway_core::turn::{StopReason, Turn};

use super::answer::Answer;
use super::calls::Calls;
use super::{checklist, pending};
use crate::screen::{self, BAD, DIM, Rest, WARNING};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

const ERASE_LINE: &str = "\r\x1b[K";

/// Tools whose events say all that there is to show.
const SELF_EVIDENT: [&str; 2] = ["ask_user", "notify_user"];

pub struct View {
    answer: Answer,
    calls: Calls,
    /// The text of the newest stored reply.
    last_reply: String,
    /// Deltas would leave a hole in the text, so they are left out until the next stored event.
    has_missed_deltas: bool,
    activity: &'static str,
    can_redraw: bool,
    spinner_steps: usize,
    is_spinner_shown: bool,
}

impl View {
    pub fn new(agent: AgentId) -> Self {
        Self {
            answer: Answer::default(),
            calls: Calls::new(agent),
            last_reply: String::new(),
            has_missed_deltas: false,
            activity: "waiting",
            can_redraw: io::stderr().is_terminal()
                && std::env::var_os("TERM").is_some_and(|term| term != "dumb"),
            spinner_steps: 0,
            is_spinner_shown: false,
        }
    }

    pub fn show(&mut self, event: &Event) -> anyhow::Result<()> {
        self.has_missed_deltas &= event.seq.is_none();
        if let EventKind::ReasoningDelta { .. } = event.kind {
            return Ok(());
        }
        self.hide_spinner();
        match &event.kind {
            EventKind::TextDelta { text } if !self.has_missed_deltas => self.answer.append(text)?,
            EventKind::TextReset if !self.answer.take().is_empty() => {
                self.answer.end_line()?;
                self.notice("That reply broke off, so the model starts it again.")?;
            }
            EventKind::AssistantMessage { text, .. } => self.complete_reply(text)?,
            EventKind::CallStarted { call, tool, arguments } if !SELF_EVIDENT.contains(&tool.as_str()) => {
                self.calls.start(call, tool, arguments, event.at)
            }
            EventKind::CallOutput { call, text, .. } => self.calls.output(call, text),
            EventKind::CallFinished { call, tool, result } => self.calls.finish(call, tool, result, event.at),
            EventKind::TurnStarted { auto_approve: true, .. } => self.tell(DIM, "Auto-approve is on.")?,
            EventKind::PendingOpened(opened) => pending::show(opened),
            EventKind::PendingClosed(closing) => pending::show_closing(closing),
            EventKind::TasksChanged { tasks } => checklist::show(tasks),
            EventKind::FileSent(file) => self.calls.file_sent(file),
            EventKind::Notice { text, call: Some(_) } => {
                self.answer.write(&screen::plain(text))?;
                self.answer.end_line()?;
            }
            EventKind::Notice { text, .. } => self.notice(text)?,
            EventKind::TurnFinished(turn) => self.finish(turn)?,
            _ => {}
        }
        self.activity = if self.calls.is_any_running() { "running" } else { "thinking" };
        Ok(())
    }

    pub fn disconnected(&mut self) -> anyhow::Result<()> {
        (self.has_missed_deltas, self.activity) = (true, "waiting");
        self.notice("Lost the bridge. The turn is safe, and goes on when it is back.")
    }

    pub fn notice(&mut self, text: &str) -> anyhow::Result<()> {
        self.tell(WARNING, text)
    }

    /// Shows that something is going on, if there is a free line for it.
    pub fn spin(&mut self) {
        if self.can_redraw && !self.answer.is_in_line() {
            self.hide_spinner();
            anstream::eprint!(
                "{DIM}{} {}{DIM:#}",
                SPINNER[self.spinner_steps % SPINNER.len()],
                self.activity
            );
            (self.spinner_steps, self.is_spinner_shown) = (self.spinner_steps + 1, true);
        }
    }

    /// The stored text is the truth, whatever the deltas said.
    fn complete_reply(&mut self, text: &str) -> anyhow::Result<()> {
        let whole = screen::plain(text);
        let shown = self.answer.take();
        match Rest::of(&whole, &shown) {
            Rest::Follows(rest) => self.answer.write(rest)?,
            // The stored text may space its parts differently.
            Rest::Corrects(_) if without_spaces(&whole) == without_spaces(&shown) => {}
            Rest::Corrects(_) => {
                self.answer.end_line()?;
                self.notice("That was not the reply as it was stored, which is:")?;
                self.answer.write(&whole)?;
            }
        }
        text.clone_into(&mut self.last_reply);
        self.answer.end_line()
    }

    fn finish(&mut self, turn: &Turn) -> anyhow::Result<()> {
        match turn.stop_reason {
            Some(StopReason::Error) => self.tell(BAD, &turn.text),
            // Then the text is the reason why there is no answer.
            _ if turn.text != self.last_reply => self.notice(&turn.text),
            Some(StopReason::MaxTokens) => {
                self.notice("The model ran out of output tokens, so this is cut short.")
            }
            Some(StopReason::Refusal) => self.notice("The model declined to go on."),
            _ => Ok(()),
        }
    }

    fn tell(&mut self, style: Style, text: &str) -> anyhow::Result<()> {
        self.hide_spinner();
        // In a pipe, a notice should not break a sentence that may yet go on.
        if io::stdout().is_terminal() {
            self.answer.end_line()?;
        }
        screen::tell(style, text);
        Ok(())
    }

    fn hide_spinner(&mut self) {
        if std::mem::take(&mut self.is_spinner_shown) {
            // A terminal that is gone needs no tidying.
            let _ = screen::write(io::stderr(), ERASE_LINE);
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.hide_spinner();
        let _ = self.answer.end_line();
    }
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}
