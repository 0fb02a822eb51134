//! The Kubernetes back end: a pod while a sandbox runs, and a volume claim for its home.

mod config;
mod pods;
mod progress;
mod quantity;
mod spec;

use std::fmt::Debug;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use gangway_core::root_cause;
use gangway_core::sandbox::SandboxError;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim as Claim, Pod};
use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

pub use self::config::KubernetesConfig;
pub use self::pods::Pods;
use crate::backend::{INSTALL_LABEL, Purged, Result};

const REQUEST_PATIENCE: Duration = Duration::from_secs(30);

/// For a pod or a claim to be gone. One on a node that has died never is, and forcing it could mount a home twice.
const DELETION_PATIENCE: Duration = Duration::from_secs(90);

const PAGE_SIZE: u32 = 500;

const REMOVALS_AT_ONCE: usize = 16;

/// One namespace of a cluster that has answered.
#[derive(Clone)]
pub struct Cluster {
    pub namespace: String,
    client: Client,
    pods: Api<Pod>,
    claims: Api<Claim>,
    config: KubernetesConfig,
    runner_image: String,
}

/// A kind of thing that the bridge makes.
trait Made: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug {}

impl Made for Pod {}

impl Made for Claim {}

impl Cluster {
    /// Takes its credentials from `KUBECONFIG`, `~/.kube/config` or else the pod that the bridge runs in.
    pub async fn connect(config: &KubernetesConfig) -> Result<Self> {
        let runner_image = config.runner_image.clone().ok_or_else(|| {
            unavailable(
                "set `runner_image` in [sandbox.kubernetes] to the bridge's own image, which has the runner",
            )
        })?;
        let mut access = kube::Config::infer().await.map_err(|error| {
            unavailable(format!(
                "found no credentials for Kubernetes ({}): set KUBECONFIG, or run the bridge in a pod",
                root_cause(&error)
            ))
        })?;
        // A proxy in the environment is for egress. Pods are dialled directly, and so is their API server.
        (access.proxy_url, access.read_timeout) = (None, Some(REQUEST_PATIENCE));
        let namespace = config.namespace.clone().unwrap_or_else(|| access.default_namespace.clone());
        let client = Client::try_from(access).map_err(failed_to("connect"))?;
        let (pods, claims) =
            (Api::namespaced(client.clone(), &namespace), Api::namespaced(client.clone(), &namespace));
        let cluster = Self { namespace, client, pods, claims, config: config.clone(), runner_image };
        cluster.release().await.map(|_| cluster)
    }

    /// Such as `v1.34.3`.
    pub async fn release(&self) -> Result<String> {
        Ok(self.client.apiserver_version().await.map_err(failed_to("tell its version"))?.git_version)
    }

    /// Removes every pod and claim that carries this install's label.
    pub async fn purge(&self, install: &str) -> Result<Purged> {
        Ok(Purged {
            containers: delete_all(&self.pods, install).await?,
            volumes: delete_all(&self.claims, install).await?,
        })
    }
}

/// The pauses between looks at something that is changing.
struct Polling(Instant);

impl Polling {
    fn begin() -> Self {
        Self(Instant::now())
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    /// A tenth of the time so far, so that neither a quick change is missed for long nor a slow one costs much.
    async fn pause(&self) {
        sleep((self.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(2))).await;
    }
}

/// What `keep` makes of each of an install's things. They are read a page at a time, since there can be very many.
async fn list<K: Made, T>(api: &Api<K>, install: &str, keep: impl Fn(K) -> Option<T>) -> Result<Vec<T>> {
    let mut page = ListParams::default().labels(&format!("{INSTALL_LABEL}={install}")).limit(PAGE_SIZE);
    let mut kept = Vec::new();
    loop {
        let listed = api.list(&page).await.map_err(failed_to("list the sandboxes"))?;
        kept.extend(listed.items.into_iter().filter_map(&keep));
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(kept);
        }
    }
}

async fn delete_all<K: Made>(api: &Api<K>, install: &str) -> Result<usize> {
    let all = list(api, install, |made| Some((made.name_any(), made.uid()))).await?;
    let count = all.len();
    let deleting = |(name, uid): (String, _)| async move { delete(api, &name, uid).await };
    futures::stream::iter(all).map(Ok).try_for_each_concurrent(REMOVALS_AT_ONCE, deleting).await?;
    Ok(count)
}

/// Deletes that very one, and waits until it is gone.
async fn delete<K: Made>(api: &Api<K>, name: &str, uid: Option<String>) -> Result<()> {
    let only_it =
        DeleteParams::default().preconditions(Preconditions { uid: uid.clone(), resource_version: None });
    match api.delete_opt(name, &only_it).await {
        Err(kube::Error::Api(refusal)) if refusal.is_conflict() => return Ok(()),
        deleted => deleted.map_err(failed_to("delete the sandbox"))?,
    };
    let polling = Polling::begin();
    while api
        .get_opt(name)
        .await
        .map_err(failed_to("find the sandbox"))?
        .is_some_and(|left| left.uid() == uid)
    {
        if polling.elapsed() > DELETION_PATIENCE {
            let kind = K::kind(&());
            return Err(unavailable(format!("the {kind} {name} is still being deleted: check its node")));
        }
        polling.pause().await;
    }
    Ok(())
}

fn failed_to(action: &'static str) -> impl Fn(kube::Error) -> SandboxError {
    move |error| match error {
        // Its status is that of any other refusal.
        kube::Error::Api(refusal) if refusal.message.contains("exceeded quota") => {
            SandboxError::NoRoom(format!("the cluster has no room to {action}: {}", refusal.message))
        }
        kube::Error::Api(refusal) => {
            unavailable(format!("Kubernetes would not {action}: {}", refusal.message))
        }
        other => unavailable(format!("cannot reach Kubernetes to {action}: {}", root_cause(&other))),
    }
}

fn unavailable(why: impl Into<String>) -> SandboxError {
    SandboxError::Unavailable(why.into())
}
