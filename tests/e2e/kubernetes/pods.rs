//! A sandbox's pod and claim.

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use gangway_tests::backend::{self, BRIDGE_IMAGE, SANDBOX_IMAGE, kubectl};
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::Agent;
use gangway_tests::{assert_has, eventually, printed_by};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;

use super::{NODE, create, get, like};
use crate::operations::run;

const LINK_PORT: u16 = 61_998;

/// Sends a word to the node's port in each way that root has, and takes no failure amiss.
const SEND_IN_EVERY_WAY: &str = r#"
import socket, sys
node, neighbour, port = sys.argv[1], sys.argv[2] + "%eth0", int(sys.argv[3])
for host in node, neighbour:
    for family, kind, _, _, address in socket.getaddrinfo(host, port):
        for device, own_port in (b"", 0), (b"eth0", 0), (b"eth0", 61998):
            try:
                way = socket.socket(family, kind)
                way.settimeout(0.5)
                way.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
                way.bind(("", own_port))
                way.connect(address)
                way.send(b"word")
            except OSError:
                pass
"#;

async fn pod_of(agent: &Agent) -> Value {
    get(&["pod", &agent.container().await])
}

fn address(pod: &Value, port: u16) -> SocketAddr {
    SocketAddr::new(pod["status"]["podIP"].as_str().unwrap().parse().unwrap(), port)
}

/// The ways in which the agent reaches a listener on the node, and the node a server of the agent's.
async fn open_ways(agent: &Agent) -> Vec<&'static str> {
    const SILENCE: Duration = Duration::from_secs(1);
    let tcp = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).await.unwrap();
    let udp = UdpSocket::bind(tcp.local_addr().unwrap()).await.unwrap();
    agent
        .shell(
            "python3 -m http.server 8000 >/dev/null 2>&1 & until nc -z localhost 8000; do sleep 0.05; done",
        )
        .await;
    agent.shell("while ip -6 address show tentative | grep -q .; do sleep 0.1; done").await;
    let devices: Value =
        serde_json::from_str(&printed_by("ip", &["-json", "-6", "address", "show", "pods0"])).unwrap();
    let (neighbour, port) =
        (devices[0]["addr_info"][0]["local"].as_str().unwrap(), tcp.local_addr().unwrap().port());
    agent.upload("send.py", SEND_IN_EVERY_WAY).await;
    agent.shell(&format!("python3 send.py {NODE} {neighbour} {port}")).await;

    let is_ipv4 = |from: SocketAddr| from.ip().to_canonical().is_ipv4();
    let mut ways = Vec::new();
    while let Ok(accepted) = timeout(SILENCE, tcp.accept()).await {
        ways.push(if is_ipv4(accepted.unwrap().1) { "out by TCP" } else { "out by TCP over IPv6" });
    }
    while let Ok(received) = timeout(SILENCE, udp.recv_from(&mut [0; 8])).await {
        ways.push(if is_ipv4(received.unwrap().1) { "out by UDP" } else { "out by UDP over IPv6" });
    }
    let inward = timeout(SILENCE, TcpStream::connect(address(&pod_of(agent).await, 8000))).await;
    ways.extend(inward.is_ok_and(|connected| connected.is_ok()).then_some("in"));
    ways.sort_unstable();
    ways.dedup();
    ways
}

#[tokio::test]
#[ignore = "it needs the cluster that tests/run starts"]
async fn a_pod_is_closed_where_no_network_policy_is_enforced() {
    let (closed, direct) =
        tokio::join!(Bridge::start(), Setup::default().sandbox("network = 'direct'").start());
    let (agent, control) = (closed.agent("a"), direct.agent("a"));
    let (ways, all_ways) = tokio::join!(open_ways(&agent), open_ways(&control));
    assert_eq!(all_ways, ["in", "out by TCP", "out by TCP over IPv6", "out by UDP", "out by UDP over IPv6"]);
    assert_eq!(ways, [""; 0]);
    assert_eq!(agent.shell("find /run -name token; grep -c serviceaccount /proc/mounts; true").await, "0\n");

    // The link's port speaks nothing but TLS, whose own tests show that it takes only the bridge's key.
    let mut stranger = TcpStream::connect(address(&pod_of(&agent).await, LINK_PORT)).await.unwrap();
    stranger.write_all(&[0; 64]).await.unwrap();
    let mut heard = Vec::new();
    let _ = stranger.read_to_end(&mut heard).await;
    const ALERT: u8 = 21;
    assert!(heard.first().is_none_or(|kind| *kind == ALERT), "{heard:?}");
    assert_eq!(agent.shell("echo still").await, "still\n");
}

#[tokio::test]
#[ignore = "it needs the cluster that tests/run starts"]
async fn a_pod_whose_network_cannot_be_closed_does_not_start() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    agent.shell("true").await;
    let mut pod = like(&pod_of(&agent).await);
    pod["spec"]["initContainers"][0]["securityContext"]["capabilities"]["add"] = json!([]);
    create(&pod, &[]).unwrap();
    let name = pod["metadata"]["name"].as_str().unwrap();
    eventually("it fails", async || get(&["pod", name])["status"]["phase"] == "Failed").await;
    let status = get(&["pod", name])["status"].clone();
    backend::remove(name);
    assert_has!(
        status["initContainerStatuses"][0]["state"]["terminated"]["message"],
        "cannot close the pod's network"
    );
    assert_eq!(status["containerStatuses"][0].get("containerID"), None);

    let without_runner = Setup::default().install();
    without_runner.edit_configuration(BRIDGE_IMAGE, SANDBOX_IMAGE);
    let without_runner = without_runner.start().await;
    let said = without_runner.agent("a").said("true").await;
    assert!(said.starts_with("Not run: its pod failed") && said.contains("gangway-runner"), "{said}");
    assert_eq!(without_runner.install.containers(), [""; 0]);
}

#[tokio::test]
#[ignore = "it needs the cluster that tests/run starts"]
async fn a_deleted_pod_comes_back_with_its_home_whether_or_not_a_bridge_saw_it_go() {
    let mut bridge = Setup::default().agent("disk_mb = 100").start().await;
    bridge.agent("a").shell("echo kept >note; touch /opt/package").await;
    let first = pod_of(&bridge.agent("a")).await;
    let name = first["metadata"]["name"].as_str().unwrap();
    assert_eq!(
        get(&["persistentvolumeclaim", name])["spec"]["resources"]["requests"]["storage"],
        "104857600"
    );
    backend::remove(name);
    assert_eq!(bridge.agent("a").shell("cat note; ls /opt").await, "kept\n");
    assert_ne!(pod_of(&bridge.agent("a")).await["metadata"]["uid"], first["metadata"]["uid"]);

    bridge.stop(Signal::KILL);
    backend::remove(name);
    bridge.start_again().await;
    assert_eq!(bridge.agent("a").shell("cat note").await, "kept\n");
    assert_eq!(bridge.install.volumes(), [name]);
}

#[tokio::test]
#[ignore = "it needs the cluster that tests/run starts"]
async fn a_runtime_class_is_used_and_what_the_cluster_cannot_give_is_named() {
    let refusal = async |setup: Setup| run(&setup.install(), &["serve"], 1).await;
    assert_has!(
        refusal(Setup::default().sandbox("runtime = 'absent'")).await,
        "RuntimeClass \"absent\" not found"
    );
    assert_has!(refusal(Setup::default().sandbox("allow_unenforced = []")).await, "podPidsLimit");
    assert_has!(
        refusal(Setup::default().sandbox("kubernetes.namespace = 'absent'")).await,
        "\"absent\" not found"
    );

    let class = format!("class-{:x}", rand::random::<u32>());
    let kind = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc", "metadata": {"name": class}});
    create(&kind, &[]).unwrap();
    let bridge = Setup::default().sandbox(&format!("runtime = '{class}'")).start().await;
    assert_eq!(bridge.agent("a").shell("echo up").await, "up\n");
    assert_eq!(pod_of(&bridge.agent("a")).await["spec"]["runtimeClassName"], class);
    kubectl(&["delete", "runtimeclass", &class]);
    assert_has!(run(&bridge.install, &["backup", "backup.tar"], 1).await, "volume snapshots");

    let nowhere = Setup::default()
        .sandbox("queue_seconds = 2\nkubernetes.node_selector = {pool = 'absent'}")
        .start()
        .await;
    assert_has!(nowhere.agent("a").said("true").await, "no node took the sandbox in 2 s");
    assert_eq!(nowhere.install.containers(), [""; 0]);
}

#[tokio::test]
#[ignore = "it needs the cluster that tests/run starts"]
async fn a_used_up_quota_refuses_only_new_agents_and_a_pod_that_has_ended_is_deleted() {
    let namespace = &format!("quota-{:x}", rand::random::<u32>());
    kubectl(&["create", "namespace", namespace]);
    kubectl(&["create", "quota", "homes", "--namespace", namespace, "--hard", "persistentvolumeclaims=1"]);
    let used = || get(&["quota", "homes", "--namespace", namespace])["status"]["used"].clone();
    eventually("the quota is in force", async || used().is_object()).await;
    let mut bridge = Setup::default().sandbox(&format!("kubernetes.namespace = '{namespace}'")).start().await;
    bridge.agent("a").shell("echo kept >note").await;
    bridge.stop(Signal::KILL);

    let pods = || get(&["pods", "--namespace", namespace])["items"].clone();
    backend::kill_in_pod(&pods()[0]);
    eventually("it has ended", async || pods()[0]["status"]["phase"] == "Failed").await;
    bridge.start_again().await;
    eventually("it is deleted", async || pods() == json!([])).await;
    assert_has!(bridge.agent("b").said("true").await, "the cluster has no room");
    assert_has!(bridge.agent("a").said("cat note").await, "kept");
    drop(bridge);
    kubectl(&["delete", "namespace", namespace, "--wait=false"]);
}
