//! Webhooks, checked with the Standard Webhooks library.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use gangway_tests::client::Client;
use gangway_tests::clock::Clock;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, eventually, python};
use parking_lot::Mutex;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Map, Value, json};

use crate::tenancy::new_user;

/// Answers with the statuses planned, and then with 200.
#[derive(Clone, Default)]
pub struct Receiver {
    planned: Arc<Mutex<VecDeque<u16>>>,
    heard: Arc<Mutex<Vec<(Value, String)>>>,
}

impl Receiver {
    pub async fn serve(&self) -> Site {
        let Self { planned, heard } = self.clone();
        let receive = async move |headers: HeaderMap, body: String| {
            let headers: Map<_, _> = headers
                .iter()
                .map(|(name, value)| (name.to_string(), json!(value.to_str().unwrap())))
                .collect();
            heard.lock().push((headers.into(), body));
            StatusCode::from_u16(planned.lock().pop_front().unwrap_or(200)).unwrap()
        };
        Site::serve(Router::new().route("/hook", axum::routing::post(receive))).await
    }

    /// The headers and the body of the request of this number, from 1.
    pub async fn request(&self, number: usize) -> (Value, String) {
        eventually("a delivery comes", async || self.heard.lock().len() >= number).await;
        self.heard.lock()[number - 1].clone()
    }

    pub async fn event(&self, number: usize) -> Value {
        serde_json::from_str(&self.request(number).await.1).unwrap()
    }
}

async fn newest_after(client: &Client, agent: &str, attempts: u64) -> Value {
    let newest = async || client.get(&format!("/v1/agents/{agent}/webhook")).await["deliveries"][0].clone();
    eventually("it is tried", async || newest().await["attempts"].as_u64() >= Some(attempts)).await;
    newest().await
}

#[tokio::test]
async fn deliveries_are_signed_retried_across_a_crash_and_held_to_the_egress_policy() {
    let (provider, receiver) = (Provider::start().await, Receiver::default());
    let (site, start) = (receiver.serve().await, jiff::Timestamp::now());
    let clock = Clock::starting_at(&start.to_string());
    let setup = clock.install(provider.setup()).route("app.test:80", site.address);
    let mut bridge = setup.agent("webhook_url = 'http://app.test/hook?token=abc'").start().await;
    let chat = bridge.agent("a").conversation("c");
    provider.script([Step::call("ask_user", json!({"question": "Which?"})), Step::text("Grüße")]);
    let turn = chat.queue("Hello").await;
    let asked = receiver.event(1).await;
    assert_eq!(
        (&asked["type"], &asked["conversation"], &asked["turn"]),
        (&json!("pending.opened"), &json!("c"), &turn["id"])
    );
    bridge
        .client
        .post(&format!("/v1/agents/a/pending/{}", asked["id"].as_str().unwrap()), json!({"answer": "That"}))
        .await;

    let (headers, body) = receiver.request(2).await;
    assert_eq!(headers["host"], "app.test");
    let secret = bridge.client.get("/v1/agents/a/webhook").await["secret"].as_str().unwrap().to_owned();
    let [example] = python::examples("docs/webhooks.md").try_into().unwrap();
    let program = format!("{example}\nreceive(os.environb[b'BODY'], {headers})");
    assert_eq!(
        python::run(&bridge, &program, &[("WEBHOOK_SECRET", &secret), ("BODY", &body)]).await,
        "a Grüße\n"
    );

    provider.answer_with(|_| Step::text("Again"));
    receiver.planned.lock().extend([500, 302]);
    chat.say("More").await;
    assert_eq!(newest_after(&bridge.client, "a", 2).await["error"], "The answer was 302 Found.");
    bridge.stop(Signal::KILL);
    clock.set(&(start + std::time::Duration::from_hours(1)).to_string());
    bridge.start_again().await;
    let arrived = newest_after(&bridge.client, "a", 3).await;
    assert_eq!((&arrived["error"], &arrived["next_attempt"]), (&Value::Null, &Value::Null));
    let (first, last) = (receiver.request(3).await, receiver.request(5).await);
    assert_eq!((&first.0["webhook-id"], &first.1), (&last.0["webhook-id"], &last.1));
    assert_eq!(provider.count(), 3, "only the delivery is retried");

    let agent = bridge.agent("a");
    bridge.client.post("/v1/agents/a/schedules", json!({"prompt": "Later", "delay_seconds": 1})).await;
    assert_has!(receiver.event(6).await["conversation"], "job_");
    agent.configure(json!({"permissions": "ask"})).await;
    let held = agent.call("terminal", json!({"command": "true"})).await;
    assert_eq!(receiver.event(7).await["id"], held["details"]["pending"]);

    let other = bridge.agent("b");
    other.configure(json!({"webhook_url": format!("http://{}/hook", site.address)})).await;
    other.conversation("c").say("Hello").await;
    assert_has!(newest_after(&bridge.client, "b", 1).await["error"], "was refused");
    assert_ne!(bridge.client.get("/v1/agents/b/webhook").await["secret"], secret);
    assert_eq!(receiver.heard.lock().len(), 7);
    assert_eq!(
        bridge.client.send(Method::PATCH, &other.path, json!({"webhook_url": "file:///x"})).await.0,
        400
    );

    let user = new_user(&bridge, "a").await;
    assert_eq!(user.send(Method::GET, "/v1/agents/a/webhook", Value::Null).await.0, 403);
    assert_eq!(
        user.send(Method::PATCH, &agent.path, json!({"webhook_url": "http://app.test/"})).await.0,
        403
    );
    let seen =
        [user.get(&agent.path).await, user.get("/v1/agents").await, agent.call("config", json!({})).await];
    assert_lacks!(json!(seen).to_string(), "token=abc");
    assert_lacks!(bridge.install.log(), "token=abc");
}
