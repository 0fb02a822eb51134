//! What a sandbox can reach. Addresses beyond loopback are tested as verdicts, in the policy's own tests.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::Uri;
use axum::response::Redirect;
use axum::routing::get;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, backend, eventually};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OnceCell;

pub async fn run(agent: &Agent, command: &str) -> Value {
    agent.call("terminal", json!({"command": command})).await
}

pub async fn tcp_server<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    address
}

pub async fn hello_site() -> Site {
    Site::serve(Router::new().fallback(async || "hello")).await
}

const MAKE_REPOSITORY_AND_PACKAGE: &str = r#"
    git init -q work && echo cloned >work/file && git -C work add . && git -C work commit -qm First
    git clone -q --bare work www/repo.git && git -C www/repo.git update-server-info
    mkdir -p wheel/tiny-1.dist-info && cd wheel && echo 'print("installed")' >tiny.py
    printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' >tiny-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >tiny-1.dist-info/WHEEL
    touch tiny-1.dist-info/RECORD && zip -qr ../www/tiny-1-py3-none-any.whl . && echo fetched >../www/page
"#;

#[tokio::test]
async fn everyday_programs_reach_routes_with_no_proxy_settings() {
    // The site serves what another agent has made, which spares the host from needing git and Python.
    let maker = Arc::new(OnceCell::<Agent>::new());
    let files = maker.clone();
    let index = axum::response::Html(r#"<a href="/tiny-1-py3-none-any.whl">tiny</a>"#);
    let site = Site::serve(Router::new().route("/simple/tiny/", get(async move || index)).fallback(
        async move |uri: Uri| {
            let file =
                files.get().unwrap().file(Method::GET, &format!("www{}", uri.path())).send().await.unwrap();
            (file.status(), file.bytes().await.unwrap())
        },
    ))
    .await;
    // It answers only once the client has finished sending, so a half-close must get through.
    let shouter = tcp_server(async |mut socket| {
        let mut heard = String::new();
        socket.read_to_string(&mut heard).await.unwrap();
        socket.write_all(heard.to_uppercase().as_bytes()).await.unwrap();
    })
    .await;
    let setup = Setup::default().route("site.test:80", site.address).route("raw.test:7", shouter);
    let bridge = setup.route("198.18.200.1:7", shouter).start().await;
    maker.get_or_init(async || bridge.agent("maker")).await.shell(MAKE_REPOSITORY_AND_PACKAGE).await;

    let agent = bridge.agent("a");
    assert_lacks!(agent.shell("env").await.to_lowercase(), "proxy");
    for (command, expected) in [
        ("curl -sS http://site.test/page", "fetched\n"),
        ("git clone -q http://site.test/repo.git && cat repo/file", "cloned\n"),
        (
            "pip install -q -i http://site.test/simple --trusted-host site.test tiny && python -m tiny",
            "installed\n",
        ),
        (
            "node -e 'fetch(`http://site.test/page`).then(r => r.text()).then(t => console.log(t.trim()))'",
            "fetched\n",
        ),
        ("echo by name | nc -N raw.test 7", "BY NAME\n"),
        ("echo by address | nc -N 198.18.200.1 7", "BY ADDRESS\n"),
        ("yes | head -c 30000000 | nc -N raw.test 7 | grep -c Y", "15000000\n"),
        // More at once than a runner opens, so some wait. Idle ones that curl kept would hold their places for good.
        (
            "curl -sS -Z -H 'Connection: close' --parallel-max 300 --parallel-immediate --no-progress-meter 'http://site.test/simple/tiny/?[1-600]' | grep -o tiny-1 | wc -l",
            "600\n",
        ),
    ] {
        assert_eq!(agent.shell(command).await, expected, "{command}");
    }
}

#[tokio::test]
async fn a_loopback_server_without_a_route_is_out_of_reach_and_a_refusal_says_why() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = visits.clone();
    let hidden = tcp_server(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
        async {}
    })
    .await;
    let port = hidden.port();
    let redirect = |to: String| get(async move || Redirect::temporary(&to));
    let site = Router::new()
        .route("/name", redirect(format!("http://hidden.test:{port}/")))
        .route("/address", redirect(format!("http://{hidden}/")));
    let site = Site::serve(site).await;
    let bridge = Setup::default().route("site.test:80", site.address).start().await;
    let agent = bridge.agent("a");

    let refusal =
        format!("Egress to hidden.test:{port} was refused: the `egress_allow` setting does not list it");
    for url in [format!("http://hidden.test:{port}/"), "http://site.test/name".to_owned()] {
        assert_has!(run(&agent, &format!("curl -sSL {url}")).await["content"], refusal);
        for tool in ["web_browse", "http_request"] {
            let result = agent.call(tool, json!({"url": url})).await;
            assert_eq!(result["is_error"], true);
            assert_has!(result["content"], refusal);
        }
    }
    for url in [
        format!("http://{hidden}/"),
        format!("http://localhost:{port}/"),
        "http://site.test/address".to_owned(),
    ] {
        assert_eq!(run(&agent, &format!("curl -sSL {url}")).await["details"]["exit_code"], 7, "{url}");
        for tool in ["web_browse", "http_request"] {
            assert_eq!(agent.call(tool, json!({"url": url})).await["is_error"], true, "{tool} {url}");
        }
    }

    assert_eq!(visits.load(Ordering::Relaxed), 0);
    assert_eq!(content(&run(&agent, "echo later").await), "later\n");
}

#[tokio::test]
async fn routes_are_per_agent_and_a_deny_applies_to_a_running_sandbox() {
    let site = hello_site().await;
    let staff_only =
        format!("[egress.routes.\"staff.test:80\"]\nto = \"{}\"\nagents = [\"staff-*\"]", site.address);
    let bridge = Setup::default().route("site.test:80", site.address).tables(&staff_only).start().await;
    let (staff, guest) = (bridge.agent("staff-1"), bridge.agent("guest"));
    assert_eq!(staff.shell("curl -sS staff.test site.test").await, "hellohello");
    assert_has!(run(&guest, "curl -sS staff.test").await["content"], "Egress to staff.test:80 was refused");

    staff.configure(json!({"egress_deny": ["*.test"]})).await;
    assert_has!(run(&staff, "curl -sS site.test").await["content"], "the `egress_deny` setting lists *.test");
    assert_eq!(guest.shell("curl -sS site.test").await, "hello");
}

#[tokio::test]
async fn behind_a_proxy_the_bridge_connects_by_name() {
    let proxy = tcp_server(async |socket| {
        let mut socket = BufReader::new(socket);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).await.unwrap();
        }
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        socket.read_u8().await.unwrap();
        socket.write_all(head.as_bytes()).await.unwrap();
    })
    .await;
    let routed = hello_site().await;
    let setup = Setup::default().env("HTTPS_PROXY", &format!("http://user:pass@{proxy}"));
    let bridge = setup.route("site.test:80", routed.address).start().await;
    let agent = bridge.agent("a");
    agent.configure(json!({"egress_allow": ["proxied.test"]})).await;

    let asked = agent.shell("printf x | nc proxied.test 8443").await;
    assert!(
        asked.starts_with("CONNECT proxied.test:8443 HTTP/1.1\n") && asked.contains("Basic dXNlcjpwYXNz"),
        "{asked}"
    );
    assert_eq!(agent.shell("curl -sS site.test").await, "hello");
    assert_has!(run(&agent, "curl -sS other.test").await["content"], "`egress_allow`");
}

#[tokio::test]
async fn a_connection_that_fails_or_breaks_is_not_taken_for_a_whole_one() {
    let breaker = tcp_server(async |mut socket| {
        socket.write_all(b"half").await.unwrap();
        socket.read_u8().await.unwrap();
        socket.set_zero_linger().unwrap();
    })
    .await;
    let closed = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let bridge =
        Setup::default().route("breaker.test:1", breaker).route("closed.test:80", closed).start().await;
    let agent = bridge.agent("a");
    assert_has!(
        run(&agent, "curl -sS closed.test").await["content"],
        "Could not connect to closed.test:80: Connection refused"
    );
    let read_all = "python3 -c 'import socket; s = socket.create_connection((\"breaker.test\", 1)); s.recv(4); s.send(b\"x\"); s.recv(1)'";
    assert_has!(run(&agent, read_all).await["content"], "ConnectionResetError");
}

#[tokio::test]
async fn root_has_no_way_out_and_cannot_change_the_network() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    assert_eq!(
        agent
            .shell("ip -o link show up | grep -oP '^\\d+: \\K\\w+' | sort; ls /sys/class/net/egress/brif")
            .await,
        if backend::is_kubernetes() { "egress\neth0\nlo\n" } else { "egress\nlo\n" }
    );
    assert_has!(run(&agent, "ip link set egress down").await["content"], "Operation not permitted");
    // NET_ADMIN is bit 12 and NET_RAW bit 13.
    for line in agent.shell("grep -hE '^Cap(Prm|Bnd)' /proc/[0-9]*/task/*/status | sort -u").await.lines() {
        assert_eq!(u64::from_str_radix(line.split_once('\t').unwrap().1, 16).unwrap() & 0x3000, 0, "{line}");
    }
    let udp = "python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b\"x\", (\"time.test\", 123))'";
    assert_has!(run(&agent, udp).await["content"], "PermissionError");

    agent.shell("python3 -m http.server --bind $(hostname) 8000 >/dev/null 2>&1 &").await;
    eventually("its own server answers", async || {
        run(&agent, "curl -sS $(hostname):8000").await["is_error"] == false
    })
    .await;
}
