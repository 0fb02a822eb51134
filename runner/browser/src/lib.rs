//! Headless Chromium, driven from inside the sandbox.
//!
//! A [`Browser`] lends each conversation its [`Tab`]. Commands go out through `devtools`; events come back to
//! `monitor`, which keeps each tab's `state` up to date and answers dialogs, also between calls.

mod actions;
mod address;
mod browser;
mod chromium;
mod cookies;
mod devtools;
mod downloads;
pub mod downloads_folder;
mod error;
mod events;
mod frames;
mod input;
mod monitor;
mod outline;
mod process;
mod read;
mod screenshot;
mod selector;
mod settle;
mod state;
mod tab;
mod target;
mod traffic;

pub use actions::{Scroll, Step};
pub use address::Address;
pub use browser::{Browser, Turn};
pub use error::Error;
pub use input::Chord;
pub use outline::{Outline, Ref};
pub use process::PROXY_VARIABLE;
pub use read::{Matches, Reading};
pub use screenshot::{Screenshot, Size};
pub use selector::Selector;
pub use settle::Patience;
pub use state::DialogPolicy;
pub use tab::{Opened, Tab};
pub use target::{Locator, Target};
