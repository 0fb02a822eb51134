//! Times a `terminal` call through the HTTP API, beside other ways to run the same command, and then the
//! first command of a sandbox.
//!
//! The ways take turns, so that a noisy host slows them all alike. To add a row, add to `ways` or [`COMMANDS`].

// Like a test, it fails by a panic.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod grep;
mod process;
mod scale;
mod snapshot;
mod starts;
mod table;

use std::process::Command;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::Agent;

const DEFAULT_SAMPLES: usize = 200;

/// Each prints its argument: a builtin, and a program that the shell has to start.
const COMMANDS: [&str; 2] = ["echo", "/bin/echo"];

const PACES: [Pace; 2] = [
    // No model answers sooner, and the runner has long had its spare shell ready by then.
    Pace { name: "paced, as by a model", pause: Duration::from_millis(50), untimed: 0, timed: 1 },
    // The first call of a burst would find that spare shell, which flatters it.
    Pace { name: "back to back", pause: Duration::ZERO, untimed: 1, timed: 20 },
];

/// What each way does when it is its turn: it pauses, then makes a burst of calls.
struct Pace {
    name: &'static str,
    pause: Duration,
    untimed: usize,
    timed: usize,
}

/// A way to run a script and get its output.
struct Way<'a> {
    name: &'static str,
    run: Box<dyn Fn(String) -> LocalBoxFuture<'a, String> + 'a>,
}

/// Ratios are to the first.
fn ways<'a>(agent: &'a Agent, container: &'a str) -> Vec<Way<'a>> {
    vec![
        Way::new("local bash -c", async |script| output("bash", &["-c", &script])),
        Way::new("Gangway, over HTTP", move |script| async move { agent.shell(&script).await }),
        Way::new("docker exec", move |script| async move {
            output("docker", &["exec", container, "bash", "-c", &script])
        }),
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let given = std::env::args().nth(1);
    let measuring =
        match (given.as_deref(), given.as_ref().map_or(Ok(DEFAULT_SAMPLES), |given| given.parse())) {
            (Some("scale"), _) => scale::measure().boxed_local(),
            (_, Ok(samples @ 1..)) => speed(samples).boxed_local(),
            _ => {
                eprintln!("Usage: tests/bench [SAMPLES FOR EACH FIGURE | scale]");
                std::process::exit(2);
            }
        };
    table::print_setting();
    // Returning lets the bridges purge their containers.
    tokio::select! {
        () = measuring => {}
        _ = tokio::signal::ctrl_c() => eprintln!("Interrupted."),
    }
}

async fn speed(samples: usize) {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("benchmark");
    agent.shell("true").await;
    let sandbox = agent.sandbox().await;
    let ways = ways(&agent, sandbox["container"].as_str().unwrap());

    println!("{samples} samples for each figure.");
    for pace in &PACES {
        for command in COMMANDS {
            let times = measure(&ways, command, pace, samples).await;
            table::print(&format!("`{command}`, {}", pace.name), ways.iter().map(|way| way.name).zip(times));
        }
    }
    grep::measure(&agent, samples).await;
    starts::measure(samples).await;
    snapshot::measure().await;
}

async fn measure(ways: &[Way<'_>], command: &str, pace: &Pace, samples: usize) -> Vec<Vec<Duration>> {
    let mut times = vec![Vec::new(); ways.len()];
    for _ in 0..samples.div_ceil(pace.timed) {
        // In a fixed order, one way would always run in the wake of the same other.
        let mut order: Vec<_> = ways.iter().zip(&mut times).collect();
        rand::seq::SliceRandom::shuffle(order.as_mut_slice(), &mut rand::rng());
        for (way, times) in order {
            tokio::time::sleep(pace.pause).await;
            for _ in 0..pace.untimed {
                way.time(command).await;
            }
            for _ in 0..pace.timed.min(samples - times.len()) {
                times.push(way.time(command).await);
            }
        }
    }
    times
}

impl<'a> Way<'a> {
    fn new<F: Future<Output = String> + 'a>(name: &'static str, run: impl Fn(String) -> F + 'a) -> Self {
        Self { name, run: Box::new(move |script| run(script).boxed_local()) }
    }

    /// Each call prints something new, so that no stale output can pass.
    async fn time(&self, command: &str) -> Duration {
        let word = rand::random::<u64>();
        let start = Instant::now();
        let printed = (self.run)(format!("{command} {word}")).await;
        let time = start.elapsed();
        assert_eq!(printed, format!("{word}\n"), "{} printed the wrong thing", self.name);
        time
    }
}

fn output(program: &str, arguments: &[&str]) -> String {
    // Cargo adds its own folders to the library path, which slows the start of every program.
    let output = Command::new(program).args(arguments).env_remove("LD_LIBRARY_PATH").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}
