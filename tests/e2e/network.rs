//! Connections that are already open, the other ways out of a sandbox, and links that misbehave.

use std::net::SocketAddr;
use std::sync::Arc;

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::{assert_has, assert_lacks, docker, eventually};
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::docker::Tag;
use crate::egress::{hello_site, run, tcp_server};
use crate::isolation::bridge_peak;

/// A server that speaks first, and then keeps all that it hears.
async fn greeter() -> (SocketAddr, Arc<Mutex<String>>) {
    let heard = Arc::new(Mutex::new(String::new()));
    let kept = heard.clone();
    let address = tcp_server(move |mut socket| {
        let kept = kept.clone();
        async move {
            let mut piece = vec![0; 4_096];
            socket.write_all(b"220 ready\n").await.unwrap();
            while let Ok(length @ 1..) = socket.read(&mut piece).await {
                kept.lock().push_str(&String::from_utf8_lossy(&piece[..length]));
            }
        }
    });
    (address.await, heard)
}

/// Sends a real ClientHello for a name, cut into small records, and waits for the connection to end.
const SPLIT_HELLO: &str = r#"
import socket, ssl, sys
out = ssl.MemoryBIO()
try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), out, server_hostname=sys.argv[1]).do_handshake()
except ssl.SSLWantReadError: hello = out.read()[5:]
s = socket.create_connection(("front.test", 443))
print(s.recv(100))
for at in range(0, len(hello), 50):
    s.sendall(bytes([22, 3, 1, 0, len(hello[at:at + 50])]) + hello[at:at + 50])
s.shutdown(socket.SHUT_WR)
print(s.recv(100))
"#;

async fn refusals(agent: &Agent) -> Vec<String> {
    let log = agent.client.get(&format!("{}/audit?limit=1000", agent.path)).await;
    let refused = log["data"].as_array().unwrap().iter().filter(|entry| entry["verdict"] == "refused");
    let mut hosts: Vec<_> = refused.map(|entry| entry["host"].as_str().unwrap().to_owned()).collect();
    hosts.sort();
    hosts.dedup();
    hosts
}

#[tokio::test]
async fn an_open_connection_is_held_to_the_names_it_asks_for_and_to_new_rules() {
    let ((greeter, heard), site) = (greeter().await, hello_site().await);
    let setup = Setup::default().route("front.test:443", greeter).route("twin.test:443", greeter);
    let bridge = setup.route("site.test:80", site.address).start().await;
    let agent = bridge.agent("a");
    agent.upload("hello.py", SPLIT_HELLO).await;

    assert_eq!(agent.shell("python3 hello.py twin.test").await, "b'220 ready\\n'\nb''\n");
    for (command, refused) in [
        ("python3 hello.py split.test", "split.test:443"),
        ("curl -sS --connect-to ::site.test:80 https://whole.test", "whole.test:80"),
        ("curl -sS -H 'Host: header.test' site.test", "header.test:80"),
    ] {
        let result = run(&agent, command).await;
        assert_eq!(result["is_error"], true, "{result}");
        assert_has!(
            result["content"],
            format!("Egress to {refused} was refused: a connection to another host")
        );
    }

    let stay = "python3 -c 'import socket; s = socket.create_connection((\"front.test\", 443)); s.recv(99); \
                s.send(b\"in front.test\"); s.recv(1)'";
    agent.shell("mkfifo later; nc twin.test 443 <>later >/dev/null 2>&1 & echo in twin.test >later").await;
    let deny = async {
        let are_open =
            async || ["in front.test", "in twin.test"].iter().all(|said| heard.lock().contains(said));
        eventually("both connections are open", are_open).await;
        agent.configure(json!({"egress_deny": ["front.test"]})).await;
    };
    let (result, _) = tokio::join!(run(&agent, stay), deny);
    assert_has!(result["content"], "ConnectionResetError");
    assert_has!(result["content"], "was open, and now the `egress_deny` setting lists front.test");
    agent.shell("echo still here >later").await;
    eventually("the other connection goes on", async || heard.lock().contains("still here")).await;
    assert_eq!(refusals(&agent).await, ["front.test", "header.test", "split.test", "whole.test"]);
}

/// Writes a piece for ever into its own sandbox's end of the link, as a runner that has gone wrong would.
const BABBLE: &str = r#"
import glob, sys
link = next(p for p in glob.glob("/proc/[0-9]*") if open(p + "/cmdline").read().endswith("\0connect\0"))
out, piece = open(link + "/fd/1", "wb", 0), bytes.fromhex(sys.argv[1]) * 300
out.write(piece)
open("/tmp/babbling", "w")
while True: out.write(piece)
"#;

#[tokio::test]
async fn a_link_that_sends_garbage_or_endless_frames_harms_only_its_own_agent() {
    let bridge = Bridge::start().await;
    let (noisy, quiet) = (bridge.agent("noisy"), bridge.agent("quiet"));
    noisy.upload("babble.py", BABBLE).await;
    quiet.shell("true").await;
    let (before, container) = (bridge_peak(&bridge), noisy.container().await);

    // Garbage, a frame of 4 GB, and frames that are valid but empty.
    for piece in ["deadbeef", "0000000000000001ffffffff", "000000000000000000000000"] {
        noisy.shell("rm -f /tmp/babbling").await;
        docker(&["exec", "--detach", &container, "python3", "/root/babble.py", piece]);
        eventually("it babbles", async || docker(&["exec", &container, "ls", "/tmp"]).contains("babbling"))
            .await;
        for number in 0..10 {
            assert_eq!(quiet.shell(&format!("echo {number}")).await, format!("{number}\n"));
        }
        noisy.stop_sandbox().await;
    }
    let after = bridge_peak(&bridge);
    assert!(after < before + 100_000, "the bridge grew from {before} to {after} KB");
    assert_eq!(noisy.shell("echo back").await, "back\n");
}

#[tokio::test]
async fn without_the_redirect_proxy_variables_lead_to_the_same_policy() {
    let image = Tag(format!("gangway-test-proxy:{}", rand::random::<u64>()));
    let site = hello_site().await;
    let bridge = Setup::default().route("site.test:80", site.address).start().await;
    let (model, agent) = (bridge.agent("model"), bridge.agent("a"));
    model.shell("true").await;
    let base = docker(&["inspect", "--format", "{{.Image}}", &model.container().await]);
    let blank = docker(&["create", &base, "true"]);
    docker(&["commit", "--change", "ENV GANGWAY_REDIRECT=off", &blank, &image.0]);
    docker(&["rm", &blank]);
    agent.configure(json!({"image": image.0})).await;

    assert_eq!(
        agent.shell("ip route; curl -sS site.test; curl -sS --proxytunnel site.test").await,
        "hellohello"
    );
    assert_eq!(run(&agent, "curl -sS --noproxy '*' site.test").await["details"]["exit_code"], 6);
    let refusal = "Egress to other.test:80 was refused: the `egress_allow` setting does not list it";
    assert_has!(run(&agent, "curl -sS site.test other.test").await["content"], refusal);
    assert_has!(run(&agent, "curl -sS https://site.test").await["content"], "site.test:443 was refused");
    for tool in ["web_browse", "http_request"] {
        assert_has!(agent.call(tool, json!({"url": "http://site.test/"})).await["content"], "hello");
        let refused = agent.call(tool, json!({"url": "http://other.test/"})).await;
        assert!(refused["is_error"] == true && content(&refused).contains(refusal), "{refused}");
    }
}

/// Serves its folder, and as the only name server gives `served.test` the address in its argument.
const SITE_AND_NAME_SERVER: &str = r#"
import http.server, socket, sys, threading
names = socket.socket(type=socket.SOCK_DGRAM)
names.bind(("127.0.0.1", 53))
threading.Thread(target=http.server.HTTPServer(("", 80), http.server.SimpleHTTPRequestHandler).serve_forever).start()
open("ready", "w")
while True:
    query, client = names.recvfrom(512)
    known = b"\x06served\x04test\0\0\x01" in query
    record = b"\xc0\x0c\0\x01\0\x01\0\0\0\0\0\x04" + socket.inet_aton(sys.argv[1])
    names.sendto(query[:2] + bytes([129, 128, 0, 1, 0, known, 0, 0, 0, 0]) + query[12:] + record * known, client)
"#;

#[tokio::test]
async fn on_a_direct_network_http_request_follows_the_sandboxs_hosts_and_name_servers() {
    let _changing = gangway_tests::host_network::change().await;
    let bridge = Setup::default().sandbox("network = \"direct\"").start().await;
    let agent = bridge.agent("a");
    agent.upload("serve.py", SITE_AND_NAME_SERVER).await;
    // From here on, no lookup and no connection leaves this container.
    agent
        .shell(
            "printf 'nameserver 127.0.0.1\\nsearch test\\n' >/etc/resolv.conf
            own=$(hostname -I | cut -d' ' -f1); echo $own listed.test >>/etc/hosts; echo reached >page
            python3 serve.py $own >/dev/null 2>&1 &
            until [ -e ready ]; do sleep 0.05; done",
        )
        .await;
    assert_lacks!(agent.shell("env").await, "proxy");
    let fetch = async |host| agent.call("http_request", json!({"url": format!("http://{host}/page")})).await;
    for host in ["listed.test", "served.test", "served"] {
        assert_has!(fetch(host).await["content"], "reached");
    }
    assert_has!(fetch("absent.test").await["content"], "the name absent.test does not resolve");
}
