//! Measures Gangway beside other ways to do the same work, and prints Markdown for the docs.

// Like a test, it fails by a panic.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod browsing;
mod calls;
mod grep;
mod growth;
mod load;
mod model;
mod peers;
mod process;
mod race;
mod rounds;
mod scale;
mod snapshot;
mod soak;
mod starts;
mod table;
mod transfers;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

/// Takes the number that was given, if any.
type Measure = fn(Option<usize>) -> LocalBoxFuture<'static, ()>;

/// What runs if no part is named. The number is that of the samples for each figure.
const USUAL_PARTS: [(&str, Measure); 10] = [
    ("calls", |samples| calls::measure(samples.unwrap_or(200)).boxed_local()),
    ("rounds", |samples| rounds::measure(samples.unwrap_or(50)).boxed_local()),
    ("browsing", |samples| browsing::measure(samples.unwrap_or(50)).boxed_local()),
    ("transfers", |samples| transfers::measure(samples.unwrap_or(7)).boxed_local()),
    ("memory", |_| load::measure_idle().boxed_local()),
    ("load", |_| load::measure().boxed_local()),
    ("growth", |samples| growth::measure(samples.unwrap_or(50)).boxed_local()),
    ("starts", |samples| starts::measure(samples.unwrap_or(10)).boxed_local()),
    ("grep", |samples| grep::measure(samples.unwrap_or(10)).boxed_local()),
    ("snapshot", |_| snapshot::measure().boxed_local()),
];

const FURTHER_PARTS: [(&str, Measure); 2] = [
    ("scale", |_| scale::measure().boxed_local()),
    ("soak", |minutes| soak::run(minutes.unwrap_or(20)).boxed_local()),
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (mut parts, mut number) = (Vec::new(), None);
    for argument in std::env::args().skip(1) {
        let named = USUAL_PARTS.into_iter().chain(FURTHER_PARTS).find(|(name, _)| *name == argument);
        match (named, argument.parse()) {
            (Some(part), _) => parts.push(part),
            (None, Ok(given @ 1..)) => number = Some(given),
            _ => {
                let names = USUAL_PARTS.map(|(name, _)| name).join(" ");
                eprintln!(
                    "Usage: tests/bench [PART…] [SAMPLES] | scale | soak [MINUTES]\nThe parts: {names}"
                );
                std::process::exit(2);
            }
        }
    }
    table::print_setting();
    let measuring = async {
        for (_, measure) in if parts.is_empty() { USUAL_PARTS.into() } else { parts } {
            measure(number).await;
        }
    };
    // Returning lets the bridges purge their containers.
    tokio::select! {
        () = measuring => {}
        _ = tokio::signal::ctrl_c() => eprintln!("Interrupted."),
    }
}
