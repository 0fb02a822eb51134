//! The Docker back end.

mod container;
mod exec;
mod homes;
pub mod image;
mod limits;
mod meter;
mod purge;
mod runner;
mod shape;

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error as ApiError;
use bytes::Bytes;
use futures::Stream;
use gangway_core::agent::SandboxId;
use gangway_core::root_cause;
use gangway_core::sandbox::SandboxError;
use gangway_protocol::channel::CHUNK_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::ReaderStream;

pub use self::container::Containers;
pub use self::homes::Homes;
pub use self::runner::RunnerBinary;
use crate::backend::{INSTALL_LABEL, SANDBOX_LABEL};

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// A Docker engine that has answered.
#[derive(Clone)]
pub struct Engine {
    docker: Docker,
    pub host: String,
}

#[derive(Debug, thiserror::Error)]
pub enum DockerError {
    #[error(
        "cannot reach Docker at {host} ({cause}). Start it (`sudo systemctl start docker`), let this user use it \
         (`sudo usermod -aG docker $USER`, then log in again), or set DOCKER_HOST"
    )]
    Unreachable { host: String, cause: String },
    #[error("Docker could not {action}: {cause}")]
    Failed { action: &'static str, cause: String },
    #[error("{0}")]
    Other(String),
}

impl From<DockerError> for SandboxError {
    fn from(error: DockerError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl Engine {
    /// Connects to `host`, which is written as in `DOCKER_HOST`, and agrees on a version of the API.
    pub async fn connect(host: Option<&str>) -> Result<Self, DockerError> {
        let host = host.unwrap_or(DEFAULT_HOST).to_owned();
        let negotiating = async { Docker::connect_with_host(&host)?.negotiate_version().await };
        match tokio::time::timeout(CONNECT_PATIENCE, negotiating).await {
            Ok(Ok(docker)) => Ok(Self { docker, host }),
            Ok(Err(error)) => Err(DockerError::Unreachable { host, cause: root_cause(&error) }),
            Err(_) => Err(DockerError::Unreachable { host, cause: "it does not answer".to_owned() }),
        }
    }

    /// The engine's release, such as `28.2.2`.
    pub async fn release(&self) -> Result<String, DockerError> {
        let version = self.docker.version().await.map_err(self.failed_to("tell its version"))?;
        Ok(version.version.unwrap_or_default())
    }

    /// What tells this engine from any other.
    pub async fn id(&self) -> Result<String, DockerError> {
        Ok(self.info().await?.id.unwrap_or_default())
    }

    fn failed_to(&self, action: &'static str) -> impl Fn(ApiError) -> DockerError {
        move |error| match error {
            ApiError::DockerResponseServerError { message, .. }
            | ApiError::DockerStreamError { error: message } => {
                DockerError::Failed { action, cause: message }
            }
            ApiError::HyperLegacyError { .. } | ApiError::SocketNotFoundError(_) => {
                DockerError::Unreachable { host: self.host.clone(), cause: root_cause(&error) }
            }
            other => DockerError::Failed { action, cause: root_cause(&other) },
        }
    }
}

/// Tries again while the engine reports a conflict, as it does while it finishes what a dead bridge asked of it.
async fn outwait_conflict<T, F>(attempt: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    const PAUSE: Duration = Duration::from_millis(100);
    const MAX_PAUSES: u32 = 300;

    for _ in 0..MAX_PAUSES {
        match attempt().await {
            Err(ApiError::DockerResponseServerError { status_code: 409, .. }) => {
                tokio::time::sleep(PAUSE).await
            }
            outcome => return outcome,
        }
    }
    attempt().await
}

/// Turns "no such thing" into `None`.
fn found<T>(outcome: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match outcome {
        Err(ApiError::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn install_labels(install: &str) -> HashMap<String, String> {
    HashMap::from([(INSTALL_LABEL.to_owned(), install.to_owned())])
}

fn sandbox_labels(install: &str, id: &SandboxId) -> HashMap<String, String> {
    let mut labels = install_labels(install);
    labels.insert(SANDBOX_LABEL.to_owned(), id.to_string());
    labels
}

/// A tar archive of one file, which is how the engine takes files. It is read as it is sent, and so is never in memory.
fn archive<R: AsyncRead>(
    name: &str,
    mode: u32,
    size: u64,
    content: R,
) -> Result<impl Stream<Item = io::Result<Bytes>> + use<R>, DockerError> {
    const BLOCK_BYTES: u64 = 512;
    let mut header = tar::Header::new_gnu();
    header.set_path(name).map_err(|error| DockerError::Other(format!("cannot pack {name}: {error}")))?;
    header.set_size(size);
    header.set_mode(mode);
    header.set_cksum();
    // The last block is filled up, and two empty ones end the archive.
    let ending = tokio::io::repeat(0).take(size.next_multiple_of(BLOCK_BYTES) - size + 2 * BLOCK_BYTES);
    let whole = io::Cursor::new(*header.as_bytes()).chain(content.take(size)).chain(ending);
    Ok(ReaderStream::with_capacity(whole, CHUNK_BYTES))
}
