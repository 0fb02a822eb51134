//! Memory, at rest and with many agents at work.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use gangway_tests::bridge::Bridge;
use serde_json::json;

use crate::model::{Model, run_echoes};
use crate::process::{memory, runners};
use crate::race::fresh_word;
use crate::table::{heading, row};

const AGENTS: usize = 10_000;

const SANDBOXES: usize = 200;

const TURNS_AT_ONCE: usize = 100;

const TURNS: usize = 1_000;

const ROUNDS: usize = 3;

pub async fn measure_idle() {
    let model = Model::start().await;
    let bridge = model.setup().start().await;
    let agent = bridge.agent("idle");
    run_echoes(&agent.conversation("c"), ROUNDS).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    heading("Memory at rest, after a turn");
    row("The bridge, resident", memory(bridge.process_id(), "VmRSS") / 1e6, "MB");
    row("Of that, not pages of its program", memory(bridge.process_id(), "RssAnon") / 1e6, "MB");
    let container = agent.container().await;
    row("The only runner, proportional", runners_memory(&container, "Pss") / 1e6, "MB");
    row("Of that, not pages of its program", runners_memory(&container, "Pss_Anon") / 1e6, "MB");
}

/// Any error ends it.
pub async fn measure() {
    let model = Model::start().await;
    let bridge = model.setup().sandbox(&format!("max_running = {SANDBOXES}")).start().await;
    make_agents(&bridge, 0..AGENTS).await;
    let agent = |number: usize| bridge.agent(&format!("agent-{}", number % SANDBOXES));
    stream::iter(0..SANDBOXES)
        .for_each_concurrent(4, async |number| drop(agent(number).shell("true").await))
        .await;

    let start = Instant::now();
    let turn = async |number| run_echoes(&agent(number).conversation(&fresh_word()), ROUNDS).await;
    stream::iter(0..TURNS).for_each_concurrent(TURNS_AT_ONCE, turn).await;
    heading(&format!("{AGENTS} agents, {SANDBOXES} sandboxes, {TURNS_AT_ONCE} turns at once"));
    row(
        &format!("Turns of {ROUNDS} commands a second, of {TURNS}"),
        TURNS as f64 / start.elapsed().as_secs_f64(),
        "",
    );
    row("The bridge's memory at its highest", memory(bridge.process_id(), "VmHWM") / 1e6, "MB");
    row("A runner's, proportional", runners_memory(&agent(0).container().await, "Pss") / 1e6, "MB");
    let log = bridge.install.log();
    assert_eq!(log.lines().find(|line| line.contains("ERROR")), None);
    assert_eq!(log.matches("a sandbox stopped").count(), 0);
}

pub async fn make_agents(bridge: &Bridge, numbers: Range<usize>) {
    let agents = stream::iter(numbers).map(|number| bridge.agent(&format!("agent-{number}")));
    agents.for_each_concurrent(20, async |agent| drop(agent.configure(json!({})).await)).await;
}

/// With the exec that holds its link, and without the spare shells.
fn runners_memory(container: &str, name: &str) -> f64 {
    runners(container).into_iter().map(|process| memory(process, name)).sum()
}
