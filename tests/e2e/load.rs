//! Users who keep sending messages whatever befalls the bridges, and the check that none was lost or run twice.

use std::time::Duration;

use futures::future::join_all;
use gangway_tests::PATIENCE;
use gangway_tests::client::{Client, Conversation, Events};
use gangway_tests::provider::{Seen, Step};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::watch;

/// The message and the start, three rounds of three, the answer and the end.
pub const EVENTS_PER_TURN: u64 = 2 + 3 * 3 + 2;

/// Three commands that each leave a mark and print a word, then an answer of the words that came back.
pub fn three_rounds(seen: &Seen) -> Step {
    let name = seen.user_texts.last().unwrap().lines().next().unwrap();
    let results = &seen.results[3 * (seen.user_texts.len() - 1)..];
    match results.len() {
        3 => Step::text(results.iter().map(|result| result.content.as_str()).collect::<String>()),
        round => Step::shell(&format!("echo {name}-{round} >>marks; sleep 0.05; printf {name}-{round},")),
    }
}

/// Checks that each of these turns got its real results, and that the agent's commands ran once each.
pub async fn assert_done_once(conversations: Vec<(Conversation, Vec<(String, Value)>)>) {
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

/// Takes the bridges that are in service in turn, and drops its requests when they change, as a load balancer does.
pub struct Balancer {
    pub bridges: watch::Sender<Vec<Client>>,
    /// How many turns users have seen end.
    finished: watch::Sender<usize>,
}

impl Balancer {
    pub fn new(bridges: Vec<Client>) -> Self {
        Self { bridges: watch::Sender::new(bridges), finished: watch::Sender::new(0) }
    }

    /// Waits until so many more turns have ended.
    pub async fn let_turns_pass(&self, count: usize) {
        let (goal, mut finished) = (*self.finished.borrow() + count, self.finished.subscribe());
        tokio::time::timeout(PATIENCE, finished.wait_for(|finished| *finished >= goal))
            .await
            .unwrap()
            .unwrap();
    }

    /// Has users talk for as long as `trouble` takes. The provider must answer with [`three_rounds`].
    pub async fn assert_nothing_lost_or_repeated_during(&self, trouble: impl Future<Output = ()>) {
        let seats =
            [("a", "first"), ("a", "second"), ("b", "third"), ("c", "fourth")].into_iter().enumerate();
        let mut users = Vec::from_iter(seats.map(|(attempts, (agent, conversation))| User {
            agent,
            conversation,
            balancer: self,
            attempts,
            turns: Vec::new(),
            followed: Vec::new(),
        }));
        let is_done = std::cell::Cell::new(false);
        tokio::join!(join_all(users.iter_mut().map(|user| user.talk_while(|| !is_done.get()))), async {
            trouble.await;
            is_done.set(true);
        });
        for user in &users {
            assert_eq!(user.followed, user.conversation().events().await);
        }
        assert_done_once(users.iter().map(|user| (user.conversation(), user.turns.clone())).collect()).await;
    }
}

struct User<'a> {
    agent: &'static str,
    conversation: &'static str,
    balancer: &'a Balancer,
    attempts: usize,
    turns: Vec<(String, Value)>,
    followed: Vec<Value>,
}

impl User<'_> {
    fn conversation(&self) -> Conversation {
        let bridges = self.balancer.bridges.borrow();
        bridges[self.attempts % bridges.len()].agent(self.agent).conversation(self.conversation)
    }

    async fn talk_while(&mut self, goes_on: impl Fn() -> bool) {
        while goes_on() {
            // Two at a time, so that one is queued when the bridge dies.
            for _ in 0..2 {
                let name = format!("{}{}", self.conversation, self.turns.len());
                let turn = self.retry(async |user| user.send(&name).await).await;
                self.turns.push((name, turn));
            }
            self.retry(Self::catch_up).await;
            self.balancer.finished.send_modify(|finished| *finished += 2);
        }
    }

    async fn retry<T>(&mut self, attempt: impl AsyncFn(&mut Self) -> Option<T>) -> T {
        let trying = async {
            loop {
                let mut bridges = self.balancer.bridges.subscribe();
                self.attempts += 1;
                tokio::select! {
                    outcome = attempt(self) => match outcome {
                        Some(outcome) => return outcome,
                        None => tokio::time::sleep(Duration::from_millis(50)).await,
                    },
                    _ = bridges.changed() => {}
                }
            }
        };
        tokio::time::timeout(PATIENCE, trying).await.unwrap()
    }

    async fn send(&self, name: &str) -> Option<Value> {
        let Conversation { agent, path, .. } = self.conversation();
        let request =
            agent.client.request(Method::POST, &format!("{path}/messages")).header("idempotency-key", name);
        let response = available(request.json(&json!({"text": name, "wait": false}))).await?;
        assert_eq!(response.status(), 202);
        response.json().await.ok()
    }

    async fn catch_up(&mut self) -> Option<()> {
        let mut events =
            Events::new(available(self.conversation().stream(self.followed.len() as u64)).await?);
        while (self.followed.len() as u64) < self.turns.len() as u64 * EVENTS_PER_TURN {
            self.followed
                .extend(Some(events.try_next().await.ok()??).filter(|event| event.get("seq").is_some()));
        }
        Some(())
    }
}

async fn available(request: reqwest::RequestBuilder) -> Option<reqwest::Response> {
    request.send().await.ok().filter(|response| response.status() != StatusCode::SERVICE_UNAVAILABLE)
}
