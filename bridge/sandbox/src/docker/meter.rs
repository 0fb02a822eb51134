//! Measuring sandboxes from outside them.
//!
//! For files, the engine's own report walks every image and volume that it has, and the bridge may not see the engine's disk.
//! So a short-lived container of the operator's image runs `du` over read-only mounts.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{ContainerInspectResponse, HostConfig, Mount, MountType};
use bollard::query_parameters::{InspectContainerOptionsBuilder, LogsOptionsBuilder, StatsOptionsBuilder};
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::SandboxId;
use gangway_core::sandbox::{SandboxError, SandboxUsage};
use gangway_protocol::frames::COUNTING_PATIENCE;
use tokio::time::{sleep, timeout};

use super::{Containers, DockerError, found, install_labels, sandbox_labels, shape};
use crate::backend::{Meter, Reading, name};

/// The folders are measured side by side, so that one with endless files hides no other's size.
const SCRIPT: &str = "exec 2>/dev/null; command -v du >/dev/null || exit; df -Pk / /measured/home-0; \
    for folder in /measured/*; do du -skx $folder & done; wait";

/// They are never worth a wait.
const STATISTICS_PATIENCE: Duration = Duration::from_secs(3);

const METER: &str = "meter";

const HOME: &str = "home";

const LAYER: &str = "layer";

/// Its `/etc/hosts`, `/etc/hostname` and `/etc/resolv.conf`, which it can fill although they are in neither.
const ENGINE_FILES: &str = "engine";

#[async_trait]
impl Meter for Containers {
    async fn usage(&self, id: &SandboxId) -> Option<SandboxUsage> {
        let options = StatsOptionsBuilder::new().stream(false).one_shot(true).build();
        let stats = timeout(STATISTICS_PATIENCE, self.engine.docker.stats(&name(id), Some(options)).next())
            .await
            .ok()??
            .ok()?;
        let cpu_nanoseconds = stats.cpu_stats.and_then(|cpu| cpu.cpu_usage?.total_usage);
        Some(SandboxUsage {
            memory_bytes: stats.memory_stats.and_then(|memory| memory.usage),
            pids: stats.pids_stats.and_then(|pids| pids.current),
            cpu_seconds: cpu_nanoseconds.map(|total| Duration::from_nanos(total).as_secs_f64()),
            disk_bytes: None,
        })
    }

    async fn measure_disk(&self, ids: &[SandboxId], image: &str) -> Result<Reading, SandboxError> {
        let _mounted = self.metering.lock().await;
        let (mut homes, mut outside) = (Vec::new(), Vec::new());
        for (index, id) in ids.iter().enumerate() {
            homes.push(shape::volume(name(id), &folder(HOME, index), sandbox_labels(&self.install, id)));
            outside.extend(
                self.inspect(id).await?.into_iter().flat_map(|container| outside_home(container, index)),
            );
        }
        let printed = match self.run_meter(image, [homes.as_slice(), &outside].concat()).await {
            // A container may have gone meanwhile, or the engine may allow no such mounts.
            Err(_) if !outside.is_empty() => {
                outside.clear();
                self.run_meter(image, homes).await?
            }
            printed => printed?,
        };
        let (free_bytes, sizes) = parse(&printed);
        let unreadable =
            || DockerError::Other(format!("the image {image} has no working `sh`, `df` and `du`"));
        let mut reading = Reading { free_bytes: free_bytes.ok_or_else(unreadable)?, sandboxes: Vec::new() };
        for (index, id) in ids.iter().enumerate() {
            let size = |kind| sizes.get(folder(kind, index).as_str()).copied();
            let has_layer = outside.iter().any(|mount| mount.target == Some(folder(LAYER, index)));
            let layer = if has_layer { size(LAYER) } else { self.layer_by_engine(id).await };
            let engine_files = size(ENGINE_FILES).unwrap_or(0);
            reading.sandboxes.push(size(HOME).zip(layer).map(|(home, layer)| home + layer + engine_files));
        }
        Ok(reading)
    }

    async fn clear(&self) -> Result<(), SandboxError> {
        let _unmounted = self.metering.lock().await;
        self.engine.remove_container(&self.helper(METER)).await?;
        Ok(self.remove_helpers_of_others().await?)
    }
}

impl Containers {
    /// Returns what it printed in time.
    async fn run_meter(&self, image: &str, mounts: Vec<Mount>) -> Result<String, DockerError> {
        let mounts = mounts.into_iter().map(|mount| Mount { read_only: Some(true), ..mount }).collect();
        let host_config = HostConfig { mounts: Some(mounts), ..shape::isolated() };
        let meter = shape::running(image, &["sh", "-c", SCRIPT], install_labels(&self.install), host_config);
        let (docker, name) = (&self.engine.docker, self.helper(METER));
        let running = async {
            self.engine.replace_container(&name, meter).await?;
            docker.start_container(&name, None).await?;
            let output =
                docker.logs(&name, Some(LogsOptionsBuilder::new().stdout(true).follow(true).build()));
            output.take_until(sleep(COUNTING_PATIENCE)).map_ok(|line| line.to_string()).try_collect().await
        };
        let printed = running.await.map_err(self.engine.failed_to("measure disk use"));
        self.engine.remove_container(&name).await.and(printed)
    }

    /// For engines that do not say where a layer is. Some of their storage drivers take many seconds over this.
    async fn layer_by_engine(&self, id: &SandboxId) -> Option<u64> {
        let options = InspectContainerOptionsBuilder::new().size(true).build();
        match found(self.engine.docker.inspect_container(&name(id), Some(options)).await).ok()? {
            Some(container) => container.size_rw?.try_into().ok(),
            None => Some(0),
        }
    }
}

/// The host's folders to which a container can write, as far as the engine names them.
fn outside_home(container: ContainerInspectResponse, index: usize) -> impl Iterator<Item = Mount> {
    let layer = container.graph_driver.and_then(|mut driver| driver.data.remove("UpperDir"));
    let engine_files = container.hosts_path.and_then(|hosts| Some(hosts.rsplit_once('/')?.0.to_owned()));
    [(LAYER, layer), (ENGINE_FILES, engine_files)].into_iter().filter_map(move |(kind, source)| {
        let (source, target) = (Some(source?), Some(folder(kind, index)));
        Some(Mount { typ: Some(MountType::BIND), source, target, ..Default::default() })
    })
}

fn folder(kind: &str, index: usize) -> String {
    format!("/measured/{kind}-{index}")
}

/// The least free space that `df` reports, and the sizes that `du` does, in bytes.
fn parse(printed: &str) -> (Option<u64>, HashMap<&str, u64>) {
    let bytes = |kibibytes: &str| kibibytes.parse::<u64>().ok()?.checked_mul(1024);
    let free = printed.lines().filter_map(|line| bytes(line.split_whitespace().nth_back(2)?)).min();
    let sizes = printed.lines().filter_map(|line| {
        let (size, folder) = line.split_once('\t')?;
        Some((folder, bytes(size)?))
    });
    (free, sizes.collect())
}
