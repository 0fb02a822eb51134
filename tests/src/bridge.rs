//! The real `gangway` binary, as an install of its own that is purged when dropped.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use sqlx::Connection;
use tempfile::TempDir;

use crate::client::{Agent, Client};
use crate::{backend, eventually, postgres, services};

pub const ADMIN_KEY: &str = "the-admin-key-of-the-tests";

/// Each is at a closed port unless a test sets its variable, so that no test can reach the real one.
const WEB_SERVICES: [&str; 6] = ["DUCKDUCKGO", "SEARXNG", "BRAVE", "TAVILY", "JINA", "JINA_READER"];
const CLOSED_PORT: &str = "http://127.0.0.1:1";

const DATABASE: &str = "GANGWAY_DATABASE";

/// How a bridge is set up. Its sandboxes reach nothing but the routes given here.
#[derive(Default)]
pub struct Setup {
    top: String,
    agent: String,
    sandbox: String,
    tables: String,
    routes: String,
    environment: Vec<(String, String)>,
    files: Vec<(String, Vec<u8>)>,
}

impl Setup {
    /// Adds a line at the top level of `gangway.toml`.
    pub fn top(mut self, line: &str) -> Self {
        self.top += &format!("{line}\n");
        self
    }

    /// Adds a line to the `[agent]` table.
    pub fn agent(mut self, line: &str) -> Self {
        self.agent += &format!("{line}\n");
        self
    }

    /// Adds a line to the `[sandbox]` table. There is no pool unless a line sets one.
    pub fn sandbox(mut self, line: &str) -> Self {
        self.sandbox += &format!("{line}\n");
        self
    }

    /// Adds whole tables.
    pub fn tables(mut self, toml: &str) -> Self {
        self.tables += &format!("{toml}\n");
        self
    }

    /// Lets sandboxes reach a fixture as `host:port`.
    pub fn route(mut self, from: &str, to: SocketAddr) -> Self {
        self.routes += &format!("\"{from}\" = \"{to}\"\n");
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Keeps the store in PostgreSQL, which lets [`Bridge::another`] join.
    pub fn postgres(self) -> Self {
        self.env(DATABASE, &postgres::new_store())
    }

    /// Keeps the store in SQLite, even in a run that is for PostgreSQL.
    pub fn sqlite(self) -> Self {
        self.env(DATABASE, "")
    }

    /// Puts a file in the working folder.
    pub fn file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.to_owned(), content.into()));
        self
    }

    /// Writes the install's files without starting it.
    pub fn install(mut self) -> Install {
        let folder = tempfile::tempdir().unwrap();
        if postgres::is_for_all() && self.environment.iter().all(|(name, _)| name != DATABASE) {
            self = self.postgres();
        }
        if backend::is_kubernetes() {
            self = self.on_kubernetes();
        }
        let Self { top, agent, sandbox, tables, routes, environment, files } = self;
        let pool = if sandbox.contains("pool =") { "" } else { "pool = 0\n" };
        let configuration = format!(
            "listen = \"127.0.0.1:0\"\ndata_dir = \"data\"\n{top}\
             [agent]\negress_allow = []\n{agent}[sandbox]\n{pool}{sandbox}{tables}[egress.routes]\n{routes}"
        );
        fs::write(folder.path().join("gangway.toml"), configuration).unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Install { folder, environment, is_guest: false }
    }

    fn on_kubernetes(self) -> Self {
        let limits =
            if self.sandbox.contains("allow_unenforced") { "" } else { "allow_unenforced = ['pids']" };
        self.agent(&format!("image = '{}'", backend::SANDBOX_IMAGE))
            .sandbox(&format!(
                "backend = 'kubernetes'\nkubernetes.runner_image = '{}'\n{limits}",
                backend::BRIDGE_IMAGE
            ))
            .env("KUBECONFIG", &std::env::var("KUBECONFIG").unwrap())
    }

    pub async fn start(self) -> Bridge {
        self.install().start().await
    }
}

/// A working folder with a configuration, and the data and containers made from it.
pub struct Install {
    folder: TempDir,
    environment: Vec<(String, String)>,
    /// Whether it is only the folder of a further bridge, and the install is another's to purge.
    is_guest: bool,
}

impl Install {
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Changes a variable for the commands from now on.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.environment.push((name.to_owned(), value.to_owned()));
    }

    /// Replaces a text in `gangway.toml`.
    pub fn edit_configuration(&self, old: &str, new: &str) {
        let file = self.folder().join("gangway.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(old, new)).unwrap();
    }

    /// The URL of its store, if that is in PostgreSQL.
    pub fn database(&self) -> Option<&str> {
        let (_, url) = self.environment.iter().rfind(|(name, _)| name == DATABASE)?;
        Some(url.as_str()).filter(|url| !url.is_empty())
    }

    /// The folder of a further bridge, set up as an operator would: the same configuration, and the same secret key.
    pub fn guest(&self) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(self.folder().join("gangway.toml"), folder.path().join("gangway.toml")).unwrap();
        let mut guest = Self { folder, environment: self.environment.clone(), is_guest: true };
        guest.set_env("GANGWAY_SECRET_KEY_FILE", self.folder().join("data/secret.key").to_str().unwrap());
        guest
    }

    pub async fn start(self) -> Bridge {
        let (process, client) = self.serve(&[]).await;
        Bridge { process, client, install: self }
    }

    /// `gangway`, in this install's folder and with none of the developer's keys or proxies.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let inherited = std::env::vars().filter(|(name, _)| name == "PATH" || name.starts_with("DOCKER_"));
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(self.folder()).stdin(Stdio::null());
        command
            .env_clear()
            .envs(inherited)
            .env("GANGWAY_API_KEY", ADMIN_KEY)
            .envs(WEB_SERVICES.map(|name| (format!("{name}_BASE_URL"), CLOSED_PORT)))
            .envs(services::url_variables().map(|(name, _)| (name, CLOSED_PORT)))
            .envs(self.environment.iter().cloned());
        command
    }

    /// Runs a `gangway` command to its end.
    pub async fn run(&self, arguments: &[&str]) -> Output {
        tokio::process::Command::from(self.command(arguments)).kill_on_drop(true).output().await.unwrap()
    }

    /// All that this install's bridges have printed.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("log")).unwrap_or_default()
    }

    /// Waits until its bridges have logged something this often.
    pub async fn until_logged(&self, message: &str, times: usize) {
        eventually(message, async || self.log().matches(message).count() >= times).await;
    }

    /// The ids of this install's containers, running or not.
    pub fn containers(&self) -> Vec<String> {
        backend::containers(&self.id())
    }

    pub fn volumes(&self) -> Vec<String> {
        backend::volumes(&self.id(), &[])
    }

    /// The volumes that are a `/root`.
    pub fn homes(&self) -> Vec<String> {
        backend::volumes(&self.id(), &["gangway.sandbox"])
    }

    /// What its containers and volumes are labelled with.
    pub fn id(&self) -> String {
        let log = self.log();
        let install = log
            .lines()
            .find_map(|line| Some(serde_json::from_str::<Value>(line).ok()?.get("install")?.clone()));
        install.expect("no bridge has started").as_str().unwrap().to_owned()
    }

    /// Changes the store behind the bridge's back, to make time pass or a write fail.
    pub async fn sql(&self, statement: &str) {
        sqlx::any::install_default_drivers();
        let file = || format!("sqlite://{}/data/gangway.db", self.folder().display());
        let url = self.database().map_or_else(file, str::to_owned);
        let mut store = sqlx::AnyConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(sqlx::AssertSqlSafe(statement)).execute(&mut store).await.unwrap();
        store.close().await.unwrap();
    }

    pub fn assert_not_on_disk(&self, secret: &str) {
        if let Some(url) = self.database() {
            let dump = crate::printed_by(
                "pg_dump",
                &[url, "--schema", &postgres::psql(url, "SELECT current_schema")],
            );
            assert!(!dump.contains(secret), "the database holds {secret}");
        }
        for file in fs::read_dir(self.folder().join("data")).unwrap().map(|entry| entry.unwrap().path()) {
            assert!(
                !String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(secret),
                "{} holds {secret}",
                file.display()
            );
        }
    }

    async fn serve(&self, arguments: &[&str]) -> (Process, Client) {
        let address_file = self.folder().join("data/address");
        let _ = fs::remove_file(&address_file);
        let log = File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        let spawned =
            self.command(&["serve"]).args(arguments).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let mut process = Process(spawned.expect("no gangway binary: run the tests with tests/run"));
        eventually("the bridge starts", async || {
            assert!(process.0.try_wait().unwrap().is_none(), "the bridge ended at start");
            address_file.exists()
        })
        .await;
        (process, Client::new(fs::read_to_string(address_file).unwrap().trim(), ADMIN_KEY))
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the bridge's log ---\n{}", self.log());
        }
        if self.folder().join("data").exists() && !self.is_guest {
            let purged = self.command(&["purge", "--yes"]).output().unwrap();
            let is_clean = purged.status.success() || std::thread::panicking();
            assert!(is_clean, "purge failed: {}", String::from_utf8_lossy(&purged.stderr));
        }
    }
}

/// A running `gangway serve`.
pub struct Bridge {
    // Fields drop in order, and the process must end before its install is purged.
    process: Process,
    pub client: Client,
    pub install: Install,
}

impl Bridge {
    pub async fn start() -> Self {
        Setup::default().start().await
    }

    pub fn agent(&self, id: &str) -> Agent {
        self.client.agent(id)
    }

    pub fn process_id(&self) -> u32 {
        self.process.0.id()
    }

    /// A further bridge of the same install. It must be dropped before this one.
    pub async fn another(&self) -> Self {
        self.install.guest().start().await
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.process.0), signal).unwrap();
    }

    /// Lets a bridge go on that was frozen past its lease, and waits until it has started anew, on another port.
    pub async fn thaw(&mut self) {
        let address_file = self.install.folder().join("data/address");
        fs::remove_file(&address_file).unwrap();
        self.signal(Signal::CONT);
        eventually("the bridge starts anew", async || address_file.exists()).await;
        self.client = Client::new(fs::read_to_string(address_file).unwrap().trim(), ADMIN_KEY);
    }

    /// Sends the bridge a signal and waits for it to end.
    pub fn stop(&mut self, signal: Signal) -> std::process::ExitStatus {
        self.signal(signal);
        self.process.0.wait().unwrap()
    }

    /// Starts a stopped bridge again. It gets another port, so make new [`Agent`]s.
    pub async fn start_again(&mut self) {
        self.start_again_with(&[]).await;
    }

    pub async fn start_again_with(&mut self, arguments: &[&str]) {
        (self.process, self.client) = self.install.serve(arguments).await;
    }

    /// As after `kill -9`.
    pub async fn crash_and_restart(&mut self) {
        self.stop(Signal::KILL);
        self.start_again().await;
    }
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The `gangway` of the same build profile as this program.
pub(crate) fn binary() -> PathBuf {
    let this = std::env::current_exe().unwrap();
    let profile = this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap();
    profile.join("gangway")
}
