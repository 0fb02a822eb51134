//! Bots for Discord, Slack and Telegram. One shared layer does the thinking, and each platform is a thin adapter.
//!
//! A message goes through [`intake`], which stores it, to [`handle`], which starts its turn. [`relay`] follows the turn
//! and puts what there is to say in the [`outbox`]. Each step can be done again after a crash without doing anything twice.

mod agents;
mod approval;
mod channel;
mod commands;
mod config;
mod discord;
mod handle;
mod http;
mod intake;
mod lanes;
mod markup;
mod outbox;
mod overheard;
mod platform;
mod progress;
mod relay;
mod slack;
mod status;
mod telegram;
mod unprompted;
mod voice;

pub use self::agents::serve_errand;
pub use self::channel::Channels;
pub use self::config::{ChannelsConfig, Setup};
pub use self::platform::Failure;
pub use self::status::{Checkup, Status};
