//! Data folders that earlier versions wrote, which this one must open whole.
//!
//! Each is a folder of `tests/stored`, with what its own version answered about it. None may ever change. When the format does,
//! add one: `GANGWAY_KEEP_DATA=$PWD/tests/stored/NAME tests/run stored`.

use std::fs;
use std::path::Path;

use gangway_tests::assert_has;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::Client;
use gangway_tests::clock::Clock;
use gangway_tests::provider::{Provider, Step};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Map, Value, json};

/// When every folder is written and opened, so that nothing in it has expired or come due.
const TIME: &str = "2027-01-04T09:00:00Z";

const FILES: [&str; 2] = ["gangway.db", "secret.key"];

const AGENT: &str = "/v1/agents/a";

/// Below the agent.
const PAGES: [&str; 14] = [
    "",
    "/audit",
    "/conversations",
    "/conversations/done/events",
    "/conversations/waiting/events",
    "/keys",
    "/memories",
    "/pending",
    "/rules",
    "/schedules",
    "/secrets",
    "/skills/tea",
    "/tasks",
    "/usage",
];

#[tokio::test]
async fn each_stored_data_folder_opens_whole_and_its_work_goes_on() {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("stored")).unwrap();
    let folders = Vec::from_iter(folders.map(|entry| entry.unwrap().path()));
    assert!(!folders.is_empty());
    for folder in folders {
        check(&folder).await;
    }
}

#[tokio::test]
async fn so_does_one_that_this_version_writes() {
    let scratch = tempfile::tempdir().unwrap();
    let folder =
        std::env::var_os("GANGWAY_KEEP_DATA").map_or_else(|| scratch.path().join("data"), Into::into);
    write(&folder).await;
    check(&folder).await;
}

fn setup(provider: &Provider, clock: &Clock) -> Setup {
    clock.install(provider.setup().sqlite())
}

/// It starts no sandbox, whose home would be no part of the folder.
async fn write(folder: &Path) {
    let (provider, clock) = (Provider::start().await, Clock::starting_at(TIME));
    let mut bridge = setup(&provider, &clock).start().await;
    let (agent, client) = (bridge.agent("a"), &bridge.client);
    agent.configure(json!({"permissions": "ask", "memory_mb": 640})).await;
    for (method, place, body) in [
        (Method::PUT, "secrets/WORD", json!({"value": "open sesame", "env": true})),
        (Method::PUT, "memories/drink", json!({"content": "Likes thé 🍵"})),
        (
            Method::PUT,
            "skills/tea",
            json!({"content": "---\nname: tea\ndescription: Brews tea\n---\nBoil.\n"}),
        ),
        (Method::POST, "tasks", json!({"title": "Buy a kettle"})),
        (Method::POST, "schedules", json!({"schedule": "0 8 1 6 *", "prompt": "Brew"})),
    ] {
        client.ok(method, &format!("{AGENT}/{place}"), body).await;
    }
    provider.script([Step::call("notify_user", json!({"text": "Thinking."})), Step::text("Hello.")]);
    assert_eq!(agent.conversation("done").say("Hi").await["text"], "Hello.");
    provider.script([Step::shell("printf %s \"$WORD\" | rev")]);
    assert_eq!(agent.conversation("waiting").say("Run it").await["status"], "waiting");

    let key = client.post(&format!("{AGENT}/keys"), json!({})).await["key"].take();
    let record = json!({"key": key, "answers": answers(&bridge).await});
    bridge.stop(Signal::TERM);
    fs::create_dir(folder).unwrap();
    bridge.install.sql(&format!("VACUUM INTO '{}/gangway.db'", folder.display())).await;
    fs::copy(bridge.install.folder().join("data/secret.key"), folder.join("secret.key")).unwrap();
    fs::write(folder.join("record.json"), format!("{record:#}\n")).unwrap();
}

async fn check(folder: &Path) {
    let (provider, clock) = (Provider::start().await, Clock::starting_at(TIME));
    let read = |name| fs::read(folder.join(name)).unwrap();
    let copy = |setup: Setup, name| setup.file(&format!("data/{name}"), read(name));
    let bridge = FILES.into_iter().fold(setup(&provider, &clock), copy).start().await;
    let record: Value = serde_json::from_slice(&read("record.json")).unwrap();
    assert_holds(&answers(&bridge).await, &record["answers"], &folder.display().to_string());

    let user = Client::new(&bridge.client.url, record["key"].as_str().unwrap());
    provider.script([Step::text("Again.")]);
    assert_eq!(user.agent("a").conversation("done").say("And?").await["text"], "Again.");
    assert_has!(provider.last().assistant_texts.concat(), "Hello.");

    provider.script([Step::text("Ran.")]);
    let pending = &record["answers"]["/pending"]["data"][0];
    user.post(&format!("{AGENT}/pending/{}", pending["id"].as_str().unwrap()), json!({"decision": "allow"}))
        .await;
    let turn = json!({"id": pending["turn"]});
    assert_eq!(user.agent("a").conversation("waiting").wait(&turn).await["text"], "Ran.");
    assert_has!(provider.last().results[0].content, "emases nepo");
}

async fn answers(bridge: &Bridge) -> Value {
    let mut answers = Map::new();
    for page in PAGES {
        answers.insert(page.to_owned(), bridge.client.get(&format!("{AGENT}{page}")).await);
    }
    // The other settings follow the defaults of the version that answers.
    answers[""]
        .as_object_mut()
        .unwrap()
        .retain(|name, _| ["id", "created_at", "overrides"].contains(&name.as_str()));
    answers.into()
}

/// A later version may add fields, and nothing else may differ.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, then)| assert_holds(&now[name], then, &format!("{place} {name}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}
