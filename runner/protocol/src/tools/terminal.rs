use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Interruption, Limits, Offer, Risk, Subject, Tool, number};

pub(super) const DEFAULT_TIMEOUT_SECONDS: u32 = 30;

/// Time to kill a command that ran out of its own, and to collect its output.
const KILL_ALLOWANCE: Duration = Duration::from_secs(15);

/// Run a bash script as root on your Linux computer. Each call gets a fresh shell with no input: files and
/// `cd` persist, variables do not.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Terminal {
    /// The script. It may have many lines.
    pub command: String,
    /// Seconds until it is killed.
    #[serde(default = "number::<DEFAULT_TIMEOUT_SECONDS>")]
    #[schemars(range(min = 1))]
    pub timeout: u32,
    /// The folder to run in, for this call only.
    pub working_directory: Option<String>,
    /// For servers and long jobs: return at once with an id for `process`, and run with no timeout.
    #[serde(default)]
    pub background: bool,
    /// `pwsh` is PowerShell.
    #[serde(default)]
    pub shell: Shell,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shell {
    #[default]
    Bash,
    Pwsh,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TerminalDetails {
    /// The shell's status, 128 plus the number for a signal. Null if the command was stopped or lost, or still runs.
    pub exit_code: Option<i32>,
    /// Cut like `content`.
    pub stdout: String,
    /// Cut like `content`.
    pub stderr: String,
    pub outcome: Outcome,
    /// The file in the sandbox that holds more of `stdout`, if it was cut.
    pub stdout_file: Option<String>,
    /// The file in the sandbox that holds more of `stderr`, if it was cut.
    pub stderr_file: Option<String>,
    /// What `process` calls a background command, both of whose streams are in `stdout`.
    pub id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Exited,
    Signalled,
    TimedOut,
    OutOfMemory,
    Cancelled,
    Lost,
    Running,
}

impl Tool for Terminal {
    const NAME: &'static str = "terminal";
    const OFFER: Offer = Offer::Core;
    type Details = TerminalDetails;

    fn risk(&self) -> Risk {
        Risk::Execute
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![match self.shell {
            Shell::Bash => Subject::Script(self.command.clone()),
            Shell::Pwsh => Subject::Code(self.command.clone()),
        }]
    }

    fn deadline(&self) -> Duration {
        deadline_after(self.timeout)
    }

    fn fit_schema(schema: &mut schemars::Schema, limits: Limits) {
        fit_timeout(schema, limits);
    }

    fn interrupted(how: Interruption) -> Option<TerminalDetails> {
        Some(TerminalDetails {
            exit_code: None,
            stdout: String::new(),
            stderr: String::new(),
            outcome: match how {
                Interruption::Cancelled => Outcome::Cancelled,
                Interruption::Lost => Outcome::Lost,
            },
            stdout_file: None,
            stderr_file: None,
            id: None,
        })
    }
}

pub(super) fn deadline_after(timeout_seconds: u32) -> Duration {
    Duration::from_secs(timeout_seconds.into()) + KILL_ALLOWANCE
}

/// Holds a `timeout` parameter to the agent's `max_timeout`.
pub(super) fn fit_timeout(schema: &mut schemars::Schema, limits: Limits) {
    if let Some(timeout) = schema.pointer_mut("/properties/timeout") {
        timeout["maximum"] = limits.max_timeout_seconds.into();
        timeout["default"] = DEFAULT_TIMEOUT_SECONDS.min(limits.max_timeout_seconds).into();
    }
}
