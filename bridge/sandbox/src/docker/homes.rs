//! Copying sandboxes' `/root` out of their volumes and into new ones, as tar archives.
//!
//! The engine reaches a volume only through a container, and locks that container while it copies. So each copy goes
//! through a carrier of its own, which is never started, and the sandbox sleeps or works on undisturbed.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use bollard::models::{HostConfig, Mount, MountVolumeOptions};
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, DownloadFromContainerOptionsBuilder, UploadToContainerOptionsBuilder,
};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use gangway_core::agent::SandboxId;
use gangway_protocol::HOME;
use tokio::time::timeout;

use super::{DockerError, Engine, found, install_labels, sandbox_labels, shape};
use crate::backend::name;

/// How long the engine may send nothing while it packs a home.
const SILENCE_PATIENCE: Duration = Duration::from_secs(5 * 60);

/// For unpacking one home, whatever its size.
const UPLOAD_PATIENCE: Duration = Duration::from_hours(12);

/// The homes of one install, one at a time. Call [`Self::tidy`] at the end, also after a copy that was dropped.
pub struct Homes {
    engine: Engine,
    install: String,
    /// For carriers. Any that the engine has will do.
    image: String,
    carrier: Option<String>,
}

impl Homes {
    pub fn new(engine: Engine, install: &str, image: String) -> Self {
        Self { engine, install: install.to_owned(), image, carrier: None }
    }

    pub async fn exists(&self, id: &SandboxId) -> Result<bool, DockerError> {
        let inspected = self.engine.docker.inspect_volume(&name(id)).await;
        Ok(found(inspected).map_err(self.engine.failed_to("inspect a volume"))?.is_some())
    }

    /// The engine ends the archive early, and with no error, if a file shrinks while it is read.
    pub async fn read(
        &mut self,
        id: &SandboxId,
    ) -> Result<impl Stream<Item = Result<Bytes, DockerError>>, DockerError> {
        const ACTION: &str = "pack a home";
        let carrier = self.carry(id).await?;
        let engine = &self.engine;
        let home = DownloadFromContainerOptionsBuilder::new().path(HOME).build();
        let pieces = Box::pin(engine.docker.download_from_container(&carrier, Some(home)));
        Ok(futures::stream::try_unfold(pieces, move |mut pieces| async move {
            let silent = |_| DockerError::Failed { action: ACTION, cause: "it stopped sending".to_owned() };
            let piece = timeout(SILENCE_PATIENCE, pieces.next()).await.map_err(silent)?;
            Ok(piece.transpose().map_err(engine.failed_to(ACTION))?.map(|piece| (piece, pieces)))
        }))
    }

    /// Makes a sandbox's volume from what [`Self::read`] gave. The engine unpacks it within the carrier, so a name
    /// that leads out of the home reaches only files that go with the carrier.
    pub async fn write(
        &mut self,
        id: &SandboxId,
        archive: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<(), DockerError> {
        let carrier = self.carry(id).await?;
        let docker = self.engine.docker.clone().with_timeout(UPLOAD_PATIENCE);
        let top = UploadToContainerOptionsBuilder::new().path("/").build();
        let unpacked =
            docker.upload_to_container(&carrier, Some(top), bollard::body_try_stream(archive)).await;
        unpacked.map_err(self.engine.failed_to("unpack a home"))
    }

    pub async fn tidy(&mut self) {
        if let Some(carrier) = &self.carrier {
            // The copy's own outcome matters more. It has the install's label, so a purge finds one that is left.
            let _ = self.engine.remove_container(carrier).await;
        }
        self.carrier = None;
    }

    async fn carry(&mut self, id: &SandboxId) -> Result<String, DockerError> {
        self.tidy().await;
        let carrier = format!("gangway-{}-carrier-{}", self.install, SandboxId::random());
        self.carrier = Some(carrier.clone());

        let (labels, volume_labels) = (install_labels(&self.install), sandbox_labels(&self.install, id));
        // Otherwise the engine would fill an empty volume from the image's own `/root`.
        let as_it_is =
            MountVolumeOptions { no_copy: Some(true), labels: Some(volume_labels), ..Default::default() };
        let home = Mount { volume_options: Some(as_it_is), ..shape::volume(name(id), HOME, HashMap::new()) };
        let host_config = HostConfig { mounts: Some(vec![home]), ..shape::isolated() };
        let container = shape::running(&self.image, &["never", "started"], labels, host_config);
        let options = CreateContainerOptionsBuilder::new().name(&carrier).build();
        let created = self.engine.docker.create_container(Some(options), container).await;
        created.map(|_| carrier).map_err(self.engine.failed_to("open a home"))
    }
}
