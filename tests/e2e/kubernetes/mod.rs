//! What only Kubernetes has. `tests/run` runs these, and the sandbox suite again, within `tests/cluster run`.

mod chart;
mod pods;

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use gangway_tests::backend::kubectl;
use serde_json::Value;

/// Where pods reach the cluster's one node, in whose network the tests run.
const NODE: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

fn get(arguments: &[&str]) -> Value {
    serde_json::from_str(&kubectl(&[&["get", "--output", "json"], arguments].concat())).unwrap()
}

/// Fails with the API server's refusal.
fn create(object: &Value, arguments: &[&str]) -> Result<(), String> {
    let mut command = Command::new("kubectl");
    command.args(["create", "--filename", "-"]).args(arguments).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(object.to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

/// A pod like one that the bridge made, under another name.
fn like(pod: &Value) -> Value {
    let name = format!("like-{}", pod["metadata"]["name"].as_str().unwrap());
    let metadata = serde_json::json!({"name": name, "namespace": pod["metadata"]["namespace"]});
    serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]})
}
