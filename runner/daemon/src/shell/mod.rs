//! Shells: a fresh one for each script, started ahead of time, since starting takes longer than most scripts.

pub mod background;
pub mod capture;
pub mod clean;
pub mod ending;
pub mod interactive;
pub mod script_file;
pub mod transcript;
mod unread;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::HOME;
use gangway_protocol::programs::Program;
use gangway_protocol::text::quoted;
use gangway_protocol::tools::terminal;
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};

use self::script_file::ScriptFile;
use crate::context::Context;
use crate::program;
use crate::system::{self, Session};

/// What a waiting shell runs. The script comes on standard input, since an argument is limited to 128 KiB and
/// would make `pkill -f` match the shell itself. It is one line, so that the script's line numbers are its own.
/// The folder is reported twice, since the script may either call `exit` or replace the trap.
const BOOTSTRAP: &str = concat!(
    ". /proc/self/fd/0; exec </dev/null; trap '{ __report_folder; } 2>/dev/null' EXIT; ",
    r#"eval "$__script"; { __status=$?; set +x; __report_folder; } 2>/dev/null; exit "$__status""#,
);

/// What PowerShell runs around a script.
const POWERSHELL_BOOTSTRAP: &str = include_str!("bootstrap.ps1");

/// Without these, each start of PowerShell connects to its makers.
const POWERSHELL_OFFLINE: [(&str, &str); 2] =
    [("POWERSHELL_TELEMETRY_OPTOUT", "1"), ("POWERSHELL_UPDATECHECK", "Off")];

/// Added to the image's environment, so that nothing waits for a person and output comes as it is made.
pub const UNATTENDED: [(&str, &str); 10] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    ("PYTHONUNBUFFERED", "1"),
];

/// How long processes get to clean up between TERM and KILL.
const TERMINATE_GRACE: Duration = Duration::from_secs(1);

/// How long killed processes get to vanish.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

const MAX_PATH_BYTES: u64 = 4_096;

/// One for the next call, and one for a call that follows it at once.
const SPARES: usize = 2;

/// Starting a shell would compete with sending the result of the last.
const REFILL_DELAY: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Shells {
    spares: Mutex<VecDeque<Shell>>,
    refilling: tokio::sync::Mutex<()>,
}

impl Shells {
    /// A spare shell, or else a new one.
    pub fn take(&self) -> io::Result<Shell> {
        // The agent may have killed them.
        let alive = |mut spare: Shell| matches!(spare.child.try_wait(), Ok(None)).then_some(spare);
        std::iter::from_fn(|| self.spares.lock().pop_front())
            .find_map(alive)
            .map_or_else(|| best_shell(Shell::start), Ok)
    }

    pub fn prepare_spare(self: &Arc<Self>) {
        let shells = self.clone();
        tokio::spawn(async move {
            sleep(REFILL_DELAY).await;
            let _one_at_a_time = shells.refilling.lock().await;
            while shells.spares.lock().len() < SPARES {
                // Not a stand-in for bash, which the agent may be about to install.
                let Ok(spare) = Shell::start("bash") else { break };
                shells.spares.lock().push_back(spare);
            }
        });
    }
}

/// A shell that leads a session of its own.
pub struct Shell {
    pub program: &'static str,
    child: Child,
    session: Session,
    /// The shell writes its last folder here, by way of `/proc`, so that scripts inherit no descriptor for it.
    folder_report: File,
    /// A spare has none, since its script comes on its input.
    _script: Option<ScriptFile>,
}

impl Shell {
    /// Starts a shell on a script in a file, which leaves its input free. `connect` gives it its streams.
    pub fn on_script(
        kind: terminal::Shell,
        script: &str,
        folder: &Path,
        context: &Context,
        connect: impl Fn(&mut Command) -> io::Result<()>,
    ) -> io::Result<Self> {
        let folder_report = new_folder_report()?;
        let (program, child, file) = match kind {
            terminal::Shell::Bash => {
                let file = ScriptFile::new("script", &format!("__script={}", quoted(script)))?;
                let bootstrap = format!(r#". {}; eval "$__script"; exit"#, file.path().display());
                let (program, child) = best_shell(|name| {
                    let mut command = context.command(name);
                    connect(command.args(["-c", &bootstrap]).current_dir(folder).env("PWD", folder))?;
                    Ok((name, program::spawn(&mut command)?))
                })?;
                (program, child, file)
            }
            terminal::Shell::Pwsh => {
                let file = ScriptFile::new("script.ps1", script)?;
                let bootstrap = file.add("bootstrap.ps1", POWERSHELL_BOOTSTRAP)?;
                let mut connected = Ok(());
                let child = context.start(Program::Pwsh, |command| {
                    connected = connect(command);
                    command.args(["-NoProfile", "-NonInteractive", "-File"]).arg(bootstrap).arg(file.path());
                    command.arg(path_in_proc(&folder_report)).envs(POWERSHELL_OFFLINE).current_dir(folder)
                })?;
                connected?;
                ("pwsh", child, file)
            }
        };
        let session = child.id().map(Session).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { program, child, session, folder_report, _script: Some(file) })
    }

    /// Gives a spare its script.
    pub async fn run(
        &mut self,
        script: &str,
        folder: &Path,
        environment: &BTreeMap<String, String>,
    ) -> io::Result<()> {
        let report = path_in_proc(&self.folder_report);
        let exports: String = environment
            .iter()
            .map(|(name, value)| format!("export {}\n", quoted(&format!("{name}={value}"))))
            .collect();
        let preamble = format!(
            "{exports}cd -- {} || exit; unset OLDPWD\n__report_folder() {{ printf %s \"${{PWD-}}\" >|{report} || :; }}\n__script={}\n",
            quoted(&folder.to_string_lossy()),
            quoted(script),
        );
        self.take_input()?.write_all(preamble.as_bytes()).await
    }

    pub fn take_input(&mut self) -> io::Result<ChildStdin> {
        self.child.stdin.take().ok_or_else(used_twice)
    }

    pub fn take_output(&mut self) -> io::Result<(ChildStdout, ChildStderr)> {
        self.child.stdout.take().zip(self.child.stderr.take()).ok_or_else(used_twice)
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Ends the shell's whole session. Returns whether it is gone.
    pub async fn kill(&mut self) -> bool {
        end_session(self.session, &mut self.child).await
    }

    /// The folder that the script ended in, unless the shell was killed or replaced before it could say.
    pub fn last_folder(&self) -> Option<String> {
        let mut folder = String::new();
        (&self.folder_report).take(MAX_PATH_BYTES).read_to_string(&mut folder).ok()?;
        folder.starts_with('/').then_some(folder)
    }

    fn start(program: &'static str) -> io::Result<Self> {
        let folder_report = new_folder_report()?;
        let mut command = Command::new(program);
        command.args(["-c", BOOTSTRAP]).envs(identity()).envs(UNATTENDED).current_dir("/").kill_on_drop(true);
        system::in_new_session(&mut command);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let session = child.id().inspect(|id| system::prefer_as_memory_victim(*id)).map(Session);
        Ok(Self {
            program,
            child,
            session: session.ok_or(io::ErrorKind::NotFound)?,
            folder_report,
            _script: None,
        })
    }
}

fn new_folder_report() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("folder", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

fn path_in_proc(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

fn used_twice() -> io::Error {
    io::Error::other("a shell runs only one script")
}

/// Ends all of a session, which `leader` leads. Returns whether it is gone.
pub async fn end_session(session: Session, leader: &mut Child) -> bool {
    session.signal(Signal::TERM);
    // CONT only wakes a stopped process to hear that, and tells whether any is left.
    for (signal, patience) in [(Signal::CONT, TERMINATE_GRACE), (Signal::KILL, KILL_PATIENCE)] {
        let emptying = async {
            while session.signal(signal) {
                sleep(POLL_INTERVAL).await;
                // Until it is waited for, the leader itself stays in the session.
                let _ = leader.try_wait();
            }
        };
        if timeout(patience, emptying).await.is_ok() {
            return true;
        }
    }
    false
}

/// Starts bash, or sh in an image that lacks it.
fn best_shell<T>(start: impl Fn(&'static str) -> io::Result<T>) -> io::Result<T> {
    start("bash").or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => start("sh"),
        _ => Err(error),
    })
}

/// What every shell adds to the image's environment.
pub fn identity() -> impl Iterator<Item = (&'static str, &'static str)> {
    let language = std::env::var_os("LANG").is_none().then_some(("LANG", "C.UTF-8"));
    [("HOME", HOME), ("USER", "root")].into_iter().chain(language)
}
