//! The `[cluster]` table, which counts when the store is PostgreSQL.

use std::time::Duration;

use gangway_core::settings::Within;
use serde::Deserialize;

/// Enough for bridges on one host, and closed to all others.
const DEFAULT_LISTEN: &str = "127.0.0.1:0";

const DEFAULT_CONNECTIONS: u32 = 16;

/// Longer than a link to sign in lasts, which only its owner remembers.
const DEFAULT_RELEASE_SECONDS: u32 = 15 * 60;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterConfig {
    /// Where this bridge listens for the others.
    pub listen: Option<String>,
    /// Where they reach it, if that is not the same.
    pub address: Option<String>,
    connections: Option<Within<2, 1_000>>,
    release_seconds: Option<Within<1, 86_400>>,
}

impl ClusterConfig {
    pub fn listen(&self) -> &str {
        self.listen.as_deref().unwrap_or(DEFAULT_LISTEN)
    }

    /// To the database, beside the one that keeps up the lease.
    pub fn connections(&self) -> u32 {
        self.connections.map_or(DEFAULT_CONNECTIONS, Within::get)
    }

    /// How long an idle agent stays with its bridge.
    pub fn release_after(&self) -> Duration {
        Duration::from_secs(self.release_seconds.map_or(DEFAULT_RELEASE_SECONDS, Within::get).into())
    }
}
