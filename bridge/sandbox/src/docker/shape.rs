//! What a sandbox's container looks like.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, ContainerUpdateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
    MountType, MountVolumeOptions, ResourcesUlimits,
};
use gangway_core::settings::Settings;
use gangway_protocol::{HOME, RESOLVER};

use super::{image, runner};
use crate::config::{Network, SandboxConfig};

/// Records what cannot be changed on a container that exists.
const ISOLATION_LABEL: &str = "gangway.isolation";

const HOST_NAME: &str = "sandbox";

const MEBIBYTE: i64 = 1024 * 1024;

/// Enough for Chromium. A full `/dev/shm` counts as memory, so a small sandbox gets a quarter of its own.
const SHARED_MEMORY_BYTES: i64 = 256 * MEBIBYTE;

/// A quota rather than a count of processors, which the engine refuses on a host that has fewer.
const CPU_PERIOD_MICROSECONDS: i64 = 100_000;

/// The settings that a container depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub image: String,
    network: Network,
    runtime: Option<String>,
    memory_bytes: i64,
    cpu_quota: i64,
    pids: i64,
}

impl Shape {
    pub fn of(settings: &Settings, config: &SandboxConfig) -> Self {
        Self {
            image: settings
                .image
                .as_ref()
                .map_or_else(image::default_name, |image| image.as_str().to_owned()),
            network: config.network,
            runtime: config.runtime.clone(),
            memory_bytes: i64::from(settings.memory_mb.get()) * MEBIBYTE,
            cpu_quota: (settings.cpus.get() * CPU_PERIOD_MICROSECONDS as f64).round() as i64,
            pids: settings.pids.get().into(),
        }
    }

    pub(super) fn container(
        &self,
        mut labels: HashMap<String, String>,
        home: String,
        runner: Mount,
    ) -> ContainerCreateBody {
        let host_config = HostConfig {
            mounts: Some(vec![volume(home, HOME, labels.clone()), Mount { read_only: Some(true), ..runner }]),
            runtime: self.runtime.clone(),
            memory: Some(self.memory_bytes),
            memory_swap: Some(self.memory_bytes),
            cpu_period: Some(CPU_PERIOD_MICROSECONDS),
            cpu_quota: Some(self.cpu_quota),
            pids_limit: Some(self.pids),
            shm_size: Some(SHARED_MEMORY_BYTES.min(self.memory_bytes / 4)),
            // A core dump would fill the volume, or go to the host's own handler.
            ulimits: Some(vec![ResourcesUlimits {
                name: Some("core".to_owned()),
                soft: Some(0),
                hard: Some(0),
            }]),
            ..self.networking()
        };
        labels.insert(ISOLATION_LABEL.to_owned(), self.isolation());
        let command: &[&str] = match self.network {
            Network::Filtered => &[runner::PATH, "init"],
            Network::Direct => &[runner::PATH, "init", "--direct"],
        };
        ContainerCreateBody {
            hostname: Some(HOST_NAME.to_owned()),
            working_dir: Some(HOME.to_owned()),
            stop_signal: Some("SIGTERM".to_owned()),
            ..running(&self.image, command, labels, host_config)
        }
    }

    /// Whether a container with these labels has this network and runtime.
    pub(super) fn has_isolation_of(&self, labels: &HashMap<String, String>) -> bool {
        labels.get(ISOLATION_LABEL).map_or("filtered", String::as_str) == self.isolation()
    }

    pub(super) fn has_limits_of(&self, host: &HostConfig) -> bool {
        (host.memory, host.cpu_quota, host.pids_limit)
            == (Some(self.memory_bytes), Some(self.cpu_quota), Some(self.pids))
    }

    pub(super) fn limits(&self) -> ContainerUpdateBody {
        ContainerUpdateBody {
            memory: Some(self.memory_bytes),
            memory_swap: Some(self.memory_bytes),
            cpu_period: Some(CPU_PERIOD_MICROSECONDS),
            cpu_quota: Some(self.cpu_quota),
            pids_limit: Some(self.pids),
            ..Default::default()
        }
    }

    fn isolation(&self) -> String {
        let network = match self.network {
            Network::Filtered => "filtered",
            Network::Direct => "direct",
        };
        self.runtime.as_ref().map_or_else(|| network.to_owned(), |runtime| format!("{network} {runtime}"))
    }

    fn networking(&self) -> HostConfig {
        match self.network {
            Network::Direct => HostConfig { network_mode: Some("bridge".to_owned()), ..isolated() },
            Network::Filtered => HostConfig {
                dns: Some(vec![RESOLVER.to_string()]),
                dns_search: Some(vec![".".to_owned()]),
                // Programs that bind to the host's name fail unless it resolves to loopback.
                extra_hosts: Some(vec![format!("{HOST_NAME}:127.0.1.1")]),
                // The runner sets up the redirect with it, and then gives it up for good.
                cap_add: Some(vec!["NET_ADMIN".to_owned()]),
                ..isolated()
            },
        }
    }
}

/// A container that runs `command` as root, whatever its image says.
pub fn running(
    image: &str,
    command: &[&str],
    labels: HashMap<String, String>,
    host_config: HostConfig,
) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(command.iter().copied().map(str::to_owned).collect()),
        user: Some("0:0".to_owned()),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".to_owned()]), ..Default::default() }),
        labels: Some(labels),
        host_config: Some(host_config),
        ..Default::default()
    }
}

/// No network, no way to gain rights, and a bounded log.
pub fn isolated() -> HostConfig {
    let rotation =
        [("max-size", "1m"), ("max-file", "1")].map(|(name, value)| (name.to_owned(), value.to_owned()));
    HostConfig {
        network_mode: Some("none".to_owned()),
        cap_drop: Some(vec!["NET_RAW".to_owned()]),
        security_opt: Some(vec!["no-new-privileges".to_owned()]),
        // Under the engine's init, `kill -9 -1` would end the runner.
        init: Some(false),
        log_config: Some(HostConfigLogConfig {
            typ: Some("json-file".to_owned()),
            config: Some(rotation.into()),
        }),
        ..Default::default()
    }
}

/// A named volume, which the engine makes with these labels if it is missing.
pub fn volume(name: String, target: &str, labels: HashMap<String, String>) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(name),
        target: Some(target.to_owned()),
        volume_options: Some(MountVolumeOptions { labels: Some(labels), ..Default::default() }),
        ..Default::default()
    }
}
