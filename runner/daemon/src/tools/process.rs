//! `process`: reading, feeding, awaiting and ending background commands.

use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::text;
use gangway_protocol::tools::process::{Action, Process, ProcessDetails, ProcessState, WaitEnd};
use regex::bytes::RegexBuilder;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::shell::background::{Job, State};
use crate::shell::transcript::Search;

/// How long a process gets to take its input.
const WRITE_PATIENCE: Duration = Duration::from_secs(5);

/// How long a write waits for an answer, which saves most of them a second call.
const ANSWER_PATIENCE: Duration = Duration::from_millis(500);

/// An answer that has begun is taken to be whole after this.
const ANSWER_TIME: Duration = Duration::from_millis(50);

const MAX_PATTERN_BYTES: usize = 2_000;

impl Run for Process {
    const WATCHES_CANCEL: bool = true;

    async fn run(self, context: &Context) -> Result<Report<ProcessDetails>, Failure> {
        refuse_stray_arguments(&self)?;
        if self.action == Action::List {
            return Ok(list(context).await);
        }
        let job = find(self.id.as_deref(), context)?;
        context.watch_egress();
        let (mut wait_ended_by, mut is_error) = (None, false);
        match self.action {
            Action::List | Action::Read => {}
            Action::Write => write(&self, &job, context).await?,
            Action::Wait => {
                let search = prepare_search(self.until).await?;
                let seeks_text = search.is_some();
                let end = wait(&job, search, self.timeout, context).await?;
                wait_ended_by = Some(end);
                is_error = match end {
                    WaitEnd::Match => false,
                    WaitEnd::Exit => seeks_text || job.state().has_failed(),
                    WaitEnd::Timeout => true,
                };
            }
            Action::Kill if job.state().is_over => context.note("It had already ended.".to_owned()),
            Action::Kill => job.kill().await,
        }
        if self.action == Action::Write || wait_ended_by == Some(WaitEnd::Match) {
            job.first_output.lock().clear();
        }
        if self.kill {
            job.kill().await;
        }
        // The state comes first, so that the output of a process that is reported as ended is whole.
        let state = job.state();
        context.note(format!("Process {}: {}", job.id, state.describe()));
        let output = job.transcript.take(context.budget()).await;
        let content = if output.text.trim().is_empty() { "(no new output)" } else { &output.text }.to_owned();
        let processes = vec![fields(&job, &state).await];
        let details = ProcessDetails { processes, output: output.text, wait_ended_by };
        Ok(Report { is_error, truncated: output.is_cut, ..Report::new(content, details) })
    }
}

/// Ignoring one would let a model believe that it had waited, written or killed.
fn refuse_stray_arguments(call: &Process) -> Result<(), Failure> {
    let is_given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    let (name, action) = match call.action {
        action if action != Action::Wait && is_given(&call.until) => ("until", "wait"),
        Action::List | Action::Read | Action::Write if call.kill => ("kill", "wait"),
        action if action != Action::Write && is_given(&call.input) => ("input", "write"),
        action if action != Action::Write && call.close_input => ("close_input", "write"),
        _ => return Ok(()),
    };
    Err(Failure(format!("Nothing was done: `{name}` goes with the action `{action}`.")))
}

fn find(id: Option<&str>, context: &Context) -> Result<Arc<Job>, Failure> {
    let id = id.ok_or_else(|| Failure("This action needs `id`, which `list` shows.".to_owned()))?;
    context.machine.jobs.find(id.trim()).ok_or_else(|| {
        Failure(format!(
            "There is no process `{}`. Processes end when the sandbox stops, and old ones are forgotten. `list` \
             shows those that there are.",
            text::preview(id, 40)
        ))
    })
}

async fn list(context: &Context) -> Report<ProcessDetails> {
    let (mut content, mut processes) = (String::new(), Vec::new());
    for job in context.machine.jobs.all() {
        let (state, age) = (job.state(), job.started.elapsed().as_secs());
        content += &format!("{}: `{}`, started {age} s ago. {}\n", job.id, job.command, state.describe());
        processes.push(fields(&job, &state).await);
    }
    if processes.is_empty() {
        content += "There are no background commands. `terminal` starts one with `background`.";
    }
    Report::new(content, ProcessDetails { processes, output: String::new(), wait_ended_by: None })
}

async fn fields(job: &Job, state: &State) -> ProcessState {
    ProcessState {
        id: job.id.to_string(),
        command: job.command.clone(),
        outcome: state.outcome(),
        exit_code: state.exit_code(),
        log_file: job.transcript.log_file().await,
    }
}

async fn write(call: &Process, job: &Job, context: &Context) -> Result<(), Failure> {
    let text = call.input.as_deref().unwrap_or_default();
    if text.is_empty() && !call.close_input {
        return Err(Failure(
            r"`write` needs `input`, such as \n for an empty line, or `close_input`.".to_owned(),
        ));
    }
    let state = job.state();
    if state.is_over {
        return Err(Failure(format!(
            "Nothing was written, since the process has ended. {}",
            state.describe()
        )));
    }
    let mut growth = job.transcript.growth();
    let mut rest = text.as_bytes();
    let writing = timeout(WRITE_PATIENCE, async {
        let mut input = job.input.lock().await;
        input.as_mut()?.write_all_buf(&mut rest).await.ok()?;
        input.take_if(|_| call.close_input);
        Some(())
    });
    let trouble = tokio::select! {
        written = writing => match written {
            Ok(Some(())) => None,
            Ok(None) => Some("its input is closed"),
            Err(_) => Some("it does not read its input"),
        },
        () = context.cancelled() => Some("the call was cancelled"),
    };
    if let Some(trouble) = trouble {
        let (written, size) = (text.len() - rest.len(), text.len());
        return Err(Failure(format!("{written} of {size} bytes were written to the process: {trouble}.")));
    }
    tokio::select! {
        _ = growth.changed() => sleep(ANSWER_TIME).await,
        () = job.over() => {}
        () = sleep(ANSWER_PATIENCE) => if !call.close_input && !text.ends_with('\n') {
            context.note("The input has no newline at its end, for which the process may be waiting.".to_owned());
        }
    }
    Ok(())
}

async fn prepare_search(until: Option<String>) -> Result<Option<Search>, Failure> {
    let Some(pattern) = until.filter(|pattern| !pattern.is_empty()) else { return Ok(None) };
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Failure(format!("`until` takes at most {MAX_PATTERN_BYTES} bytes.")));
    }
    match blocking(move || RegexBuilder::new(&pattern).multi_line(true).build()).await {
        Ok(pattern) => Ok(Some(Search::new(pattern))),
        Err(error) => Err(Failure(format!("`until` is not a valid regex: {error}"))),
    }
}

async fn wait(
    job: &Job,
    search: Option<Search>,
    seconds: u32,
    context: &Context,
) -> Result<WaitEnd, Failure> {
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    let cancelled = || Failure("The wait was cancelled. The process was left alone.".to_owned());
    let Some(mut search) = search else {
        let ended = tokio::select! {
            ended = timeout_at(deadline, job.ended()) => ended,
            () = context.cancelled() => return Err(cancelled()),
        };
        if ended.is_err() {
            context.note(format!("Timed out after {seconds} s."));
        }
        return Ok(ended.map_or(WaitEnd::Timeout, |()| WaitEnd::Exit));
    };
    let early = search.line_in(&job.first_output.lock());
    if let Some(line) = early {
        context
            .note(format!("Matched in what it printed as it started; wait again for a later match: {line}"));
        return Ok(WaitEnd::Match);
    }
    let mut growth = job.transcript.growth();
    let mut end = None;
    let (end, note) = loop {
        // Also once more after the end, for the last words.
        if let Some(line) = job.transcript.search(&mut search).await {
            break (WaitEnd::Match, format!("Matched: {line}"));
        }
        if let Some(end) = end {
            break end;
        }
        end = tokio::select! {
            biased;
            () = context.cancelled() => return Err(cancelled()),
            // What the shell left running may yet print the text.
            () = job.over() => Some((WaitEnd::Exit, "It ended, with no match in the new output.".to_owned())),
            () = sleep_until(deadline) => {
                Some((WaitEnd::Timeout, format!("Timed out after {seconds} s, with no match in the new output.")))
            }
            _ = growth.changed() => None,
        };
    };
    context.note(note);
    if end != WaitEnd::Match && search.has_gaps {
        context.note("Some output was dropped before it could be searched.".to_owned());
    }
    Ok(end)
}
