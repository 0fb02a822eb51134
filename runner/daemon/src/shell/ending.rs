//! How a process ended, for programs and in words.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use gangway_protocol::tools::terminal::Outcome;

use crate::system;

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

#[derive(Clone)]
pub struct Ending {
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    /// Sentences for the model. There are none if all went well.
    pub notes: Vec<String>,
}

impl Ending {
    pub fn without_code(outcome: Outcome, note: String) -> Self {
        Self { outcome, exit_code: None, notes: vec![note] }
    }

    /// The notes, or that all went well.
    pub fn describe(&self) -> String {
        if self.notes.is_empty() { "Exit code 0.".to_owned() } else { self.notes.join(" ") }
    }

    /// `last_words` are the end of its standard error.
    pub fn of(status: ExitStatus, last_words: &str, memory_ran_out: bool) -> Self {
        let mut notes = Vec::new();
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1);
        // A shell exits with 128 plus the signal that ended its last command. So can a script, but then the shell has
        // not reported a death.
        let known = SIGNALS.iter().find(|(signal, ..)| code == 128 + signal);
        let is_reported = known.is_some_and(|(.., words)| last_words.contains(words));
        let outcome = if memory_ran_out && code != 0 {
            Outcome::OutOfMemory
        } else if status.signal().is_some() || is_reported {
            let name =
                known.map_or_else(|| format!("signal {}", code - 128), |(_, name, _)| (*name).to_owned());
            notes.push(format!("Ended by {name}."));
            Outcome::Signalled
        } else {
            Outcome::Exited
        };
        if code != 0 {
            notes.push(format!("Exit code {code}."));
        }
        if memory_ran_out {
            let limit =
                system::memory_limit().map(|bytes| format!(" of {} MB", bytes >> 20)).unwrap_or_default();
            notes.push(format!(
                "Out of memory: a process was killed at the sandbox's limit{limit} (the `memory_mb` setting)."
            ));
        }
        Self { outcome, exit_code: Some(code), notes }
    }

    /// For a process that has lived long, while the kernel may have killed others for lack of memory.
    /// `memory_kills` is the count at its start.
    pub fn of_long_lived(status: ExitStatus, last_words: &str, memory_kills: u64) -> Self {
        let was_killed = status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL);
        Self::of(status, last_words, was_killed && system::memory_kills() > memory_kills)
    }
}
