//! Making, dialling, resizing and deleting sandboxes' pods.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gangway_core::agent::SandboxId;
use gangway_core::records::Records;
use gangway_core::sandbox::{Home, SandboxError, SandboxState, SandboxStatus};
use gangway_protocol::link::Transport;
use gangway_protocol::secure::Identity;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim as Claim, Pod};
use kube::api::{LogParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::timeout;

use super::progress::{self, Progress};
use super::spec::{self, CONTAINER};
use super::{Cluster, Made, Polling, delete, failed_to, list, unavailable};
use crate::SandboxConfig;
use crate::backend::{
    Backend, Capacity, Found, INSTALL_LABEL, Meter, Result, SANDBOX_LABEL, as_one_line, name,
};
use crate::config::Limit;
use crate::shape::Shape;

/// Once it has a node, which may have to pull the image and attach the volume.
const START_PATIENCE: Duration = Duration::from_secs(10 * 60);

/// For a runner to listen and to answer, and for an API server that is briefly away.
const RETRY_PATIENCE: Duration = Duration::from_secs(20);

const DIAL_PATIENCE: Duration = Duration::from_secs(5);

const RESIZE_PATIENCE: Duration = Duration::from_secs(10);

/// For a log, which is never worth a wait.
const LOG_PATIENCE: Duration = Duration::from_secs(3);

/// One install's pods and claims.
pub struct Pods {
    pub(super) cluster: Cluster,
    pub(super) install: String,
    records: Arc<Records>,
    /// How long a pod may be without a node.
    queue_patience: Duration,
}

impl Pods {
    pub fn new(cluster: Cluster, install: &str, config: &SandboxConfig, records: Arc<Records>) -> Self {
        Self { cluster, install: install.to_owned(), records, queue_patience: config.queue_seconds.get() }
    }

    /// The sandbox's pod or claim, if there is one. One of that name from another install is an error.
    async fn find<K: Made>(&self, api: &Api<K>, id: &SandboxId) -> Result<Option<K>> {
        match api.get_opt(&name(id)).await.map_err(failed_to("find the sandbox"))? {
            Some(found) if found.labels().get(INSTALL_LABEL) != Some(&self.install) => Err(unavailable(
                format!("the {} {} is not this install's: delete it", K::kind(&()), name(id)),
            )),
            found => Ok(found),
        }
    }

    async fn running_pod(&self, id: &SandboxId) -> Result<Option<Pod>> {
        Ok(self.find(&self.cluster.pods, id).await?.filter(progress::is_running))
    }

    async fn delete<K: Made>(&self, api: &Api<K>, id: &SandboxId) -> Result<()> {
        match self.find(api, id).await? {
            Some(found) => delete(api, &name(id), found.uid()).await,
            None => Ok(()),
        }
    }

    async fn create_claim(&self, id: &SandboxId, shape: &Shape, how: &PostParams) -> Result<()> {
        let created = self.cluster.claims.create(how, &self.claim(id, shape)?).await;
        created.map(drop).map_err(failed_to("make the sandbox's volume claim"))
    }

    async fn create_pod(&self, id: &SandboxId, shape: &Shape, how: &PostParams) -> Result<()> {
        let pod = self.pod(id, shape, &self.identity(id)?.public)?;
        self.cluster.pods.create(how, &pod).await.map(drop).map_err(failed_to("make the sandbox's pod"))
    }

    /// A class that cannot do so is no reason to keep the agent from the room that it has.
    async fn grow_if_need_be(&self, claim: &Claim, shape: &Shape) {
        let (name, size) = (claim.name_any(), Patch::Merge(spec::size_of_claim(shape)));
        if spec::is_too_small(claim, shape)
            && let Err(error) = self.cluster.claims.patch(&name, &PatchParams::default(), &size).await
        {
            tracing::warn!(claim = name, error = %failed_to("grow it")(error), "a home stays smaller than `disk_mb`");
        }
    }

    async fn wait_until_running(&self, id: &SandboxId) -> Result<()> {
        let polling = Polling::begin();
        loop {
            polling.pause().await;
            let pod = patiently(|| self.find(&self.cluster.pods, id)).await?;
            let pod = pod.ok_or_else(|| unavailable("its pod was deleted"))?;
            match progress::of(&pod) {
                Progress::Running => return Ok(()),
                Progress::Over(why) => return Err(unavailable(why)),
                Progress::Unplaced(why) if polling.elapsed() > self.queue_patience => {
                    return Err(SandboxError::NoRoom(format!(
                        "no node took the sandbox in {} s ({why}): try again later",
                        self.queue_patience.as_secs()
                    )));
                }
                Progress::Starting if polling.elapsed() > START_PATIENCE => {
                    return Err(unavailable(format!("the pod {} did not start: see its events", name(id))));
                }
                Progress::Unplaced(_) | Progress::Starting => {}
            }
        }
    }

    /// Each limit that is wanted, with the one that is in force. There are none unless it is running.
    async fn limits_beside(&self, id: &SandboxId, shape: &Shape) -> Result<Vec<(i64, Option<i64>)>> {
        let beside =
            |pod| spec::limits_beside(shape, progress::container(&pod).and_then(|it| it.resources.as_ref()));
        Ok(self.running_pod(id).await?.map(beside).unwrap_or_default())
    }

    fn identity(&self, id: &SandboxId) -> Result<Identity> {
        Identity::new(&self.records.seed_for_link(id)).map_err(|error| unavailable(error.to_string()))
    }
}

#[async_trait]
impl Backend for Pods {
    async fn probe(&self, shape: &Shape, optional: &[Limit]) -> Result<Capacity> {
        if !optional.contains(&Limit::Pids) {
            return Err(unavailable(
                "Kubernetes cannot enforce pids for one pod, so one sandbox could starve its node. Set podPidsLimit \
                 for the nodes' kubelets, and then allow_unenforced = [\"pids\"] in [sandbox]",
            ));
        }
        let (id, trial) = (SandboxId::random(), PostParams { dry_run: true, field_manager: None });
        let verdicts =
            [self.create_claim(&id, shape, &trial).await, self.create_pod(&id, shape, &trial).await];
        // With a quota that is used up, there are agents to serve.
        verdicts
            .into_iter()
            .filter(|one| !matches!(one, Err(SandboxError::NoRoom(_))))
            .collect::<Result<()>>()?;
        Ok(Capacity { memory_bytes: None, unenforced: vec![Limit::Pids] })
    }

    async fn list(&self) -> Result<HashMap<SandboxId, bool>> {
        fn id(made: &impl Made) -> Option<SandboxId> {
            made.labels().get(SANDBOX_LABEL)?.clone().try_into().ok()
        }
        let homes = list(&self.cluster.claims, &self.install, |claim| Some((id(&claim)?, false))).await?;
        let pods = list(&self.cluster.pods, &self.install, |pod| Some((id(&pod)?, true))).await?;
        Ok(homes.into_iter().chain(pods).collect())
    }

    async fn ensure_running(&self, id: &SandboxId, shape: &Shape) -> Result<Found> {
        let Cluster { pods, claims, .. } = &self.cluster;
        match self.find(pods, id).await? {
            Some(pod) if progress::is_running(&pod) => return Ok(Found::Running),
            Some(pod) => delete(pods, &name(id), pod.uid()).await?,
            None => {}
        }
        let found = match self.find(claims, id).await? {
            Some(claim) if claim.metadata.deletion_timestamp.is_none() => {
                self.grow_if_need_be(&claim, shape).await;
                Found::Home
            }
            _ => {
                self.delete(claims, id).await?;
                self.create_claim(id, shape, &PostParams::default()).await?;
                Found::Nothing
            }
        };
        let starting = async {
            self.create_pod(id, shape, &PostParams::default()).await?;
            self.wait_until_running(id).await
        };
        if let Err(error) = starting.await {
            // Or it could start later, and an empty claim pass for a kept home. Reconciliation is the next to try.
            let _ =
                self.remove(id, if matches!(found, Found::Nothing) { Home::Wipe } else { Home::Keep }).await;
            return Err(error);
        }
        Ok(found)
    }

    async fn is_running(&self, id: &SandboxId) -> Result<bool> {
        Ok(self.running_pod(id).await?.is_some())
    }

    async fn connect(&self, id: &SandboxId) -> Result<Box<dyn Transport>> {
        let identity = self.identity(id)?;
        patiently(|| async {
            let door = self.running_pod(id).await?.as_ref().and_then(progress::door);
            let (address, runner) = door.ok_or(SandboxError::Restarted)?;
            let dialled = timeout(DIAL_PATIENCE, identity.dial(address, &runner)).await;
            dialled.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
                unavailable(format!(
                    "dialling {address} failed ({error}): the bridge needs a route to pods, and the network \
                     policies must let it use that port; if other sandboxes work, stop this one"
                ))
            })
        })
        .await
    }

    async fn apply_limits(&self, id: &SandboxId, shape: &Shape) -> Result<()> {
        if let Some(claim) = self.find(&self.cluster.claims, id).await? {
            self.grow_if_need_be(&claim, shape).await;
        }
        let has_them = async || {
            let limits = self.limits_beside(id, shape).await?;
            Ok::<_, SandboxError>(limits.into_iter().all(|(wanted, actual)| Some(wanted) == actual))
        };
        if has_them().await? {
            return Ok(());
        }
        let resize =
            json!({"spec": {"containers": [{"name": CONTAINER, "resources": self.resizable(shape)}]}});
        let resized = self
            .cluster
            .pods
            .patch_resize(&name(id), &PatchParams::default(), &Patch::Strategic(resize))
            .await;
        resized.map_err(failed_to("change the sandbox's limits"))?;
        let polling = Polling::begin();
        while !has_them().await? {
            if polling.elapsed() > RESIZE_PATIENCE {
                return Err(unavailable("its node has not changed the sandbox's limits"));
            }
            polling.pause().await;
        }
        Ok(())
    }

    async fn is_beyond(&self, id: &SandboxId, shape: &Shape) -> Result<bool> {
        let limits = self.limits_beside(id, shape).await?;
        Ok(limits.into_iter().any(|(wanted, actual)| actual.is_none_or(|actual| actual > wanted)))
    }

    async fn stop(&self, id: &SandboxId) -> Result<()> {
        self.delete(&self.cluster.pods, id).await
    }

    async fn remove(&self, id: &SandboxId, home: Home) -> Result<()> {
        self.stop(id).await?;
        match home {
            Home::Keep => Ok(()),
            Home::Wipe => self.delete(&self.cluster.claims, id).await,
        }
    }

    async fn status(&self, id: &SandboxId, shape: &Shape) -> Result<SandboxStatus> {
        let Some(pod) = self.running_pod(id).await? else {
            let state = self
                .find(&self.cluster.claims, id)
                .await?
                .map_or(SandboxState::None, |_| SandboxState::Stopped);
            return Ok(SandboxStatus { state, ..SandboxStatus::NONE });
        };
        let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let is_current = containers.any(|container| container.image.as_ref() == Some(&shape.image));
        let pending_image = (!is_current).then(|| shape.image.clone());
        Ok(SandboxStatus {
            state: SandboxState::Running,
            container: Some(name(id)),
            usage: None,
            pending_image,
        })
    }

    async fn last_words(&self, id: &SandboxId) -> String {
        let container = Some(CONTAINER.to_owned());
        let end =
            LogParams { container, tail_lines: Some(3), limit_bytes: Some(4_096), ..LogParams::default() };
        let said = timeout(LOG_PATIENCE, self.cluster.pods.logs(&name(id), &end)).await;
        as_one_line(&said.ok().and_then(|said| said.ok()).unwrap_or_default())
    }

    /// A kubelet's figures are open only to whoever may also run commands on its node.
    fn meter(&self) -> Option<&dyn Meter> {
        None
    }

    fn keeps_packages(&self) -> bool {
        false
    }
}

async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let polling = Polling::begin();
    loop {
        match attempt().await {
            Err(SandboxError::Unavailable(_)) if polling.elapsed() < RETRY_PATIENCE => {}
            outcome => return outcome,
        }
        polling.pause().await;
    }
}
