//! Sandbox images: building Gangway's own, and pulling others.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use bollard::query_parameters::{BuildImageOptionsBuilder, CreateImageOptionsBuilder};
use futures::TryStreamExt;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::{DockerError, Engine, archive, found};

const DOCKERFILE: &str = include_str!("../../../../images/sandbox/Dockerfile");

const BOOTSTRAP_SCRIPT: &str = include_str!("../../../../images/bootstrap-base");

const REGISTRY_BASE: &str = "debian:bookworm-slim";

const BOOTSTRAPPED_BASE: &str = "gangway-base:bookworm";

const PULL_PATIENCE: Duration = Duration::from_secs(10 * 60);

const BUILD_PATIENCE: Duration = Duration::from_secs(60 * 60);

/// The engine hands these to a build's commands, and keeps them out of the image.
const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// The name of Gangway's own image. It changes with the recipe, so an upgrade builds a new one.
pub fn default_name() -> String {
    format!("gangway-sandbox:{}", hex::encode(&Sha256::digest(DOCKERFILE)[..6]))
}

impl Engine {
    pub async fn has_image(&self, image: &str) -> Result<bool, DockerError> {
        Ok(self.image_id(image).await?.is_some())
    }

    pub(super) async fn image_id(&self, image: &str) -> Result<Option<String>, DockerError> {
        let inspected =
            found(self.docker.inspect_image(image).await).map_err(self.failed_to("inspect an image"))?;
        Ok(inspected.and_then(|image| image.id))
    }

    /// Pulls an image unless the engine has it.
    pub async fn ensure_image(&self, image: &str) -> Result<(), DockerError> {
        if self.has_image(image).await? {
            return Ok(());
        }
        if image == default_name() {
            return Err(DockerError::Other(format!(
                "the image {image} is missing: run `gangway build-image`"
            )));
        }
        self.pull(image)
            .await
            .map_err(|error| DockerError::Other(format!("the image {image} is missing, and {error}")))
    }

    /// Builds Gangway's own image, passing on each line of progress.
    pub async fn build_default_image(&self, progress: &(dyn Fn(&str) + Sync)) -> Result<(), DockerError> {
        let base = self.base_image(progress).await?;
        // A host without a registry seldom lets containers out either.
        if base == REGISTRY_BASE {
            match self.build(base, "default", progress).await {
                Ok(()) => return Ok(()),
                Err(error) => progress(&format!("{error}\nTrying again on the host's network.")),
            }
        }
        self.build(base, "host", progress).await
    }

    async fn base_image(&self, progress: &(dyn Fn(&str) + Sync)) -> Result<&'static str, DockerError> {
        for base in [REGISTRY_BASE, BOOTSTRAPPED_BASE] {
            if self.has_image(base).await? {
                return Ok(base);
            }
        }
        progress(&format!("Pulling {REGISTRY_BASE}."));
        let Err(error) = self.pull(REGISTRY_BASE).await else { return Ok(REGISTRY_BASE) };
        progress(&format!("{error}\nMaking a base image from Debian's packages instead."));
        self.bootstrap().await.map(|()| BOOTSTRAPPED_BASE)
    }

    async fn pull(&self, image: &str) -> Result<(), DockerError> {
        // Without a tag, the engine would pull them all.
        let has_tag = image.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        let options = CreateImageOptionsBuilder::new()
            .from_image(image)
            .tag(if has_tag { "" } else { "latest" })
            .build();
        let pulling = self.docker.create_image(Some(options), None, None).try_for_each(async |_| Ok(()));
        self.within(PULL_PATIENCE, "pull it", pulling).await
    }

    async fn bootstrap(&self) -> Result<(), DockerError> {
        let failed =
            |cause| DockerError::Other(format!("cannot make a base image without a registry: {cause}"));
        // It goes through a file, so that a script that fails halfway leaves no broken image.
        let folder = tempfile::tempdir().map_err(|error| failed(error.to_string()))?;
        let path = folder.path().join("base.tar");
        let making = async {
            let mut script = Command::new("sh");
            script.args(["-c", BOOTSTRAP_SCRIPT]).stdin(Stdio::null()).stdout(std::fs::File::create(&path)?);
            let status = timeout(BUILD_PATIENCE, script.kill_on_drop(true).status()).await??;
            if !status.success() {
                return Err(std::io::Error::other("see the lines above"));
            }
            tokio::fs::File::open(&path).await
        };
        let root = making.await.map_err(|error| failed(error.to_string()))?;
        let options = CreateImageOptionsBuilder::new().from_src("-").repo(BOOTSTRAPPED_BASE).build();
        let root = bollard::body_try_stream(ReaderStream::with_capacity(root, 1 << 20));
        let importing =
            self.docker.create_image(Some(options), Some(root), None).try_for_each(async |_| Ok(()));
        self.within(BUILD_PATIENCE, "import the base image", importing).await
    }

    async fn build(
        &self,
        base: &str,
        network: &str,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<(), DockerError> {
        let proxies = PROXY_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
        let arguments: HashMap<_, _> = proxies.chain([("BASE", base.to_owned())]).collect();
        let options = BuildImageOptionsBuilder::new()
            .t(&default_name())
            .buildargs(&arguments)
            .networkmode(network)
            .rm(true)
            .forcerm(true)
            .build();
        let context = bollard::body_try_stream(archive(
            "Dockerfile",
            0o644,
            DOCKERFILE.len() as u64,
            DOCKERFILE.as_bytes(),
        )?);
        let building = self.docker.build_image(options, None, Some(context)).try_for_each(|step| {
            step.stream
                .iter()
                .flat_map(|text| text.lines())
                .filter(|line| !line.trim().is_empty())
                .for_each(progress);
            std::future::ready(Ok(()))
        });
        self.within(BUILD_PATIENCE, "build the sandbox image", building).await
    }

    /// The client's own timeout does not cover a stream.
    async fn within(
        &self,
        patience: Duration,
        action: &'static str,
        work: impl Future<Output = Result<(), bollard::errors::Error>>,
    ) -> Result<(), DockerError> {
        let late = |_| DockerError::Failed {
            action,
            cause: format!("it took over {} minutes", patience.as_secs() / 60),
        };
        timeout(patience, work).await.map_err(late)?.map_err(self.failed_to(action))
    }
}
