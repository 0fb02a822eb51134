//! What must level off.

use std::fs;

use gangway_tests::bridge::Bridge;
use gangway_tests::client::Agent;
use sqlx::{Connection, SqliteConnection};

use crate::process::{descriptors, memory, runners};

/// Each with how far it moves with the work that happens to be under way.
pub const GAUGES: [(&str, f64); 10] = [
    ("The bridge's memory, MB", 2.0),
    ("Its descriptors", 5.0),
    ("Its store without the audit log and the ledger, MB", 0.5),
    ("Its write-ahead log, MB", 1.0),
    ("Containers", 1.0),
    ("A runner's memory, MB", 2.0),
    ("Its descriptors", 10.0),
    ("Its sandbox's processes and threads", 20.0),
    ("Its sandbox's memory without files, MB", 50.0),
    ("Its sandbox's disk, MB", 10.0),
];

/// The two that are left out keep every deed, for `audit_days` and for good.
const STORED_BYTES: &str = "SELECT SUM(pgsize) FROM dbstat JOIN sqlite_schema USING (name) \
    WHERE tbl_name NOT IN ('audit', 'ledger')";

const IN_SANDBOX: &str = "cd /sys/fs/cgroup; cat memory.stat memory/memory.stat 2>/dev/null | grep -m1 -oP '^(anon|rss) \\K.*'; \
    du -scB1 /root /tmp /var/tmp 2>/dev/null | tail -n 1 | cut -f 1";

pub async fn read(bridge: &Bridge, agent: &Agent) -> [f64; GAUGES.len()] {
    let (store, sandbox) = (bridge.install.folder().join("data/gangway.db"), agent.sandbox().await);
    let mut reader =
        SqliteConnection::connect(&format!("sqlite://{}?mode=ro", store.display())).await.unwrap();
    let stored: i64 = sqlx::query_scalar(STORED_BYTES).fetch_one(&mut reader).await.unwrap();
    let inside = agent.shell(IN_SANDBOX).await;
    let inside = Vec::from_iter(inside.lines().map(|figure| figure.parse::<f64>().unwrap()));
    let runner = runners(sandbox["container"].as_str().unwrap())[0];
    [
        memory(bridge.process_id(), "VmRSS") / 1e6,
        descriptors(bridge.process_id()),
        stored as f64 / 1e6,
        fs::metadata(store.with_extension("db-wal")).unwrap().len() as f64 / 1e6,
        bridge.install.containers().len() as f64,
        memory(runner, "VmRSS") / 1e6,
        descriptors(runner),
        sandbox["usage"]["pids"].as_f64().unwrap(),
        inside[0] / 1e6,
        inside[1] / 1e6,
    ]
}
