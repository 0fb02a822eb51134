//! `kill -9` at any moment: no acknowledged message is lost, and nothing runs twice.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use futures::StreamExt;
use futures::future::join_all;
use gangway_tests::client::{Client, Conversation, Events};
use gangway_tests::provider::{Provider, Seen, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, eventually};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::watch;

/// The message and the start, three rounds of three, the answer and the end.
const EVENTS_PER_TURN: u64 = 2 + 3 * 3 + 2;

/// Three commands that each leave a mark and print a word, then an answer of the words that came back.
fn three_rounds(seen: &Seen) -> Step {
    let name = seen.user_texts.last().unwrap().lines().next().unwrap();
    let results = &seen.results[3 * (seen.user_texts.len() - 1)..];
    match results.len() {
        3 => Step::text(results.iter().map(|result| result.content.as_str()).collect::<String>()),
        round => Step::shell(&format!("echo {name}-{round} >>marks; sleep 0.05; printf {name}-{round},")),
    }
}

/// Checks that each of these turns got its real results, and that the agent's commands ran once each.
async fn assert_done_once(conversations: Vec<(Conversation, Vec<(String, Value)>)>) {
    for (conversation, turns) in conversations {
        for (name, turn) in &turns {
            assert_eq!(conversation.wait(turn).await["text"], format!("{name}-0,{name}-1,{name}-2,"));
            assert_eq!(
                conversation.agent.shell(&format!("grep ^{name}- marks")).await,
                format!("{name}-0\n{name}-1\n{name}-2\n")
            );
        }
        assert_eq!(conversation.events().await.len() as u64, turns.len() as u64 * EVENTS_PER_TURN);
    }
}

#[tokio::test]
async fn a_turn_survives_a_kill_at_every_step() {
    let provider = Provider::start().await;
    provider.answer_with(three_rounds);
    let mut bridge = provider.setup().start().await;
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

/// A user who keeps sending messages, and follows the stream, through whichever bridge is up.
struct User {
    agent: &'static str,
    conversation: &'static str,
    bridge: watch::Receiver<Client>,
    turns: Vec<(String, Value)>,
    followed: Vec<Value>,
}

impl User {
    fn conversation(&self) -> Conversation {
        self.bridge.borrow().agent(self.agent).conversation(self.conversation)
    }

    async fn talk_until(&mut self, done: &watch::Receiver<bool>) {
        while !*done.borrow() {
            // Two at a time, so that one is queued when the bridge dies.
            for _ in 0..2 {
                let name = format!("{}{}", self.conversation, self.turns.len());
                let turn = self.retry(async |user| user.send(&name).await).await;
                self.turns.push((name, turn));
            }
            self.retry(Self::catch_up).await;
        }
    }

    async fn retry<T>(&mut self, attempt: impl AsyncFn(&mut Self) -> Option<T>) -> T {
        loop {
            self.bridge.mark_unchanged();
            if let Some(outcome) = attempt(self).await {
                return outcome;
            }
            tokio::time::timeout(gangway_tests::PATIENCE, self.bridge.changed()).await.unwrap().unwrap();
        }
    }

    async fn send(&self, name: &str) -> Option<Value> {
        let Conversation { agent, path, .. } = self.conversation();
        let request =
            agent.client.request(Method::POST, &format!("{path}/messages")).header("idempotency-key", name);
        let response = request.json(&json!({"text": name, "wait": false})).send().await.ok()?;
        assert_eq!(response.status(), 202);
        response.json().await.ok()
    }

    async fn catch_up(&mut self) -> Option<()> {
        let mut events =
            Events::new(self.conversation().stream(self.followed.len() as u64).send().await.ok()?);
        while (self.followed.len() as u64) < self.turns.len() as u64 * EVENTS_PER_TURN {
            self.followed
                .extend(Some(events.try_next().await.ok()??).filter(|event| event.get("seq").is_some()));
        }
        Some(())
    }
}

#[tokio::test]
async fn concurrent_turns_survive_fifty_kills_at_random_moments() {
    let provider = Provider::start().await;
    provider.answer_with(three_rounds);
    let mut bridge = provider.setup().start().await;
    let (current, done) = (watch::Sender::new(bridge.client.clone()), watch::Sender::new(false));
    let mut users =
        [("a", "first"), ("a", "second"), ("b", "third"), ("c", "fourth")].map(|(agent, conversation)| {
            User { agent, conversation, bridge: current.subscribe(), turns: Vec::new(), followed: Vec::new() }
        });
    let is_done = done.subscribe();
    tokio::join!(join_all(users.iter_mut().map(|user| user.talk_until(&is_done))), async {
        let mut moments = StdRng::seed_from_u64(7420);
        for _ in 0..50 {
            tokio::time::sleep(Duration::from_millis(moments.random_range(0..900))).await;
            bridge.crash_and_restart().await;
            current.send_replace(bridge.client.clone());
        }
        done.send_replace(true);
    });

    for user in &users {
        assert_eq!(user.followed, user.conversation().events().await);
    }
    assert_done_once(users.iter().map(|user| (user.conversation(), user.turns.clone())).collect()).await;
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
    let result = provider.seen().pop().unwrap().results.remove(0);
    assert!(result.is_error && result.content.starts_with("begun\n"), "{}", result.content);
    assert_has!(
        result.content,
        "The connection to site.test:80 was reset, because the link to the bridge dropped"
    );
}
