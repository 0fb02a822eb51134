//! Sandboxes: their lives, their containers, the bridge's end of the link, and the egress policy.

mod config;
pub mod docker;
pub mod egress;
mod fleet;
mod host;
mod pool;
mod room;
mod sandbox;
mod session;

pub use config::SandboxConfig;
pub use fleet::Fleet;
