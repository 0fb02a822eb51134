//! The settings that a sandbox's container depends on.

use gangway_core::settings::Settings;

use crate::config::{BackendKind, Limit, MEBIBYTE, Network, SandboxConfig};
use crate::docker::image;

pub const HOST_NAME: &str = "sandbox";

/// Enough for Chromium. A full `/dev/shm` counts as memory, so a small sandbox gets a quarter of its own.
const SHARED_MEMORY_BYTES: i64 = 256 * MEBIBYTE as i64;

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub(crate) image: String,
    pub(crate) network: Network,
    pub(crate) runtime: Option<String>,
    pub(crate) shared_memory_bytes: i64,
    /// Where a home is made with a size.
    pub(crate) disk_bytes: Option<i64>,
    pub(crate) memory_bytes: Option<i64>,
    /// In thousandths of a processor.
    pub(crate) cpu: Option<i64>,
    pub(crate) pids: Option<i64>,
}

impl Shape {
    pub(crate) fn of(settings: &Settings, config: &SandboxConfig) -> Self {
        let bytes = |mebibytes: u32| i64::from(mebibytes) * MEBIBYTE as i64;
        let memory_bytes = bytes(settings.memory_mb.get());
        Self {
            image: settings
                .image
                .as_ref()
                .map_or_else(image::default_name, |image| image.as_str().to_owned()),
            network: config.network,
            runtime: config.runtime.clone(),
            shared_memory_bytes: SHARED_MEMORY_BYTES.min(memory_bytes / 4),
            disk_bytes: (config.backend == BackendKind::Kubernetes).then(|| bytes(settings.disk_mb.get())),
            memory_bytes: Some(memory_bytes),
            cpu: Some(thousandths(settings.cpus.get())),
            pids: Some(settings.pids.get().into()),
        }
    }

    pub(crate) fn without(mut self, limits: &[Limit]) -> Self {
        for limit in limits {
            match limit {
                Limit::MemoryMb => self.memory_bytes = None,
                Limit::Cpus => self.cpu = None,
                Limit::Pids => self.pids = None,
            }
        }
        self
    }

    /// Whether the two differ only in what can be changed on a running container.
    pub(crate) fn can_become(&self, other: &Self) -> bool {
        self.clone().without(&Limit::ALL) == other.clone().without(&Limit::ALL)
    }
}

pub fn thousandths(processors: f64) -> i64 {
    (processors * 1_000.0).round() as i64
}
