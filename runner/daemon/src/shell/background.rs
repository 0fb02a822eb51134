//! Commands that run on after the call that started them.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use gangway_protocol::text;
use gangway_protocol::tools::terminal::{Outcome, Terminal};
use parking_lot::Mutex;
use tokio::process::ChildStdin;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Shell;
use super::ending::Ending;
use super::transcript::Transcript;
use crate::context::Context;
use crate::system;

/// More than a project's servers and watchers, and few enough that a model can keep track.
const MAX_RUNNING: usize = 16;

/// Running or not. Each may hold some 300 KB of output, and the oldest that is over makes room.
const MAX_KEPT: usize = 32;

const MAX_COMMAND_BYTES: usize = 120;

/// Nothing tells when the processes that a shell left behind have ended.
const LEFTOVER_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Oldest first.
#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

pub struct Job {
    pub id: JobId,
    /// The start of the script, on one line.
    pub command: String,
    pub program: &'static str,
    pub started: Instant,
    /// Both streams, in the order in which they were written.
    pub transcript: Arc<Transcript>,
    /// What the call that started it returned, until a wait has matched or input was written. A quick server says
    /// there that it is ready, before anyone can wait for that.
    pub first_output: Mutex<String>,
    /// `None` once it is closed.
    pub input: tokio::sync::Mutex<Option<ChildStdin>>,
    state: watch::Sender<State>,
    stop: CancellationToken,
}

/// Random, since a count would start again with the sandbox, and give an old id to a new process.
#[derive(Clone, Copy)]
pub struct JobId(u32);

#[derive(Clone, Default)]
pub struct State {
    /// Of the shell.
    ending: Option<Ending>,
    /// Whether all that the shell started has ended too.
    pub is_over: bool,
}

impl Jobs {
    pub fn start(&self, call: &Terminal, folder: &Path, context: &Context) -> io::Result<Arc<Job>> {
        let mut jobs = self.0.lock();
        if jobs.iter().filter(|job| !job.state().is_over).count() >= MAX_RUNNING {
            return Err(io::Error::other(format!(
                "{MAX_RUNNING} background commands are running, which is the limit. List them with `process`, \
                 and kill one"
            )));
        }
        let id = JobId(rand::random());
        let (transcript, output) = Transcript::start(format!("{id}.log"))?;
        let memory_kills = system::memory_kills();
        let mut shell = Shell::on_script(call.shell, &call.command, folder, context, |command| {
            command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output.try_clone()?);
            Ok(())
        })?;
        let words: Vec<_> = call.command.split_whitespace().take(MAX_COMMAND_BYTES).collect();
        let job = Arc::new(Job {
            id,
            command: text::preview(&words.join(" "), MAX_COMMAND_BYTES),
            program: shell.program,
            started: Instant::now(),
            transcript,
            first_output: Mutex::default(),
            input: Some(shell.take_input()?).into(),
            state: watch::Sender::default(),
            stop: CancellationToken::new(),
        });
        if jobs.len() >= MAX_KEPT
            && let Some(oldest) = jobs.iter().position(|job| job.state().is_over)
        {
            jobs.remove(oldest);
        }
        jobs.push(job.clone());
        tokio::spawn(job.clone().supervise(shell, memory_kills));
        Ok(job)
    }

    pub fn all(&self) -> Vec<Arc<Job>> {
        self.0.lock().clone()
    }

    pub fn find(&self, id: &str) -> Option<Arc<Job>> {
        self.0.lock().iter().find(|job| job.id.to_string() == id).cloned()
    }
}

impl Job {
    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Waits for the shell to end.
    pub async fn ended(&self) {
        self.until(|state| state.ending.is_some()).await;
    }

    /// Waits for the shell and all that it started to end.
    pub async fn over(&self) {
        self.until(|state| state.is_over).await;
    }

    pub async fn kill(&self) {
        self.stop.cancel();
        self.over().await;
    }

    async fn until(&self, holds: fn(&State) -> bool) {
        // It only fails without a sender, and this has one.
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    async fn supervise(self: Arc<Self>, mut shell: Shell, memory_kills: u64) {
        let living = async {
            let ending = match shell.wait().await {
                Ok(status) => {
                    Ending::of_long_lived(status, &self.transcript.last_words().await, memory_kills)
                }
                Err(error) => Ending::without_code(Outcome::Lost, format!("Lost track of it: {error}.")),
            };
            let mut is_over = shell.session.is_empty();
            self.state.send_replace(State { ending: Some(ending), is_over });
            while !is_over {
                sleep(LEFTOVER_POLL_INTERVAL).await;
                is_over = shell.session.is_empty();
            }
        };
        let mut killed = None;
        if self.stop.run_until_cancelled(living).await.is_none() {
            let note = if shell.kill().await { "Killed." } else { "Killed, but some of it is still there." };
            killed = Some(Ending::without_code(Outcome::Cancelled, note.to_owned()));
        }
        self.state
            .send_modify(|state| *state = State { ending: killed.or(state.ending.take()), is_over: true });
    }
}

impl State {
    pub fn outcome(&self) -> Outcome {
        self.ending.as_ref().map_or(Outcome::Running, |ending| ending.outcome)
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.ending.as_ref()?.exit_code
    }

    pub fn has_failed(&self) -> bool {
        self.ending.is_some() && self.exit_code() != Some(0)
    }

    pub fn describe(&self) -> String {
        let Some(ending) = &self.ending else { return "Running.".to_owned() };
        let how = ending.describe();
        if self.is_over { how } else { format!("{how} Processes that it started are still running.") }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "p{:08x}", self.0)
    }
}
