//! Real PostgreSQL servers: the one that `tests/run` starts, and one of its own for a test that ends it.

use tempfile::TempDir;

use crate::printed_by;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/postgres");

/// Whether every install that a test makes has PostgreSQL, and not only those that ask for it.
pub fn is_for_all() -> bool {
    std::env::var("GANGWAY_TEST_STORE").is_ok_and(|store| store == "postgres")
}

/// The URL of an empty schema, which is much quicker to make than a database.
pub fn new_store() -> String {
    let server = std::env::var("GANGWAY_TEST_POSTGRES").expect("no PostgreSQL: run the tests with tests/run");
    let schema = format!("test_{:016x}", rand::random::<u64>());
    psql(&server, &format!("CREATE SCHEMA {schema}"));
    format!("{server}?options=-c%20search_path%3D{schema}")
}

pub fn psql(url: &str, statement: &str) -> String {
    printed_by("psql", &[url, "--no-psqlrc", "--tuples-only", "--no-align", "--command", statement])
}

pub struct Server {
    pub url: String,
    folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: printed_by(SCRIPT, &["up", folder.path().to_str().unwrap()]), folder }
    }

    /// `crash`, or `start` after that.
    pub async fn ask_to(&self, step: &str) {
        let done = tokio::process::Command::new(SCRIPT).arg(step).arg(self.folder.path()).status().await;
        assert!(done.unwrap().success(), "{step}");
    }

    /// Of its first process, whose children all the others are.
    pub fn process_id(&self) -> u32 {
        let lines = std::fs::read_to_string(self.folder.path().join("data/postmaster.pid")).unwrap();
        lines.lines().next().unwrap().parse().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        printed_by(SCRIPT, &["down", self.folder.path().to_str().unwrap()]);
    }
}
