use gangway_protocol::tools::{Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::is_within;
use super::{BridgeTool, Work};
use crate::pending::Question;

/// As many buttons as every chat shows well.
const MAX_CHOICES: usize = 10;

const MAX_CHOICE_BYTES: usize = 200;

const MAX_QUESTION_BYTES: usize = 4_000;

/// Ask the user something that you cannot find out or decide yourself, and wait for the answer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskUser {
    question: String,
    /// Up to 10 short answers to pick from. The user can also write another.
    choices: Option<Vec<String>>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AskUserDetails {
    pub answer: String,
}

impl Tool for AskUser {
    const NAME: &'static str = "ask_user";
    type Details = AskUserDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    fn parallel(&self) -> bool {
        false
    }
}

impl BridgeTool for AskUser {
    fn work(self) -> Result<Work, String> {
        let (question, choices) = (self.question, self.choices.unwrap_or_default());
        if !is_within(&question, MAX_QUESTION_BYTES) {
            return Err(format!("`question` takes 1 to {MAX_QUESTION_BYTES} bytes of text"));
        }
        if choices.len() > MAX_CHOICES || !choices.iter().all(|choice| is_within(choice, MAX_CHOICE_BYTES)) {
            return Err(format!(
                "`choices` takes at most {MAX_CHOICES} texts of 1 to {MAX_CHOICE_BYTES} bytes"
            ));
        }
        Ok(Work::Ask(Question { question, choices }))
    }
}
