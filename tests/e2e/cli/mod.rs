//! `gangway chat`, `exec`, `cp` and `doctor`, run as a person or a script runs them.

mod approvals;
mod shelf;

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::routing::get;
use futures::{StreamExt, stream};
use gangway_tests::bridge::{Bridge, Install, Setup};
use gangway_tests::provider::{MODELS, Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, docker, eventually};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;

/// A command that is under way. Its output goes to files, which can be read at any time.
struct Running {
    process: tokio::process::Child,
    folder: TempDir,
}

#[derive(Debug)]
struct Ended {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Running {
    fn start(command: Command, input: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [stdin, stdout, stderr] = ["stdin", "stdout", "stderr"].map(|name| folder.path().join(name));
        fs::write(&stdin, input).unwrap();
        let mut command = tokio::process::Command::from(command);
        command.stdin(File::open(stdin).unwrap()).stdout(File::create(stdout).unwrap());
        let process = command.stderr(File::create(stderr).unwrap()).kill_on_drop(true).spawn().unwrap();
        Self { process, folder }
    }

    fn printed(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join(stream)).unwrap()).into_owned()
    }

    async fn prints(&self, stream: &str, part: &str) {
        eventually(part, async || self.printed(stream).contains(part)).await;
    }

    fn press_ctrl_c(&self) {
        let id = Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap();
        rustix::process::kill_process(id, Signal::INT).unwrap();
    }

    async fn end(mut self) -> Ended {
        eventually("the command ends", async || self.process.try_wait().unwrap().is_some()).await;
        let code = self.process.wait().await.unwrap().code().unwrap();
        Ended { code, stdout: self.printed("stdout"), stderr: self.printed("stderr") }
    }
}

impl Ended {
    #[track_caller]
    fn with(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }
}

/// With no key in the environment, as on the bridge's own host.
fn command(install: &Install, arguments: &[&str], variables: &[(&str, &str)]) -> Command {
    let mut command = install.command(arguments);
    command.env_remove("GANGWAY_API_KEY").envs(variables.iter().copied());
    command
}

fn start(install: &Install, arguments: &[&str]) -> Running {
    Running::start(command(install, arguments, &[]), "")
}

async fn run(install: &Install, arguments: &[&str]) -> Ended {
    start(install, arguments).end().await
}

async fn run_with(install: &Install, arguments: &[&str], variables: &[(&str, &str)]) -> Ended {
    Running::start(command(install, arguments, variables), "").end().await
}

async fn pipe_into(install: &Install, arguments: &[&str], input: &str) -> Ended {
    Running::start(command(install, arguments, &[]), input).end().await
}

fn shell(script: &str) -> Step {
    Step::call("terminal", json!({"command": script, "timeout": 120}))
}

async fn is_sleeping(bridge: &Bridge) -> bool {
    bridge.agent("me").shell("pgrep -x sleep || true").await.contains('\n')
}

/// Passes for a bridge until it is asked for more than its health.
async fn lookalike(rest: Router) -> (Site, String) {
    let site = Site::serve(rest.route("/healthz", get(async || r#"{"status": "ok"}"#))).await;
    let url = format!("http://{}", site.address);
    (site, url)
}

#[tokio::test]
async fn commands_find_the_local_bridge_and_keep_its_key_from_any_other() {
    let unused = Setup::default().install();
    assert_has!(run(&unused, &["chat", "Hi"]).await.with(1).stderr, "gangway serve");

    let mut bridge = Bridge::start().await;
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = asked.clone();
    let (_site, other) = lookalike(
        Router::new().fallback(async move |request: Request| record.lock().push(request.uri().clone())),
    )
    .await;
    let (install, chat) = (&bridge.install, ["chat", "Hi"]);
    let own = ("GANGWAY_URL", bridge.client.url.as_str());
    for (variables, expected) in [
        // Only the bridge itself knows that it has no provider.
        ([own, ("HTTP_PROXY", &other)].as_slice(), "ANTHROPIC_API_KEY"),
        (&[("GANGWAY_URL", &other)], "set GANGWAY_API_KEY"),
        (&[("GANGWAY_API_KEY", "wrong")], "does not know this key"),
        (&[("GANGWAY_URL", "127.0.0.1:7420")], "GANGWAY_URL should be like"),
    ] {
        assert_has!(run_with(install, &chat, variables).await.with(1).stderr, expected);
    }
    assert!(asked.lock().is_empty());

    bridge.stop(Signal::TERM);
    assert_has!(run(&bridge.install, &["exec", "true"]).await.with(1).stderr, "no bridge answers");
}

#[tokio::test]
async fn chat_shows_the_answer_and_the_calls_apart_and_only_as_text() {
    let provider = Provider::start().await;
    let site = Site::serve(Router::new().fallback(async || axum::response::Html("<h1>Hi</h1>"))).await;
    let bridge = provider.setup().route("site.test:80", site.address).start().await;
    provider.script([
        shell("seq 100 199; exit 3 # \x1b[2J").saying("Looking."),
        Step::call("web_screenshot", json!({"url": "http://site.test/", "output_path": "/root/shot.png"})),
        Step::text("All \x1b]0;title\x07\x1b[31mdone\u{9b}."),
    ]);
    let chat = run(&bridge.install, &["chat", "Go"]).await.with(0);
    assert_eq!(chat.stdout, "Looking.\nAll done.\n");
    for part in ["● terminal seq 100 199", "│ 104\n  │ …\n  ✗ exit 3", "saved /root/shot.png"] {
        assert_has!(chat.stderr, part);
    }
    assert_lacks!(chat.stderr, "\x1b");

    let (_, named) = chat.stderr.trim().rsplit_once("--conversation ").unwrap();
    provider.script([Step::text("Again."), Step::text("Anew."), Step::error(400, "no such model")]);
    let continued = ["chat", "--conversation", named, "--model", MODELS[1]];
    assert_eq!(pipe_into(&bridge.install, &continued, "Piped\n").await.with(0).stdout, "Again.\n");
    run(&bridge.install, &["chat", "Fresh"]).await.with(0);
    let seen = provider.seen();
    assert!(MODELS[1].ends_with(&seen[3].model));
    assert_has!(seen[3].user_texts.last(), "Piped");
    assert_eq!((seen[3].results.len(), seen[4].results.len()), (2, 0));

    let failed = run(&bridge.install, &["chat", "Fail"]).await.with(1);
    assert_eq!(failed.stdout, "");
    assert_has!(failed.stderr, "no such model");
    assert_has!(run(&bridge.install, &["chat"]).await.with(1).stderr, "there is no message");
}

#[tokio::test]
async fn chat_streams_and_ends_with_the_stored_reply_after_a_retry_or_a_restart() {
    let provider = Provider::start().await;
    let mut bridge = provider.setup().start().await;
    provider.script([Step::drop_after("A false start"), Step::text("The answer.")]);
    let retried = run(&bridge.install, &["chat", "Go"]).await.with(0);
    assert_eq!(retried.stdout, "A false start\nThe answer.\n");
    assert_has!(retried.stderr, "starts it again");

    let gate = Arc::new(Notify::new());
    provider.script([Step::stall_after("One, two"), Step::text("One, two, three.").after(gate.clone())]);
    let chat = start(&bridge.install, &["chat", "Count"]);
    chat.prints("stdout", "One, two").await;
    bridge.crash_and_restart().await;
    chat.prints("stderr", "Lost the bridge").await;
    gate.notify_one();
    assert_eq!(chat.end().await.with(0).stdout, "One, two, three.\n");
}

#[tokio::test]
async fn ctrl_c_cancels_a_turn_and_a_second_one_leaves() {
    let provider = Provider::start().await;
    let mut bridge = provider.setup().start().await;
    provider.script([shell("sleep 1 && echo started && sleep 100"), Step::stall_after("Hm")]);
    let chat = start(&bridge.install, &["chat", "Wait"]);
    chat.prints("stderr", "│ started").await;
    chat.press_ctrl_c();
    assert_has!(chat.end().await.with(130).stderr, "Cancelled.");
    assert!(!is_sleeping(&bridge).await);

    let chat = start(&bridge.install, &["chat", "Wait"]);
    chat.prints("stdout", "Hm").await;
    bridge.stop(Signal::KILL);
    chat.press_ctrl_c();
    chat.prints("stderr", "Ctrl-C again").await;
    chat.press_ctrl_c();
    assert_has!(chat.end().await.with(130).stderr, "may still be running");
}

#[tokio::test]
async fn exec_keeps_arguments_streams_exit_codes_and_long_output() {
    let bridge = Bridge::start().await;
    let exec = async |words: &[&str]| {
        run(&bridge.install, &[&["exec", "--agent", "a:1", "--"], words].concat()).await
    };
    let quoted = exec(&["printf", "[%s]", "a b", "$HOME", "it's", "", "*"]).await.with(0);
    assert_eq!((quoted.stdout.as_str(), quoted.stderr.as_str()), ("[a b][$HOME][it's][][*]", ""));
    let script = exec(&["echo out; echo '[err]' >&2; exit 7"]).await.with(7);
    assert_eq!((script.stdout.as_str(), script.stderr.as_str()), ("out\n", "[err]\n"));

    let long = exec(&["seq 100000; seq 100000 >&2"]).await.with(0);
    let numbers: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert!(long.stdout == numbers && long.stderr == numbers);
    let flood = exec(&["yes $(seq 300) | head -c 17000000"]).await.with(1);
    assert_eq!(flood.stdout.len(), 16_000_000);
    assert_has!(flood.stderr, "Standard output is incomplete");

    assert_has!(exec(&["curl", "-s", "http://unlisted.test/"]).await.stderr, "egress_allow");
    exec(&["sleep 100 &"]).await.with(0);
    exec(&["pgrep", "-x", "sleep"]).await.with(0);
    let conversations = bridge.client.get("/v1/agents/a:1/conversations").await;
    assert_eq!(conversations["data"], json!([]));
}

#[tokio::test]
async fn exec_stops_at_a_timeout_or_ctrl_c_with_the_output_so_far() {
    let bridge = Bridge::start().await;
    let script = "echo so far; sleep 100";
    let exec = start(&bridge.install, &["exec", script]);
    eventually("the command runs", async || is_sleeping(&bridge).await).await;
    exec.press_ctrl_c();
    assert_eq!(exec.end().await.with(130).stdout, "so far\n");
    assert!(!is_sleeping(&bridge).await);

    let late = run(&bridge.install, &["exec", "--timeout", "1", "--", script]).await.with(124);
    assert_has!(late.stderr, "Timed out after 1 s");
    bridge.agent("me").configure(json!({"max_timeout": 2})).await;
    let late = run(&bridge.install, &["exec", script]).await.with(124);
    assert_has!(late.stderr, "Timed out after 2 s");
    assert_lacks!(late.stderr, "lowered");
}

#[tokio::test]
async fn cp_copies_files_and_streams_both_ways_and_into_folders() {
    let bytes: Vec<u8> = (0..3_000_000).map(|index: u32| (index % 251) as u8).collect();
    let bridge = Setup::default().file("a b.bin", bytes.clone()).file("old", "old").start().await;
    let (install, agent) = (&bridge.install, bridge.agent("discord:42"));
    let local = |name| install.folder().join(name);
    for (target, path) in
        [("/root/new/", "/root/new/a b.bin"), ("/tmp", "/tmp/a b.bin"), ("/root/x:y", "x:y")]
    {
        run(install, &["cp", "a b.bin", &format!("discord:42:{target}")]).await.with(0);
        assert!(agent.download(path).await == bytes, "{target}");
    }
    fs::set_permissions(local("old"), fs::Permissions::from_mode(0o700)).unwrap();
    for (target, path) in [(".", "x:y"), ("old", "old")] {
        run(install, &["cp", "--agent", "discord:42", ":x:y", target]).await.with(0);
        assert!(fs::read(local(path)).unwrap() == bytes, "{target}");
    }
    assert_eq!(fs::metadata(local("old")).unwrap().permissions().mode() & 0o777, 0o700);
    pipe_into(install, &["cp", "-", "discord:42:piped"], "\x1b[1m語").await.with(0);
    assert_eq!(run(install, &["cp", "discord:42:piped", "-"]).await.with(0).stdout, "\x1b[1m語");

    for (source, target, expected) in [
        ("discord:42:absent", "copy", "does not exist"),
        ("discord:42:/tmp", "copy", "is a directory"),
        ("discord:42:piped", "copy/", "no such folder"),
        ("absent", "discord:42:", "No such file"),
        (".", "discord:42:", "tar"),
        ("-", "discord:42:/tmp", "add a name"),
        ("old", "copy", "AGENT:PATH"),
    ] {
        assert_has!(run(install, &["cp", source, target]).await.with(1).stderr, expected);
    }
    assert!(!local("copy").exists());
}

#[tokio::test]
async fn a_download_that_breaks_off_or_is_interrupted_leaves_the_local_file_as_it_was() {
    let gate = Arc::new(Notify::new());
    let breaking = gate.clone();
    let half_a_file = async move || {
        let end = stream::once(async move {
            breaking.notified().await;
            Err(std::io::Error::other("broken"))
        });
        Body::from_stream(stream::iter([Ok("half")]).chain(end))
    };
    let (_site, url) = lookalike(Router::new().fallback(half_a_file)).await;
    let (install, folder) =
        (Setup::default().env("GANGWAY_URL", &url).install(), tempfile::tempdir().unwrap());
    let target = folder.path().join("file");
    fs::write(&target, "old").unwrap();
    let files = || fs::read_dir(folder.path()).unwrap().count();

    for code in [1, 130] {
        let cp = Running::start(install.command(&["cp", "me:file", target.to_str().unwrap()]), "");
        eventually("the download begins", async || files() == 2).await;
        if code == 1 {
            gate.notify_one()
        } else {
            cp.press_ctrl_c()
        }
        cp.end().await.with(code);
        assert_eq!((files(), fs::read_to_string(&target).unwrap().as_str()), (1, "old"));
    }
}

#[tokio::test]
async fn doctor_passes_beside_a_running_bridge_and_gives_each_failure_a_remedy() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    bridge.agent("me").shell("sleep 100 &").await;
    let healthy = run(&bridge.install, &["doctor"]).await.with(0).stdout;
    for subject in ["engine", "limits", "provider", "shell", "programs", "egress", "browser"] {
        assert_has!(healthy, format!("ok    {subject}"));
    }
    assert_has!(healthy, "python3; optional, and not installed: pwsh");
    assert!(is_sleeping(&bridge).await);
    let misplaced = provider.setup().agent("programs = { git = \"/no/one's git\" }").install();
    assert_has!(run(&misplaced, &["doctor"]).await.with(1).stdout, "/no/one's git (correct `programs`)");
    let _changing = gangway_tests::host_network::change().await;
    let direct =
        run(&provider.setup().sandbox("network = 'direct'\nruntime = 'runc'").install(), &["doctor"])
            .await
            .with(0)
            .stdout;
    for part in ["skip  egress", "ok    browser", "ok    runtime"] {
        assert_has!(direct, part);
    }

    let broken = provider.setup().agent("image = 'gangway-absent:1'").env("XAI_API_KEY", "wrong").install();
    let sick = run_with(&broken, &["doctor"], &[("GANGWAY_RUNNER", "absent")]).await.with(1).stdout;
    for part in
        ["XAI_API_KEY", "docker pull gangway-absent:1", "beside gangway", "skip  sandbox", "3 checks failed"]
    {
        assert_has!(sick, part);
    }
    let socket = format!("unix://{}/absent.sock", broken.folder().display());
    assert_has!(
        run_with(&broken, &["doctor"], &[("DOCKER_HOST", &socket)]).await.with(1).stdout,
        "systemctl"
    );
    assert!(!broken.folder().join("data").exists());
}

#[tokio::test]
async fn doctor_only_warns_of_no_provider_and_leaves_nothing_after_ctrl_c() {
    let (install, temporary) = (Setup::default().install(), tempfile::tempdir().unwrap());
    let variables = [("TMPDIR", temporary.path().to_str().unwrap())];
    let doctor = Running::start(command(&install, &["doctor"], &variables), "");
    doctor.prints("stdout", "ok    sandbox").await;
    doctor.press_ctrl_c();
    let stdout = doctor.end().await.with(130).stdout;
    assert_has!(stdout, "warn  model");

    let scratch = stdout.split_once("temporary install ").unwrap().1.split_whitespace().next().unwrap();
    let label = format!("label=gangway.install={scratch}");
    assert_eq!(
        docker(&["ps", "-aq", "--filter", &label]) + &docker(&["volume", "ls", "-q", "--filter", &label]),
        ""
    );
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[tokio::test]
async fn a_tls_proxy_is_offered_only_the_http_that_a_shell_can_upgrade() {
    let proxy = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let install = Setup::default()
        .env("GANGWAY_URL", &format!("https://{}", proxy.local_addr().unwrap()))
        .env("GANGWAY_API_KEY", "a-key-that-is-never-sent-anywhere")
        .install();
    let _running = Running::start(install.command(&["exec", "true"]), "");
    let (mut connection, _) =
        tokio::time::timeout(Duration::from_secs(60), proxy.accept()).await.unwrap().unwrap();
    // A TLS record has its type and version, and then its length.
    connection.read_exact(&mut [0; 3]).await.unwrap();
    let mut hello = vec![0; connection.read_u16().await.unwrap().into()];
    connection.read_exact(&mut hello).await.unwrap();
    assert_has!(String::from_utf8_lossy(&hello).into_owned(), "\0\x09\x08http/1.1");
}
