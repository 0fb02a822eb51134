//! Running an install: backups, a full disk, probes, metrics, request ids and traces.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post;
use gangway_tests::bridge::{ADMIN_KEY, Bridge, Install, Setup};
use gangway_tests::client::{Client, outcome};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, docker, eventually};
use parking_lot::Mutex;
use reqwest::{Method, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::docker::Tag;

const MAKE_FILES: &str = r#"
    rm .bashrc; mkdir -p empty "deep/$(printf 'x%.0s' {1..200})"; head -c 20M /dev/urandom >large
    echo a >$'odd \n\xff語'; echo b >deep/owned; chown 1234:5678 deep/owned; chmod 4750 deep/owned
    ln -s /etc/passwd absolute; ln -s ../nowhere dangling; ln large hard; mkfifo pipe; chmod 751 ."#;

const DESCRIBE_FILES: &str = r"
    { find . ! -type d -printf '%p %y %m %U:%G %n %s %l\n'; find . -type d -printf '%p %m %U:%G\n'
      find . -type f -exec cksum {} +; } | LC_ALL=C sort | cat -v";

/// Runs a command, and returns all that it printed.
pub async fn run(install: &Install, arguments: &[&str], code: i32) -> String {
    let output = install.run(arguments).await;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(code), "{arguments:?}: {printed}");
    printed
}

/// Runs a script in a folder of the test's own.
fn script(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub async fn readiness(bridge: &Bridge) -> (StatusCode, Value) {
    outcome(bridge.client.http.get(format!("{}/readyz", bridge.client.url))).await
}

pub async fn becomes_unready(bridge: &Bridge, why: &str) {
    eventually(why, async || readiness(bridge).await.0 == StatusCode::SERVICE_UNAVAILABLE).await;
    assert_has!(readiness(bridge).await.1["error"]["message"], why);
}

#[tokio::test]
async fn a_backup_of_a_running_bridge_restores_whole_beside_the_original() {
    let provider = Provider::start().await;
    let original = provider.setup().start().await;
    let [busy, asleep, reset] = ["busy", "discord:1", "reset"].map(|id| original.agent(id));
    busy.configure(json!({"instructions": "Be brief."})).await;
    let secret = json!({"value": "a-secret-value", "env": true});
    original.client.ok(Method::PUT, "/v1/agents/busy/secrets/TOKEN", secret).await;
    let key = original.client.post("/v1/agents/busy/keys", json!({})).await;
    asleep.shell(MAKE_FILES).await;
    let files = asleep.shell(DESCRIBE_FILES).await;
    assert_has!(files, "./deep/owned f 4750 1234:5678");
    asleep.stop_sandbox().await;
    reset.shell("echo kept >note").await;
    reset.reset_sandbox().await;
    let held = "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done";
    let calls = [held, "echo second >>runs"].map(|command| ("terminal", json!({"command": command})));
    provider.script([Step::text("Hello."), Step::calls(calls), Step::text("Done."), Step::text("Next.")]);
    busy.conversation("old").say("Hi").await;
    let conversation = busy.conversation("c");
    let mut events = conversation.follow(0).await;
    let turns = [conversation.queue("Go").await, conversation.queue("Next").await];
    events.through("call.output").await;
    let ledger = original.client.get("/v1/usage").await["data"].as_array().unwrap().clone();
    fs::write(original.install.folder().join("data/admin.key"), "an-earlier-admin-key\n").unwrap();

    let file = original.install.folder().join("backup.tar");
    assert_has!(run(&original.install, &["backup", "backup.tar"], 0).await, "the files of 3 agents");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(asleep.sandbox().await["state"], "stopped");

    let mut copy = provider.setup().start().await;
    let restore = ["restore", file.to_str().unwrap()];
    assert_has!(run(&copy.install, &restore, 1).await, "a bridge is running");
    copy.stop(Signal::TERM);
    run(&copy.install, &restore, 0).await;
    copy.start_again().await;

    for turn in &turns {
        assert_eq!(copy.agent("busy").conversation("c").wait(turn).await["stop_reason"], "cancelled");
    }
    let by_key = Client::new(&copy.client.url, key["key"].as_str().unwrap()).agent("busy");
    assert_eq!(by_key.shell("cat runs; echo ${#TOKEN}").await, "ran\n14\n");
    assert_eq!(by_key.conversation("old").events().await, busy.conversation("old").events().await);
    assert_eq!(copy.client.get("/v1/agents").await, original.client.get("/v1/agents").await);
    assert!(
        !ledger.is_empty()
            && copy.client.get("/v1/usage").await["data"].as_array().unwrap().starts_with(&ledger)
    );
    assert_eq!(copy.agent("discord:1").shell(DESCRIBE_FILES).await, files);
    assert_eq!(copy.agent("reset").shell("cat note; rm note").await, "kept\n");
    assert_eq!(script(copy.install.folder(), "cat data/admin.key"), "an-earlier-admin-key\n");

    copy.stop(Signal::TERM);
    assert_has!(run(&copy.install, &restore, 1).await, "is not empty");
    drop(copy);
    busy.shell("touch go").await;
    assert_eq!(conversation.wait(&turns[0]).await["text"], "Done.");
    assert_eq!(reset.shell("cat note").await, "kept\n");
}

#[tokio::test]
async fn a_bad_backup_changes_nothing_and_a_given_secret_key_stays_out() {
    let mut original = Setup::default().env("GANGWAY_SECRET_KEY", &"5e".repeat(32)).start().await;
    original.agent("a").shell("head -c 100K /dev/urandom >file").await;
    original.stop(Signal::KILL);
    let folder = original.install.folder();
    assert_has!(
        run(&original.install, &["backup", "good"], 0).await,
        "GANGWAY_SECRET_KEY is not in the backup"
    );
    assert_eq!(script(folder, "tar tf good"), "gangway-backup.json\nhomes/a/root.tar.gz\ngangway.db.gz\n");
    for (target, why) in
        [("no/file", "no folder"), ("data", "not a plain file"), ("data/gangway.db", "data folder")]
    {
        assert_has!(run(&original.install, &["backup", target], 1).await, why);
    }
    assert_lacks!(script(folder, "ls -A"), ".gangway-backup");

    script(
        folder,
        r#"head -c 50000 good >cut; cp good damaged; printf 12345678 | dd of=damaged bs=1 seek=50000 conv=notrunc
        mkdir parts; cd parts; tar xf ../good
        pack() { name=$1; shift; tar cPf ../$name gangway-backup.json homes/a/root.tar.gz "$@" gangway.db.gz; }
        pack stray ../gangway.toml
        cp -r homes/a homes/b; pack unknown homes/b/root.tar.gz
        echo '{"format": 2, "gangway": "9.0.0"}' >gangway-backup.json; pack newer"#,
    );
    let empty = Setup::default().install();
    for (name, why) in [
        ("gangway.toml", "not a file that `gangway backup` made"),
        ("cut", "cut short"),
        ("damaged", "damaged"),
        ("stray", "has no place in a backup"),
        ("newer", "a newer Gangway"),
    ] {
        assert_has!(run(&empty, &["restore", folder.join(name).to_str().unwrap()], 1).await, why);
        assert!(!empty.folder().join("data").exists());
    }
    // This one fails only after a home has been unpacked.
    assert_has!(run(&empty, &["restore", folder.join("unknown").to_str().unwrap()], 1).await, "no agent b");
    assert_eq!(script(empty.folder(), "ls -A data"), "lock\n");
    assert_has!(
        run(&empty, &["restore", folder.join("good").to_str().unwrap()], 0).await,
        "GANGWAY_SECRET_KEY"
    );
}

/// A small file system in place of a data folder.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(folder: PathBuf) -> Self {
        let mounted =
            Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]).arg(&folder).status();
        assert!(mounted.is_ok_and(|status| status.success()), "this test mounts a tmpfs, so run it as root");
        Self(folder)
    }

    fn fill(&self) {
        let error = fs::write(self.0.join("filler"), vec![1; 17 << 20]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[tokio::test]
async fn a_full_disk_is_named_and_turns_carry_on_once_there_is_room() {
    let provider = Provider::start().await;
    // The disk is declared first so that it outlasts the purge, which reads the store on it.
    let place = tempfile::tempdir().unwrap();
    let disk = SmallDisk::mount(place.path().to_owned());
    let install = provider.setup().install();
    std::os::unix::fs::symlink(&disk.0, install.folder().join("data")).unwrap();
    let mut bridge = install.start().await;
    let (running, asking) =
        (bridge.agent("a").conversation("running"), bridge.agent("a").conversation("asking"));
    let gate = Arc::new(Notify::new());
    let held = "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; cat runs";
    provider.script([
        Step::shell(held),
        Step::text("Paid for once.").after(gate.clone()),
        Step::text("Done."),
    ]);
    let mut events = running.follow(0).await;
    let running_turn = running.queue("Run").await;
    events.through("call.output").await;
    let asking_turn = asking.queue("Ask").await;
    eventually("the model is asked", async || provider.count() == 2).await;
    let container = bridge.agent("a").container().await;

    disk.fill();
    becomes_unready(&bridge, "disk that holds the store is full").await;
    let message = json!({"text": "Lost", "wait": false});
    let (status, refusal) =
        bridge.client.send(Method::POST, &format!("{}/messages", asking.path), message).await;
    assert_eq!((status, &refusal["error"]["code"]), (StatusCode::INSUFFICIENT_STORAGE, &json!("disk_full")));
    gate.notify_one();
    docker(&["exec", &container, "touch", "/root/go"]);
    for waiting in ["a/running", "a/asking"] {
        let is_stuck = |line: &str| line.contains(waiting) && line.contains("store is full");
        eventually("the turn meets the full disk", async || bridge.install.log().lines().any(is_stuck)).await;
    }
    run(&bridge.install, &["backup", "backup.tar"], 0).await;

    disk.free();
    assert_eq!(asking.wait(&asking_turn).await["text"], "Paid for once.");
    assert_eq!(running.wait(&running_turn).await["text"], "Done.");
    assert_eq!(provider.last().results[0].content, "begun\nran\n");
    eventually("it is ready", async || readiness(&bridge).await.0 == StatusCode::OK).await;

    let before = asking.events().await;
    bridge.stop(Signal::KILL);
    disk.fill();
    assert_has!(run(&bridge.install, &["serve"], 1).await, "its disk is full");
    disk.free();
    bridge.start_again().await;
    assert_eq!(bridge.agent("a").conversation("asking").events().await, before);
}

#[tokio::test]
async fn readiness_follows_the_image_and_a_failure_is_logged_with_its_request() {
    let image = run(&Setup::default().install(), &["build-image"], 0).await;
    let tag = Tag(format!("gangway-test-readiness:{:x}", rand::random::<u64>()));
    docker(&["tag", image.lines().next().unwrap(), &tag.0]);
    let setup = Setup::default().agent(&format!("image = \"{}\"", tag.0));
    let bridge = setup.env("GANGWAY_LOG", "warn").start().await;
    assert_eq!(readiness(&bridge).await.0, StatusCode::OK);
    drop(tag);
    becomes_unready(&bridge, "image is missing").await;
    let probe = bridge.client.request(Method::GET, "/readyz").header("x-request-id", "probe-7");
    assert_eq!(probe.send().await.unwrap().headers()["x-request-id"], "probe-7");
    assert_has!(bridge.install.log(), r#""request_id":"probe-7""#);
}

#[tokio::test]
async fn requests_are_named_counted_and_traced_without_their_content() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let collect = {
        let received = received.clone();
        async move |headers: HeaderMap, body: Bytes| {
            assert_eq!(headers["x-team"], "a b");
            received.lock().extend_from_slice(&body);
        }
    };
    let collector = Site::serve(Router::new().route("/v1/traces", post(collect))).await;
    let variables = format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{}\nOTEL_EXPORTER_OTLP_HEADERS=x-team=a%20b",
        collector.address
    );
    let provider = Provider::start().await;
    let mut bridge = provider.setup().file(".env", variables).start().await;
    let client = bridge.client.clone();

    let call = client.request(Method::POST, "/v1/agents/alice/tools/terminal");
    let call = call.header("traceparent", format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)));
    call.json(&json!({"command": "echo private words"})).send().await.unwrap().error_for_status().unwrap();
    provider.script([Step::error(400, "private words")]);
    bridge.agent("alice").conversation("c").say("private words").await;
    for insane in ["two words".to_owned(), "x".repeat(200)] {
        let odd =
            client.request(Method::from_bytes(b"BREW").unwrap(), "/nowhere").header("x-request-id", insane);
        assert!(odd.send().await.unwrap().headers()["x-request-id"].as_bytes().starts_with(b"req_"));
    }

    let keyless = client.http.get(format!("{}/metrics", client.url)).send().await.unwrap();
    assert!(keyless.status() == StatusCode::UNAUTHORIZED && keyless.headers().contains_key("x-request-id"));
    let metrics = client.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    for series in [
        r#"gangway_http_requests_total{method="POST",route="/v1/agents/{agent}/tools/{name}",status="200"} 1"#,
        r#"gangway_http_requests_total{method="other",route="unmatched",status="404"} 2"#,
        r#"gangway_http_request_duration_seconds_bucket{method="other",route="unmatched",le="+Inf"} 2"#,
        r#"gangway_calls_total{tool="terminal",is_error="false"} 1"#,
        "\ngangway_build_info{version=",
        "\ngangway_process_resident_memory_bytes ",
        "\ngangway_process_open_fds ",
    ] {
        assert_has!(metrics, series);
    }
    assert_lacks!(metrics, "alice");

    // The collector runs on this thread, so it must not be held up while the bridge sends its last spans.
    let _bridge = tokio::task::spawn_blocking(move || (bridge.stop(Signal::TERM), bridge)).await.unwrap();
    let spans = received.lock().clone();
    let count = |part: &[u8]| spans.windows(part.len()).filter(|window| *window == part).count();
    assert!(count(&[0xab; 16]) >= 2, "the request and its call are in the caller's trace");
    assert_eq!(
        (count(&[0xcd; 8]), count(b"POST /v1/agents/{agent}/tools/{name}"), count(b"alice/c") > 0),
        (1, 1, true)
    );
    assert_eq!((count(b"private words"), count(ADMIN_KEY.as_bytes())), (0, 0));
}
