//! The lives of sandboxes: the pool, idle stops, room, adoption and reconciliation, and an engine that fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gangway_tests::bridge::{Bridge, Install, Setup};
use gangway_tests::client::{Agent, content, outcome};
use gangway_tests::engine::{Answer, EngineProxy};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, docker, eventually};
use reqwest::{Method, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

/// Leaves a mark each time that it starts, and ends once it is let.
const HELD_COMMAND: &str = "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; echo the end";

const SPARE_IS_READY: &str = "a spare sandbox is ready";

const BUSY_PROCESS: &str = "(while :; do :; done) >/dev/null 2>&1 &";

async fn until_stopped(agent: &Agent) {
    eventually("the sandbox stops", async || agent.sandbox().await["state"] == "stopped").await;
}

/// The agent and the seconds of each charge for a sandbox.
async fn charges(bridge: &Bridge) -> Vec<(Value, f64)> {
    let ledger = bridge.client.get("/v1/usage").await;
    let lines = ledger["data"].as_array().unwrap().iter();
    let charges = lines.map(|line| (line["agent"].clone(), line["sandbox_seconds"].as_f64().unwrap()));
    charges.filter(|(_, seconds)| *seconds > 0.0).collect()
}

fn inspect(container: &str, field: &str) -> String {
    docker(&["inspect", "--format", &format!("{{{{{field}}}}}"), container])
}

#[tokio::test]
async fn new_agents_take_spares_which_never_come_back_and_give_way_first() {
    let mut bridge = Setup::default().sandbox("pool = 1\nmax_running = 2\nupkeep_seconds = 1").start().await;
    bridge.install.until_logged(SPARE_IS_READY, 1).await;
    let [spare] = bridge.install.containers().try_into().unwrap();

    let first = bridge.agent("first");
    first.configure(json!({"pids": 99})).await;
    assert_eq!(first.said("ls -A | grep probe; touch mine; ls").await, "mine\n");
    assert!(first.container().await.starts_with(&spare));
    assert_eq!(inspect(&spare, ".HostConfig.PidsLimit"), "99");

    // No spare can be given so little memory, so this one needs the new spare's place.
    bridge.install.until_logged(SPARE_IS_READY, 2).await;
    let small = bridge.agent("small");
    small.configure(json!({"memory_mb": 128})).await;
    assert_eq!(small.shell("ls").await, "");
    assert_eq!((bridge.install.containers().len(), &first.sandbox().await["state"]), (2, &json!("running")));

    first.stop_sandbox().await;
    bridge.install.until_logged(SPARE_IS_READY, 3).await;
    let owned = first.container().await + &small.container().await;
    let left_over = bridge.install.containers().into_iter().find(|id| !owned.contains(id)).unwrap();
    bridge.crash_and_restart().await;
    eventually("the old spare goes", async || !bridge.install.containers().contains(&left_over)).await;
    bridge.install.until_logged(SPARE_IS_READY, 4).await;
    assert_eq!(bridge.agent("third").shell("ls").await, "");
    assert_eq!(bridge.agent("first").shell("ls").await, "mine\n");

    eventually("a running sandbox is charged for", async || {
        charges(&bridge).await.iter().any(|(agent, _)| agent == "third")
    })
    .await;
}

#[tokio::test]
async fn only_a_sandbox_that_nothing_uses_is_stopped_as_idle_and_it_wakes_with_its_files() {
    let provider = Provider::start().await;
    let bridge = provider.setup().sandbox("idle_stop_seconds = 1\nmax_background_seconds = 9").start().await;
    let [talker, worker, clock] = ["talker", "worker", "clock"].map(|id| bridge.agent(id));
    let thinking = Arc::new(Notify::new());
    provider.script([
        Step::shell("touch /opt/package; sleep 999 >/dev/null 2>&1 & sleep 3; echo done"),
        Step::shell("pgrep -c sleep").after(thinking.clone()),
        Step::text("Finished."),
    ]);
    let conversation = talker.conversation("c");
    let turn = conversation.queue("Go").await;
    eventually("the model is asked again", async || provider.seen().len() == 2).await;

    // A sandbox that was last used after the others shows that their idle time has passed.
    worker.configure(json!({"cpus": 0.3})).await;
    tokio::join!(worker.shell("true"), clock.shell("true"));
    worker.shell(BUSY_PROCESS).await;
    clock.shell("true").await;
    until_stopped(&clock).await;
    assert_eq!(worker.sandbox().await["state"], "running");
    thinking.notify_one();
    conversation.wait(&turn).await;
    let results = provider.seen().pop().unwrap().results;
    assert_eq!([&results[0].content, &results[1].content], ["done\n", "1\n"]);

    // These poll the status, which must not keep them awake.
    until_stopped(&talker).await;
    until_stopped(&worker).await;
    eventually("each run is charged", async || {
        let charges = charges(&bridge).await;
        let total = |id| charges.iter().filter(|(agent, _)| agent == id).map(|(_, time)| time).sum::<f64>();
        total("talker") >= 4.0 && total("worker") >= 9.0
    })
    .await;
    let woken = talker.said("ls /opt/package").await;
    assert_has!(woken, "/opt/package\n");
    assert_has!(woken, "the sandbox was stopped as idle, so its processes");
}

#[tokio::test]
async fn the_longest_idle_makes_room_and_otherwise_callers_queue_for_a_bounded_time() {
    let bridge = Setup::default().sandbox("max_running = 2\nqueue_seconds = 6").start().await;
    let [a, b, c] = ["a", "b", "c"].map(|id| bridge.agent(id));
    for agent in [&a, &b, &a, &c] {
        agent.shell("true").await;
    }
    assert_eq!(
        (&a.sandbox().await["state"], &b.sandbox().await["state"]),
        (&json!("running"), &json!("stopped"))
    );

    c.configure(json!({"cpus": 0.3})).await;
    c.shell(BUSY_PROCESS).await;
    let mut events = a.conversation("c").follow(0).await;
    let holder = a.conversation("c");
    let (held, ()) = tokio::join!(holder.call("terminal", json!({"command": HELD_COMMAND})), async {
        events.through("call.output").await;
        let (refused, (status, upload)) =
            tokio::join!(b.said("true"), outcome(b.file(Method::PUT, "x").body("x")));
        assert_has!(
            refused,
            "Not run: the host is running all the sandboxes that it may (`max_running` is 2)"
        );
        assert_eq!((status, &upload["error"]["code"]), (StatusCode::SERVICE_UNAVAILABLE, &json!("no_room")));

        let (served, ()) = tokio::join!(b.said("echo served"), async {
            bridge.install.until_logged("a sandbox needs room", 3).await;
            a.upload("go", "").await;
        });
        assert_has!(served, "served\n");
        assert_has!(served, "was stopped to make room");
    });
    assert_eq!(content(&held), "begun\nthe end\n");
    assert_eq!(c.sandbox().await["state"], "running");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_bridge_adopts_what_has_an_agent_and_removes_only_its_own_orphans() {
    let (engine, stranger) = (EngineProxy::start(), Bridge::start().await);
    let site = Site::serve(axum::Router::new().fallback(async || "reached")).await;
    let mut bridge = engine
        .before(Setup::default().route("site.test:80", site.address).sandbox("upkeep_seconds = 1"))
        .start()
        .await;
    let (kept, deleted, foreign) = (bridge.agent("kept"), bridge.agent("deleted"), stranger.agent("a"));
    let fetcher = "(until [ -e go ]; do sleep 0.05; done; curl -s site.test >fetched) >/dev/null 2>&1 &";
    tokio::join!(kept.shell(fetcher), deleted.shell("true"), foreign.shell("true"));
    let (container, orphan) = (kept.container().await, deleted.container().await);

    // The bridge dies with a container created and not started.
    engine.answer_with(|line, _| if line.contains("/start") { Answer::HangUp } else { Answer::Pass });
    assert_has!(bridge.agent("half-made").said("true").await, "Not run");
    bridge.stop(Signal::KILL);
    let as_spare = "INSERT INTO spares SELECT sandbox FROM agents WHERE id = 'deleted'";
    bridge.install.sql(&format!("{as_spare}; UPDATE agents SET sandbox = NULL WHERE id = 'deleted'")).await;

    let failed_lists = Arc::new(AtomicUsize::new(0));
    let counting = failed_lists.clone();
    engine.answer_with(move |line, _| {
        if !line.contains("/containers/json") {
            return Answer::Pass;
        }
        counting.fetch_add(1, Ordering::SeqCst);
        Answer::refusal("not now")
    });
    bridge.start_again().await;
    eventually("the list fails twice", async || failed_lists.load(Ordering::SeqCst) >= 2).await;
    assert_eq!((bridge.install.containers().len(), bridge.install.volumes().len()), (3, 4));

    engine.behave();
    eventually("the orphan goes", async || bridge.install.volumes().len() == 3).await;
    assert!(!bridge.install.containers().iter().any(|id| orphan.starts_with(id)));
    docker(&["exec", &container, "touch", "/root/go"]);
    eventually("a background process has egress, with no call made", async || {
        docker(&["exec", &container, "sh", "-c", "cat /root/fetched; true"]) == "reached"
    })
    .await;
    assert_eq!(bridge.agent("kept").said("echo same").await, "same\n");
    assert_eq!(bridge.agent("half-made").said("echo whole").await, "whole\n");
    assert_eq!(
        (bridge.install.containers().len(), &foreign.sandbox().await["state"]),
        (2, &json!("running"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_a_removal_or_an_engine_that_restarts_costs_at_most_the_call_in_flight() {
    let engine = EngineProxy::start();
    let bridge = engine.before(Setup::default()).start().await;
    let agent = bridge.agent("a");
    agent.shell("touch /opt/package file").await;
    let present = "ls /opt/package file 2>/dev/null";
    let noticed = async |times| bridge.install.until_logged("a sandbox stopped", times).await;

    docker(&["stop", &agent.container().await]);
    noticed(1).await;
    assert_has!(
        agent.said(present).await,
        "/opt/package\nfile\n[Before this call the sandbox stopped or restarted"
    );
    assert_eq!(agent.said(present).await, "/opt/package\nfile\n");
    docker(&["rm", "--force", &agent.container().await]);
    noticed(2).await;
    let replaced = agent.said(present).await;
    assert!(replaced.starts_with("file\n") && replaced.contains("the sandbox was replaced"), "{replaced}");

    let container = agent.container().await;
    let interrupt = async |name: &str, interruption: &dyn Fn(), is_asked_to_stop: bool| {
        let conversation = agent.conversation(name);
        let mut events = conversation.follow(0).await;
        let (result, ()) =
            tokio::join!(conversation.call("terminal", json!({"command": HELD_COMMAND})), async {
                events.through("call.output").await;
                interruption();
                if is_asked_to_stop {
                    let cancel = format!("{}/cancel", conversation.path);
                    tokio::join!(agent.stop_sandbox(), bridge.client.post(&cancel, Value::Null));
                }
            });
        assert_eq!(agent.shell("cat runs; rm -f runs go").await, "ran\n", "{name}");
        content(&result).to_owned()
    };
    let while_away = |arguments: &[&str]| {
        engine.go_away();
        docker(arguments);
        engine.behave();
    };
    let survived =
        interrupt("live-restore", &|| while_away(&["exec", &container, "touch", "/root/go"]), false).await;
    assert_eq!(survived, "begun\nthe end\n");
    let lost = interrupt("restart", &|| while_away(&["kill", &container]), false).await;
    assert_has!(lost, "The outcome is unknown: the sandbox stopped or restarted");
    let raced = interrupt("stop-and-cancel", &|| {}, true).await;
    assert!(raced.contains("The outcome is unknown") || raced.contains("Cancelled"), "{raced}");
}

#[tokio::test]
async fn an_image_without_glibc_or_bash_applies_at_the_next_reset_and_a_runtime_at_the_next_start() {
    const IMAGE: &str = "gangway-test-busybox:1";
    let root = tempfile::tempdir().unwrap();
    let importing = "mkdir bin && cp \"$(command -v busybox)\" bin && \
        for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done && \
        tar -c . | docker import - $0";
    if docker(&["images", "--quiet", IMAGE]).is_empty() {
        let imported =
            std::process::Command::new("sh").args(["-c", importing, IMAGE]).current_dir(&root).output();
        assert!(imported.unwrap().status.success(), "this needs Debian's busybox-static");
    }

    let site = Site::serve(axum::Router::new().fallback(async || "reached")).await;
    let mut bridge = Setup::default().route("site.test:80", site.address).start().await;
    let agent = bridge.agent("a");
    agent.shell("echo kept >file").await;
    agent.configure(json!({"image": IMAGE})).await;
    assert_eq!(agent.sandbox().await["pending_image"], IMAGE);
    agent.stop_sandbox().await;
    agent.shell("test -e /bin/bash").await;

    agent.reset_sandbox().await;
    let listed = agent.said("cat file; ls /lib /bin/bash; wget -qO- site.test; touch /package").await;
    for part in
        ["kept\nreached", "/lib: No such", "/bin/bash: No such", "This image has no bash", "was replaced"]
    {
        assert_has!(listed, part);
    }
    assert_has!(agent.call("file_read", json!({"file_path": "file"})).await["content"], "kept");
    assert_eq!(agent.sandbox().await.get("pending_image"), None);

    agent.stop_sandbox().await;
    bridge.stop(Signal::TERM);
    let path = bridge.install.folder().join("gangway.toml");
    let configuration = std::fs::read_to_string(&path).unwrap();
    let choose = |runtime| {
        std::fs::write(
            &path,
            configuration.replace("[sandbox]", &format!("[sandbox]\nruntime = '{runtime}'")),
        )
    };
    choose("absent").unwrap();
    assert_has!(String::from_utf8_lossy(&bridge.install.run(&["serve"]).await.stderr), "absent");
    choose("io.containerd.runc.v2").unwrap();
    bridge.start_again().await;
    let agent = bridge.agent("a");
    assert_has!(agent.said("cat file").await, "kept\n[Before this call the sandbox was replaced");
    assert_eq!(inspect(&agent.container().await, ".HostConfig.Runtime"), "io.containerd.runc.v2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_that_the_engine_refuses_or_discards_stops_the_bridge_unless_it_is_allowed() {
    let engine = EngineProxy::start();
    let at_pids_limit = |answer: fn() -> Answer| {
        engine.answer_with(move |_, body| match body["HostConfig"]["PidsLimit"].is_null() {
            true => Answer::Pass,
            false => answer(),
        });
    };
    let install = engine.before(Setup::default()).install();
    let discard = || {
        let warning = "Your kernel does not support PIDs limit capabilities. PIDs limit discarded.";
        Answer::Reply(201, json!({"Id": "0", "Warnings": [warning]}))
    };
    for answer in [discard, || Answer::refusal("cannot set pids.max: no such controller")] {
        at_pids_limit(answer);
        let refused = install.run(&["serve"]).await;
        assert!(!refused.status.success());
        assert_has!(String::from_utf8_lossy(&refused.stderr), "Docker cannot enforce pids, so");
        assert_has!(String::from_utf8_lossy(&refused.stderr), "allow_unenforced = [\"pids\"]");
    }

    let bridge =
        engine.before(Setup::default().sandbox("allow_unenforced = ['pids', 'memory_mb']")).start().await;
    bridge.agent("a").shell("true").await;
    assert_eq!(
        inspect(&bridge.agent("a").container().await, ".HostConfig.Memory"),
        (2_u64 << 30).to_string()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_that_cannot_be_written_or_a_link_that_cannot_start_is_named_when_the_sandbox_is_made() {
    let engine = EngineProxy::start();
    engine.answer_with(|_, body| {
        if let Some(home) =
            body.pointer_mut("/HostConfig/Mounts/0").filter(|mount| mount["Target"] == "/root")
        {
            home["ReadOnly"] = true.into();
        }
        Answer::Pass
    });
    let bridge = engine.before(Setup::default()).start().await;
    let agent = bridge.agent("a");
    assert_has!(
        agent.said("true").await,
        "Not run: the sandbox cannot write to /root (Read-only file system)"
    );
    engine.answer_with(|_, body| {
        if let Some(program) = body.pointer_mut("/Cmd/0") {
            *program = "/absent".into();
        }
        Answer::Pass
    });
    assert_has!(agent.said("true").await, "/absent: no such file");
    engine.behave();
    assert_lacks!(agent.said("touch file").await, "sandbox");
}

#[tokio::test]
async fn an_older_copy_of_the_store_costs_newer_agents_no_files() {
    let mut bridge = Bridge::start().await;
    bridge.agent("newer").shell("echo kept >file").await;
    let container = bridge.agent("newer").container().await;
    bridge.stop(Signal::KILL);
    bridge.install.sql("DELETE FROM agents").await;
    bridge.start_again().await;

    eventually("it is noticed", async || bridge.install.log().contains("it is left alone")).await;
    assert_eq!(docker(&["exec", &container, "cat", "/root/file"]), "kept");
}

#[tokio::test(flavor = "multi_thread")]
async fn lower_limits_reach_a_sandbox_that_is_adopted_and_stop_one_that_the_engine_will_not_change() {
    let engine = EngineProxy::start();
    let mut bridge = engine.before(Setup::default().agent("pids = 300")).start().await;
    bridge.agent("a").shell("true").await;
    let container = bridge.agent("a").container().await;
    let pids = || inspect(&container, ".HostConfig.PidsLimit");

    bridge.stop(Signal::TERM);
    let path = bridge.install.folder().join("gangway.toml");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("pids = 300", "pids = 200"))
        .unwrap();
    bridge.start_again().await;
    assert_eq!(charges(&bridge).await.len(), 1, "a bridge charges for running time before it ends");
    eventually("the new default applies", async || pids() == "200").await;

    let agent = bridge.agent("a");
    engine
        .answer_with(|line, _| if line.contains("/update") { Answer::refusal("busy") } else { Answer::Pass });
    agent.configure(json!({"pids": 250})).await;
    assert_eq!(agent.said("echo undisturbed").await, "undisturbed\n");
    agent.configure(json!({"pids": 100})).await;
    engine.behave();
    assert_has!(agent.said("true").await, "the sandbox was stopped to lower its limits");
    assert_eq!(pids(), "100");
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_left_of_a_probe_a_backup_or_a_measuring_that_was_cut_across() {
    let engine = EngineProxy::start();
    let install = engine.before(Setup::default().sandbox("disk_check_seconds = 1")).install();
    let kill_at = async |install: &Install, arguments: &[&str], request| {
        let (arrived, _) = engine.hold(request);
        tokio::select! {
            ended = install.run(arguments) => panic!("{ended:?}"),
            () = arrived.cancelled() => engine.behave(),
        }
    };
    let mut is_made = false;
    engine.answer_with(move |line, _| {
        is_made |= line.contains("/containers/create");
        if is_made && line.starts_with("DELETE") { Answer::HangUp } else { Answer::Pass }
    });
    assert!(!install.run(&["serve"]).await.status.success());
    engine.behave();
    let bridge = install.start().await;
    assert_eq!(bridge.install.containers(), [""; 0]);

    let delete = async |agent| bridge.client.ok(Method::DELETE, agent, Value::Null).await;
    bridge.agent("copied").shell("true").await;
    kill_at(&bridge.install, &["backup", "file"], &["GET", "/archive"]).await;
    delete("/v1/agents/copied").await;
    eventually("only the runner's volume is left", async || bridge.install.volumes().len() == 1).await;

    bridge.agent("measured").shell("true").await;
    let (arrived, gate) = engine.hold(&["/create", "-meter"]);
    bridge.agent("measured").shell("true").await;
    arrived.cancelled().await;
    delete("/v1/agents/measured").await;
    let (arrived, second_gate) = engine.hold(&["/start", "-meter"]);
    gate.cancel();
    arrived.cancelled().await;
    assert_eq!(bridge.install.volumes().len(), 2);
    second_gate.cancel();
    eventually("the volume goes again", async || bridge.install.volumes().len() == 1).await;
}

#[tokio::test]
async fn a_missing_home_is_reported_as_lost_unless_it_was_never_made() {
    let mut bridge = Bridge::start().await;
    bridge.agent("a").configure(json!({})).await;
    bridge.install.sql("UPDATE agents SET sandbox = lower(hex(randomblob(12)))").await;
    bridge.crash_and_restart().await;
    let agent = bridge.agent("a");
    assert_eq!(agent.said("printf first").await, "first");

    let container = agent.container().await;
    let home = docker(&["inspect", "--format", "{{.Name}}", &container]);
    docker(&["rm", "--force", &container]);
    docker(&["volume", "rm", home.trim_start_matches('/')]);
    eventually("the model is told", async || agent.said("true").await.contains("all earlier files are gone"))
        .await;
}
