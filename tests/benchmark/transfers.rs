//! Bytes into and out of a sandbox, beside the raw stream of an exec, which touches no disk.

use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use bollard::Docker;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use gangway_tests::bridge::Setup;
use gangway_tests::client::{Agent, outcome};
use gangway_tests::site::Site;
use reqwest::Method;
use tokio::io::AsyncWriteExt;

use crate::race::{Pace, Way, race};

const MEGABYTES: usize = 200;

pub async fn measure(samples: usize) {
    let bytes = &noise(MEGABYTES);
    let served = bytes.clone();
    let site = Site::serve(Router::new().route("/", get(async || served))).await;
    let bridge = Setup::default().route("site.test:80", site.address).start().await;
    let agent = &bridge.agent("transfers");
    upload(agent, bytes).await;
    let container = &agent.container().await;

    let swallow = format!("head -c {} >/dev/null; echo", bytes.len());
    let inward = [
        Way::timing_itself("The exec stream", || exec(container, &swallow, bytes, 1)),
        Way::new("A download through egress", || async {
            let fetched = agent.shell("curl -s -o /dev/null -w '%{size_download}' http://site.test/").await;
            assert_eq!(fetched, bytes.len().to_string());
        }),
        Way::timing_itself("A file, synced to disk", || upload(agent, bytes)),
    ];
    race(&format!("{MEGABYTES} MB in"), &inward, Pace::RESTED, samples).await;
    let outward = [
        Way::timing_itself("The exec stream", || exec(container, "read line; cat file", b"\n", bytes.len())),
        Way::new("A file", || download(agent, bytes.len())),
    ];
    race(&format!("{MEGABYTES} MB out"), &outward, Pace::RESTED, samples).await;
}

pub fn noise(megabytes: usize) -> Bytes {
    rand::random::<[u8; 1_000]>().repeat(megabytes * 1_000).into()
}

pub async fn upload(agent: &Agent, bytes: &Bytes) -> Duration {
    // A file that has this content already would be left as it is.
    agent.shell("rm -f file; sync -f .").await;
    let start = Instant::now();
    let (_, stored) = outcome(agent.file(Method::PUT, "file").body(bytes.clone())).await;
    assert_eq!(stored["size"], bytes.len(), "{stored}");
    start.elapsed()
}

pub async fn download(agent: &Agent, size: usize) {
    assert_eq!(length(agent.file(Method::GET, "file").send().await.unwrap().bytes_stream()).await, size);
}

/// The time runs from when it has started, as the link is open too.
async fn exec(container: &str, script: &str, given: &[u8], printed: usize) -> Duration {
    let engine = Docker::connect_with_defaults().unwrap().negotiate_version().await.unwrap();
    let command = vec!["sh".to_owned(), "-c".to_owned(), format!("echo; {script}")];
    let exec = ExecConfig {
        cmd: Some(command),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        ..Default::default()
    };
    let exec = engine.create_exec(container, exec).await.unwrap().id;
    let options = StartExecOptions { output_capacity: Some(128 << 10), ..Default::default() };
    let StartExecResults::Attached { mut input, mut output } =
        engine.start_exec(&exec, Some(options)).await.unwrap()
    else {
        panic!("Docker did not attach");
    };
    output.try_next().await.unwrap();
    let start = Instant::now();
    input.write_all(given).await.unwrap();
    assert_eq!(length(output.map_ok(|piece| piece.into_bytes())).await, printed);
    start.elapsed()
}

async fn length<E: std::fmt::Debug>(pieces: impl Stream<Item = Result<Bytes, E>>) -> usize {
    pieces.try_fold(0, async |length, piece| Ok(length + piece.len())).await.unwrap()
}
