//! PostgreSQL as the store: moving there, backing it up, and its outages. `GANGWAY_TEST_STORE=postgres` has every
//! other test use it too.

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::Client;
use gangway_tests::postgres::{self, Server};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, assert_lacks, eventually};
use reqwest::{Method, StatusCode};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bridges::owns;
use crate::load::{Balancer, three_rounds};
use crate::operations::{becomes_unready, readiness, run};

const DATABASE: &str = "GANGWAY_DATABASE";

/// What the API shows of the agent `a`.
async fn shown(bridge: &Bridge) -> Vec<Value> {
    let parts = ["", "/conversations/old/events", "/keys", "/secrets", "/memories", "/schedules"];
    futures::future::join_all(parts.map(async |part| bridge.client.get(&format!("/v1/agents/a{part}")).await))
        .await
}

#[tokio::test]
async fn an_install_moves_from_sqlite_whole_in_the_middle_of_a_command_and_its_backup_restores() {
    let provider = Provider::start().await;
    let mut bridge = provider.setup().sqlite().start().await;
    let (agent, client) = (bridge.agent("a"), bridge.client.clone());
    agent.configure(json!({"instructions": "Sei kurz 🙂"})).await;
    client
        .ok(Method::PUT, "/v1/agents/a/secrets/TOKEN", json!({"value": "a-secret-value", "env": true}))
        .await;
    client.post("/v1/agents/a/schedules", json!({"prompt": "Later", "delay_seconds": 9_000})).await;
    client.ok(Method::PUT, "/v1/agents/a/memories/tea", json!({"content": "Likes tea."})).await;
    let key = client.post("/v1/agents/a/keys", json!({})).await;
    let held = "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; cat runs";
    provider.script([Step::text("Hello."), Step::shell(held), Step::text("Done.")]);
    agent.conversation("old").say("Hi \0").await;
    let mut events = agent.conversation("c").follow(0).await;
    let turn = agent.conversation("c").queue("Go").await;
    events.through("call.output").await;
    let (before, ledger) = (shown(&bridge).await, client.get("/v1/usage").await["data"].clone());

    assert_has!(run(&bridge.install, &["migrate"], 1).await, "name the PostgreSQL database");
    let (taken, url) = (Setup::default().postgres().start().await, postgres::new_store());
    taken.agent("other").configure(json!({})).await;
    bridge.install.set_env(DATABASE, taken.install.database().unwrap());
    assert_has!(run(&bridge.install, &["migrate"], 1).await, "a bridge is running from");
    bridge.stop(Signal::KILL);
    assert_has!(run(&bridge.install, &["migrate"], 1).await, "it holds an install already");

    bridge.install.set_env(DATABASE, &url);
    assert_has!(run(&bridge.install, &["serve"], 1).await, "move it with `gangway migrate`");
    let moved = run(&bridge.install, &["migrate"], 0).await;
    assert_has!(moved, " 2  conversations");
    assert_lacks!(moved, "for-tests");
    assert_has!(run(&bridge.install, &["migrate"], 1).await, "it has been moved already");
    bridge.install.set_env(DATABASE, "");
    for command in [&["serve"][..], &["purge", "--yes"], &["backup", "none.tar"]] {
        assert_has!(run(&bridge.install, command, 1).await, "keeps its store in PostgreSQL");
    }
    bridge.install.set_env(DATABASE, &postgres::new_store());
    assert_has!(run(&bridge.install, &["serve"], 1).await, "it does not hold the install");
    bridge.install.set_env(DATABASE, &url);
    bridge.start_again().await;

    assert_eq!(shown(&bridge).await, before);
    let since = bridge.client.get("/v1/usage").await["data"].clone();
    assert!(since.as_array().unwrap().starts_with(ledger.as_array().unwrap()));
    let by_key = Client::new(&bridge.client.url, key["key"].as_str().unwrap()).agent("a");
    assert_eq!(by_key.shell("touch go; echo ${#TOKEN}").await, "14\n");
    assert_eq!(by_key.conversation("c").wait(&turn).await["text"], "Done.");
    assert_eq!(provider.seen().pop().unwrap().results[0].content, "begun\nran\n");
    bridge.install.assert_not_on_disk("a-secret-value");

    let (before, file) = (shown(&bridge).await, bridge.install.folder().join("backup.tar"));
    run(&bridge.install, &["backup", "backup.tar"], 0).await;
    let copy = provider.setup().postgres().install();
    assert_has!(run(&copy, &["restore", file.to_str().unwrap()], 0).await, "with `gangway migrate`");
    run(&copy, &["migrate"], 0).await;
    let copy = copy.start().await;
    assert_eq!(shown(&copy).await, before);
    assert_eq!(copy.agent("a").shell("cat runs; echo ${#TOKEN}").await, "ran\n14\n");
}

#[tokio::test]
async fn crashes_of_the_server_under_load_lose_nothing_and_end_no_lease() {
    let (provider, server) = (Provider::start().await, Server::start());
    provider.answer_with(three_rounds);
    let first = provider.setup().env(DATABASE, &server.url).start().await;
    let second = first.another().await;
    assert!(owns(&first, "a").await && owns(&second, "b").await);
    let balancer = Balancer::new(vec![first.client.clone(), second.client.clone()]);
    let trouble = async {
        // The last outage is longer than a lease.
        for seconds in [0, 0, 12] {
            balancer.let_turns_pass(8).await;
            server.ask_to("crash").await;
            if seconds > 0 {
                let outage = tokio::time::sleep(std::time::Duration::from_secs(seconds));
                tokio::join!(outage, becomes_unready(&first, "the store cannot be written"));
            }
            server.ask_to("start").await;
        }
        balancer.let_turns_pass(8).await;
    };
    balancer.assert_nothing_lost_or_repeated_during(trouble).await;
    eventually("it is ready again", async || readiness(&first).await.0 == StatusCode::OK).await;
    assert_lacks!(first.install.log() + &second.install.log(), "its lease is ended");
}

#[tokio::test]
async fn a_database_that_cannot_be_used_is_named_without_its_password() {
    let good = postgres::new_store();
    for (url, expected) in [
        ("mysql://gangway:for-tests@127.0.0.1/gangway", "write it like postgres://"),
        ("postgres://gangway:for-tests@127.0.0.1:1/gangway", "cannot use postgres://127.0.0.1:1/gangway"),
        (&good.replace("for-tests", "for-tests-not"), "password authentication failed"),
        (&good.replace("/gangway?", "/absent?"), "\"absent\" does not exist: make it with `createdb"),
        (&format!("{good}&sslmod=require"), "the unknown parameter `sslmod`"),
    ] {
        let install = Setup::default().sqlite().install();
        let mut guest = install.guest();
        guest.set_env(DATABASE, url);
        guest.set_env("GANGWAY_SECRET_KEY_FILE", "");
        let refusal = run(&guest, &["serve"], 1).await;
        assert_has!(refusal, expected);
        assert_lacks!(refusal, "for-tests");
    }
}
