//! A long run of mixed and ill-behaved clients, after which all that the bridge and a sandbox hold must have levelled off.

mod clients;
mod gauges;

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::future::join_all;
use gangway_tests::site::Site;

use self::gauges::GAUGES;
use crate::model::Model;

const CLIENTS: usize = 4;

const READINGS: u32 = 60;

/// By how much the last third of the run may exceed the second, beside each gauge's own slack.
const TOLERANCE: f64 = 1.1;

pub async fn run(minutes: usize) {
    let (model, site) = (Model::start().await, Site::serve(crate::browsing::pages()).await);
    let setup = model.setup().route("site.test:80", site.address);
    let bridge = setup.sandbox("pool = 1\nupkeep_seconds = 30").start().await;
    let steady = bridge.agent("steady");
    steady.shell("head -c 30M /dev/urandom >large").await;

    let (length, start, deeds) = (Duration::from_secs(60 * minutes as u64), Instant::now(), Cell::new(0));
    let working = join_all((0..CLIENTS).map(async |client| {
        while start.elapsed() < length {
            clients::do_something(&steady, &bridge.agent(&format!("victim-{client}"))).await;
            deeds.set(deeds.get() + 1);
        }
    }));
    let watching = async {
        let mut readings = Vec::new();
        for number in 1..=READINGS {
            tokio::time::sleep_until((start + length * number / READINGS).into()).await;
            readings.push(gauges::read(&bridge, &steady).await);
        }
        readings
    };
    let (_, readings) = tokio::join!(working, watching);

    println!(
        "\n| Medians of {minutes} minutes and {} deeds | First third | Second | Last |\n|---|--:|--:|--:|",
        deeds.get()
    );
    let mut rising = Vec::new();
    for (index, (name, slack)) in GAUGES.into_iter().enumerate() {
        let thirds = readings.chunks(readings.len() / 3);
        let medians =
            thirds.map(|third| crate::table::median(third.iter().map(|reading| reading[index]).collect()));
        let [first, second, last] = Vec::from_iter(medians).try_into().unwrap();
        println!("| {name} | {first:.1} | {second:.1} | {last:.1} |");
        rising.extend((last > second * TOLERANCE + slack).then_some(name));
    }
    let log = bridge.install.log();
    assert_eq!(log.lines().find(|line| line.contains("ERROR") || line.contains("panicked")), None);
    assert_eq!(rising, [""; 0], "these have not levelled off");
}
