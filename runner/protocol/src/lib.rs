//! All that the bridge and the runner share: the link between them, and the sandbox tools' types.

pub mod channel;
pub mod destructive;
pub mod frames;
mod gather;
pub mod id;
pub mod link;
mod pace;
pub mod patch;
pub mod pod;
pub mod portion;
pub mod programs;
pub mod relay;
pub mod result;
pub mod secure;
pub mod shell;
pub mod text;
pub mod tools;

/// The agent's home folder in a sandbox: a volume, and where every conversation starts.
pub const HOME: &str = "/root";

/// Where a sandbox finds its runner, read-only.
pub const RUNNER_FOLDER: &str = "/.gangway";

pub const RUNNER_PATH: &str = "/.gangway/gangway-runner";

/// Where in a sandbox that goes which did not fit in a result. Its files are capped, and expire.
pub const SPILL_FOLDER: &str = "/var/tmp/gangway";

/// The address at which the runner answers name lookups inside a sandbox.
pub const RESOLVER: std::net::Ipv4Addr = std::net::Ipv4Addr::new(127, 0, 0, 53);
