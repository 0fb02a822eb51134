//! What the soak's clients do. Each deed checks its outcome, and clears away what it has stored.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use gangway_tests::client::{Agent, Conversation};
use gangway_tests::{assert_has, backend};
use reqwest::{Body, Method};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::browsing::browse;
use crate::model::{run_echoes, script};
use crate::race::fresh_word;

const PAUSE: Duration = Duration::from_millis(300);

/// Nothing ends the sandbox of `steady`, so that a leak in it would show. `victim` is this client's alone.
pub async fn do_something(steady: &Agent, victim: &Agent) {
    let conversation = steady.conversation(&fresh_word());
    match rand::random_range(0..100) {
        0..45 => mixed_turn(&conversation).await,
        45..58 => browse(conversation.clone()).await,
        58..73 => cancel(&conversation).await,
        73..83 => read_slowly(&conversation).await,
        83..96 => vanish(&conversation).await,
        _ => return kill_container(victim).await,
    }
    steady.client.ok(Method::DELETE, &conversation.path, Value::Null).await;
    sleep(PAUSE).await;
}

async fn mixed_turn(conversation: &Conversation) {
    let (word, file) = (fresh_word(), format!("/root/{}", conversation.id));
    let message = script([
        ("file_write", json!({"file_path": file, "content": word})),
        ("terminal", json!({"command": "seq 150000; sleep 1 >/dev/null 2>&1 &"})),
        ("http_request", json!({"url": "http://site.test/page"})),
        ("terminal", json!({"command": format!("cat {file}; rm {file}")})),
    ]);
    assert_has!(conversation.say(&message).await["text"], word);
}

async fn cancel(conversation: &Conversation) {
    begin_long_command(conversation).await;
    let cancelled =
        conversation.agent.client.post(&format!("{}/cancel", conversation.path), Value::Null).await;
    assert_eq!(cancelled["data"][0]["stop_reason"], "cancelled", "{cancelled}");
}

/// A stream and a download stand unread during a turn, and are then dropped.
async fn read_slowly(conversation: &Conversation) {
    run_echoes(conversation, 1).await;
    let _events = conversation.follow(0).await;
    let mut download = conversation.agent.file(Method::GET, "large").send().await.unwrap();
    run_echoes(conversation, 3).await;
    for _ in 0..3 {
        sleep(PAUSE).await;
        assert!(download.chunk().await.unwrap().is_some());
    }
}

/// In the middle of a turn, a call and an upload.
async fn vanish(conversation: &Conversation) {
    let nap = json!({"command": "sleep 0.6"});
    let endless =
        stream::iter([std::io::Result::Ok(Bytes::from(vec![0; 2_000_000]))]).chain(stream::pending());
    let uploading =
        conversation.agent.file(Method::PUT, &conversation.id).body(Body::wrap_stream(endless)).send();
    let message = script([("terminal", nap.clone())]);
    let all = futures::future::join3(
        conversation.say(&message),
        conversation.agent.call("terminal", nap),
        uploading,
    );
    assert!(timeout(PAUSE, all).await.is_err());
    run_echoes(conversation, 1).await;
}

async fn kill_container(victim: &Agent) {
    let conversation = victim.conversation("c");
    let turn = begin_long_command(&conversation).await;
    let container = victim.container().await;
    tokio::task::spawn_blocking(move || backend::kill(&container)).await.unwrap();
    assert_has!(conversation.wait(&turn).await["text"], "The outcome is unknown");
    run_echoes(&conversation, 1).await;
    victim.client.ok(Method::DELETE, &victim.path, Value::Null).await;
}

async fn begin_long_command(conversation: &Conversation) -> Value {
    run_echoes(conversation, 1).await;
    let seen = conversation.events().await.len() as u64;
    let mut events = conversation.follow(seen).await;
    let turn = conversation.queue(&script([("terminal", json!({"command": "echo begun; sleep 100"}))])).await;
    events.through("call.output").await;
    turn
}
