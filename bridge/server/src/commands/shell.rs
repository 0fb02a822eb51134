//! `gangway shell`: this terminal, joined to a shell in an agent's sandbox.

use std::convert::Infallible;
use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, bail};
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use gangway_core::agent::AgentId;
use gangway_protocol::frames::{HEARTBEAT_PATIENCE, WindowSize};
use gangway_protocol::shell::{PIECE_BYTES, ShellEnd, ShellInput};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use super::DEFAULT_AGENT;
use crate::client::Client;
use crate::client::shell::ShellSocket;
use crate::config::Config;
use crate::screen;

#[derive(clap::Args)]
pub struct Options {
    /// The agent, which is made if need be
    #[arg(long, short, default_value = DEFAULT_AGENT)]
    agent: AgentId,
}

pub async fn run(config: Config, options: Options) -> anyhow::Result<ExitCode> {
    if !io::stdin().is_terminal() {
        bail!("a shell needs a terminal as its input. To run a script, use `gangway exec`");
    }
    let client = Client::connect(&config).await?;
    // Before the size is read, so that no change is missed.
    let resizes = signal(SignalKind::window_change())?;
    let socket = client.open_shell(&options.agent, window_size(), std::env::var("TERM").ok()).await?;
    let (to_shell, from_shell) = socket.split();
    let stopped = stop_signal()?;
    let _raw = RawMode::enter().context("cannot set up the terminal")?;
    tokio::select! {
        exit_code = show_output(from_shell) => exit_code,
        Err(error) = send_input(to_shell, resizes) => Err(error),
        exit_code = stopped => Ok(exit_code),
    }
}

async fn show_output(mut shell: SplitStream<ShellSocket>) -> anyhow::Result<ExitCode> {
    loop {
        match timeout(HEARTBEAT_PATIENCE, shell.next()).await {
            Ok(Some(Ok(Message::Binary(bytes)))) => screen::write(io::stdout(), bytes)?,
            Ok(Some(Ok(Message::Text(json)))) => match serde_json::from_str(&json)? {
                ShellEnd::ExitCode(code) => return Ok(code.into()),
                ShellEnd::Error(why) => bail!(why),
            },
            Ok(Some(Ok(_))) => {}
            _ => bail!("the connection to the bridge broke, which ends the shell"),
        }
    }
}

async fn send_input(
    mut shell: SplitSink<ShellSocket, Message>,
    mut resizes: Signal,
) -> anyhow::Result<Infallible> {
    let mut keys = read_keys();
    loop {
        let message = tokio::select! {
            // So that what is typed after a resize finds the new size.
            biased;
            _ = resizes.recv() => match window_size() {
                Some(size) => Message::text(serde_json::to_string(&ShellInput::Resize(size))?),
                None => continue,
            },
            typed = keys.recv() => Message::binary(typed.context("the terminal closed")?),
        };
        // This fails only as the connection ends, and the output says how.
        let _ = shell.send(message).await;
    }
}

/// On a thread of its own, since the runtime would wait for a read of its own before it lets the program end.
fn read_keys() -> mpsc::Receiver<Vec<u8>> {
    let (sender, keys) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut piece = vec![0; PIECE_BYTES];
        while let Ok(length @ 1..) = io::stdin().read(&mut piece)
            && sender.blocking_send(piece[..length].to_vec()).is_ok()
        {}
    });
    keys
}

/// `None` for a terminal that does not know its size.
fn window_size() -> Option<WindowSize> {
    let size = termios::tcgetwinsize(io::stdin()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some(WindowSize { columns: size.ws_col, rows: size.ws_row })
}

/// Catches the signals that would end this program with the terminal still raw.
fn stop_signal() -> io::Result<impl Future<Output = ExitCode>> {
    let mut waits = Vec::new();
    for kind in [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()] {
        let mut caught = signal(kind)?;
        waits.push(Box::pin(async move {
            caught.recv().await;
            ExitCode::from(128 + kind.as_raw_value() as u8)
        }));
    }
    Ok(async { futures::future::select_all(waits).await.0 })
}

/// Passes every key on as it is pressed, until dropped.
struct RawMode {
    before: Termios,
}

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { before })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This only fails if the terminal is gone.
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
    }
}
