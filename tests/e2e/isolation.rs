//! A sandbox at its limits harms no other, and its results name the limit.

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, outcome};
use gangway_tests::{assert_has, assert_lacks, backend, eventually};
use reqwest::Method;
use serde_json::json;

/// A command that adds to a file for ever, slowly enough to spare the host.
pub fn growing(file: &str, kilobytes_a_step: u32) -> String {
    format!("while :; do yes | head -c {kilobytes_a_step}000 >>{file}; sleep 0.1; done")
}

/// The most memory that the bridge has held, in kilobytes.
pub fn bridge_peak(bridge: &Bridge) -> u64 {
    peak_in(&std::fs::read_to_string(format!("/proc/{}/status", bridge.process_id())).unwrap())
}

/// To be called once a sandbox runs, since installing the runner sets a peak that would hide a later one.
pub fn reset_bridge_peak(bridge: &Bridge) {
    std::fs::write(format!("/proc/{}/clear_refs", bridge.process_id()), "5").unwrap();
}

/// The most memory that an agent's runner has held, in kilobytes.
pub async fn runner_peak(agent: &Agent) -> u64 {
    peak_in(&agent.shell("cat /proc/1/status").await)
}

fn peak_in(status: &str) -> u64 {
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn one_sandbox_at_each_of_its_limits_leaves_another_working() {
    let bridge = Setup::default().sandbox("disk_check_seconds = 1").start().await;
    let (greedy, neighbour) = (bridge.agent("greedy"), bridge.agent("neighbour"));
    greedy.configure(json!({"pids": 48, "memory_mb": 128, "disk_mb": 64})).await;
    neighbour.shell("touch /opt/private private").await;
    let hitting_limits = async {
        assert_eq!(greedy.shell("ls /opt /root | grep -c private; true").await, "0\n");
        assert_has!(greedy.said("python3 -c \"b = b'x' * 10**9\"").await, "(the `memory_mb` setting)");
        assert_has!(greedy.said("yes | head -c 20000000").await, "[Cut to fit");
        if backend::is_kubernetes() {
            // The limit on processes is the node's, and far higher.
            greedy.configure(json!({"memory_mb": 4096})).await;
        }
        let forking = "python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(99)' 2>/dev/null >&2";
        assert_has!(greedy.said(forking).await, "(the `pids` setting)");
        greedy.stop_sandbox().await;
        hit_the_disk_limit(&greedy).await;
    };
    let working = async {
        loop {
            assert_eq!(neighbour.said("echo fine >file; cat file; sleep 0.2").await, "fine\n");
        }
    };
    tokio::select! {
        () = hitting_limits => {}
        () = working => {}
    }
}

async fn hit_the_disk_limit(agent: &Agent) {
    const LIMIT: &str = "over its disk limit of 64 MB (the `disk_mb` setting)";
    // With room to spare at first, since a measurement in mid-write would count the rest as growth past the limit.
    agent.configure(json!({"disk_mb": 200})).await;
    // Under Docker it takes all three: the volume, the writable layer, and a file that the engine mounts. In a pod
    // the writable layer is for the kubelet to watch.
    let second = if backend::is_kubernetes() { "/root/second" } else { "/opt/big" };
    agent
        .shell(&format!("rm -rf /var/tmp/gangway; head -c 27M /dev/zero | tee big {second} >/etc/hostname"))
        .await;
    eventually("it is measured", async || {
        agent.sandbox().await["usage"]["disk_bytes"].as_u64() >= Some(80 << 20)
    })
    .await;
    agent.configure(json!({"disk_mb": 64})).await;
    let refused = agent.said("cp big bigger").await;
    assert!(refused.starts_with("Not run") && refused.contains(LIMIT), "{refused}");
    assert_has!(outcome(agent.file(Method::PUT, "more").body("more")).await.1["error"]["message"], LIMIT);
    assert_has!(
        agent.said(&format!("rm {second} && ls big")).await,
        "big\n[When last measured, the sandbox holds"
    );
    eventually("it may work again", async || agent.said("true").await == "(no output)").await;

    let stopped = agent.said(&growing("big", 2_000)).await;
    assert_has!(stopped, "The outcome is unknown: the sandbox was stopped for growing past its disk limit");
    assert_lacks!(agent.said("rm big").await, "Not run");
    eventually("it may work again", async || agent.said("touch small").await == "(no output)").await;
}
