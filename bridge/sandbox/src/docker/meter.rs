//! Measuring sandboxes' files from outside them.
//!
//! The engine's own report walks every image and volume that it has, and the bridge may not see the engine's disk.
//! So a short-lived container of the operator's image runs `du` over read-only mounts.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::{HostConfig, Mount, MountType};
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, InspectContainerOptionsBuilder, LogsOptionsBuilder,
};
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::SandboxId;
use tokio::time::sleep;

use super::container::name;
use super::{Containers, DockerError, found, install_labels, shape};

/// The folders are measured side by side, so that one with endless files hides no other's size.
const SCRIPT: &str = "exec 2>/dev/null; df -Pk / /measured/home-0; \
    for folder in /measured/*; do du -skx $folder & done; wait";

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Reading {
    pub free_bytes: u64,
    /// Volume and writable layer together, in the order asked for.
    pub sandboxes: Vec<Option<u64>>,
}

impl Containers {
    pub(crate) async fn measure(&self, ids: &[SandboxId], image: &str) -> Result<Reading, DockerError> {
        let _mounted = self.metering.lock().await;
        let (mut homes, mut layers) = (Vec::new(), Vec::new());
        for (index, id) in ids.iter().enumerate() {
            homes.push(shape::volume(name(id), &folder("home", index), self.labels(id)));
            let driver = self.inspect(id).await?.and_then(|container| container.graph_driver);
            layers.extend(driver.and_then(|mut driver| driver.data.remove("UpperDir")).map(|source| Mount {
                typ: Some(MountType::BIND),
                source: Some(source),
                target: Some(folder("layer", index)),
                ..Default::default()
            }));
        }
        let printed = match self.run_meter(image, [homes.as_slice(), &layers].concat()).await {
            // A container may have gone meanwhile, or the engine may allow no such mounts.
            Err(_) if !layers.is_empty() => self.run_meter(image, homes).await?,
            printed => printed?,
        };
        let (free_bytes, sizes) = parse(&printed);
        let unreadable =
            || DockerError::Other(format!("the image {image} has no working `sh`, `df` and `du`"));
        let mut reading = Reading { free_bytes: free_bytes.ok_or_else(unreadable)?, sandboxes: Vec::new() };
        for (index, id) in ids.iter().enumerate() {
            let layer = match sizes.get(folder("layer", index).as_str()) {
                Some(bytes) => Some(*bytes),
                None => self.layer_by_engine(id).await,
            };
            let home = sizes.get(folder("home", index).as_str());
            reading.sandboxes.push(home.zip(layer).map(|(home, layer)| home + layer));
        }
        Ok(reading)
    }

    /// Waits until no volume is mounted for measuring, not even by a bridge that has died.
    pub(crate) async fn clear_meter(&self) -> Result<(), DockerError> {
        let _unmounted = self.metering.lock().await;
        self.engine.remove_container(&self.meter_name()).await
    }

    /// Returns what it printed in time.
    async fn run_meter(&self, image: &str, mounts: Vec<Mount>) -> Result<String, DockerError> {
        let mounts = mounts.into_iter().map(|mount| Mount { read_only: Some(true), ..mount }).collect();
        let host_config = HostConfig { mounts: Some(mounts), ..shape::isolated() };
        let meter = shape::running(image, &["sh", "-c", SCRIPT], install_labels(&self.install), host_config);
        let (docker, name) = (&self.engine.docker, self.meter_name());
        let running = async {
            docker
                .create_container(Some(CreateContainerOptionsBuilder::new().name(&name).build()), meter)
                .await?;
            docker.start_container(&name, None).await?;
            let output =
                docker.logs(&name, Some(LogsOptionsBuilder::new().stdout(true).follow(true).build()));
            output.take_until(sleep(PATIENCE)).map_ok(|line| line.to_string()).try_collect().await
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

    fn meter_name(&self) -> String {
        format!("gangway-{}-meter", self.install)
    }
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
