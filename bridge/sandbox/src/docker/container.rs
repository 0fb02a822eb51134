//! Making, starting, stopping and removing sandboxes' containers.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use bollard::errors::Error as ApiError;
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum, ContainerSummaryStateEnum,
};
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, LogsOptionsBuilder, RemoveVolumeOptions, StopContainerOptionsBuilder,
};
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::SandboxId;
use gangway_core::sandbox::{Home, SandboxError, SandboxState, SandboxStatus};
use gangway_protocol::frames::Epoch;
use gangway_protocol::link::Transport;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::runner::RunnerVolume;
use super::{DockerError, Engine, RunnerBinary, found, sandbox_labels};
use crate::backend::{Backend, Capacity, Found, INSTALL_LABEL, Meter, SANDBOX_LABEL, as_one_line, name};
use crate::config::Limit;
use crate::shape::Shape;

/// How long the runner has to close the browser before the engine kills it.
const STOP_GRACE_SECONDS: i32 = 10;

/// It is never worth a wait.
const LOG_PATIENCE: Duration = Duration::from_secs(3);

/// How the names of the short-lived containers end.
const HELPERS: [&str; 3] = ["-meter", "-probe", "-runner"];

const MAX_HELPER_LIFE: Duration = Duration::from_secs(10 * 60);

/// One install's containers on one engine.
pub struct Containers {
    pub(super) engine: Engine,
    pub(super) install: String,
    /// Of the names of this bridge's short-lived containers.
    prefix: String,
    is_shared: bool,
    /// Held while volumes are mounted to be measured.
    pub(super) metering: Mutex<()>,
    runner: RunnerVolume,
}

impl Containers {
    /// `bridge` is set if other bridges of the install may be using the engine too.
    pub fn new(engine: Engine, install: &str, bridge: Option<Epoch>, runner: RunnerBinary) -> Self {
        let prefix = bridge
            .map_or_else(|| format!("gangway-{install}"), |epoch| format!("gangway-{install}-{}", epoch.0));
        let runner = RunnerVolume::new(engine.clone(), install, format!("{prefix}-runner"), runner);
        let is_shared = bridge.is_some();
        Self { engine, install: install.to_owned(), prefix, is_shared, metering: Mutex::default(), runner }
    }

    /// The name of a short-lived container of this bridge's.
    pub(super) fn helper(&self, job: &str) -> String {
        format!("{}-{job}", self.prefix)
    }

    /// Those of bridges that died halfway, whose names no later bridge uses.
    pub(super) async fn remove_helpers_of_others(&self) -> Result<(), DockerError> {
        if !self.is_shared {
            return Ok(());
        }
        let long_ago = (gangway_core::event::now() - MAX_HELPER_LIFE).as_second();
        for container in self.engine.containers_of(&self.install).await? {
            let is_helper =
                container.names.iter().flatten().any(|name| HELPERS.iter().any(|job| name.ends_with(job)));
            if let Some(id) = container.id.filter(|_| is_helper && container.created < Some(long_ago)) {
                self.engine.remove_container(&id).await?;
            }
        }
        Ok(())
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

#[async_trait]
impl Backend for Containers {
    async fn probe(&self, shape: &Shape, optional: &[Limit]) -> Result<Capacity, SandboxError> {
        Ok(self.find_capacity(shape, optional).await?)
    }

    async fn list(&self) -> Result<HashMap<SandboxId, bool>, SandboxError> {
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

    async fn ensure_running(&self, id: &SandboxId, shape: &Shape) -> Result<Found, SandboxError> {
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
                let container =
                    shape.container(sandbox_labels(&self.install, id), name(id), self.runner.mount());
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

    async fn is_running(&self, id: &SandboxId) -> Result<bool, SandboxError> {
        Ok(self.inspect(id).await?.as_ref().is_some_and(is_running))
    }

    async fn connect(&self, id: &SandboxId) -> Result<Box<dyn Transport>, SandboxError> {
        Ok(Box::new(self.engine.connect_to_runner(&name(id)).await?))
    }

    async fn apply_limits(&self, id: &SandboxId, shape: &Shape) -> Result<(), SandboxError> {
        match self.inspect(id).await? {
            Some(container) => Ok(self.update(id, &container, shape).await?),
            None => Ok(()),
        }
    }

    async fn is_beyond(&self, id: &SandboxId, shape: &Shape) -> Result<bool, SandboxError> {
        let limits = self.inspect(id).await?.and_then(|container| container.host_config);
        Ok(limits.is_some_and(|host| shape.is_tighter_than(&host)))
    }

    async fn stop(&self, id: &SandboxId) -> Result<(), SandboxError> {
        if self.is_running(id).await? {
            let options = StopContainerOptionsBuilder::new().t(STOP_GRACE_SECONDS).build();
            let stopped = self.engine.docker.stop_container(&name(id), Some(options)).await;
            found(stopped).map_err(self.engine.failed_to("stop the sandbox"))?;
        }
        Ok(())
    }

    async fn remove(&self, id: &SandboxId, home: Home) -> Result<(), SandboxError> {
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
                self.clear().await?;
                // A backup that was killed leaves its carrier.
                self.engine.remove_users_of(&volume, &self.install).await?;
                removed = removing().await;
            }
            found(removed).map_err(self.engine.failed_to("remove the sandbox's volume"))?;
        }
        Ok(())
    }

    async fn status(&self, id: &SandboxId, shape: &Shape) -> Result<SandboxStatus, SandboxError> {
        let Some(container) = self.inspect(id).await? else { return Ok(SandboxStatus::NONE) };
        let state = if is_running(&container) { SandboxState::Running } else { SandboxState::Stopped };
        // By id, since a tag can move.
        let is_current = self.engine.image_id(&shape.image).await? == container.image;
        let pending_image = (!is_current).then(|| shape.image.clone());
        Ok(SandboxStatus { state, container: container.id, usage: None, pending_image })
    }

    async fn last_words(&self, id: &SandboxId) -> String {
        let options = LogsOptionsBuilder::new().stderr(true).tail("3").build();
        let lines = self.engine.docker.logs(&name(id), Some(options)).take(3).map_ok(|line| line.to_string());
        let said = timeout(LOG_PATIENCE, lines.try_collect::<String>()).await.ok().and_then(Result::ok);
        as_one_line(&said.unwrap_or_default())
    }

    fn meter(&self) -> Option<&dyn Meter> {
        Some(self)
    }

    fn keeps_packages(&self) -> bool {
        true
    }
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
