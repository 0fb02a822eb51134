//! Jobs and sleeps, on a clock that the tests set. When each kind of schedule is due is tested beside its code.

use std::sync::Arc;

use gangway_tests::client::{Agent, content};
use gangway_tests::clock::Clock;
use gangway_tests::provider::Step;
use gangway_tests::{assert_has, eventually};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{events_of_type, list, obedient, orders, shell};

/// The agent's one job, once a field of it has this value.
async fn job_with(agent: &Agent, field: &str, value: &str) -> Value {
    let mut job = Value::Null;
    eventually(&format!("the job's {field} is {value}"), async || {
        job = list(agent, "schedules").await.remove(0);
        job.pointer(field) == Some(&json!(value))
    })
    .await;
    job
}

#[tokio::test]
async fn a_job_fires_once_in_its_zone_with_the_sandbox_stopped_and_after_a_restart() {
    let (provider, clock) = (obedient().await, Clock::starting_at("2027-01-04T00:00Z"));
    let mut bridge = clock.install(provider.setup()).agent("timezone = 'Asia/Kathmandu'").start().await;
    let prompt = orders([
        shell("echo >>runs; wc -l <runs"),
        json!(["cron", {"action": "create", "prompt": "x", "delay_seconds": 60}]),
    ]);
    let create =
        json!(["cron", {"action": "create", "name": "Morning", "schedule": "0 7 * * 1-5", "prompt": prompt}]);
    let chat = bridge.agent("a").conversation("c");
    let made = chat.say(&orders([shell("true"), create])).await;
    assert_has!(provider.last().user_texts[0], "[Sent Monday 2027-01-04 05:4");
    assert_has!(
        made["text"],
        "for Mon 2027-01-04 07:00 Asia/Kathmandu, Tue 2027-01-05 07:00 Asia/Kathmandu, Wed"
    );
    chat.agent.stop_sandbox().await;

    bridge.stop(Signal::KILL);
    clock.set("2027-01-04T01:17Z");
    bridge.start_again().await;
    let job = job_with(&bridge.agent("a"), "/last_run/status", "succeeded").await;
    assert_eq!(
        (&job["last_run"]["at"], &job["next_run"]),
        (&json!("2027-01-04T01:15:00Z"), &json!("2027-01-05T01:15:00Z"))
    );
    assert_has!(
        provider.last().results.pop().unwrap().content,
        "`cron` is not among the tools of a scheduled run"
    );

    // Down for two days, and then too late for the third.
    bridge.stop(Signal::KILL);
    clock.set("2027-01-07T09:00Z");
    bridge.start_again().await;
    let (agent, chat) = (bridge.agent("a"), bridge.agent("a").conversation("c"));
    job_with(&agent, "/last_run/status", "missed").await;
    let notices = events_of_type(&chat, "notice").await;
    assert_has!(notices[0]["text"], "\"Morning\" missed its run of Thu 2027-01-07 07:00 Asia/Kathmandu");

    clock.set("2027-01-11T01:20Z");
    job_with(&agent, "/last_run/status", "succeeded").await;
    assert_has!(
        provider.last().user_texts.pop().unwrap(),
        "Its runs from Fri 2027-01-08 07:00 Asia/Kathmandu on were missed"
    );
    assert_eq!(agent.shell("wc -l <runs").await, "2\n");
    assert_eq!(
        (events_of_type(&chat, "turn.finished").await.len(), list(&agent, "schedules").await.len()),
        (3, 1)
    );
    assert_eq!(content(&bridge.agent("b").call("cron", json!({"action": "list"})).await), "There are none.");
}

#[tokio::test]
async fn a_slow_job_does_not_overlap_and_a_failed_one_says_so_and_does_not_repeat() {
    let (provider, clock) = (obedient().await, Clock::starting_at("2027-01-04T00:00Z"));
    let bridge = clock.install(provider.setup()).start().await;
    let (agent, chat, route) =
        (bridge.agent("a"), bridge.agent("a").conversation("c"), "/v1/agents/a/schedules");
    let gate = Arc::new(Notify::new());
    provider.script([Step::text("Slow.").after(gate.clone())]);
    let job = bridge
        .client
        .post(route, json!({"prompt": "Go", "schedule": "0 * * * *", "conversation": "c"}))
        .await;
    let own_route = &format!("{route}/{}", job["id"].as_str().unwrap());
    for hour in 1..=3 {
        clock.set(&format!("2027-01-04T0{hour}:00:05Z"));
        job_with(&agent, "/next_run", &format!("2027-01-04T0{}:00:00Z", hour + 1)).await;
    }
    gate.notify_one();
    assert_eq!(
        job_with(&agent, "/last_run/status", "succeeded").await["last_run"]["at"],
        "2027-01-04T01:00:00Z"
    );
    assert_eq!(events_of_type(&chat, "message.user").await.len(), 1);

    bridge.client.ok(Method::PATCH, own_route, json!({"enabled": false})).await;
    clock.set("2027-01-04T05:30Z");
    assert_eq!(
        bridge.client.ok(Method::PATCH, own_route, json!({"enabled": true})).await["next_run"],
        "2027-01-04T06:00:00Z"
    );
    provider.script([Step::call("ask_user", json!({"question": "Which?"}))]);
    let waiting = chat.say("Cancel that").await;
    assert_eq!(provider.last().assistant_texts, ["Slow."]);
    assert_has!(provider.last().user_texts[0], job["id"].as_str().unwrap());
    assert_has!(content(&chat.call("cron", json!({"action": "delete", "id": job["id"]})).await), "Deleted");

    chat.call("cron", json!({"action": "create", "prompt": "Once", "delay_seconds": 1200})).await;
    clock.set("2027-01-04T05:59Z");
    job_with(&agent, "/last_run/status", "running").await;
    assert_eq!(chat.wait(&waiting).await["status"], "waiting", "a job's prompt answers no question");
    provider.script([Step::text("Thanks."), Step::error(401, "no key")]);
    chat.say("That one").await;
    let failed = job_with(&agent, "/last_run/status", "failed").await;
    assert_eq!((&failed["enabled"], &failed["next_run"]), (&json!(false), &Value::Null));
    assert_has!(
        content(&chat.call("cron", json!({"action": "list"})).await),
        "over; last Mon 2027-01-04 05:5"
    );

    for (body, message) in [
        (json!({"at": "2027-01-04T05:00"}), "never comes"),
        (json!({"schedule": "0 0 30 2 *"}), "never comes"),
        (json!({"schedule": "* * * *"}), "five fields"),
        (json!({"at": "tomorrow"}), "date and time"),
        (json!({"at": "2028-01-01", "delay_seconds": 5}), "give one of"),
        (json!({"delay_seconds": 5, "timezone": "Mars"}), "time zone"),
        (json!({"delay_seconds": 5, "name": "a".repeat(101)}), "at most 100 bytes"),
    ] {
        let mut body = body;
        body["prompt"] = json!("x");
        assert_has!(bridge.client.send(Method::POST, route, body).await.1["error"]["message"], message);
    }
    let later = json!({"prompt": "x", "at": "2028-01-01"});
    for _ in 0..50 {
        bridge.client.post(route, later.clone()).await;
    }
    assert_has!(bridge.client.send(Method::POST, route, later).await.1["error"]["message"], "limit of 50");
    assert_eq!(events_of_type(&chat, "turn.finished").await.len(), 3);
}

#[tokio::test]
async fn a_message_from_a_jobs_maker_answers_its_question() {
    let provider = obedient().await;
    let bridge = provider.setup().start().await;
    let chat = bridge.agent("a").conversation("c");
    let prompt = orders([json!(["ask_user", {"question": "Which?"}])]);
    chat.say(&orders([json!(["cron", {"action": "create", "prompt": prompt, "delay_seconds": 1}])])).await;
    eventually("the job asks", async || !list(&chat.agent, "pending").await.is_empty()).await;
    assert_has!(chat.say("That one").await["text"], "The user answered: That one");
}

#[tokio::test]
async fn a_sleeping_turn_holds_no_sandbox_and_a_restart_does_not_begin_it_again() {
    let (provider, clock) = (obedient().await, Clock::starting_at("2027-01-04T00:00Z"));
    let mut bridge = clock.install(provider.setup()).sandbox("idle_stop_seconds = 1").start().await;
    let chat = bridge.agent("a").conversation("c");
    let mut events = chat.follow(0).await;
    let turn = chat
        .queue(&orders([
            shell("true"),
            json!(["sleep", {"seconds": 9999}, "terminal", {"command": "echo awake"}]),
        ]))
        .await;
    events.through("call.finished").await;
    events.through("call.started").await;
    eventually("the sandbox stops", async || chat.agent.sandbox().await["state"] == "stopped").await;

    bridge.stop(Signal::KILL);
    clock.set("2027-01-04T00:25Z");
    bridge.start_again().await;
    let chat = bridge.agent("a").conversation("c");
    let text = chat.wait(&turn).await["text"].as_str().unwrap().to_owned();
    assert!(text.starts_with("Done. Slept for 1") && text.contains("maximum of 600.] awake"), "{text}");

    chat.say(&orders(vec![json!(["sleep", {"seconds": 1}]); 3])).await;
    assert_eq!(events_of_type(&chat, "notice").await, [] as [Value; 0], "waiting again is no loop");

    let mut events = chat.follow(u64::MAX).await;
    chat.queue(&orders([json!(["sleep", {"seconds": 600}])])).await;
    events.through("call.started").await;
    bridge.client.post(&format!("{}/cancel", chat.path), Value::Null).await;
    assert_has!(events.through("call.finished").await.pop().unwrap()["result"]["content"], "Cancelled after");
}
