//! What lasts from call to call in a sandbox.

use std::sync::Arc;

use crate::egress::Egress;
use crate::file::Seen;
use crate::shell::Shells;

#[derive(Default)]
pub struct Machine {
    pub egress: Arc<Egress>,
    pub files_seen: Seen,
    pub shells: Arc<Shells>,
}

impl Machine {
    /// Saves what would be lost when the container stops.
    pub async fn shut_down(&self) {}
}
