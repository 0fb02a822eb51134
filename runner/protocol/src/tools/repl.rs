use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::terminal::{DEFAULT_TIMEOUT_SECONDS, deadline_after, fit_timeout};
use super::{Limits, Offer, Risk, Subject, Tool, number};

/// Run Python or JavaScript (Node) in an interpreter whose variables and imports last for the conversation. Shows
/// what the code prints and the value of its last expression. Top-level `await` works, and matplotlib figures come
/// back as images. There is no input.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repl {
    pub language: Language,
    /// It may have many lines. In Node, load modules with `require` or `await import()`.
    pub code: String,
    /// Start a new interpreter first, which forgets everything.
    #[serde(default)]
    pub reset: bool,
    /// Seconds until the code is interrupted.
    #[serde(default = "number::<DEFAULT_TIMEOUT_SECONDS>")]
    #[schemars(range(min = 1))]
    pub timeout: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Python,
    Node,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplDetails {
    pub outcome: ReplOutcome,
    /// What was printed since the last call, on either stream. Cut like `content`.
    pub output: String,
    /// The last expression's value, as the language shows it.
    pub value: Option<String>,
    /// What the code raised, with its traceback.
    pub error: Option<String>,
    /// Whether the code ran in a new interpreter, without the state of earlier calls.
    pub is_new: bool,
    /// Whether the interpreter lives on for the next call.
    pub state_kept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplOutcome {
    Finished,
    Raised,
    TimedOut,
    Cancelled,
    Crashed,
}

impl Tool for Repl {
    const NAME: &'static str = "repl";
    const OFFER: Offer = Offer::OnDemand;
    type Details = ReplDetails;

    fn risk(&self) -> Risk {
        Risk::Execute
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Code(self.code.clone())]
    }

    fn deadline(&self) -> Duration {
        deadline_after(self.timeout)
    }

    fn fit_schema(schema: &mut schemars::Schema, limits: Limits) {
        fit_timeout(schema, limits);
    }
}
