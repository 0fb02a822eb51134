use std::fmt;

use gangway_protocol::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;

const MAX_BYTES: usize = 64;

/// The name of a memory, a skill or a profile: letters, digits and `._-`. Capitals are lowered, and spaces become dashes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for Name {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        let name = given.split_whitespace().collect::<Vec<_>>().join("-").to_lowercase();
        let is_valid = name.len() <= MAX_BYTES
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|next| next.is_alphanumeric() || "._-".contains(next));
        is_valid.then_some(Self(name)).ok_or_else(|| {
            Error::Invalid(format!(
                "{:?} is not a name: use up to {MAX_BYTES} bytes of letters, digits and ._-, starting with a letter or digit",
                text::preview(given, 80)
            ))
        })
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(given: String) -> Result<Self, Error> {
        given.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
