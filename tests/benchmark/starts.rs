//! Times a sandbox's first command, beside the same steps asked of Docker's API with nothing else set.

use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::exec::StartExecResults;
use bollard::models::{ContainerCreateBody, ExecConfig, HostConfig};
use futures::TryStreamExt;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::Agent;
use gangway_tests::docker;
use reqwest::Method;
use serde_json::Value;

use crate::table;

/// Lets the engine finish what the last step left it to do.
const SETTLING: Duration = Duration::from_millis(300);

pub async fn measure(samples: usize) {
    let (unpooled, pooled) = (Bridge::start().await, Setup::default().sandbox("pool = 1").start().await);
    // The first sandbox of an install also installs the runner.
    unpooled.agent("first").shell("true").await;
    let engine = Docker::connect_with_defaults().unwrap().negotiate_version().await.unwrap();
    let model = engine.inspect_container(&unpooled.agent("first").container().await, None).await.unwrap();
    let bare = ContainerCreateBody {
        image: model.image,
        entrypoint: Some(vec!["sleep".to_owned(), "infinity".to_owned()]),
        // With the install's label it is purged, even after an interruption.
        labels: model
            .config
            .unwrap()
            .labels
            .map(|labels| labels.into_iter().filter(|(name, _)| name == "gangway.install").collect()),
        host_config: Some(HostConfig { network_mode: Some("none".to_owned()), ..Default::default() }),
        ..Default::default()
    };

    let [mut own_new, mut from_pool, mut without_pool, mut own_wake, mut wake] =
        <[Vec<Duration>; 5]>::default();
    for sample in 0..samples {
        until_filled(&pooled, sample).await;
        let creating = async {
            let container = engine.create_container(None, bare.clone()).await.unwrap().id;
            start_and_exec(&engine, &container).await;
            container
        };
        let container = time(&mut own_new, creating).await;
        docker(&["kill", &container]);
        time(&mut own_wake, start_and_exec(&engine, &container)).await;
        docker(&["rm", "--force", &container]);

        let [cold, warm] = [&unpooled, &pooled].map(|bridge| bridge.agent(&format!("agent-{sample}")));
        time(&mut without_pool, echo(&cold)).await;
        cold.stop_sandbox().await;
        time(&mut wake, echo(&cold)).await;
        time(&mut from_pool, echo(&warm)).await;
        for agent in [cold, warm] {
            agent.client.ok(Method::DELETE, &agent.path, Value::Null).await;
        }
    }
    // A spare that is still being made could outlast the purge.
    until_filled(&pooled, samples).await;

    let first = [
        ("Docker's create, start and exec", own_new),
        ("Gangway, from the pool", from_pool),
        ("Gangway, without the pool", without_pool),
    ];
    table::print(&format!("A first command, {samples} samples"), first.into_iter());
    let woken = [("Docker's start and exec", own_wake), ("Gangway", wake)];
    table::print(&format!("A wake, {samples} samples"), woken.into_iter());
}

async fn time<T>(times: &mut Vec<Duration>, work: impl Future<Output = T>) -> T {
    tokio::time::sleep(SETTLING).await;
    let start = Instant::now();
    let outcome = work.await;
    times.push(start.elapsed());
    outcome
}

async fn until_filled(bridge: &Bridge, spares_taken: usize) {
    bridge.install.until_logged("a spare sandbox is ready", spares_taken + 1).await;
}

async fn echo(agent: &Agent) {
    assert_eq!(agent.shell("echo up").await, "up\n");
}

async fn start_and_exec(engine: &Docker, container: &str) {
    engine.start_container(container, None).await.unwrap();
    let command = ["bash", "-c", "echo up"].map(str::to_owned).into();
    let exec = ExecConfig { cmd: Some(command), attach_stdout: Some(true), ..Default::default() };
    let exec = engine.create_exec(container, exec).await.unwrap().id;
    let StartExecResults::Attached { output, .. } = engine.start_exec(&exec, None).await.unwrap() else {
        panic!("Docker did not attach");
    };
    assert_eq!(output.map_ok(|piece| piece.to_string()).try_collect::<String>().await.unwrap(), "up\n");
}
