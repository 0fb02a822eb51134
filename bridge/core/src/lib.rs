//! Messages, events, the turn loop and call dispatch. It knows nothing of HTTP, Docker, SQL or any vendor.
//!
//! [`Bridge`] is the way in. It reaches the world through three traits: [`model::Models`],
//! [`sandbox::Sandboxes`] and [`store::Store`].

pub mod agent;
pub mod attachment;
mod bridge;
pub mod conversation;
mod dispatch;
mod error;
pub mod event;
mod feed;
mod history;
pub mod host_pattern;
pub mod message;
pub mod model;
mod prompt;
mod queue;
pub mod sandbox;
pub mod settings;
pub mod store;
pub mod tools;
pub mod turn;

pub use bridge::{Bridge, Defaults, Parts};
pub use error::Error;
pub use queue::{Accepted, NewMessage};
