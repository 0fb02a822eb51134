//! A sandbox's container, and the link to its runner.

use futures::future::join_all;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::content;
use gangway_tests::{assert_has, backend, eventually};
use reqwest::{Method, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};

#[tokio::test]
async fn simultaneous_first_calls_share_one_container_and_no_other_agent_or_install_does() {
    let (bridge, other_install) = tokio::join!(Bridge::start(), Bridge::start());
    let agent = bridge.agent("discord:42");
    join_all((0..10).map(|_| agent.shell("echo call >>calls"))).await;
    assert_eq!(agent.shell("wc -l <calls").await, "10\n");
    assert_eq!(bridge.install.containers().len(), 1);

    for stranger in [bridge.agent("slack:42"), bridge.agent("Discord:42"), other_install.agent("discord:42")]
    {
        assert_eq!(stranger.shell("ls").await, "");
    }
    drop(other_install);
    assert_eq!(agent.shell("ls").await, "calls\n");
}

#[tokio::test]
async fn the_container_is_closed_off_and_limited() {
    let bridge = Setup::default().agent("memory_mb = 512\ncpus = 0.5").start().await;
    let agent = bridge.agent("a");
    assert_has!(
        agent.call("terminal", json!({"command": "touch /.gangway/x"})).await["content"],
        "Read-only file system"
    );
    let container = agent.container().await;
    assert_has!(agent.shell("cat /proc/self/status").await, "NoNewPrivs:\t1");
    assert_eq!(backend::limits(&container), [512, 500]);
    agent.configure(json!({"memory_mb": 1024, "cpus": 64})).await;
    assert_eq!(backend::limits(&container), [1024, 64_000]);
    agent.configure(json!({"memory_mb": 256, "cpus": 1})).await;
    assert_eq!(
        (backend::limits(&container), agent.said("echo same").await.as_str()),
        ([256, 1_000], "same\n")
    );
}

#[tokio::test]
async fn a_stop_and_a_reset_keep_home_and_a_wipe_nothing() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    agent.configure(json!({})).await;
    assert_eq!(agent.sandbox().await, json!({"state": "none", "container": null, "usage": null}));
    let present = async || agent.shell("ls -d /opt/package /root/file 2>/dev/null; true").await;

    agent.shell("touch /opt/package /root/file").await;
    let running = agent.sandbox().await;
    assert!(
        running["state"] == "running" && running["usage"]["memory_bytes"].as_u64().unwrap() > 0,
        "{running}"
    );

    agent.stop_sandbox().await;
    let (container, kept) = match backend::is_kubernetes() {
        true => (&Value::Null, "/root/file\n"),
        false => (&running["container"], "/opt/package\n/root/file\n"),
    };
    assert_eq!(agent.sandbox().await, json!({"state": "stopped", "container": container, "usage": null}));
    assert_eq!(present().await, kept);

    agent.reset_sandbox().await;
    assert_eq!(present().await, "/root/file\n");
    bridge.client.post(&format!("{}/sandbox/reset", agent.path), json!({"wipe": true})).await;
    assert_eq!(present().await, "");

    assert_eq!(bridge.client.send(Method::DELETE, &agent.path, Value::Null).await.0, StatusCode::NO_CONTENT);
    assert_eq!((bridge.install.containers().len(), bridge.install.homes().len()), (0, 0));
}

#[tokio::test]
async fn the_runner_reaps_orphans_and_outlives_whatever_root_does() {
    let bridge = Setup::default().agent("pids = 128").start().await;
    let agent = bridge.agent("a");
    agent.shell("for i in $(seq 300); do (true &); sleep .005; done").await;
    eventually("no zombie is left", async || agent.shell("ps -eo stat | grep -c Z; true").await == "0\n")
        .await;

    let started = || backend::exec(&bridge.install.containers()[0], &["cut", "-d ", "-f22", "/proc/1/stat"]);
    let first_start = started();
    // Each of these also kills the link, so its result comes over the next one.
    for attack in [
        "kill -9 -1",
        "pkill -9 -f gangway-runner; pkill -9 -f connect",
        "for s in $(yes $(seq 31) $(seq 34 64) | head -n 20); do kill -$s 1; done",
    ] {
        assert_eq!(
            agent.shell(&format!("{attack}; echo once >>runs; wc -l <runs; rm runs")).await,
            "1\n",
            "{attack}"
        );
    }

    let fill = "exec python3 -c 'import os, time\ntry:\n  while os.fork(): pass\nexcept OSError: print(\"full\")\ntime.sleep(99)'";
    let full = agent.call("terminal", json!({"command": fill, "timeout": 6})).await;
    assert_has!(full["content"], "full");
    assert_eq!(agent.shell("echo alive").await, "alive\n");
    assert_eq!(started(), first_start);
}

#[tokio::test]
async fn a_container_that_dies_costs_only_the_call_in_flight() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    for (name, ending) in [("kill", backend::kill as fn(&str)), ("remove", backend::remove)] {
        let conversation = agent.conversation(name);
        let mut events = conversation.follow(0).await;
        let calling =
            conversation.call("terminal", json!({"command": "echo ran >>runs; echo started; sleep 99"}));
        let (result, _) = tokio::join!(calling, async {
            events.through("call.output").await;
            ending(&agent.container().await);
        });
        assert!(result["is_error"] == true && result["details"]["outcome"] == "lost", "{result}");
        assert_has!(result["content"], "The outcome is unknown: the sandbox stopped or restarted");
        assert_eq!(agent.shell("cat runs; rm runs").await, "ran\n");
    }
}

#[tokio::test]
async fn a_missing_image_is_named_in_the_result() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    // Nothing listens on this port, so the engine's pull fails on loopback.
    agent.configure(json!({"image": "127.0.0.1:1/absent"})).await;
    let result = agent.call("terminal", json!({"command": "true"})).await;
    assert!(content(&result).starts_with("Not run: the image 127.0.0.1:1/absent is missing"), "{result}");
}

#[tokio::test]
async fn purge_removes_what_the_install_made_and_nothing_else() {
    let mut bridge = Bridge::start().await;
    bridge.agent("a").shell("true").await;
    let made = (bridge.install.containers(), bridge.install.homes());
    let data = bridge.install.folder().join("data");
    std::fs::write(data.join("notes.txt"), "the operator's").unwrap();

    let refused = bridge.install.run(&["purge", "--yes"]).await;
    assert_has!(String::from_utf8_lossy(&refused.stderr), "a bridge is running");
    assert!(bridge.stop(Signal::TERM).success());
    assert_has!(String::from_utf8_lossy(&bridge.install.run(&["purge"]).await.stderr), "add --yes");
    assert_eq!(bridge.install.containers(), made.0);

    assert!(bridge.install.run(&["purge", "--yes"]).await.status.success());
    assert_eq!((made.0.len(), made.1.len()), (1, 1));
    assert_eq!([bridge.install.containers(), bridge.install.volumes()].concat(), [""; 0]);
    let left: Vec<_> = std::fs::read_dir(data).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["notes.txt"]);
}

#[tokio::test]
async fn downloads_that_nobody_reads_do_not_hold_up_calls() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    agent.shell("truncate -s 1G large").await;
    let mut downloads: futures::stream::FuturesUnordered<_> =
        (0..100).map(|_| agent.file(Method::GET, "large").send()).collect();
    let standing: Vec<_> = futures::StreamExt::collect(futures::StreamExt::take(&mut downloads, 32)).await;
    assert_eq!(agent.shell("echo through").await, "through\n");
    assert!(standing.iter().all(Result::is_ok));
}
