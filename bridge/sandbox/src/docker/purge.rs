//! Listing and removing all that an install has made.

use std::collections::HashMap;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::{ContainerCreateBody, ContainerSummary, Volume};
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, ListContainersOptionsBuilder, ListVolumesOptionsBuilder,
    RemoveContainerOptionsBuilder, RemoveVolumeOptions,
};
use futures::{StreamExt, TryStreamExt};

use super::{DockerError, Engine, INSTALL_LABEL, found, outwait_conflict};
use crate::backend::Purged;

const REMOVALS_AT_ONCE: usize = 8;

/// The engine may still be making or removing a container for a bridge that has just ended.
const SETTLING_PAUSE: Duration = Duration::from_secs(2);

type Filters = HashMap<&'static str, Vec<String>>;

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
        self.containers_where(&labelled(install)).await
    }

    pub(super) async fn volumes_of(&self, install: &str) -> Result<Vec<Volume>, DockerError> {
        let options = ListVolumesOptionsBuilder::new().filters(&labelled(install)).build();
        let listed = self.docker.list_volumes(Some(options)).await.map_err(self.failed_to("list volumes"))?;
        Ok(listed.volumes.unwrap_or_default())
    }

    /// Removes a container, running or not, with the unnamed volumes that its image asked for.
    pub(super) async fn remove_container(&self, name: &str) -> Result<(), DockerError> {
        outwait_conflict(|| self.force_out(name)).await.map_err(self.failed_to("remove a container"))
    }

    /// Removes the install's containers that have this volume mounted.
    pub(super) async fn remove_users_of(&self, volume: &str, install: &str) -> Result<(), DockerError> {
        let mut filters = labelled(install);
        filters.insert("volume", vec![volume.to_owned()]);
        for user in self.containers_where(&filters).await?.into_iter().filter_map(|user| user.id) {
            self.remove_container(&user).await?;
        }
        Ok(())
    }

    /// Makes a short-lived container, and returns the engine's warnings. One of that name may be left, or still be
    /// coming, from a bridge that died halfway.
    pub(super) async fn replace_container(
        &self,
        name: &str,
        container: ContainerCreateBody,
    ) -> Result<Vec<String>, ApiError> {
        let options = CreateContainerOptionsBuilder::new().name(name).build();
        let replace = || async {
            self.force_out(name).await?;
            self.docker.create_container(Some(options.clone()), container.clone()).await
        };
        Ok(outwait_conflict(replace).await?.warnings)
    }

    async fn force_out(&self, name: &str) -> Result<(), ApiError> {
        let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
        found(self.docker.remove_container(name, Some(options)).await).map(drop)
    }

    async fn containers_where(&self, filters: &Filters) -> Result<Vec<ContainerSummary>, DockerError> {
        let options = ListContainersOptionsBuilder::new().all(true).filters(filters).build();
        self.docker.list_containers(Some(options)).await.map_err(self.failed_to("list containers"))
    }
}

fn labelled(install: &str) -> Filters {
    HashMap::from([("label", vec![format!("{INSTALL_LABEL}={install}")])])
}
