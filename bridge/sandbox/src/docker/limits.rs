//! Finding out which limits the engine enforces. One that cannot may say so, refuse a container, or only warn.

use bollard::models::SystemInfo;

use super::{Containers, DockerError, Engine, install_labels, shape};
use crate::backend::Capacity;
use crate::config::Limit;
use crate::shape::Shape;

impl Engine {
    /// The settings whose limits this engine says that it cannot enforce.
    pub async fn unenforced_limits(&self) -> Result<Vec<&'static str>, DockerError> {
        Ok(admitted(&self.info().await?).into_iter().map(Limit::setting).collect())
    }

    pub(super) async fn info(&self) -> Result<SystemInfo, DockerError> {
        self.docker.info().await.map_err(self.failed_to("describe itself"))
    }
}

impl Containers {
    /// Fails if the engine would not make a container of this shape, or lacks a limit that is not `optional`.
    pub(super) async fn find_capacity(
        &self,
        shape: &Shape,
        optional: &[Limit],
    ) -> Result<Capacity, DockerError> {
        let info = self.engine.info().await?;
        let mut unenforced = admitted(&info);
        // Each round but the last leaves out another limit.
        for _ in 0..=Limit::ALL.len() {
            let (complaints, refusal) = match self.try_to_create(&shape.clone().without(&unenforced)).await {
                Ok(warnings) => (warnings, None),
                Err(error) => (vec![error.to_string()], Some(error)),
            };
            let is_named = |limit: &Limit| complaints.iter().any(|complaint| is_about(complaint, *limit));
            match Limit::ALL.into_iter().filter(is_named).find(|limit| !unenforced.contains(limit)) {
                Some(limit) => unenforced.push(limit),
                None => {
                    refusal.map_or(Ok(()), Err)?;
                    break;
                }
            }
        }
        let missing: Vec<_> = unenforced
            .iter()
            .filter(|limit| !optional.contains(limit))
            .map(|limit| limit.setting())
            .collect();
        if !missing.is_empty() {
            return Err(DockerError::Other(format!(
                "Docker cannot enforce {}, so one sandbox could starve the host. Turn on that cgroup controller (for \
                 rootless Docker, delegate it to its user), or go without: allow_unenforced = {missing:?} in [sandbox]",
                missing.join(", ")
            )));
        }
        for limit in &unenforced {
            tracing::warn!(
                limit = limit.setting(),
                "sandboxes run without a limit that Docker cannot enforce"
            );
        }
        Ok(Capacity { memory_bytes: Some(info.mem_total.unwrap_or_default().unsigned_abs()), unenforced })
    }

    /// Returns the engine's warnings.
    async fn try_to_create(&self, shape: &Shape) -> Result<Vec<String>, DockerError> {
        let name = self.helper("probe");
        let container =
            shape::running(&shape.image, &["true"], install_labels(&self.install), shape.host_config());
        let created = self.engine.replace_container(&name, container).await;
        let warnings = created.map_err(self.engine.failed_to("create a sandbox"))?;
        self.engine.remove_container(&name).await.map(|()| warnings)
    }
}

fn admitted(info: &SystemInfo) -> Vec<Limit> {
    let is_enforced = [info.memory_limit, info.cpu_cfs_quota, info.pids_limit];
    Limit::ALL
        .into_iter()
        .zip(is_enforced)
        .filter(|(_, is)| *is == Some(false))
        .map(|(limit, _)| limit)
        .collect()
}

/// The engine has only prose for this.
fn is_about(complaint: &str, limit: Limit) -> bool {
    let complaint = complaint.to_lowercase();
    match limit {
        // Many hosts cannot limit swap, and memory is limited there all the same.
        Limit::MemoryMb => complaint.contains("memory limit") && !complaint.contains("swap"),
        Limit::Cpus => complaint.contains("cpu"),
        Limit::Pids => complaint.contains("pids"),
    }
}
