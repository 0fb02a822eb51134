//! The programs that Gangway is compared with. They run on the host, outside any container.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use gangway_tests::client::{Client, outcome};
use gangway_tests::eventually;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

/// A program of the Python environment in which `tests/bench` installs the peers.
pub fn installed(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("GANGWAY_PEERS").expect("the peers are missing: run this with tests/bench"))
        .join(name)
}

/// A server that runs commands, on loopback and with a key of its own.
pub struct ShellServer {
    client: Client,
    key: String,
    _process: Child,
    _home: TempDir,
}

impl ShellServer {
    pub async fn swe_rex() -> Self {
        Self::start("bin/swerex-remote", &["--auth-token"]).await
    }

    pub async fn open_terminal() -> Self {
        Self::start("bin/open-terminal", &["run", "--api-key"]).await
    }

    pub async fn run_as_swe_rex(&self, script: String) -> String {
        let request = self.client.request(Method::POST, "/execute").header("x-api-key", &self.key);
        let (_, reply) = outcome(request.json(&json!({"command": ["bash", "-c", script]}))).await;
        reply["stdout"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned()
    }

    /// It starts `sh`, which is quicker than bash, on a terminal.
    pub async fn run_as_open_terminal(&self, script: String) -> String {
        let reply = self.client.post("/execute?wait=30", json!({"command": script})).await;
        let pieces = reply["output"].as_array().unwrap_or_else(|| panic!("{reply}"));
        pieces.iter().filter_map(|piece| piece["data"].as_str()).collect::<String>().replace('\r', "")
    }

    /// The last of the arguments is the option that takes the key.
    async fn start(program: &str, arguments: &[&str]) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let (home, key) = (tempfile::tempdir().unwrap(), hex::encode(rand::random::<[u8; 16]>()));
        let mut command = command(program, &home);
        command.args(arguments).args([&key, "--host", "127.0.0.1", "--port", &address.port().to_string()]);
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually(program, async || std::net::TcpStream::connect(address).is_ok()).await;
        Self { client: Client::new(&format!("http://{address}"), &key), key, _process: process, _home: home }
    }
}

/// `peers.py`, which times a library's work itself.
pub struct Library {
    streams: Mutex<(ChildStdin, Lines<BufReader<ChildStdout>>)>,
    _process: Child,
    _home: TempDir,
}

impl Library {
    pub fn start(arguments: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut command = command("bin/python", &home);
        command.args(["-c", include_str!("peers.py")]).args(arguments);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let streams = (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()).lines());
        Self { streams: Mutex::new(streams), _process: process, _home: home }
    }

    /// Has it do one piece of work, whose outcome must hold `expected`.
    pub async fn time(&self, task: &str, expected: &str) -> Duration {
        let (input, output) = &mut *self.streams.lock().await;
        input.write_all(format!("{task}\n").as_bytes()).await.unwrap();
        let reply: Value =
            serde_json::from_str(&output.next_line().await.unwrap().expect("it ended")).unwrap();
        assert!(reply["outcome"].as_str().unwrap().contains(expected), "{reply}");
        Duration::from_secs_f64(reply["seconds"].as_f64().unwrap())
    }
}

fn command(program: &str, home: &TempDir) -> Command {
    let mut command = Command::new(installed(program));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("LANG", "C.UTF-8").env("HOME", home.path());
    command.current_dir(home.path()).kill_on_drop(true);
    command
}
