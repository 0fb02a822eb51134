use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::terminal::{DEFAULT_TIMEOUT_SECONDS, Outcome, deadline_after, fit_timeout};
use super::{Limits, Risk, Subject, Tool, number};

/// Manage `terminal`'s background commands. Each call returns the output that you have not yet seen.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Process {
    /// `wait` ends on a match, an exit or the timeout.
    pub action: Action,
    pub id: Option<String>,
    /// A regex to wait for.
    pub until: Option<String>,
    /// Seconds to wait.
    #[serde(default = "number::<DEFAULT_TIMEOUT_SECONDS>")]
    #[schemars(range(min = 1))]
    pub timeout: u32,
    /// Kill it after the wait.
    #[serde(default)]
    pub kill: bool,
    /// Text to write. End a line with \n.
    pub input: Option<String>,
    /// End its input after the write.
    #[serde(default)]
    pub close_input: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    List,
    Read,
    Write,
    Wait,
    Kill,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProcessDetails {
    /// All of them for `list`, and otherwise the one that `id` names.
    pub processes: Vec<ProcessState>,
    /// What it has printed since the last call, cut like `content`.
    pub output: String,
    /// What ended a `wait`.
    pub wait_ended_by: Option<WaitEnd>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProcessState {
    pub id: String,
    /// The start of its script.
    pub command: String,
    /// `cancelled` if this tool killed it.
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    /// The file in the sandbox with its output, once it has printed a line.
    pub log_file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitEnd {
    Match,
    Exit,
    Timeout,
}

impl Tool for Process {
    const NAME: &'static str = "process";
    type Details = ProcessDetails;

    fn risk(&self) -> Risk {
        match self.action {
            Action::List | Action::Read | Action::Wait if !self.kill => Risk::Read,
            _ => Risk::Execute,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        let id = self.id.as_deref().unwrap_or_default();
        vec![match self.action {
            // The process may be a shell.
            Action::Write => Subject::Code(self.input.clone().unwrap_or_default()),
            _ if self.risk() == Risk::Execute => Subject::Script(format!("kill {id}")),
            _ => return Vec::new(),
        }]
    }

    /// Reading moves a cursor, so the order of calls matters.
    fn parallel(&self) -> bool {
        self.action == Action::List
    }

    fn deadline(&self) -> Duration {
        deadline_after(self.timeout)
    }

    fn fit_schema(schema: &mut schemars::Schema, limits: Limits) {
        fit_timeout(schema, limits);
    }
}
