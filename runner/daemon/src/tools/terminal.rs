//! `terminal`: a script in a fresh shell.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use gangway_protocol::frames::{Output, OutputStream};
use gangway_protocol::tools::terminal::{self, Outcome, Terminal, TerminalDetails};
use tokio::io::AsyncRead;
use tokio_util::sync::CancellationToken;

use super::{Failure, Report, Run};
use crate::context::Context;
use crate::shell::Shell;
use crate::shell::capture::{self, Capture};
use crate::shell::ending::Ending;
use crate::spill::Spill;
use crate::system;

const STDERR_HEADING: &str = "[stderr]\n";

/// How long a background command is watched, so that one that fails at once is not reported as running.
const FIRST_WATCH: Duration = Duration::from_millis(500);

/// The same for PowerShell, which takes most of a second to start.
const FIRST_WATCH_OF_POWERSHELL: Duration = Duration::from_millis(1_500);

enum End {
    ByItself(ExitStatus),
    /// Because it timed out or was cancelled.
    Stopped(Outcome),
}

impl Run for Terminal {
    const WATCHES_CANCEL: bool = true;

    async fn run(self, context: &Context) -> Result<Report<TerminalDetails>, Failure> {
        if self.command.contains('\0') {
            return Err(Failure(
                r"`command` cannot hold a NUL character. Write it as `printf '\0'` does.".to_owned(),
            ));
        }
        let folder = starting_folder(&self, context)?;
        context.watch_egress();
        if self.background {
            return start_in_background(&self, &folder, context).await;
        }
        let (memory_kills, refused_forks) = (system::memory_kills(), system::refused_forks());
        let mut shell = start(&self, &folder, context).await.map_err(cannot_start)?;
        let pipes = shell.take_output().map_err(cannot_start)?;

        let (end, stdout, stderr) = follow(&mut shell, pipes, self.timeout, context).await;
        if system::refused_forks() > refused_forks {
            context.note("A process could not start at the sandbox's limit (the `pids` setting).".to_owned());
        }
        context.machine.shells.prepare_spare();
        let end = end.map_err(|error| Failure(format!("Lost track of the shell: {error}.")))?;
        let Ending { outcome, exit_code, notes } =
            judge(end, stderr.tail(), system::memory_kills() > memory_kills, &self);
        notes.into_iter().for_each(|note| context.note(note));
        note_surprises(&self, shell.program, context);
        if let Some(last) = shell.last_folder().filter(|_| self.working_directory.is_none()) {
            context.set_working_directory(last);
        }
        Ok(report(stdout, stderr, outcome, exit_code, context.budget()).await)
    }
}

async fn start(call: &Terminal, folder: &Path, context: &Context) -> io::Result<Shell> {
    if call.shell == terminal::Shell::Bash {
        let mut shell = context.machine.shells.take()?;
        return shell.run(&call.command, folder, context.environment()).await.map(|()| shell);
    }
    Shell::on_script(call.shell, &call.command, folder, context, |command| {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(())
    })
}

async fn start_in_background(
    call: &Terminal,
    folder: &Path,
    context: &Context,
) -> Result<Report<TerminalDetails>, Failure> {
    let job = context.machine.jobs.start(call, folder, context).map_err(cannot_start)?;
    let watch = match call.shell {
        terminal::Shell::Bash => FIRST_WATCH,
        terminal::Shell::Pwsh => FIRST_WATCH_OF_POWERSHELL,
    };
    tokio::select! {
        _ = tokio::time::timeout(watch, job.ended()) => {}
        () = context.cancelled() => job.kill().await,
    }
    let state = job.state();
    let (outcome, exit_code) = (state.outcome(), state.exit_code());
    context.note(format!("Process {}: {}", job.id, state.describe()));
    if !state.is_over {
        context.note("Use `process` with this id to read its output, wait for it or kill it.".to_owned());
    }
    note_surprises(call, job.program, context);
    let output = job.transcript.take(context.budget()).await;
    // The notice of a cut is not the process's to match.
    if !output.is_cut {
        job.first_output.lock().push_str(&output.text);
    }
    let content = if output.text.trim().is_empty() { "(no output)" } else { &output.text }.to_owned();
    let details = TerminalDetails {
        exit_code,
        stdout: output.text,
        stderr: String::new(),
        outcome,
        stdout_file: output.file,
        stderr_file: None,
        id: Some(job.id.to_string()),
    };
    Ok(Report { is_error: state.has_failed(), truncated: output.is_cut, ..Report::new(content, details) })
}

fn note_surprises(call: &Terminal, program: &str, context: &Context) {
    if let Some(effect) = gangway_protocol::destructive::effect(&call.command) {
        context.note(format!("This command is destructive: it {effect}."));
    }
    if program == "sh" {
        context.note("This image has no bash, so `sh` ran the script.".to_owned());
    }
}

fn starting_folder(call: &Terminal, context: &Context) -> Result<PathBuf, Failure> {
    let Some(given) = &call.working_directory else { return Ok(context.working_directory()) };
    let folder = context.resolve(given);
    if !folder.is_dir() {
        return Err(Failure(format!(
            "`working_directory` {} is not a folder. Make it first.",
            folder.display()
        )));
    }
    Ok(folder)
}

fn cannot_start(error: io::Error) -> Failure {
    Failure(match error.kind() {
        io::ErrorKind::WouldBlock => {
            "Not run: the sandbox is at its limit of processes (the `pids` setting). \
                                      Wait for some to end, or have the sandbox stopped."
                .to_owned()
        }
        io::ErrorKind::NotFound => "Not run: the sandbox has neither bash nor sh. Have it reset.".to_owned(),
        io::ErrorKind::Other => format!("Not run: {error}."),
        _ => format!("Not run: the shell did not start: {error}."),
    })
}

/// Collects the output until the shell ends, times out or is cancelled.
async fn follow(
    shell: &mut Shell,
    (stdout, stderr): (tokio::process::ChildStdout, tokio::process::ChildStderr),
    timeout_seconds: u32,
    context: &Context,
) -> (io::Result<End>, Capture, Capture) {
    let spill = |ending| Spill::new(format!("{}.{ending}", context.id()));
    let [mut out, mut err] = ["stdout", "stderr"].map(|name| Capture::new(context.budget(), spill(name)));
    let show = |stream| move |text| context.stream(Output { stream, text });
    let ended = CancellationToken::new();
    let supervising = async {
        let _tell_the_readers = ended.drop_guard_ref();
        let why = tokio::select! {
            status = shell.wait() => return status.map(End::ByItself),
            () = tokio::time::sleep(Duration::from_secs(timeout_seconds.into())) => Outcome::TimedOut,
            () = context.cancelled() => Outcome::Cancelled,
        };
        if !shell.kill().await {
            context.note("Some of its processes were still there after being killed.".to_owned());
        }
        Ok(End::Stopped(why))
    };
    let (end, stdout, stderr) = tokio::join!(
        supervising,
        out.read(stdout, &ended, show(OutputStream::Stdout)),
        err.read(stderr, &ended, show(OutputStream::Stderr)),
    );

    let held: Vec<_> = stdout.map(boxed).into_iter().chain(stderr.map(boxed)).collect();
    if !held.is_empty() {
        let log = spill("log");
        context.note(format!(
            "A background process is still running. What it prints goes to {}",
            log.path().display()
        ));
        tokio::spawn(capture::log_background(held, log));
    }
    (end, out, err)
}

fn boxed(pipe: impl AsyncRead + Send + Unpin + 'static) -> Box<dyn AsyncRead + Send + Unpin> {
    Box::new(pipe)
}

fn judge(end: End, stderr: &str, memory_ran_out: bool, call: &Terminal) -> Ending {
    match end {
        End::ByItself(status) => Ending::of(status, stderr, memory_ran_out),
        End::Stopped(Outcome::TimedOut) => {
            let advice = "Raise `timeout`, or set `background` to leave it running";
            let note = format!("Timed out after {} s, and was killed. {advice}.", call.timeout);
            Ending::without_code(Outcome::TimedOut, note)
        }
        End::Stopped(why) => {
            Ending::without_code(why, "Cancelled, and its processes were killed.".to_owned())
        }
    }
}

/// Shares the budget between the streams: each may have half, and whatever the other does not need.
async fn report(
    stdout: Capture,
    stderr: Capture,
    outcome: Outcome,
    exit_code: Option<i32>,
    budget: usize,
) -> Report<TerminalDetails> {
    let room = if stderr.size() == 0 { budget } else { budget.saturating_sub(STDERR_HEADING.len() + 1) };
    let stderr = stderr.show(room - stdout.size().min(room / 2)).await;
    let stdout = stdout.show(room - stderr.text.len()).await;
    let mut content = stdout.text.clone();
    if !stderr.text.is_empty() {
        let line_end = if content.is_empty() || content.ends_with('\n') { "" } else { "\n" };
        content.extend([line_end, STDERR_HEADING, &stderr.text]);
    }
    if content.trim().is_empty() {
        "(no output)".clone_into(&mut content);
    }
    Report {
        is_error: exit_code != Some(0),
        truncated: stdout.is_cut || stderr.is_cut,
        ..Report::new(
            content,
            TerminalDetails {
                exit_code,
                stdout: stdout.text,
                stderr: stderr.text,
                outcome,
                stdout_file: stdout.file,
                stderr_file: stderr.file,
                id: None,
            },
        )
    }
}
