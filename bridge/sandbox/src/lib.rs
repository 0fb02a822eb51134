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

pub use config::{Network, SandboxConfig};
pub use fleet::Fleet;
