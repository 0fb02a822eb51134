//! What the bridge and the runner agree on in a Kubernetes pod, where the bridge dials the link.

/// Where the runner listens. It is beside the port of its way out, and as unlikely to be wanted.
pub const LINK_PORT: u16 = 61_998;

/// Where the init container reports the runner's public key, which so reaches the bridge through the API server.
pub const REPORT_PATH: &str = "/dev/termination-log";
