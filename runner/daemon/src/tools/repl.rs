//! `repl`: code in an interpreter that keeps its state.

use std::time::Duration;

use gangway_protocol::result::{Image, ToolResult};
use gangway_protocol::text;
use gangway_protocol::tools::repl::{Repl, ReplDetails, ReplOutcome};
use rustix::process::Signal;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::interpreter::{Interpreter, Reply};
use crate::picture;

/// One interrupt can come too early, or be swallowed by an `except`.
const INTERRUPTS: usize = 3;

const INTERRUPT_PATIENCE: Duration = Duration::from_secs(1);

impl Run for Repl {
    const WATCHES_CANCEL: bool = true;

    async fn run(self, context: &Context) -> Result<Report<ReplDetails>, Failure> {
        let deadline = Instant::now() + Duration::from_secs(self.timeout.into());
        let key = (context.conversation().map(str::to_owned), self.language);
        let mut lease = tokio::select! {
            lease = timeout_at(deadline, context.machine.interpreters.lease(key)) => {
                lease.map_err(|_| Failure("Not run: the interpreter is busy with another call.".to_owned()))?
            }
            () = context.cancelled() => return Err(Failure("Cancelled before it started.".to_owned())),
        };
        // It is out of the pool while it runs, so that it is killed unless it is known to be ready for more.
        let (mut interpreter, is_new) = kept_or_new(lease.take(), &self, context).await?;
        context.watch_egress();
        interpreter.submit(&self.code, &context.working_directory());
        let (outcome, reply) = follow(&mut interpreter, deadline, context).await;
        let state_kept = reply.is_some();
        note_ending(outcome, state_kept, &mut interpreter, &self, context).await;
        let transcript = interpreter.transcript.clone();
        *lease = state_kept.then_some(interpreter);

        let Reply { value, error, figures, figures_left_out } = reply.unwrap_or_default();
        let images = images(figures, figures_left_out, context).await;
        let last: String = value.iter().chain(&error).map(String::as_str).collect::<Vec<_>>().join("\n");
        let budget = context.budget();
        let output = transcript.take(budget - (last.len() + 1).min(budget / 2)).await;
        let is_line_open = !output.text.is_empty() && !output.text.ends_with('\n') && !last.is_empty();
        let mut content = [output.text.as_str(), if is_line_open { "\n" } else { "" }, &last].concat();
        if content.trim().is_empty() {
            "(no output)".clone_into(&mut content);
        }
        let [value, error] = [value, error].map(|text| text.map(|text| text::preview(&text, budget)));
        Ok(Report {
            content,
            is_error: outcome != ReplOutcome::Finished,
            truncated: output.is_cut,
            images,
            details: ReplDetails { outcome, output: output.text, value, error, is_new, state_kept },
        })
    }
}

/// Also returns whether it is new.
async fn kept_or_new(
    kept: Option<Interpreter>,
    call: &Repl,
    context: &Context,
) -> Result<(Interpreter, bool), Failure> {
    if let Some(mut kept) = kept.filter(|_| !call.reset) {
        if kept.process.is_alive() {
            return Ok((kept, false));
        }
        context.note(format!("The interpreter ended after the last call. {}", kept.process.ending().await));
    }
    let new =
        Interpreter::start(call.language, context).map_err(|error| Failure(format!("Not run: {error}.")))?;
    context.machine.interpreters.make_room();
    // After a restart nothing here knows whether there was one before, so this is always said.
    context.note("This is a new interpreter: nothing from earlier calls is defined.".to_owned());
    Ok((new, true))
}

/// Without a reply, the interpreter is of no more use.
async fn follow(
    interpreter: &mut Interpreter,
    deadline: Instant,
    context: &Context,
) -> (ReplOutcome, Option<Reply>) {
    let why = tokio::select! {
        reply = interpreter.reply() => {
            let outcome = match &reply {
                Some(Reply { error: None, .. }) => ReplOutcome::Finished,
                Some(_) => ReplOutcome::Raised,
                None => ReplOutcome::Crashed,
            };
            return (outcome, reply);
        }
        () = sleep_until(deadline) => ReplOutcome::TimedOut,
        () = context.cancelled() => ReplOutcome::Cancelled,
    };
    for _ in 0..INTERRUPTS {
        // The whole session, as Ctrl-C does, since the code may be waiting for a child.
        interpreter.process.session.signal(Signal::INT);
        if let Ok(reply) = timeout(INTERRUPT_PATIENCE, interpreter.reply()).await {
            return (why, reply);
        }
    }
    (why, None)
}

async fn note_ending(
    outcome: ReplOutcome,
    state_kept: bool,
    interpreter: &mut Interpreter,
    call: &Repl,
    context: &Context,
) {
    let what = match outcome {
        ReplOutcome::Finished | ReplOutcome::Raised => return,
        ReplOutcome::TimedOut => format!("Timed out after {} s.", call.timeout),
        ReplOutcome::Cancelled => "Cancelled.".to_owned(),
        ReplOutcome::Crashed => format!("The interpreter ended. {}", interpreter.process.ending().await),
    };
    let state = match outcome {
        _ if state_kept => "The code was interrupted, and the state is kept.",
        ReplOutcome::Crashed => "Its state is lost.",
        _ => "The code could not be interrupted, so the interpreter was killed. Its state is lost.",
    };
    context.note(format!("{what} {state}"));
}

async fn images(figures: Vec<String>, left_out: usize, context: &Context) -> Vec<Image> {
    if figures.is_empty() && left_out == 0 {
        return Vec::new();
    }
    let total = figures.len().saturating_add(left_out);
    let decode = |figure: String| picture::from_base64(&figure);
    let images: Vec<_> =
        blocking(move || figures.into_iter().take(ToolResult::MAX_IMAGES).filter_map(decode).collect()).await;
    let advice = if images.len() < total { " Draw fewer or smaller ones to see the rest." } else { "" };
    context.note(format!("Figures shown: {} of {total}.{advice}", images.len()));
    images
}
