//! What a sandbox's container looks like.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, ContainerUpdateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
    MountType, MountVolumeOptions, ResourcesUlimits,
};
use gangway_protocol::{HOME, RESOLVER, RUNNER_PATH};

use crate::config::Network;
use crate::shape::{HOST_NAME, Shape};

/// Records what cannot be changed on a container that exists.
const ISOLATION_LABEL: &str = "gangway.isolation";

/// A quota rather than a count of processors, which the engine refuses on a host that has fewer.
const CPU_PERIOD_MICROSECONDS: i64 = 100_000;

impl Shape {
    pub(super) fn container(
        &self,
        mut labels: HashMap<String, String>,
        home: String,
        runner: Mount,
    ) -> ContainerCreateBody {
        let mounts = vec![volume(home, HOME, labels.clone()), Mount { read_only: Some(true), ..runner }];
        let host_config = HostConfig { mounts: Some(mounts), ..self.host_config() };
        labels.insert(ISOLATION_LABEL.to_owned(), self.isolation());
        let command: &[&str] = match self.network {
            Network::Filtered => &[RUNNER_PATH, "init"],
            Network::Direct => &[RUNNER_PATH, "init", "--direct"],
        };
        ContainerCreateBody {
            hostname: Some(HOST_NAME.to_owned()),
            working_dir: Some(HOME.to_owned()),
            stop_signal: Some("SIGTERM".to_owned()),
            ..running(&self.image, command, labels, host_config)
        }
    }

    /// All that the engine is asked for but the mounts.
    pub(super) fn host_config(&self) -> HostConfig {
        // A core dump would fill the volume, or go to the host's own handler.
        let no_core_dumps = ResourcesUlimits { name: Some("core".to_owned()), soft: Some(0), hard: Some(0) };
        HostConfig {
            runtime: self.runtime.clone(),
            memory: self.memory_bytes,
            memory_swap: self.memory_bytes,
            cpu_period: self.cpu_quota().and(Some(CPU_PERIOD_MICROSECONDS)),
            cpu_quota: self.cpu_quota(),
            pids_limit: self.pids,
            shm_size: Some(self.shared_memory_bytes),
            ulimits: Some(vec![no_core_dumps]),
            ..self.networking()
        }
    }

    /// Whether a container with these labels has this network and runtime.
    pub(super) fn has_isolation_of(&self, labels: &HashMap<String, String>) -> bool {
        labels.get(ISOLATION_LABEL).map_or("filtered", String::as_str) == self.isolation()
    }

    pub(super) fn has_limits_of(&self, host: &HostConfig) -> bool {
        self.beside(host).all(|(wanted, actual)| Some(wanted) == actual)
    }

    pub(super) fn is_tighter_than(&self, host: &HostConfig) -> bool {
        // The engine writes "no limit" as zero or less.
        self.beside(host).any(|(wanted, actual)| actual.is_none_or(|actual| !(1..=wanted).contains(&actual)))
    }

    pub(super) fn limits(&self) -> ContainerUpdateBody {
        ContainerUpdateBody {
            memory: self.memory_bytes,
            memory_swap: self.memory_bytes,
            cpu_period: self.cpu_quota().and(Some(CPU_PERIOD_MICROSECONDS)),
            cpu_quota: self.cpu_quota(),
            pids_limit: self.pids,
            ..Default::default()
        }
    }

    /// Each limit that is wanted, with the one that a container has.
    fn beside(&self, host: &HostConfig) -> impl Iterator<Item = (i64, Option<i64>)> {
        [(self.memory_bytes, host.memory), (self.cpu_quota(), host.cpu_quota), (self.pids, host.pids_limit)]
            .into_iter()
            .filter_map(|(wanted, actual)| Some((wanted?, actual)))
    }

    fn cpu_quota(&self) -> Option<i64> {
        self.cpu.map(|thousandths| thousandths * CPU_PERIOD_MICROSECONDS / 1_000)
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
