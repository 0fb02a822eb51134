//! Sandboxes: their lives, their containers, the bridge's end of the link, and the egress policy.

mod backend;
mod config;
pub mod docker;
pub mod egress;
mod fleet;
mod host;
pub mod kubernetes;
mod pool;
mod room;
mod sandbox;
mod session;
mod shape;

pub use backend::{Backend, Purged};
pub use config::{BackendKind, Network, SandboxConfig};
pub use fleet::Fleet;
