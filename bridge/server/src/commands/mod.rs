//! One module for each command.

pub mod admin;
pub mod backup;
pub mod build_image;
pub mod chat;
pub mod cp;
pub mod doctor;
pub mod exec;
pub mod mcp;
pub mod migrate;
pub mod purge;
pub mod serve;
pub mod shell;

/// The agent of someone who names none.
const DEFAULT_AGENT: &str = "me";

/// The exit code after Ctrl-C or a cancel, as shells have it.
const CANCELLED: u8 = 130;
