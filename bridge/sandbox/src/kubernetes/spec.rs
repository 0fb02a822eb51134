//! What a sandbox's pod and claim look like.

use gangway_core::agent::SandboxId;
use gangway_protocol::pod::{LINK_PORT, REPORT_PATH};
use gangway_protocol::secure::PublicKey;
use gangway_protocol::{HOME, RESOLVER, RUNNER_FOLDER, RUNNER_PATH};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim as Claim, Pod, ResourceRequirements};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Pods, quantity, unavailable};
use crate::backend::{INSTALL_LABEL, Result, SANDBOX_LABEL, name};
use crate::config::{MEBIBYTE, Network};
use crate::shape::{HOST_NAME, Shape, thousandths};

/// The container in which the agent works.
pub const CONTAINER: &str = "sandbox";

/// The init container, which brings the runner and closes the network.
pub const PREPARE: &str = "prepare";

/// How long the runner has to close the browser before it is killed.
const STOP_GRACE_SECONDS: i64 = 10;

/// Most sandboxes wait most of the time, so far less is set aside than they may use.
const DEFAULT_REQUEST_MEBIBYTES: u32 = 256;

const DEFAULT_REQUEST_THOUSANDTHS: i64 = 50;

/// Room for the runner, which counts against the pod's ephemeral storage.
const RUNNER_BYTES: i64 = 128 * MEBIBYTE as i64;

impl Pods {
    pub(super) fn pod(&self, id: &SandboxId, shape: &Shape, bridge: &PublicKey) -> Result<Pod> {
        let config = &self.cluster.config;
        let is_direct = shape.network == Network::Direct;
        let command = |words: &[&str]| json!([words, if is_direct { &["--direct"] } else { &[] }].concat());
        let prepare = json!({
            "name": PREPARE,
            "image": self.cluster.runner_image,
            "imagePullPolicy": "IfNotPresent",
            "command": command(&["gangway-runner", "prepare-pod"]),
            "terminationMessagePath": REPORT_PATH,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [{"name": "runner", "mountPath": RUNNER_FOLDER}],
            // Requests below the limits keep the pod's class of service the same whatever it is resized to.
            "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "1", "memory": "64Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": (!is_direct).then_some(["NET_ADMIN"])},
            },
        });
        let mut resources = self.resizable(shape);
        resources["requests"]["ephemeral-storage"] = RUNNER_BYTES.to_string().into();
        resources["limits"]["ephemeral-storage"] = (disk_bytes(shape) + RUNNER_BYTES).to_string().into();
        let sandbox = json!({
            "name": CONTAINER,
            "image": shape.image,
            "imagePullPolicy": "IfNotPresent",
            "command": command(&[RUNNER_PATH, "init-pod", &bridge.to_string()]),
            "workingDir": HOME,
            "ports": [{"name": "link", "containerPort": LINK_PORT}],
            "volumeMounts": [
                // A folder of the volume, whose top may hold the file system's own things.
                {"name": "home", "mountPath": HOME, "subPath": "home"},
                {"name": "runner", "mountPath": RUNNER_FOLDER, "readOnly": true},
                {"name": "shared-memory", "mountPath": "/dev/shm"},
            ],
            "resources": resources,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["NET_ADMIN", "NET_RAW"]}},
        });
        let mut spec = json!({
            "initContainers": [prepare],
            "containers": [sandbox],
            "volumes": [
                {"name": "home", "persistentVolumeClaim": {"claimName": name(id)}},
                {"name": "runner", "emptyDir": {}},
                {"name": "shared-memory", "emptyDir": {"medium": "Memory", "sizeLimit": shape.shared_memory_bytes.to_string()}},
            ],
            // So the agent's container never starts but right after the init container has closed that very network.
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": HOST_NAME,
            "runtimeClassName": shape.runtime,
            "terminationGracePeriodSeconds": STOP_GRACE_SECONDS,
            "securityContext": {"runAsUser": 0, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}},
            "nodeSelector": config.node_selector,
            "tolerations": config.tolerations,
            "imagePullSecrets": Vec::from_iter(config.image_pull_secrets.iter().map(|name| json!({"name": name}))),
        });
        if !is_direct {
            (spec["dnsPolicy"], spec["dnsConfig"]) = ("None".into(), json!({"nameservers": [RESOLVER]}));
        }
        typed(json!({"metadata": self.metadata(id), "spec": spec}))
    }

    pub(super) fn claim(&self, id: &SandboxId, shape: &Shape) -> Result<Claim> {
        let mut claim = size_of_claim(shape);
        claim["metadata"] = self.metadata(id);
        claim["spec"]["accessModes"] = json!(["ReadWriteOnce"]);
        claim["spec"]["storageClassName"] = json!(self.cluster.config.storage_class);
        typed(claim)
    }

    /// The resources that a running pod can have changed.
    pub(super) fn resizable(&self, shape: &Shape) -> Value {
        let config = &self.cluster.config;
        let mebibytes = config.request_memory_mb.map_or(DEFAULT_REQUEST_MEBIBYTES, |given| given.get());
        let cpu = config.request_cpus.map_or(DEFAULT_REQUEST_THOUSANDTHS, |given| thousandths(given.get()));
        let mut resources = json!({});
        for (name, unit, request, limit) in [
            ("memory", "", i64::from(mebibytes) * MEBIBYTE as i64, shape.memory_bytes),
            ("cpu", "m", cpu, shape.cpu),
        ] {
            resources["requests"][name] = format!("{}{unit}", request.min(limit.unwrap_or(request))).into();
            if let Some(limit) = limit {
                resources["limits"][name] = format!("{limit}{unit}").into();
            }
        }
        resources
    }

    fn metadata(&self, id: &SandboxId) -> Value {
        let labels = json!({INSTALL_LABEL: self.install, SANDBOX_LABEL: id, "app.kubernetes.io/name": "gangway-sandbox"});
        json!({"name": name(id), "labels": labels})
    }
}

pub fn size_of_claim(shape: &Shape) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": disk_bytes(shape).to_string()}}}})
}

pub fn is_too_small(claim: &Claim, shape: &Shape) -> bool {
    let size =
        || quantity::value(claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?);
    size().is_some_and(|bytes| bytes < disk_bytes(shape) as f64)
}

/// Each limit that is wanted, with the one that the kubelet says is in force.
pub fn limits_beside(shape: &Shape, actual: Option<&ResourceRequirements>) -> Vec<(i64, Option<i64>)> {
    let limit = |name| quantity::value(actual?.limits.as_ref()?.get(name)?);
    [
        (shape.memory_bytes, limit("memory").map(|bytes| bytes as i64)),
        (shape.cpu, limit("cpu").map(thousandths)),
    ]
    .into_iter()
    .filter_map(|(wanted, actual)| Some((wanted?, actual)))
    .collect()
}

fn disk_bytes(shape: &Shape) -> i64 {
    shape.disk_bytes.unwrap_or_default()
}

fn typed<T: DeserializeOwned>(written: Value) -> Result<T> {
    serde_json::from_value(written)
        .map_err(|error| unavailable(format!("cannot describe the sandbox: {error}")))
}
