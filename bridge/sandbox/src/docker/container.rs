//! Making, starting, stopping and removing sandboxes' containers.

use std::collections::HashMap;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum, ContainerSummaryStateEnum,
};
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, LogsOptionsBuilder, RemoveVolumeOptions, StatsOptionsBuilder,
    StopContainerOptionsBuilder,
};
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::SandboxId;
use gangway_core::sandbox::{Home, SandboxState, SandboxStatus, SandboxUsage};
use gangway_protocol::link::Transport;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::runner::RunnerVolume;
use super::{
    DockerError, Engine, INSTALL_LABEL, RunnerBinary, SANDBOX_LABEL, Shape, as_one_line, found,
    install_labels,
};

/// How long the runner has to close the browser before the engine kills it.
const STOP_GRACE_SECONDS: i32 = 10;

/// For statistics and logs, which are never worth a wait.
const EXTRAS_PATIENCE: Duration = Duration::from_secs(3);

/// One install's containers on one engine.
pub struct Containers {
    pub(super) engine: Engine,
    pub(super) install: String,
    /// Held while volumes are mounted to be measured.
    pub(super) metering: Mutex<()>,
    runner: RunnerVolume,
}

/// What there was of a container that had to run.
pub enum Found {
    Running,
    Stopped,
    /// It was made, but never started.
    Unused,
    /// Only its `/root`.
    Home,
    Nothing,
}

impl Containers {
    pub fn new(engine: Engine, install: &str, runner: RunnerBinary) -> Self {
        let runner = RunnerVolume::new(engine.clone(), install, runner);
        Self { engine, install: install.to_owned(), metering: Mutex::default(), runner }
    }

    /// The sandboxes that have a container or a volume, and whether each is running.
    pub(crate) async fn list(&self) -> Result<HashMap<SandboxId, bool>, DockerError> {
        let id = |labels: &HashMap<String, String>| labels.get(SANDBOX_LABEL)?.clone().try_into().ok();
        let volumes = self.engine.volumes_of(&self.install).await?;
        let containers = self.engine.containers_of(&self.install).await?;
        let volumes = volumes.iter().filter_map(|volume| Some((id(&volume.labels)?, false)));
        let containers = containers.iter().filter_map(|container| {
            Some((
                id(container.labels.as_ref()?)?,
                container.state == Some(ContainerSummaryStateEnum::RUNNING),
            ))
        });
        Ok(volumes.chain(containers).collect())
    }

    pub(crate) async fn ensure_running(&self, id: &SandboxId, shape: &Shape) -> Result<Found, DockerError> {
        let found = match self.inspect(id).await? {
            Some(container) if is_running(&container) => return Ok(Found::Running),
            Some(container) if is_reusable(&container, shape) => {
                self.runner.ensure_installed(container.image.as_deref().unwrap_or(&shape.image)).await?;
                self.update(id, &container, shape).await?;
                if has_status(&container, ContainerStateStatusEnum::CREATED) {
                    Found::Unused
                } else {
                    Found::Stopped
                }
            }
            unusable => {
                // Before the old one goes, so that a missing image costs no packages.
                self.engine.ensure_image(&shape.image).await?;
                if unusable.is_some() {
                    self.engine.remove_container(&name(id)).await?;
                }
                self.runner.ensure_installed(&shape.image).await?;
                let home = found(self.engine.docker.inspect_volume(&name(id)).await);
                let home = home.map_err(self.engine.failed_to("inspect the sandbox's volume"))?;
                let container = shape.container(self.labels(id), name(id), self.runner.mount());
                for warning in self.create_named(id, container).await? {
                    tracing::warn!(sandbox = %id, warning, "Docker warns");
                }
                home.map_or(Found::Nothing, |_| Found::Home)
            }
        };
        let started = self.engine.docker.start_container(&name(id), None).await;
        // Its volume may have been pruned while no container used it.
        started.inspect_err(|_| self.runner.doubt()).map_err(self.engine.failed_to("start the sandbox"))?;
        Ok(found)
    }

    pub(crate) async fn is_running(&self, id: &SandboxId) -> Result<bool, DockerError> {
        Ok(self.inspect(id).await?.as_ref().is_some_and(is_running))
    }

    /// Opens a byte stream to the runner.
    pub(crate) async fn connect(&self, id: &SandboxId) -> Result<impl Transport, DockerError> {
        self.engine.connect_to_runner(&name(id)).await
    }

    pub(crate) async fn apply_limits(&self, id: &SandboxId, shape: &Shape) -> Result<(), DockerError> {
        match self.inspect(id).await? {
            Some(container) => self.update(id, &container, shape).await,
            None => Ok(()),
        }
    }

    /// Whether the sandbox may use more of anything than this shape allows.
    pub(crate) async fn is_beyond(&self, id: &SandboxId, shape: &Shape) -> Result<bool, DockerError> {
        let limits = self.inspect(id).await?.and_then(|container| container.host_config);
        Ok(limits.is_some_and(|host| shape.is_tighter_than(&host)))
    }

    pub(crate) async fn stop(&self, id: &SandboxId) -> Result<(), DockerError> {
        if self.is_running(id).await? {
            let options = StopContainerOptionsBuilder::new().t(STOP_GRACE_SECONDS).build();
            let stopped = self.engine.docker.stop_container(&name(id), Some(options)).await;
            found(stopped).map_err(self.engine.failed_to("stop the sandbox"))?;
        }
        Ok(())
    }

    pub(crate) async fn remove(&self, id: &SandboxId, home: Home) -> Result<(), DockerError> {
        if home == Home::Keep {
            // A stop lets the browser save its profile.
            self.stop(id).await?;
        }
        if self.inspect(id).await?.is_some() {
            self.engine.remove_container(&name(id)).await?;
        }
        if home == Home::Wipe {
            let volume = name(id);
            let removing = || self.engine.docker.remove_volume(&volume, None::<RemoveVolumeOptions>);
            let mut removed = removing().await;
            if let Err(ApiError::DockerResponseServerError { status_code: 409, .. }) = removed {
                self.clear_meter().await?;
                // A backup that was killed leaves its carrier.
                self.engine.remove_users_of(&volume, &self.install).await?;
                removed = removing().await;
            }
            found(removed).map_err(self.engine.failed_to("remove the sandbox's volume"))?;
        }
        Ok(())
    }

    pub(crate) async fn status(&self, id: &SandboxId, shape: &Shape) -> Result<SandboxStatus, DockerError> {
        let Some(container) = self.inspect(id).await? else { return Ok(SandboxStatus::NONE) };
        let (state, usage) = match is_running(&container) {
            true => (SandboxState::Running, self.usage(id).await),
            false => (SandboxState::Stopped, None),
        };
        // By id, since a tag can move.
        let is_current = self.engine.image_id(&shape.image).await? == container.image;
        let pending_image = (!is_current).then(|| shape.image.clone());
        Ok(SandboxStatus { state, container: container.id, usage, pending_image })
    }

    /// The end of the runner's log, to explain a failure.
    pub(crate) async fn last_words(&self, id: &SandboxId) -> String {
        let options = LogsOptionsBuilder::new().stderr(true).tail("3").build();
        let lines = self.engine.docker.logs(&name(id), Some(options)).take(3).map_ok(|line| line.to_string());
        let said = timeout(EXTRAS_PATIENCE, lines.try_collect::<String>()).await.ok().and_then(Result::ok);
        as_one_line(&said.unwrap_or_default())
    }

    pub(super) fn labels(&self, id: &SandboxId) -> HashMap<String, String> {
        let mut labels = install_labels(&self.install);
        labels.insert(SANDBOX_LABEL.to_owned(), id.to_string());
        labels
    }

    /// Returns the engine's warnings.
    async fn create_named(
        &self,
        id: &SandboxId,
        container: ContainerCreateBody,
    ) -> Result<Vec<String>, DockerError> {
        let options = CreateContainerOptionsBuilder::new().name(&name(id)).build();
        match self.engine.docker.create_container(Some(options), container).await {
            Ok(created) => Ok(created.warnings),
            // A bridge that has died may have asked for it a moment ago.
            Err(ApiError::DockerResponseServerError { status_code: 409, .. }) => {
                self.inspect(id).await.map(|_| Vec::new())
            }
            Err(error) => Err(self.engine.failed_to("create the sandbox")(error)),
        }
    }

    /// The sandbox's container, if there is one. One of that name from another install is an error.
    pub(super) async fn inspect(
        &self,
        id: &SandboxId,
    ) -> Result<Option<ContainerInspectResponse>, DockerError> {
        let inspected = self.engine.docker.inspect_container(&name(id), None).await;
        let Some(container) = found(inspected).map_err(self.engine.failed_to("inspect the sandbox"))? else {
            return Ok(None);
        };
        let install = labels(&container).and_then(|labels| labels.get(INSTALL_LABEL));
        if install != Some(&self.install) {
            return Err(DockerError::Other(format!(
                "the container {} is not this install's: rename it",
                name(id)
            )));
        }
        Ok(Some(container))
    }

    pub(crate) async fn usage(&self, id: &SandboxId) -> Option<SandboxUsage> {
        let options = StatsOptionsBuilder::new().stream(false).one_shot(true).build();
        let stats = timeout(EXTRAS_PATIENCE, self.engine.docker.stats(&name(id), Some(options)).next())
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

    async fn update(
        &self,
        id: &SandboxId,
        container: &ContainerInspectResponse,
        shape: &Shape,
    ) -> Result<(), DockerError> {
        if container.host_config.as_ref().is_some_and(|host| shape.has_limits_of(host)) {
            return Ok(());
        }
        let updated = self.engine.docker.update_container(&name(id), shape.limits()).await;
        found(updated).map(drop).map_err(self.engine.failed_to("change the sandbox's limits"))
    }
}

/// The name of a sandbox's container, and of its volume.
pub(super) fn name(id: &SandboxId) -> String {
    format!("gangway-{id}")
}

fn labels(container: &ContainerInspectResponse) -> Option<&HashMap<String, String>> {
    container.config.as_ref()?.labels.as_ref()
}

/// Its network and runtime cannot be changed, and one that the engine half removed never starts again.
fn is_reusable(container: &ContainerInspectResponse, shape: &Shape) -> bool {
    labels(container).is_some_and(|labels| shape.has_isolation_of(labels))
        && !has_status(container, ContainerStateStatusEnum::DEAD)
}

fn has_status(container: &ContainerInspectResponse, status: ContainerStateStatusEnum) -> bool {
    container.state.as_ref().and_then(|state| state.status) == Some(status)
}

fn is_running(container: &ContainerInspectResponse) -> bool {
    container.state.as_ref().and_then(|state| state.running).unwrap_or(false)
}
