//! Listing and removing all that an install has made.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::{ContainerSummary, Volume};
use bollard::query_parameters::{
    ListContainersOptionsBuilder, ListVolumesOptionsBuilder, RemoveContainerOptionsBuilder,
    RemoveVolumeOptions,
};
use futures::{StreamExt, TryStreamExt};

use super::{DockerError, Engine, INSTALL_LABEL, found};

const REMOVALS_AT_ONCE: usize = 8;

/// The engine may still be making or removing a container for a bridge that has just ended.
const SETTLING_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Purged {
    pub containers: usize,
    pub volumes: usize,
}

impl Engine {
    /// Removes every container and volume that carries this install's label. Images are shared, and stay.
    pub async fn purge(&self, install: &str) -> Result<Purged, DockerError> {
        if let Ok(purged) = self.purge_once(install).await {
            return Ok(purged);
        }
        tokio::time::sleep(SETTLING_PAUSE).await;
        self.purge_once(install).await
    }

    async fn purge_once(&self, install: &str) -> Result<Purged, DockerError> {
        let containers = self.containers_of(install).await?;
        futures::stream::iter(containers.iter().filter_map(|container| container.id.as_deref()))
            .map(Ok)
            .try_for_each_concurrent(REMOVALS_AT_ONCE, |id| self.remove_container(id))
            .await?;

        let volumes = self.volumes_of(install).await?;
        for volume in &volumes {
            let removed = self.docker.remove_volume(&volume.name, None::<RemoveVolumeOptions>).await;
            found(removed).map_err(self.failed_to("remove a volume"))?;
        }
        Ok(Purged { containers: containers.len(), volumes: volumes.len() })
    }

    pub(super) async fn containers_of(&self, install: &str) -> Result<Vec<ContainerSummary>, DockerError> {
        let options = ListContainersOptionsBuilder::new().all(true).filters(&labelled(install)).build();
        self.docker.list_containers(Some(options)).await.map_err(self.failed_to("list containers"))
    }

    pub(super) async fn volumes_of(&self, install: &str) -> Result<Vec<Volume>, DockerError> {
        let options = ListVolumesOptionsBuilder::new().filters(&labelled(install)).build();
        let listed = self.docker.list_volumes(Some(options)).await.map_err(self.failed_to("list volumes"))?;
        Ok(listed.volumes.unwrap_or_default())
    }

    /// Removes a container, running or not, with the unnamed volumes that its image asked for.
    pub(super) async fn remove_container(&self, name: &str) -> Result<(), DockerError> {
        let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
        let remove =
            || async { found(self.docker.remove_container(name, Some(options.clone())).await).map(drop) };
        super::outwait_conflict(remove).await.map_err(self.failed_to("remove a container"))
    }
}

fn labelled(install: &str) -> HashMap<&'static str, Vec<String>> {
    HashMap::from([("label", vec![format!("{INSTALL_LABEL}={install}")])])
}
