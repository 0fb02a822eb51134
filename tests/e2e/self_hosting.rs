//! The Compose stack, brought up by `deploy/up` on a host without Rust.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use gangway_tests::bridge::Setup;
use gangway_tests::client::Client;
use gangway_tests::provider::{self, Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, docker};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpStream, UnixListener};
use tokio::process::Command;

const DOCKERFILE: &str = "images/bridge/Dockerfile";

/// Joins ports on the project's network to sockets in a mounted folder, since the fixtures are on the host's loopback.
const RELAY: &str = "for (const port of [80, 81]) net.createServer(near =>
  stream.pipeline(near, net.connect('/sockets/' + port), near, () => {})).listen(port)";

#[tokio::test(flavor = "multi_thread")]
async fn the_stack_runs_a_turn_with_the_browser_and_keeps_its_data_across_down_and_up() {
    let _changing = gangway_tests::host_network::change().await;
    let provider = Provider::start().await;
    let page =
        Html("<title>Tides</title><p id=tide></p><script>tide.innerText = `High at ${6 * 2}`</script>");
    let site = Site::serve(Router::new().route("/", get(page))).await;
    let stack = Stack::lay_out().await;
    let provider_address = provider.base_url("anthropic").split('/').nth(2).unwrap().parse().unwrap();
    stack.relay(80, provider_address);
    stack.relay(81, site.address);

    stack.write("deploy/config/gangway.toml", "auto_crate = true");
    let refused = stack.up().await;
    assert!(!refused.status.success());
    assert_has!(String::from_utf8_lossy(&refused.stderr), "unknown key `auto_crate`");

    let configuration = "[agent]\negress_allow = []\n[egress.routes]\n'site.test:80' = 'relay:81'";
    stack.write("deploy/config/gangway.toml", configuration);
    stack.write("deploy/config/TOOLS.md", "Tide tables are on site.test.");
    let advice = printed(stack.up().await);
    let url = format!("http://127.0.0.1:{}", stack.port);
    assert_has!(advice, url);
    assert_has!(advice, "exec gangway gangway chat");

    provider.script([
        Step::call("web_browse", json!({"url": "http://site.test/"})),
        Step::shell("echo noon > tide.txt"),
        Step::text("High water is at noon."),
    ]);
    let chat = ["gangway", "chat", "--agent", "sailor", "--conversation", "tides", "When is high water?"];
    assert_has!(stack.exec(&chat).await, "High water is at noon.");
    let last_request = provider.last().body.to_string();
    assert_has!(last_request, "High at 12");
    assert_has!(last_request, "Tide tables are on site.test.");

    let agent = Client::new(&url, &stack.exec(&["cat", "/var/lib/gangway/admin.key"]).await).agent("sailor");
    let (events, sandbox) = (agent.conversation("tides").events().await, agent.container().await);
    let mounts = docker(&["inspect", "--format", "{{range .Mounts}}{{.Type}} {{end}}", &sandbox]);
    assert_eq!(mounts, "volume volume");
    assert_has!(stack.exec(&["cat", "/etc/hosts"]).await, "host.docker.internal");
    // As a chat UI's container would.
    let ready = format!("http://gangway:{}/readyz", stack.port);
    let joining = ["run", "--rm", "--network", &stack.name, &stack.sandbox_image];
    docker(&[&joining[..], &["curl", "--fail", "--noproxy", "*", &ready]].concat());

    stack.compose(&["down"]).await;
    stack.compose(&["up", "--detach", "--wait"]).await;
    assert_eq!(agent.conversation("tides").events().await, events);
    assert_eq!(agent.shell("cat tide.txt").await, "noon\n");
    assert_eq!(agent.container().await, sandbox);

    let (name, label) = (stack.name.clone(), r#"{{index .Config.Labels "gangway.install"}}"#);
    let install = docker(&["inspect", "--format", label, &sandbox]);
    drop(stack);
    for label in
        [format!("label=gangway.install={install}"), format!("label=com.docker.compose.project={name}")]
    {
        for list in [&["ps", "--all"][..], &["volume", "ls"], &["network", "ls"]] {
            assert_eq!(docker(&[list, &["--quiet", "--filter", &label]].concat()), "", "{list:?} {label}");
        }
    }
}

/// A copy of the deployment files, so that a developer's own keys, settings and stack play no part.
/// Dropping it removes everything, in the way that the manual gives.
struct Stack {
    folder: TempDir,
    /// Of the project, and of its network.
    name: String,
    port: u16,
    sandbox_image: String,
}

impl Stack {
    async fn lay_out() -> Self {
        let install = Setup::default().install();
        let stack = Self {
            folder: tempfile::tempdir().unwrap(),
            name: format!("gangway-test-{:08x}", rand::random::<u32>()),
            port: free_port(),
            sandbox_image: printed(install.run(&["build-image"]).await),
        };
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
        for file in ["Cargo.toml", "deploy/build.bash", "deploy/compose.yaml", "deploy/up", DOCKERFILE] {
            fs::copy(checkout.join(file), stack.place(file)).unwrap();
        }
        let bridge = PathBuf::from(install.command(&[]).get_program());
        for program in ["gangway", "gangway-runner"] {
            fs::copy(bridge.with_file_name(program), stack.place(&format!("programs/{program}"))).unwrap();
        }
        // It hides the real one.
        std::os::unix::fs::symlink("/bin/false", stack.place("path/cargo")).unwrap();

        let example = fs::read_to_string(checkout.join("deploy/.env.example")).unwrap();
        let Self { name, port, .. } = &stack;
        let variables = format!(
            "{example}COMPOSE_PROJECT_NAME={name}\nGANGWAY_NETWORK={name}\nGANGWAY_PORT={port}\nNO_PROXY=relay\n\
             ANTHROPIC_API_KEY=anthropic-{}\nANTHROPIC_BASE_URL=http://relay/anthropic\n",
            provider::KEY
        );
        stack.write("deploy/.env", &variables);
        let base = debian_image();
        keep_first_stage(&checkout.join(DOCKERFILE), &base);
        stack.write("deploy/compose.override.yaml", &stack.overrides(&base).to_string());
        stack
    }

    fn overrides(&self, base: &str) -> Value {
        json!({"services": {
            "gangway": {
                "build": {
                    "context": "../programs",
                    "dockerfile": self.place(DOCKERFILE),
                    "target": "prebuilt",
                    "args": {"DEBIAN_IMAGE": base},
                    "network": "host",
                },
                "healthcheck": {"interval": "1s"},
            },
            "relay": {
                "image": self.sandbox_image,
                "command": ["node", "--eval", RELAY],
                "volumes": ["../sockets:/sockets"],
                "security_opt": ["label=disable"],
                "stop_signal": "SIGKILL",
            },
        }})
    }

    /// Lets the stack reach a fixture at this port of `relay`.
    fn relay(&self, port: u16, fixture: SocketAddr) {
        let listener = UnixListener::bind(self.place(&format!("sockets/{port}"))).unwrap();
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = TcpStream::connect(fixture).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
        });
    }

    async fn up(&self) -> Output {
        self.command("./up").output().await.unwrap()
    }

    async fn exec(&self, command: &[&str]) -> String {
        self.compose(&[&["exec", "-T", "gangway"], command].concat()).await
    }

    async fn compose(&self, arguments: &[&str]) -> String {
        printed(self.compose_command(arguments).output().await.unwrap())
    }

    fn compose_command(&self, arguments: &[&str]) -> Command {
        let script = r#"source ./build.bash; find_compose || fail_for_compose; exec "${compose[@]}" "$@""#;
        let mut command = self.command("bash");
        command.args(["-c", script, "compose"]).args(arguments);
        command
    }

    fn command(&self, program: &str) -> Command {
        let inherited = std::env::vars().filter(|(name, _)| {
            ["HOME", "XDG_CACHE_HOME", "GANGWAY_DOCKER_SOCKET"].contains(&name.as_str())
                || name.starts_with("DOCKER_")
        });
        let path = format!("{}:{}", self.place("path").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.current_dir(self.place("deploy")).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().envs(inherited).env("PATH", path);
        command
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.place(file), text).unwrap();
    }

    /// A path in the copy, whose folder exists.
    fn place(&self, file: &str) -> PathBuf {
        let path = self.folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // It is written last. Until the copy is whole, Compose could take the name of a user's own stack.
        if !self.place("deploy/compose.override.yaml").exists() {
            return;
        }
        let run = |line: &str| {
            self.compose_command(&line.split(' ').collect::<Vec<_>>()).into_std().output().unwrap()
        };
        if std::thread::panicking() {
            eprintln!("--- the stack's log ---\n{}", String::from_utf8_lossy(&run("logs").stdout));
        }
        let outputs = ["down", "run --rm -T gangway purge --yes", "down --volumes"].map(run);
        let image = format!("{}-gangway", self.name);
        let removal = std::process::Command::new("docker").args(["image", "rm", &image]).output().unwrap();
        let outputs = [&outputs[..], &[removal]].concat();
        let is_clean = outputs.iter().all(|output| output.status.success());
        assert!(is_clean || std::thread::panicking(), "{outputs:#?}");
    }
}

/// The base that the sandbox image was built from. The bridge under test must not need a newer C library than it has.
fn debian_image() -> String {
    std::env::var("GANGWAY_TEST_DEBIAN_IMAGE").unwrap_or_else(|_| {
        let bootstrapped = "gangway-base:bookworm";
        let is_bootstrapped = !docker(&["images", "--quiet", bootstrapped]).is_empty();
        if is_bootstrapped { bootstrapped } else { "debian:bookworm-slim" }.to_owned()
    })
}

/// Builds the stage that installs packages, under a tag that keeps it for the next run.
fn keep_first_stage(dockerfile: &Path, base: &str) {
    let build = ["build", "--network=host", "--target=base", "--tag=gangway-tests:bridge-base"];
    let (argument, context) = (format!("--build-arg=DEBIAN_IMAGE={base}"), dockerfile.with_file_name(""));
    docker(&[&build[..], &[&argument, context.to_str().unwrap()]].concat());
}

/// One below those that the kernel hands out, so that no other test takes it while the stack is down.
fn free_port() -> u16 {
    let first = rand::random_range(20_000..30_000);
    (first..32_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// The standard output of a command that must have succeeded.
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
