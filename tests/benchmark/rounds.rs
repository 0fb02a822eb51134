//! A round of one command, stored durably, beside Pydantic AI with a local shell and no store.

use std::time::Duration;

use crate::model::{Model, echoes, run_echoes};
use crate::peers::Library;
use crate::race::{Pace, Way, fresh_word, race, time};

/// In a turn, whose whole time is shared among them.
const ROUNDS: u32 = 10;

pub async fn measure(samples: usize) {
    let model = Model::start().await;
    let bridge = model.setup().start().await;
    let (agent, served, built_in) = (
        bridge.agent("rounds"),
        Library::start(&["pydantic-ai", &model.url()]),
        Library::start(&["pydantic-ai"]),
    );
    let ways = [
        Way::timing_itself("Pydantic AI", || round_of(&served)),
        Way::timing_itself("Pydantic AI, with a function for a model", || round_of(&built_in)),
        Way::timing_itself("Gangway", || async {
            time(run_echoes(&agent.conversation(&fresh_word()), ROUNDS as usize)).await / ROUNDS
        }),
    ];
    race(&format!("A round, of {ROUNDS} in a turn"), &ways, Pace::OF_A_MODEL, samples).await;
}

async fn round_of(peer: &Library) -> Duration {
    let (message, expected) = echoes(ROUNDS as usize);
    peer.time(&message, &expected).await / ROUNDS
}
