//! The `[sandbox]` table.

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub network: Network,
    /// One of the engine's runtimes, such as `runsc`, instead of its default.
    pub runtime: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// None of its own: every connection goes through the bridge's policy.
    #[default]
    Filtered,
    /// The engine's default network, and no policy.
    Direct,
}

impl SandboxConfig {
    /// The same kind of sandbox, with no pool.
    pub fn for_one_sandbox(&self) -> Self {
        self.clone()
    }
}
