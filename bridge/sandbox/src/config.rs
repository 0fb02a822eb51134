//! The `[sandbox]` table.

use std::time::Duration;

use gangway_core::settings::{Settings, Within};
use serde::Deserialize;

use crate::kubernetes::KubernetesConfig;

pub const MEBIBYTE: u64 = 1024 * 1024;

const YEAR_IN_SECONDS: u32 = 365 * 24 * 60 * 60;

/// Left to the system, the engine and the bridge when `max_running` is worked out.
const RESERVED_MEMORY_BYTES: u64 = 1024 * MEBIBYTE;

/// For each bridge, where a scheduler decides what fits.
const MAX_RUNNING_IN_CLUSTER: u64 = 1_000;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub backend: BackendKind,
    pub kubernetes: KubernetesConfig,
    pub network: Network,
    /// One of Docker's runtimes, such as `runsc`, or a runtime class of the cluster, instead of the default.
    pub runtime: Option<String>,
    /// How many are started and waiting for a new agent.
    pub pool: u16,
    max_running: Option<Within<1, 100_000>>,
    /// How long a caller waits for room.
    pub queue_seconds: Seconds,
    pub idle_stop_seconds: Seconds,
    /// How long busy background processes alone keep one awake.
    pub max_background_seconds: Seconds,
    /// How often running time is charged, and the engine's containers are compared with the store.
    pub upkeep_seconds: Seconds,
    /// How often the files of those that have been at work are measured.
    pub disk_check_seconds: Seconds,
    /// With less free space than this on the host, the one that grows fastest is stopped.
    pub min_free_disk_mb: u32,
    /// The limits that sandboxes may go without, if the engine cannot enforce them.
    pub allow_unenforced: Vec<Limit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackendKind {
    #[default]
    Docker,
    Kubernetes,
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

/// A setting of an agent that the engine enforces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    MemoryMb,
    Cpus,
    Pids,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Within<1, YEAR_IN_SECONDS>")]
pub struct Seconds(u32);

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            backend: BackendKind::default(),
            kubernetes: KubernetesConfig::default(),
            network: Network::default(),
            runtime: None,
            pool: 2,
            max_running: None,
            queue_seconds: Seconds(60),
            idle_stop_seconds: Seconds(900),
            max_background_seconds: Seconds(3_600),
            upkeep_seconds: Seconds(180),
            disk_check_seconds: Seconds(30),
            min_free_disk_mb: 1_024,
            allow_unenforced: Vec::new(),
        }
    }
}

impl SandboxConfig {
    /// The same kind of sandbox for a short trial: with no pool, no measuring, and whatever limits the engine has.
    pub fn for_one_sandbox(&self) -> Self {
        Self {
            pool: 0,
            disk_check_seconds: Seconds(YEAR_IN_SECONDS),
            allow_unenforced: Limit::ALL.into(),
            ..self.clone()
        }
    }

    /// By default each sandbox is given half of its limit, since few are near it at the same time.
    pub(crate) fn max_running(&self, host_memory_bytes: Option<u64>, defaults: &Settings) -> usize {
        let share = u64::from(defaults.memory_mb.get()) * MEBIBYTE / 2;
        let fitting = host_memory_bytes.map_or(MAX_RUNNING_IN_CLUSTER, |bytes| {
            (bytes.saturating_sub(RESERVED_MEMORY_BYTES) / share).max(1)
        });
        self.max_running.map_or(fitting as usize, |given| given.get() as usize)
    }
}

impl Limit {
    pub const ALL: [Self; 3] = [Self::MemoryMb, Self::Cpus, Self::Pids];

    pub fn setting(self) -> &'static str {
        match self {
            Self::MemoryMb => "memory_mb",
            Self::Cpus => "cpus",
            Self::Pids => "pids",
        }
    }
}

impl Seconds {
    pub fn get(self) -> Duration {
        Duration::from_secs(self.0.into())
    }
}

impl From<Within<1, YEAR_IN_SECONDS>> for Seconds {
    fn from(seconds: Within<1, YEAR_IN_SECONDS>) -> Self {
        Self(seconds.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_that_may_run_follows_the_memory_of_the_host() {
        let fitting = |mebibytes| {
            SandboxConfig::default().max_running(Some(mebibytes * MEBIBYTE), &Settings::default())
        };
        assert_eq!([900, 3_900, 16_000, 64_000].map(fitting), [1, 2, 14, 61]);
    }
}
