//! The runner's binary, and the read-only volume on which all of an install's sandboxes find it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::models::{HostConfig, Mount};
use bollard::query_parameters::UploadToContainerOptionsBuilder;
use futures::TryStreamExt;
use gangway_protocol::RUNNER_FOLDER;

use super::{DockerError, Engine, archive, install_labels, shape};

const INSTALL_PATIENCE: Duration = Duration::from_secs(60);

/// Where the runner is on the bridge's host.
pub struct RunnerBinary(PathBuf);

impl RunnerBinary {
    /// Takes the given path, or else looks beside this program.
    pub fn find(given: Option<PathBuf>) -> Result<Self, DockerError> {
        let beside = || Some(std::env::current_exe().ok()?.with_file_name("gangway-runner"));
        let path = given.or_else(beside).unwrap_or_default();
        if path.is_file() {
            return Ok(Self(path));
        }
        Err(DockerError::Other(format!(
            "the runner is not at {}: install gangway-runner beside gangway, or set GANGWAY_RUNNER to its path",
            path.display()
        )))
    }
}

pub struct RunnerVolume {
    engine: Engine,
    install: String,
    /// The name of the container that fills it.
    helper: String,
    binary: RunnerBinary,
    is_installed: AtomicBool,
    installing: tokio::sync::Mutex<()>,
}

impl RunnerVolume {
    pub fn new(engine: Engine, install: &str, helper: String, binary: RunnerBinary) -> Self {
        let (is_installed, installing) = Default::default();
        Self { engine, install: install.to_owned(), helper, binary, is_installed, installing }
    }

    pub fn mount(&self) -> Mount {
        shape::volume(
            format!("gangway-{}-runner", self.install),
            RUNNER_FOLDER,
            install_labels(&self.install),
        )
    }

    /// Puts this bridge's runner on the volume, once. That takes a container, for which any image will do.
    pub async fn ensure_installed(&self, image: &str) -> Result<(), DockerError> {
        let _one_at_a_time = self.installing.lock().await;
        if !self.is_installed.load(Ordering::Relaxed) {
            let installed = self.install_through_container(image).await;
            self.engine.remove_container(&self.helper).await?;
            installed?;
            self.is_installed.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Has the runner installed again before the next sandbox starts.
    pub fn doubt(&self) {
        self.is_installed.store(false, Ordering::Relaxed);
    }

    async fn install_through_container(&self, image: &str) -> Result<(), DockerError> {
        let path = &self.binary.0;
        let unreadable = |error| DockerError::Other(format!("cannot read {}: {error}", path.display()));
        let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        let size = file.metadata().await.map_err(unreadable)?.len();
        // Overwriting a binary breaks sandboxes that are starting, so it arrives under another name and renames itself.
        let binary = archive(&self.helper, 0o755, size, file)?;
        let host_config = HostConfig { mounts: Some(vec![self.mount()]), ..shape::isolated() };
        let command = [&format!("{RUNNER_FOLDER}/{}", self.helper), "install"];
        let container = shape::running(image, &command, install_labels(&self.install), host_config);

        let (docker, name) = (&self.engine.docker, self.helper.clone());
        let steps = async {
            self.engine.replace_container(&name, container).await?;
            let into_folder = UploadToContainerOptionsBuilder::new().path(RUNNER_FOLDER).build();
            docker.upload_to_container(&name, Some(into_folder), bollard::body_try_stream(binary)).await?;
            docker.start_container(&name, None).await?;
            docker.wait_container(&name, None).try_collect::<Vec<_>>().await
        };
        match tokio::time::timeout(INSTALL_PATIENCE, steps).await {
            Ok(Err(bollard::errors::Error::DockerContainerWaitError { .. })) => {
                Err(DockerError::Other(format!(
                    "{} does not run in a container: it must be a static Linux build for the engine's processor",
                    path.display()
                )))
            }
            Ok(outcome) => outcome.map(drop).map_err(self.engine.failed_to("install the runner")),
            Err(_) => Err(DockerError::Failed {
                action: "install the runner",
                cause: "it took too long".to_owned(),
            }),
        }
    }
}
