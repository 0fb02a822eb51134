//! Whatever runs the sandboxes: a Docker engine or a Kubernetes cluster.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use gangway_core::records::Records;
use gangway_core::settings::Settings;
use gangway_sandbox::docker::{self, Containers, RunnerBinary};
use gangway_sandbox::kubernetes::{Cluster, Pods};
use gangway_sandbox::{Backend, Purged, SandboxConfig};

use crate::commands::build_image;
use crate::config::Config;

#[derive(Clone)]
pub enum Engine {
    Docker(docker::Engine),
    Kubernetes(Box<Cluster>),
}

/// An engine, with all that it takes to start sandboxes on it.
pub enum Launcher {
    Docker(docker::Engine, RunnerBinary),
    Kubernetes(Box<Cluster>),
}

impl Engine {
    /// Asks it, and so fails if it does not answer.
    pub async fn describe(&self) -> anyhow::Result<String> {
        Ok(match self {
            Self::Docker(engine) => format!("Docker {} at {}", engine.release().await?, engine.host),
            Self::Kubernetes(cluster) => {
                format!("Kubernetes {}, in the namespace {}", cluster.release().await?, cluster.namespace)
            }
        })
    }

    /// The same for all bridges that see the same sandboxes.
    pub async fn mark(&self) -> anyhow::Result<String> {
        Ok(match self {
            Self::Docker(engine) => format!("docker {}", engine.id().await?),
            Self::Kubernetes(cluster) => format!("kubernetes {}", cluster.namespace),
        })
    }

    /// Builds or pulls the image of an agent that has none of its own, unless that is for nodes to do, and returns its name.
    pub async fn ensure_image(&self, defaults: &Settings) -> anyhow::Result<String> {
        match self {
            Self::Docker(engine) => build_image::ensure_default(engine, defaults).await,
            Self::Kubernetes(_) => Ok(defaults.image.as_ref().context(NEEDS_IMAGE)?.as_str().to_owned()),
        }
    }

    pub async fn check_image(&self, image: &str) -> anyhow::Result<()> {
        if let Self::Docker(engine) = self {
            ensure!(engine.has_image(image).await?, "there is no image {image}");
        }
        Ok(())
    }

    pub fn launcher(&self, config: &Config) -> anyhow::Result<Launcher> {
        Ok(match self.clone() {
            Self::Docker(engine) => Launcher::Docker(engine, config.runner()?),
            Self::Kubernetes(cluster) => Launcher::Kubernetes(cluster),
        })
    }

    /// Removes all that carries this install's label.
    pub async fn purge(&self, install: &str) -> anyhow::Result<Purged> {
        Ok(match self {
            Self::Docker(engine) => engine.purge(install).await?,
            Self::Kubernetes(cluster) => cluster.purge(install).await?,
        })
    }

    /// For copying homes.
    pub fn into_docker(self) -> anyhow::Result<docker::Engine> {
        match self {
            Self::Docker(engine) => Ok(engine),
            Self::Kubernetes(_) => bail!(
                "this works only with Docker: on Kubernetes, use pg_dump for the store and volume snapshots for the claims"
            ),
        }
    }
}

const NEEDS_IMAGE: &str = "a cluster cannot build the sandbox image: make it with `gangway build-image`, push it to a \
    registry, and name it as `image` in [agent]";

impl Launcher {
    pub fn backend(self, install: &str, config: &SandboxConfig, records: &Arc<Records>) -> Box<dyn Backend> {
        match self {
            Self::Docker(engine, runner) => {
                let bridge = records.ownership.is_shared().then(|| records.ownership.epoch());
                Box::new(Containers::new(engine, install, bridge, runner))
            }
            Self::Kubernetes(cluster) => Box::new(Pods::new(*cluster, install, config, records.clone())),
        }
    }
}
