//! The cost of one operation, beside the same with ten times the agents, events or bytes.

use std::time::Duration;

use bytes::Bytes;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, Conversation};
use serde_json::json;

use crate::load::make_agents;
use crate::model::{Model, run_echoes};
use crate::race::{Pace, Way, fresh_word, race, time};
use crate::transfers::{download, noise, upload};

pub async fn measure(samples: usize) {
    let model = Model::start().await;
    let (small, large) = (&model.setup().start().await, &model.setup().start().await);
    make_agents(small, 0..1_000).await;
    make_agents(large, 0..10_000).await;
    let ways =
        [Way::new("1,000 agents", || use_agents(small)), Way::new("10,000 agents", || use_agents(large))];
    race("A new agent, a page of agents and a turn", &ways, Pace::OF_A_MODEL, samples).await;

    let [short, long] = &[small, large].map(|bridge| bridge.agent("agent-0").conversation("log"));
    fill(short, 1_000).await;
    fill(long, 10_000).await;
    let ways = [Way::new("1,000 events", || use_log(short)), Way::new("10,000 events", || use_log(long))];
    race("A call, a page of events and a turn", &ways, Pace::OF_A_MODEL, samples).await;

    let (agent, [little, much]) = (&small.agent("agent-0"), &[20, 200].map(noise));
    let ways = [
        Way::timing_itself("A file of 20 MB", || in_and_out(agent, little)),
        Way::timing_itself("A file of 200 MB", || in_and_out(agent, much)),
    ];
    race("A megabyte in and out", &ways, Pace::RESTED, samples.div_ceil(10)).await;
}

async fn use_agents(bridge: &Bridge) {
    bridge.agent(&fresh_word()).configure(json!({})).await;
    assert_eq!(bridge.client.get("/v1/agents?limit=20").await["data"].as_array().unwrap().len(), 20);
    run_echoes(&bridge.agent("agent-0").conversation(&fresh_word()), 1).await;
}

/// With direct calls, which make two events each. Those of turns also go to the model, until its window is full.
async fn fill(conversation: &Conversation, events: usize) {
    for _ in 0..events / 2 {
        call(conversation).await;
    }
}

async fn use_log(conversation: &Conversation) {
    call(conversation).await;
    let page =
        conversation.agent.client.get(&format!("{}/events?after=900&limit=20", conversation.path)).await;
    assert_eq!(page["data"].as_array().unwrap().len(), 20);
    run_echoes(conversation, 1).await;
}

async fn call(conversation: &Conversation) {
    assert_eq!(conversation.call("file_list", json!({"directory_path": "."})).await["is_error"], false);
}

async fn in_and_out(agent: &Agent, bytes: &Bytes) -> Duration {
    let whole = upload(agent, bytes).await + time(download(agent, bytes.len())).await;
    whole.div_f64(bytes.len() as f64 / 1e6)
}
