//! What a bridge, an agent and a turn cost, with two bridges on one PostgreSQL.

use std::time::{Duration, Instant};

use futures::future::join_all;
use gangway_tests::bridge::Bridge;
use gangway_tests::postgres::{Server, psql};
use gangway_tests::provider::{Provider, Seen, Step};
use rustix::process::Signal;

use crate::load::make_agents;
use crate::process::{memory, processor_time};
use crate::table::{heading, median, row};

const AGENTS: usize = 10_000;

/// Each has one turn under way at a time.
const SANDBOXES: usize = 20;

const TURNS_EACH: usize = 25;

const COMMANDS_PER_TURN: usize = 3;

/// Of each result, and of the answer. It is random, so that the database cannot compress it.
const TEXT_BYTES: usize = 1_000;

const REST: Duration = Duration::from_secs(30);

struct Rig {
    front: Bridge,
    owner: Bridge,
    server: Server,
}

/// Totals so far.
struct Reading {
    at: Instant,
    /// Of the owner, the other bridge and the database.
    processor: [Duration; 3],
    owner_memory: f64,
    stored_bytes: f64,
    log_bytes: f64,
    writes: f64,
}

pub async fn measure() {
    let (provider, server) = (Provider::start().await, Server::start());
    provider.answer_with(work_then_answer);
    let setup =
        provider.setup().env("GANGWAY_DATABASE", &server.url).sandbox(&format!("max_running = {SANDBOXES}"));
    let owner = setup.start().await;
    let mut rig = Rig { front: owner.another().await, owner, server };
    println!("{}.", psql(&rig.server.url, "SELECT 'PostgreSQL ' || split_part(version(), ' ', 2)"));

    heading("A bridge at rest");
    let (before, after) = rig.during(tokio::time::sleep(REST)).await;
    row("Memory", after.owner_memory / 1e6, "MB");
    after.print_load_since(&before);

    heading(&format!("An agent, of {AGENTS}"));
    let (before, after) = rig.during(make_agents(&rig.owner, 0..AGENTS)).await;
    row("In the database", (after.stored_bytes - before.stored_bytes) / AGENTS as f64, "B");
    row("In its owner's memory", (after.owner_memory - before.owner_memory) / AGENTS as f64, "B");

    heading(&format!("A running sandbox, of {SANDBOXES}"));
    rig.sandboxes().await;

    for (title, bridge) in [("sent to its owner", &rig.owner), ("sent to another bridge", &rig.front)] {
        heading(&format!("A turn of {COMMANDS_PER_TURN} commands, {title}"));
        let talking = join_all((0..SANDBOXES).map(async |number| {
            for _ in 0..TURNS_EACH {
                let conversation = rand::random::<u64>().to_string();
                let turn =
                    bridge.agent(&format!("agent-{number}")).conversation(&conversation).say("Work").await;
                assert_eq!(turn["text"].as_str().map(str::len), Some(TEXT_BYTES), "{turn}");
            }
        }));
        let (before, after) = rig.during(talking).await;
        after.print_per_turn_since(&before);
    }

    heading(&format!("A takeover of {AGENTS} agents"));
    rig.takeover(&provider).await;
}

fn work_then_answer(seen: &Seen) -> Step {
    if let Some(failed) = seen.results.iter().find(|result| result.content.len() != TEXT_BYTES) {
        return Step::text(&failed.content);
    }
    match seen.results.len() {
        COMMANDS_PER_TURN => Step::text(&seen.results[0].content),
        _ => Step::shell(&format!("head -c {} /dev/urandom | base64 -w 0", TEXT_BYTES / 4 * 3)),
    }
}

impl Rig {
    async fn during<T>(&self, work: impl Future<Output = T>) -> (Reading, Reading) {
        let before = self.read();
        work.await;
        (before, self.read())
    }

    fn read(&self) -> Reading {
        let processes = [self.owner.process_id(), self.front.process_id(), self.server.process_id()];
        let (at, processor) = (Instant::now(), processes.map(processor_time));
        let ask = "SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0', txid_current()";
        let figures = psql(&self.server.url, ask);
        let figures = Vec::from_iter(figures.split('|').map(|figure| figure.parse::<f64>().unwrap()));
        let [stored_bytes, log_bytes, writes] = figures.try_into().unwrap();
        Reading {
            at,
            processor,
            owner_memory: memory(processes[0], "VmRSS"),
            stored_bytes,
            log_bytes,
            writes,
        }
    }

    async fn sandboxes(&self) {
        let agents =
            Vec::from_iter((0..SANDBOXES).map(|number| self.owner.agent(&format!("agent-{number}"))));
        let mut times = [Vec::new(), Vec::new()];
        let starting = async {
            for agent in &agents {
                for (times, is_last) in times.iter_mut().zip([false, true]) {
                    let start = Instant::now();
                    agent.shell("true").await;
                    times.push(start.elapsed().as_secs_f64());
                    if !is_last {
                        agent.stop_sandbox().await;
                    }
                }
            }
        };
        let (before, after) = self.during(starting).await;
        let [first, wake] = times.map(median);
        row("Its first command, without the pool", first, "s");
        row("Its first command after a stop", wake, "s");
        let used = join_all(
            agents.iter().map(async |agent| agent.sandbox().await["usage"]["memory_bytes"].as_f64()),
        );
        row("Its own memory", median(used.await.into_iter().map(Option::unwrap).collect()) / 1e6, "MB");
        row(
            "In its owner's memory",
            (after.owner_memory - before.owner_memory) / 1e3 / SANDBOXES as f64,
            "KB",
        );
        let (before, after) = self.during(tokio::time::sleep(REST)).await;
        after.print_load_since(&before);
    }

    async fn takeover(&mut self, provider: &Provider) {
        let conversation = self.front.agent("agent-0").conversation("takeover");
        provider.script([Step::shell("echo begun; sleep 1")]);
        let (mut events, turn) = (conversation.follow(0).await, conversation.queue("Work").await);
        events.through("call.output").await;
        let start = Instant::now();
        self.owner.stop(Signal::KILL);
        let seen = provider.count();
        // Nobody asks the other bridge, which must find the turn by itself.
        while provider.count() == seen {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        row("From the kill until the turn goes on", start.elapsed().as_secs_f64(), "s");
        assert_eq!(conversation.wait(&turn).await["text"], "begun\n");
        while psql(&self.server.url, "SELECT count(*) FROM owners WHERE bridge IS NULL AND duty !~ '^[*]'")
            != "0"
        {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        row("Until all have an owner", start.elapsed().as_secs_f64(), "s");
    }
}

impl Reading {
    fn print_load_since(&self, before: &Self) {
        let seconds = (self.at - before.at).as_secs_f64();
        let share =
            |part: usize| 100.0 * (self.processor[part] - before.processor[part]).as_secs_f64() / seconds;
        row("The owner's processor time, at rest", share(0), "% of a core");
        row("The database's, for both bridges", share(2), "% of a core");
    }

    fn print_per_turn_since(&self, before: &Self) {
        let turns = (SANDBOXES * TURNS_EACH) as f64;
        for (part, name) in ["the owner", "the other bridge", "the database"].into_iter().enumerate() {
            let time = self.processor[part] - before.processor[part];
            row(&format!("Processor time of {name}"), time.as_secs_f64() * 1e3 / turns, "ms");
        }
        row("Transactions that write", (self.writes - before.writes) / turns, "");
        row("In the database", (self.stored_bytes - before.stored_bytes) / 1e3 / turns, "KB");
        row("In its write-ahead log", (self.log_bytes - before.log_bytes) / 1e3 / turns, "KB");
        row("Turns a second, with all on one host", turns / (self.at - before.at).as_secs_f64(), "");
        row("The owner's memory afterwards", self.owner_memory / 1e6, "MB");
    }
}
