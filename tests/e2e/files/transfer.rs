use std::io;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{StreamExt, stream};
use gangway_tests::bridge::Bridge;
use gangway_tests::client::outcome;
use gangway_tests::{assert_has, eventually};
use reqwest::{Body, Method};
use serde_json::json;

use crate::isolation::{bridge_peak, reset_bridge_peak, runner_peak};

const MEGABYTE: usize = 1_000_000;

#[tokio::test]
async fn a_large_file_goes_in_and_out_without_being_held_in_memory() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("mover");
    agent.shell("true").await;
    reset_bridge_peak(&bridge);
    let peaks = async || [bridge_peak(&bridge), runner_peak(&agent).await];
    let before = peaks().await;
    let block = |number: usize| Bytes::from(format!("{number:>9}\n").repeat(MEGABYTE / 10));
    let body = Body::wrap_stream(stream::iter(0..200).map(move |number| io::Result::Ok(block(number))));
    let (_, reply) = outcome(agent.file(Method::PUT, "new folder/large").body(body)).await;
    assert_eq!(reply, json!({"path": "/root/new folder/large", "size": 200 * MEGABYTE}));

    let back = agent.download("~/new folder/large").await;
    assert!(back.chunks(MEGABYTE).eq((0..200).map(block)));
    for (before, after) in before.into_iter().zip(peaks().await) {
        assert!(after < before + 48_000, "the peak rose from {before} to {after} KB");
    }
}

#[tokio::test]
async fn an_upload_is_all_or_nothing_and_keeps_mode_and_links() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("mover");
    agent.shell("mkdir bin; echo 'echo old' > bin/run; chmod 755 bin/run; ln -s bin/run go").await;

    let (pieces, body) = mpsc::unbounded();
    let sending = tokio::spawn(agent.file(Method::PUT, "go").body(Body::wrap_stream(body)).send());
    pieces.unbounded_send(Ok(vec![b'#'; 3 * MEGABYTE])).unwrap();
    eventually("part of it is on disk", async || {
        !agent.shell("find bin -type f -size +100k").await.is_empty()
    })
    .await;
    pieces.unbounded_send(Err(io::Error::other("the user gave up"))).unwrap();
    assert!(sending.await.unwrap().is_err());
    eventually("the part is removed", async || agent.shell("ls -A bin").await == "run\n").await;
    assert_eq!(agent.shell("./go").await, "old\n");

    agent.upload("go", "echo new\n").await;
    assert_eq!(agent.shell("bin/run").await, "new\n");
}

#[tokio::test]
async fn a_transfer_that_cannot_be_done_says_why() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("mover");
    agent.shell("mkfifo pipe; truncate -s 2000000001 vast").await;
    for (method, path, status, reason) in [
        (Method::GET, "missing", 404, "does not exist"),
        (Method::GET, "/etc", 400, "directory"),
        (Method::GET, "pipe", 400, "named pipe"),
        (Method::GET, "vast", 413, "2.0 GB"),
        (Method::PUT, "/etc", 400, "directory"),
        (Method::PUT, "new/", 400, "directory"),
        (Method::PUT, "pipe", 400, "named pipe"),
    ] {
        let body = if method == Method::PUT { "content" } else { "" };
        let (found, reply) = outcome(agent.file(method, path).body(body)).await;
        assert_eq!(found, status, "{path}: {reply}");
        assert_has!(reply.to_string(), reason);
    }

    agent.upload("empty", "").await;
    assert!(agent.download("empty").await.is_empty());
    assert_eq!(agent.download("/proc/version").await, agent.shell("cat /proc/version").await.as_bytes());
}
