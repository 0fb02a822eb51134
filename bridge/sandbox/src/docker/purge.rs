//! Removing containers, and all that an install has made.

use std::collections::HashMap;

use bollard::query_parameters::{
    ListContainersOptionsBuilder, ListVolumesOptionsBuilder, RemoveContainerOptionsBuilder,
    RemoveVolumeOptions,
};
use futures::{StreamExt, TryStreamExt};

use super::{DockerError, Engine, INSTALL_LABEL, found};

const REMOVALS_AT_ONCE: usize = 8;

#[derive(Debug)]
pub struct Purged {
    pub containers: usize,
    pub volumes: usize,
}

impl Engine {
    /// Removes every container and volume that carries this install's label. Images are shared, and stay.
    pub async fn purge(&self, install: &str) -> Result<Purged, DockerError> {
        let labelled = HashMap::from([("label", vec![format!("{INSTALL_LABEL}={install}")])]);

        let options = ListContainersOptionsBuilder::new().all(true).filters(&labelled).build();
        let containers =
            self.docker.list_containers(Some(options)).await.map_err(self.failed_to("list containers"))?;
        futures::stream::iter(containers.iter().filter_map(|container| container.id.as_deref()))
            .map(Ok)
            .try_for_each_concurrent(REMOVALS_AT_ONCE, |id| self.remove_container(id))
            .await?;

        let options = ListVolumesOptionsBuilder::new().filters(&labelled).build();
        let listed = self.docker.list_volumes(Some(options)).await.map_err(self.failed_to("list volumes"))?;
        let volumes = listed.volumes.unwrap_or_default();
        for volume in &volumes {
            let removed = self.docker.remove_volume(&volume.name, None::<RemoveVolumeOptions>).await;
            found(removed).map_err(self.failed_to("remove a volume"))?;
        }
        Ok(Purged { containers: containers.len(), volumes: volumes.len() })
    }

    /// Removes a container, running or not, with the unnamed volumes that its image asked for.
    pub(super) async fn remove_container(&self, name: &str) -> Result<(), DockerError> {
        let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
        let remove =
            || async { found(self.docker.remove_container(name, Some(options.clone())).await).map(drop) };
        super::outwait_conflict(remove).await.map_err(self.failed_to("remove a container"))
    }
}
