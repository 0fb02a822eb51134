//! Sandboxes: their containers, the bridge's end of the link, and the egress policy.

pub mod docker;
pub mod egress;
mod fleet;
mod sandbox;
mod session;

pub use fleet::Fleet;
