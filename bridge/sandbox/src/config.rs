//! The `[sandbox]` table.

use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {}

impl SandboxConfig {
    /// The same kind of sandbox, with no pool.
    pub fn for_one_sandbox(&self) -> Self {
        self.clone()
    }
}
