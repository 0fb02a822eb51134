//! `terminal`: a script in a fresh shell.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use gangway_protocol::frames::{Output, OutputStream};
use gangway_protocol::tools::terminal::{Outcome, Terminal, TerminalDetails};
use tokio::io::AsyncRead;
use tokio_util::sync::CancellationToken;

use super::{Failure, Report, Run};
use crate::context::Context;
use crate::shell::Shell;
use crate::shell::capture::{self, Capture};
use crate::spill::Spill;
use crate::system;

const STDERR_HEADING: &str = "[stderr]\n";

/// The signals that end programs, with the words in which a shell reports each.
const SIGNALS: [(i32, &str, &str); 9] = [
    (libc::SIGHUP, "SIGHUP", "Hangup"),
    (libc::SIGQUIT, "SIGQUIT", "Quit"),
    (libc::SIGILL, "SIGILL", "Illegal instruction"),
    (libc::SIGABRT, "SIGABRT", "Aborted"),
    (libc::SIGBUS, "SIGBUS", "Bus error"),
    (libc::SIGFPE, "SIGFPE", "Floating point exception"),
    (libc::SIGKILL, "SIGKILL", "Killed"),
    (libc::SIGSEGV, "SIGSEGV", "Segmentation fault"),
    (libc::SIGTERM, "SIGTERM", "Terminated"),
];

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
        let (memory_kills, refused_forks) = (system::memory_kills(), system::refused_forks());
        context.watch_egress();
        let mut shell = context.machine.shells.take().map_err(cannot_start)?;
        let pipes = shell.run(&self.command, &folder, context.environment()).await.map_err(cannot_start)?;

        let (end, stdout, stderr) = follow(&mut shell, pipes, self.timeout, context).await;
        if system::refused_forks() > refused_forks {
            context.note("A process could not start at the sandbox's limit (the `pids` setting).".to_owned());
        }
        context.machine.shells.prepare_spare();
        let end = end.map_err(|error| Failure(format!("Lost track of the shell: {error}.")))?;
        let (outcome, exit_code) =
            judge(end, stderr.tail(), system::memory_kills() > memory_kills, &self, context);
        if let Some(effect) = gangway_protocol::destructive::effect(&self.command) {
            context.note(format!("This command is destructive: it {effect}."));
        }
        if shell.program != "bash" {
            context.note(format!("This image has no bash, so `{}` ran the script.", shell.program));
        }
        if let Some(last) = shell.last_folder().filter(|_| self.working_directory.is_none()) {
            context.set_working_directory(last);
        }
        Ok(report(stdout, stderr, outcome, exit_code, context.budget()).await)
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

/// Names how the command ended, and notes that for the model unless all went well.
fn judge(
    end: End,
    stderr: &str,
    memory_ran_out: bool,
    call: &Terminal,
    context: &Context,
) -> (Outcome, Option<i32>) {
    let status = match end {
        End::ByItself(status) => status,
        End::Stopped(Outcome::TimedOut) => {
            let advice = "Raise `timeout`, or end the line with `&` to leave it running";
            context.note(format!("Timed out after {} s, and was killed. {advice}.", call.timeout));
            return (Outcome::TimedOut, None);
        }
        End::Stopped(why) => {
            context.note("Cancelled, and its processes were killed.".to_owned());
            return (why, None);
        }
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
    // A shell exits with 128 plus the signal that ended its last command. So can a script, but then the shell has
    // not reported a death.
    let known = SIGNALS.iter().find(|(signal, ..)| code == 128 + signal);
    let is_reported = known.is_some_and(|(.., words)| stderr.contains(words));
    let outcome = if memory_ran_out && code != 0 {
        Outcome::OutOfMemory
    } else if status.signal().is_some() || is_reported {
        let name = known.map_or_else(|| format!("signal {}", code - 128), |(_, name, _)| (*name).to_owned());
        context.note(format!("Ended by {name}."));
        Outcome::Signalled
    } else {
        Outcome::Exited
    };
    if code != 0 {
        context.note(format!("Exit code {code}."));
    }
    if memory_ran_out {
        let limit = system::memory_limit().map(|bytes| format!(" of {} MB", bytes >> 20)).unwrap_or_default();
        context.note(format!(
            "Out of memory: a process was killed at the sandbox's limit{limit} (the `memory_mb` setting)."
        ));
    }
    (outcome, Some(code))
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
            },
        )
    }
}
