//! Starting the programs that tools run, as a shell's commands are started, and running them within bounds.

use std::ffi::OsStr;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use gangway_protocol::programs::Program;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout, Command};
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::shell::capture::{Capture, DRAIN};
use crate::shell::{self, UNATTENDED, identity};
use crate::spill::Spill;
use crate::system::{self, Session};

/// Room for what a failing hook has to say. The rest goes to a file.
const MAX_STDERR_BYTES: usize = 8_000;

/// What one run of a program may take.
pub struct Bounds {
    pub time: Duration,
    pub stdout_bytes: u64,
}

pub struct Ran {
    pub end: End,
    /// As far as it came.
    pub stdout: Vec<u8>,
    /// Cleaned, and cut in the middle if it is long.
    pub stderr: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    ByItself(ExitStatus),
    TimedOut,
    TooMuchOutput,
}

/// A program whose whole session is ended if it is dropped while it runs, as at a cancel.
struct Running(Option<Child>);

impl Context {
    /// With the agent's variables, in the conversation's folder, and in a session of its own.
    pub fn command(&self, path: impl AsRef<OsStr>) -> Command {
        let mut command = unattended(path);
        command.envs(self.environment()).current_dir(self.working_directory());
        command
    }

    /// Starts a program once `prepare` has given it its arguments and streams. An error says what to do.
    pub fn start(
        &self,
        program: Program,
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> io::Result<Child> {
        let chosen = self.programs().get(&program);
        let path = chosen.map_or(program.usual_name(), String::as_str);
        spawn(prepare(&mut self.command(path))).map_err(|error| match (error.kind(), chosen) {
            (io::ErrorKind::NotFound, Some(_)) => {
                io::Error::other(format!("{path}, which the `programs` setting names, does not exist"))
            }
            (io::ErrorKind::NotFound, None) => {
                io::Error::other(format!("`{path}` is missing, so {}", program.remedy()))
            }
            _ => error,
        })
    }

    /// Runs a program on `input` until it ends, or else ends it with all that it started.
    pub async fn run(
        &self,
        program: Program,
        input: &[u8],
        bounds: Bounds,
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> io::Result<Ran> {
        let mut child = self.start(program, |command| {
            prepare(command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped())
        })?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let spill = Spill::new(format!("{}.{}.stderr", self.id(), child.id().unwrap_or_default()));
        let (mut running, mut errors) = (Running(None), Capture::new(MAX_STDERR_BYTES, spill));
        let child = running.0.insert(child);
        let [ended, overflowed] = <[CancellationToken; 2]>::default();
        let supervising = async {
            let _tell_the_others = ended.drop_guard_ref();
            let why = tokio::select! {
                status = child.wait() => return status.map(End::ByItself),
                () = tokio::time::sleep(bounds.time) => End::TimedOut,
                () = overflowed.cancelled() => End::TooMuchOutput,
            };
            end(child).await;
            Ok(why)
        };
        // A program that does not read all its input says why itself.
        let feeding = ended.run_until_cancelled(async move { stdin.write_all(input).await });
        let reading = read(stdout, bounds.stdout_bytes, &ended, &overflowed);
        let (end, _, stdout, _) =
            tokio::join!(supervising, feeding, reading, errors.read(stderr, &ended, drop));
        let end = if overflowed.is_cancelled() { End::TooMuchOutput } else { end? };
        Ok(Ran { end, stdout, stderr: errors.show(MAX_STDERR_BYTES).await.text })
    }
}

/// Reads until the pipe closes, or falls silent after the program has ended: a process left behind may hold it.
async fn read(
    pipe: ChildStdout,
    max_bytes: u64,
    ended: &CancellationToken,
    overflowed: &CancellationToken,
) -> Vec<u8> {
    let (mut pipe, mut bytes) = (pipe.take(max_bytes), Vec::new());
    let silence = async || {
        ended.cancelled().await;
        tokio::time::sleep(DRAIN).await;
    };
    loop {
        tokio::select! {
            biased;
            read = pipe.read_buf(&mut bytes) => if !read.is_ok_and(|length| length > 0) { break },
            () = silence() => break,
        }
    }
    if pipe.limit() == 0 {
        overflowed.cancel();
    }
    bytes
}

/// TERM comes first, on which git, for one, removes its locks.
async fn end(child: &mut Child) {
    if let Some(id) = child.id() {
        shell::end_session(Session(id), child).await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take().filter(|child| child.id().is_some()) {
            tokio::spawn(async move { end(&mut child).await });
        }
    }
}

/// A program that waits for no person, leads a session of its own, and is killed when it is dropped.
pub fn unattended(path: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(path);
    command.envs(identity()).envs(UNATTENDED).kill_on_drop(true);
    system::in_new_session(&mut command);
    command
}

/// The process is the kernel's first choice when memory runs out.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => {
            io::Error::other("the sandbox is at its limit of processes (the `pids` setting)")
        }
        _ => error,
    })?;
    child.id().inspect(|id| system::prefer_as_memory_victim(*id));
    Ok(child)
}
