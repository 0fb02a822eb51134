//! Messages, events, the turn loop and call dispatch. It knows nothing of axum, Docker, SQL or any vendor.
//!
//! [`Bridge`] is the way in. It reaches the world through traits, chiefly [`model::Models`],
//! [`sandbox::Sandboxes`], [`store::Store`], [`web::Web`] and [`mcp::McpClient`].

pub mod addresses;
pub mod agent;
mod asking;
pub mod attachment;
pub mod audit;
mod bounds;
mod bridge;
pub mod conversation;
mod direct;
mod dispatch;
mod error;
pub mod event;
mod feed;
mod history;
pub mod host_pattern;
pub mod idempotency;
pub mod integrations;
pub mod keys;
pub mod links;
pub mod mailbox;
pub mod mcp;
pub mod message;
pub mod model;
mod model_choice;
pub mod outbound;
pub mod output;
pub mod ownership;
pub mod pending;
pub mod permissions;
pub mod plan;
pub mod previews;
mod prompt;
mod queue;
mod rate;
pub mod records;
pub mod reply;
pub mod resent;
pub mod sandbox;
pub mod schedule;
pub mod secrets;
pub mod settings;
pub mod shelf;
pub mod slots;
pub mod store;
pub mod title;
pub mod tools;
pub mod turn;
mod underway;
pub mod usage;
pub mod web;
pub mod webhook;

pub use bridge::{Bridge, Parts};
pub use direct::{Caller, Watch};
pub use error::{Error, root_cause};
pub use queue::{Accepted, NewMessage, Origin};
