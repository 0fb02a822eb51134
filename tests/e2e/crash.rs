//! `kill -9` at any moment: no acknowledged message is lost, and nothing runs twice.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use futures::StreamExt;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, eventually};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::Value;

use crate::load::{Balancer, EVENTS_PER_TURN, assert_done_once, three_rounds};

#[tokio::test]
async fn a_turn_survives_a_kill_at_every_step() {
    let provider = Provider::start().await;
    provider.answer_with(three_rounds);
    // Its trigger is written for SQLite.
    let mut bridge = provider.setup().sqlite().start().await;
    let mut sent = Vec::new();
    // The last two events are one commit.
    for seq in 1..EVENTS_PER_TURN - 1 {
        // Once right after an event, and once with all the work for the next one done but not stored.
        for is_held in [false, true] {
            let name = format!("after{seq}{is_held}");
            let conversation = bridge.agent("a").conversation(&name);
            if is_held {
                let condition = format!("NEW.conversation = '{name}' AND NEW.seq > {seq}");
                let hold = format!(
                    "CREATE TRIGGER hold BEFORE INSERT ON events WHEN {condition} BEGIN SELECT RAISE(FAIL, 'held {name}'); END"
                );
                bridge.install.sql(&hold).await;
            }
            let mut events = conversation.follow(0).await;
            let turn = conversation.queue(&name).await;
            while events.next().await.unwrap()["seq"] != seq {}
            if is_held {
                eventually("the next commit is tried", async || {
                    bridge.install.log().contains(&format!("held {name}"))
                })
                .await;
            }
            bridge.stop(Signal::KILL);
            bridge.install.sql("DROP TRIGGER IF EXISTS hold").await;
            bridge.start_again().await;
            bridge.agent("a").conversation(&name).wait(&turn).await;
            sent.push((name, turn));
        }
    }
    let in_own_conversation =
        |(name, turn): (String, Value)| (bridge.agent("a").conversation(&name), vec![(name, turn)]);
    assert_done_once(sent.into_iter().map(in_own_conversation).collect()).await;
}

#[tokio::test]
async fn concurrent_turns_survive_fifty_kills_at_random_moments() {
    let provider = Provider::start().await;
    provider.answer_with(three_rounds);
    let mut bridge = provider.setup().start().await;
    let balancer = Balancer::new(vec![bridge.client.clone()]);
    let kills = async {
        let mut moments = StdRng::seed_from_u64(7420);
        for _ in 0..50 {
            tokio::time::sleep(Duration::from_millis(moments.random_range(0..900))).await;
            bridge.crash_and_restart().await;
            balancer.bridges.send_replace(vec![bridge.client.clone()]);
        }
    };
    balancer.assert_nothing_lost_or_repeated_during(kills).await;
}

#[tokio::test]
async fn a_download_that_a_kill_cuts_short_says_that_it_was_reset() {
    let endless = async || {
        Body::from_stream(
            futures::stream::iter([std::io::Result::Ok("begun\n")]).chain(futures::stream::pending()),
        )
    };
    let (site, provider) = (Site::serve(Router::new().fallback(endless)).await, Provider::start().await);
    let mut bridge = provider.setup().route("site.test:80", site.address).start().await;
    provider.script([Step::shell("curl -sSN site.test"), Step::text("It broke off.")]);
    let conversation = bridge.agent("a").conversation("c");
    let mut events = conversation.follow(0).await;
    let turn = conversation.queue("Download it").await;
    events.through("call.output").await;
    bridge.crash_and_restart().await;

    assert_eq!(bridge.agent("a").conversation("c").wait(&turn).await["text"], "It broke off.");
    let result = provider.last().results.remove(0);
    assert!(result.is_error && result.content.starts_with("begun\n"), "{}", result.content);
    assert_has!(
        result.content,
        "The connection to site.test:80 was reset, because the link to the bridge dropped"
    );
}
