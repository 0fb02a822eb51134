//! What only the Docker back end has. What both back ends do is in the modules that `tests/run` also runs on a cluster.

mod disk;
mod engine;
mod images;

use gangway_tests::bridge::Setup;
use gangway_tests::docker;
use serde_json::{Value, json};

/// A name for an image, which is removed when this is dropped.
pub struct Tag(pub String);

impl Drop for Tag {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["rmi", &self.0]).output();
    }
}

fn inspect(container: &str, field: &str) -> String {
    docker(&["inspect", "--format", &format!("{{{{{field}}}}}"), container])
}

#[tokio::test]
async fn the_container_has_no_network_no_host_path_no_swap_and_a_limit_on_processes() {
    let bridge = Setup::default().agent("memory_mb = 512\npids = 200").start().await;
    let agent = bridge.agent("a");
    agent.shell("true").await;
    let container = agent.container().await;
    let whole = || serde_json::from_str::<Value>(&docker(&["inspect", &container])).unwrap()[0].clone();
    let limits = || ["MemorySwap", "PidsLimit"].map(|name| whole()["HostConfig"][name].clone());

    let host = &whole()["HostConfig"];
    assert_eq!((&host["NetworkMode"], &host["SecurityOpt"]), (&json!("none"), &json!(["no-new-privileges"])));
    assert_eq!(inspect(&container, "len .HostConfig.PortBindings"), "0");
    assert_eq!(host["LogConfig"]["Config"]["max-size"], "1m");
    assert!(whole()["Mounts"].as_array().unwrap().iter().all(|mount| mount["Type"] == "volume"));
    assert_eq!(limits(), [512 << 20, 200]);
    agent.configure(json!({"memory_mb": 1024, "pids": 300})).await;
    assert_eq!(limits(), [1024 << 20, 300]);

    agent.stop_sandbox().await;
    assert_eq!(inspect(&container, ".State.ExitCode"), "0");
}
