//! The runner: process 1 of a sandbox. It does the shell, file and browser work that the bridge sends, and passes
//! the sandbox's connections to the bridge.

mod calls;
mod connect;
mod context;
mod diff;
mod egress;
mod encoding;
mod file;
mod init;
mod interpreter;
mod language_server;
mod machine;
mod picture;
mod pipe;
mod pod;
mod port;
mod program;
mod resident;
mod search;
mod serve;
mod shell;
mod spill;
mod system;
mod tools;
mod transfer;
mod usage;

use std::process::ExitCode;

use crate::tools::web_fetch::html;

fn main() -> ExitCode {
    let is_direct = std::env::args().any(|flag| flag == "--direct");
    let outcome = match std::env::args().nth(1).as_deref() {
        Some("init") => init::run(is_direct, None),
        Some("prepare-pod") => pod::prepare(is_direct),
        Some("init-pod") => std::env::args()
            .nth(2)
            .unwrap_or_default()
            .parse()
            .and_then(|key| init::run(is_direct, Some(key))),
        Some("connect") => connect::run(),
        Some(html::COMMAND) => html::serve(),
        Some("install") => install(),
        Some("--version") => {
            println!("gangway-runner {}", env!("CARGO_PKG_VERSION"));
            Ok(())
        }
        _ => {
            Err(std::io::Error::other("the bridge starts this program inside a sandbox; run `gangway serve`"))
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gangway-runner: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Renames this file into place on the volume that sandboxes share, which replaces the old runner in one step.
fn install() -> std::io::Result<()> {
    let this = std::env::current_exe()?;
    std::fs::File::open(&this)?.sync_all()?;
    std::fs::rename(&this, this.with_file_name("gangway-runner"))
}
