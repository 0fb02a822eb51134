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

use tokio::signal::unix::{SignalKind, signal};

/// The agent of someone who names none.
const DEFAULT_AGENT: &str = "me";

/// The exit code after Ctrl-C or a cancel, as shells have it.
const CANCELLED: u8 = 130;

fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// What to type to run this program.
fn own_command() -> String {
    let Ok(this) = std::env::current_exe() else { return "gangway".to_owned() };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).find_map(|folder| folder.join("gangway").canonicalize().ok());
    if on_path.as_ref() == Some(&this) { "gangway".to_owned() } else { this.display().to_string() }
}
