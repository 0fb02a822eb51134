//! A shell on a terminal, for a person. It lasts no longer than its channel.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use gangway_protocol::HOME;
use gangway_protocol::channel::{Channel, Receiver, Sender};
use gangway_protocol::frames::{HEARTBEAT_INTERVAL, Shell, WindowSize};
use gangway_protocol::shell::{PIECE_BYTES, ShellEnd, ShellInput, ShellOutput};
use pty_process::{Command, Pty, ReadPty, Size, WritePty};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::{TERMINATE_GRACE, best_shell, identity};
use crate::system;

/// After the shell ends, a background process can hold the terminal open. So its output is read only until it
/// pauses for this long, and only so many times.
const LAST_OUTPUT_PATIENCE: Duration = Duration::from_millis(100);

const MAX_LAST_READS: usize = 64;

pub async fn serve(request: Shell, channel: &mut Channel) -> io::Result<()> {
    let Channel { sender, receiver } = channel;
    let (mut terminal, mut shell) = match best_shell(|program| start(program, &request)) {
        Ok(started) => started,
        Err(error) => {
            return sender
                .send(&ShellOutput::End(ShellEnd::Error(format!("cannot start a shell: {error}"))))
                .await;
        }
    };
    let (printed, keyboard) = terminal.split();
    let outcome = tokio::select! {
        outcome = report(printed, &mut shell, sender) => outcome,
        outcome = obey(receiver, keyboard) => outcome,
    };
    // This hangs up, on which a shell ends its jobs. One that stays is killed as it is dropped.
    drop(terminal);
    let _ = timeout(TERMINATE_GRACE, shell.wait()).await;
    outcome
}

fn start(program: &str, request: &Shell) -> io::Result<(Pty, Child)> {
    let unwrapped = |error| match error {
        pty_process::Error::Io(error) => error,
        other => io::Error::other(other),
    };
    let (terminal, device) = pty_process::open().map_err(unwrapped)?;
    terminal.resize(size(request.size)).map_err(unwrapped)?;
    // Not a login shell, whose profile would replace the image's PATH.
    let command = Command::new(program).envs(identity()).envs(&request.environment).current_dir(HOME);
    let shell = command.kill_on_drop(true).spawn(device).map_err(unwrapped)?;
    shell.id().into_iter().for_each(system::prefer_as_memory_victim);
    Ok((terminal, shell))
}

async fn report(mut printed: ReadPty<'_>, shell: &mut Child, sender: &mut Sender) -> io::Result<()> {
    let mut piece = vec![0; PIECE_BYTES];
    let status = loop {
        let output = tokio::select! {
            status = shell.wait() => break status?,
            Ok(length @ 1..) = printed.read(&mut piece) => ShellOutput::Printed(piece[..length].to_vec()),
            () = sleep(HEARTBEAT_INTERVAL) => ShellOutput::Heartbeat,
        };
        sender.send(&output).await?;
    };
    for _ in 0..MAX_LAST_READS {
        let Ok(Ok(length @ 1..)) = timeout(LAST_OUTPUT_PATIENCE, printed.read(&mut piece)).await else {
            break;
        };
        sender.send(&ShellOutput::Printed(piece[..length].to_vec())).await?;
    }
    let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
    sender.send(&ShellOutput::End(ShellEnd::ExitCode(code as u8))).await
}

async fn obey(receiver: &mut Receiver, mut keyboard: WritePty<'_>) -> io::Result<()> {
    loop {
        // These fail only as the shell ends, which is for `report` to tell.
        match receiver.receive().await? {
            ShellInput::Typed(bytes) => drop(keyboard.write_all(&bytes).await),
            ShellInput::Resize(window) => drop(keyboard.resize(size(window))),
        }
    }
}

fn size(window: WindowSize) -> Size {
    Size::new(window.rows, window.columns)
}
