//! Making, starting, stopping and removing sandboxes' containers.

use std::collections::HashMap;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, LogsOptionsBuilder, RemoveVolumeOptions, StatsOptionsBuilder,
    StopContainerOptionsBuilder,
};
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::SandboxId;
use gangway_core::sandbox::{Home, SandboxState, SandboxStatus, SandboxUsage};
use gangway_protocol::link::Transport;
use gangway_protocol::text;
use tokio::time::timeout;

use super::runner::RunnerVolume;
use super::{DockerError, Engine, INSTALL_LABEL, RunnerBinary, SANDBOX_LABEL, Shape, found, install_labels};

/// How long the runner has to close the browser before the engine kills it.
const STOP_GRACE_SECONDS: i32 = 10;

/// For statistics and logs, which are never worth a wait.
const EXTRAS_PATIENCE: Duration = Duration::from_secs(3);

const MAX_LAST_WORDS_BYTES: usize = 400;

/// One install's containers on one engine.
pub struct Containers {
    engine: Engine,
    install: String,
    runner: RunnerVolume,
}

impl Containers {
    pub fn new(engine: Engine, install: &str, runner: RunnerBinary) -> Self {
        Self {
            runner: RunnerVolume::new(engine.clone(), install, runner),
            engine,
            install: install.to_owned(),
        }
    }

    pub(crate) async fn ensure_running(&self, id: &SandboxId, shape: &Shape) -> Result<(), DockerError> {
        let existing = self.inspect(id).await?;
        if existing.as_ref().is_some_and(is_running) {
            return Ok(());
        }
        match existing {
            Some(container) if !labels(&container).is_some_and(|labels| shape.has_isolation_of(labels)) => {
                self.engine.remove_container(&name(id)).await?;
                self.create(id, shape).await?;
            }
            Some(container) => {
                self.runner.ensure_installed(container.image.as_deref().unwrap_or(&shape.image)).await?;
                if !container.host_config.is_some_and(|host| shape.has_limits_of(&host)) {
                    self.apply_limits(id, shape).await?;
                }
            }
            None => self.create(id, shape).await?,
        }
        let started = self.engine.docker.start_container(&name(id), None).await;
        // Its volume may have been pruned while no container used it.
        started.inspect_err(|_| self.runner.doubt()).map_err(self.engine.failed_to("start the sandbox"))
    }

    pub(crate) async fn is_running(&self, id: &SandboxId) -> Result<bool, DockerError> {
        Ok(self.inspect(id).await?.as_ref().is_some_and(is_running))
    }

    /// Opens a byte stream to the runner.
    pub(crate) async fn connect(&self, id: &SandboxId) -> Result<impl Transport, DockerError> {
        self.engine.connect_to_runner(&name(id)).await
    }

    pub(crate) async fn apply_limits(&self, id: &SandboxId, shape: &Shape) -> Result<(), DockerError> {
        let updated = self.engine.docker.update_container(&name(id), shape.limits()).await;
        found(updated).map(drop).map_err(self.engine.failed_to("change the sandbox's limits"))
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
            let removed = self.engine.docker.remove_volume(&name(id), None::<RemoveVolumeOptions>).await;
            found(removed).map_err(self.engine.failed_to("remove the sandbox's volume"))?;
        }
        Ok(())
    }

    pub(crate) async fn status(&self, id: &SandboxId) -> Result<SandboxStatus, DockerError> {
        Ok(match self.inspect(id).await? {
            None => SandboxStatus { state: SandboxState::None, container: None, usage: None },
            Some(container) if is_running(&container) => SandboxStatus {
                state: SandboxState::Running,
                container: container.id,
                usage: self.usage(id).await,
            },
            Some(container) => {
                SandboxStatus { state: SandboxState::Stopped, container: container.id, usage: None }
            }
        })
    }

    /// The end of the runner's log, to explain a failure.
    pub(crate) async fn last_words(&self, id: &SandboxId) -> String {
        let options = LogsOptionsBuilder::new().stderr(true).tail("3").build();
        let lines = self.engine.docker.logs(&name(id), Some(options)).take(3).map_ok(|line| line.to_string());
        let said = timeout(EXTRAS_PATIENCE, lines.try_collect::<String>()).await.ok().and_then(Result::ok);
        text::tail(said.unwrap_or_default().trim(), MAX_LAST_WORDS_BYTES).replace(char::is_control, " ")
    }

    async fn create(&self, id: &SandboxId, shape: &Shape) -> Result<(), DockerError> {
        self.engine.ensure_image(&shape.image).await?;
        self.runner.ensure_installed(&shape.image).await?;
        let mut labels = install_labels(&self.install);
        labels.insert(SANDBOX_LABEL.to_owned(), id.to_string());
        let options = CreateContainerOptionsBuilder::new().name(&name(id)).build();
        let container = shape.container(labels, name(id), self.runner.mount());
        match self.engine.docker.create_container(Some(options), container).await {
            Ok(created) => {
                created
                    .warnings
                    .iter()
                    .for_each(|warning| tracing::warn!(sandbox = %id, warning, "Docker warns"));
                Ok(())
            }
            // A bridge that has died may have asked for it a moment ago.
            Err(ApiError::DockerResponseServerError { status_code: 409, .. }) => {
                self.inspect(id).await.map(drop)
            }
            Err(error) => Err(self.engine.failed_to("create the sandbox")(error)),
        }
    }

    /// The sandbox's container, if there is one. One of that name from another install is an error.
    async fn inspect(&self, id: &SandboxId) -> Result<Option<ContainerInspectResponse>, DockerError> {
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

    async fn usage(&self, id: &SandboxId) -> Option<SandboxUsage> {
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
        })
    }
}

/// The name of a sandbox's container, and of its volume.
fn name(id: &SandboxId) -> String {
    format!("gangway-{id}")
}

fn labels(container: &ContainerInspectResponse) -> Option<&HashMap<String, String>> {
    container.config.as_ref()?.labels.as_ref()
}

fn is_running(container: &ContainerInspectResponse) -> bool {
    container.state.as_ref().and_then(|state| state.running).unwrap_or(false)
}
