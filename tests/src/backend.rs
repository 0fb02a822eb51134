//! Sandboxes as an operator sees them, under Docker or, within `tests/cluster run`, under Kubernetes.

use crate::{docker, printed_by};

pub const BRIDGE_IMAGE: &str = "localhost/gangway:test";

pub const SANDBOX_IMAGE: &str = "localhost/gangway-sandbox:test";

pub fn is_kubernetes() -> bool {
    std::env::var("GANGWAY_TEST_BACKEND").is_ok_and(|backend| backend == "kubernetes")
}

pub fn kubectl(arguments: &[&str]) -> String {
    printed_by("kubectl", arguments)
}

/// An install's containers or pods, running or not.
pub fn containers(install: &str) -> Vec<String> {
    labelled(&["ps", "--all", "--no-trunc"], "pods", &[&format!("gangway.install={install}")])
}

/// An install's volumes or claims, with the further labels given.
pub fn volumes(install: &str, labels: &[&str]) -> Vec<String> {
    labelled(
        &["volume", "ls"],
        "persistentvolumeclaims",
        &[&[format!("gangway.install={install}").as_str()], labels].concat(),
    )
}

/// Runs a command in a container, past the bridge.
pub fn exec(container: &str, command: &[&str]) -> String {
    match is_kubernetes() {
        true => kubectl(&[&["exec", container, "--container", "sandbox", "--"], command].concat()),
        false => docker(&[&["exec", container], command].concat()),
    }
}

/// `target` is a container's name, a colon and a path.
pub fn copy_in(source: &str, target: &str) {
    printed_by(if is_kubernetes() { "kubectl" } else { "docker" }, &["cp", source, target]);
}

/// Kills the runner from outside.
pub fn kill(container: &str) {
    if is_kubernetes() {
        kill_in_pod(&serde_json::from_str(&kubectl(&["get", "pod", container, "--output", "json"])).unwrap());
    } else {
        docker(&["kill", container]);
    }
}

pub fn kill_in_pod(pod: &serde_json::Value) {
    let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
    printed_by("ctr", &["tasks", "kill", "--signal", "KILL", id.trim_start_matches("containerd://")]);
}

pub fn remove(container: &str) {
    match is_kubernetes() {
        true => kubectl(&["delete", "pod", container]),
        false => docker(&["rm", "--force", container]),
    };
}

pub fn remove_volume(volume: &str) {
    match is_kubernetes() {
        true => kubectl(&["delete", "persistentvolumeclaim", volume]),
        false => docker(&["volume", "rm", volume]),
    };
}

/// The mebibytes of memory and the thousandths of a processor that the kernel holds a container to.
pub fn limits(container: &str) -> [u64; 2] {
    let read =
        "cd /sys/fs/cgroup; cat memory.max cpu.max || cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us";
    let figures = exec(container, &["sh", "-c", read]);
    let figures: Vec<u64> = figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
    [figures[0] >> 20, figures[1] / 100]
}

fn labelled(docker_list: &[&str], kind: &str, labels: &[&str]) -> Vec<String> {
    let listed = if is_kubernetes() {
        kubectl(&[
            "get",
            kind,
            "--selector",
            &labels.join(","),
            "--output",
            "jsonpath={.items[*].metadata.name}",
        ])
    } else {
        let filters: Vec<_> = labels.iter().map(|label| format!("--filter=label={label}")).collect();
        docker(&[docker_list, &["--quiet"], &Vec::from_iter(filters.iter().map(String::as_str))].concat())
    };
    listed.split_whitespace().map(str::to_owned).collect()
}
