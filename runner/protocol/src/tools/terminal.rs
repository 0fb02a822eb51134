use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Interruption, Limits, Offer, Risk, Subject, Tool, number};

const DEFAULT_TIMEOUT_SECONDS: u32 = 30;

/// Time to kill a command that ran out of its own, and to collect its output.
const KILL_ALLOWANCE: Duration = Duration::from_secs(15);

/// Run a bash script as root on your Linux computer. Each call gets a fresh shell with no input: files, installed
/// packages and `cd` persist, variables do not. To leave a server running, end its line with `&`.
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
    /// The shell that runs the script.
    #[serde(default)]
    pub shell: Shell,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shell {
    #[default]
    Bash,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TerminalDetails {
    /// The shell's status, 128 plus the number for a signal. Null if the command was stopped or lost.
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
}

impl Tool for Terminal {
    const NAME: &'static str = "terminal";
    const OFFER: Offer = Offer::Core;
    type Details = TerminalDetails;

    fn risk(&self) -> Risk {
        Risk::Execute
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Script(self.command.clone())]
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(self.timeout.into()) + KILL_ALLOWANCE
    }

    fn fit_schema(schema: &mut schemars::Schema, limits: Limits) {
        if let Some(timeout) = schema.pointer_mut("/properties/timeout") {
            timeout["maximum"] = limits.max_timeout_seconds.into();
            timeout["default"] = DEFAULT_TIMEOUT_SECONDS.min(limits.max_timeout_seconds).into();
        }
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
        })
    }
}
