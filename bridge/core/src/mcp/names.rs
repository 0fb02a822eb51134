//! The names of servers, and those under which their tools are offered.

use std::fmt;

use gangway_protocol::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::settings::BadValue;

const START: &str = "mcp__";

/// What the strictest provider takes.
const MAX_TOOL_BYTES: usize = 64;

/// It leaves a tool room for a name.
const MAX_SERVER_BYTES: usize = 32;

const HASH_DIGITS: usize = 8;

/// Up to 32 letters, digits, hyphens and single underscores.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ServerName(String);

impl TryFrom<String> for ServerName {
    type Error = BadValue;

    fn try_from(name: String) -> Result<Self, BadValue> {
        // So the first two underscores after it end it, and no server can pass for another.
        if name.len() <= MAX_SERVER_BYTES && name.split('_').all(is_plain) {
            return Ok(Self(name));
        }
        Err(BadValue(format!(
            "{:?} cannot be part of a tool's name: call the server by up to {MAX_SERVER_BYTES} letters, digits \
             and hyphens, with single underscores between them",
            text::preview(&name, 80)
        )))
    }
}

impl fmt::Display for ServerName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl ServerName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What the names of its tools start with.
    pub(crate) fn prefix(&self) -> String {
        format!("{START}{self}__")
    }

    /// A name that must be changed ends in a hash of the original. So it clashes with no other, and no change in the
    /// server's list can move it, with its rules and its risk, to another tool.
    pub(crate) fn tool(&self, original: &str) -> String {
        let whole = self.prefix() + original;
        if is_plain(original) && whole.len() <= MAX_TOOL_BYTES {
            return whole;
        }
        let (plain, hash) = (whole.replace(|next| !fits(next), "_"), hex::encode(Sha256::digest(original)));
        format!("{}_{}", text::head(&plain, MAX_TOOL_BYTES - HASH_DIGITS - 1), text::head(&hash, HASH_DIGITS))
    }
}

/// The server in a name that has the form of a server's tool.
pub(crate) fn server_of(tool: &str) -> Option<&str> {
    let (server, rest) = tool.strip_prefix(START)?.split_once("__")?;
    (is_plain(server) && is_plain(rest) && tool.len() <= MAX_TOOL_BYTES).then_some(server)
}

/// Whether a glob is plainly about servers' tools, which are not known before they are needed.
pub(crate) fn is_glob_for_tools(glob: &str) -> bool {
    let is_open = glob.starts_with(START) && glob.contains(['*', '?']);
    is_open || server_of(glob).is_some() || (glob.starts_with('*') && glob.contains("__"))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(fits)
}

fn fits(next: char) -> bool {
    next.is_ascii_alphanumeric() || "_-".contains(next)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_tool_gets_a_valid_name_of_its_own() {
        let server = ServerName::try_from("s".repeat(MAX_SERVER_BYTES)).unwrap();
        let long = "x".repeat(100);
        let originals = ["a_b", "a.b", "a b", "語", "本", "", "_a", &long, &format!("{long}y")];
        let names: HashSet<_> = originals.iter().map(|original| server.tool(original)).collect();
        assert_eq!(names.len(), originals.len());
        assert!(names.iter().all(|name| server_of(name) == Some(server.as_str())), "{names:?}");
        for name in ["", "a__b", "a_", "a.b", &long] {
            assert!(ServerName::try_from(name.to_owned()).is_err(), "{name}");
        }
    }
}
