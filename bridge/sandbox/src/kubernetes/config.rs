//! The `[sandbox.kubernetes]` table.

use std::collections::BTreeMap;

use gangway_core::settings::{Cpus, Within};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesConfig {
    /// Instead of the one that the credentials name.
    pub namespace: Option<String>,
    /// An image with `gangway-runner` on its path, as the bridge's own is.
    pub runner_image: Option<String>,
    /// Instead of the cluster's default.
    pub storage_class: Option<String>,
    /// What the scheduler sets aside for a sandbox, unless its limit is lower.
    pub request_memory_mb: Option<Within<1, 1_000_000>>,
    pub request_cpus: Option<Cpus>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub image_pull_secrets: Vec<String>,
}

/// As in a pod's spec, whose own type would pass over a misspelt key.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
    toleration_seconds: Option<i64>,
}
