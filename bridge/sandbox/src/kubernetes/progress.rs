//! Reading from a pod's status how far it has come.

use std::net::SocketAddr;

use gangway_protocol::pod::LINK_PORT;
use gangway_protocol::secure::PublicKey;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};

use super::spec::{CONTAINER, PREPARE};
use crate::backend::as_one_line;

/// The kubelet's reasons for waiting that more waiting seldom mends.
const LACKS_IMAGE: [&str; 3] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName"];

const CANNOT_START: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];

#[derive(PartialEq)]
pub enum Progress {
    /// No node takes it yet, for this reason.
    Unplaced(String),
    Starting,
    Running,
    /// It has ended or will never start. This says why.
    Over(String),
}

pub fn of(pod: &Pod) -> Progress {
    if pod.metadata.deletion_timestamp.is_some() {
        return Progress::Over("its pod was deleted".to_owned());
    }
    let Some(status) = &pod.status else { return Progress::Starting };
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    if let Some(why) = containers.filter_map(trouble).next() {
        return Progress::Over(why);
    }
    let unplaced =
        status.conditions.iter().flatten().find(|it| it.type_ == "PodScheduled" && it.status == "False");
    match (status.phase.as_deref(), unplaced) {
        (Some("Running"), _) => Progress::Running,
        (Some("Succeeded" | "Failed"), _) => {
            Progress::Over(format!("its pod ended: {}", words(&status.message)))
        }
        (_, Some(condition)) => Progress::Unplaced(words(&condition.message)),
        _ => Progress::Starting,
    }
}

pub fn is_running(pod: &Pod) -> bool {
    of(pod) == Progress::Running
}

/// Where the runner listens, and the key that it must show. No code of the agent's had run when that was reported.
pub fn door(pod: &Pod) -> Option<(SocketAddr, PublicKey)> {
    let PodStatus { pod_ip, init_container_statuses, .. } = pod.status.as_ref()?;
    let prepare = init_container_statuses.as_ref()?.iter().find(|container| container.name == PREPARE)?;
    let report = prepare.state.as_ref()?.terminated.as_ref()?.message.as_ref()?;
    Some((SocketAddr::new(pod_ip.as_ref()?.parse().ok()?, LINK_PORT), report.parse().ok()?))
}

pub fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == CONTAINER)
}

fn trouble(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    if let Some(ended) = state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
        return Some(format!("its pod failed: {}", words(&ended.message.clone().or(ended.reason.clone()))));
    }
    let waiting = state.waiting.as_ref()?;
    let (reason, said) = (waiting.reason.as_deref()?, words(&waiting.message));
    // A kubelet paces its pulls, and tries such a one again.
    if LACKS_IMAGE.contains(&reason) && !said.contains("QPS exceeded") {
        return Some(format!(
            "the image {} is missing, and its node cannot pull it: {said}",
            container.image
        ));
    }
    CANNOT_START.contains(&reason).then(|| format!("its pod cannot start: {said}"))
}

fn words(message: &Option<String>) -> String {
    as_one_line(message.as_deref().unwrap_or("no reason given")).trim_end_matches('.').to_owned()
}
