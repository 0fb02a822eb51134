//! A program whose standard streams go over the link. It lasts no longer than its channel.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use gangway_protocol::HOME;
use gangway_protocol::channel::{Channel, Receiver, Sender};
use gangway_protocol::frames::{Pipe, PipeOutput};
use gangway_protocol::shell::PIECE_BYTES;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;
use tokio::time::{sleep, timeout};

use crate::resident::Resident;
use crate::shell::end_session;
use crate::{context, program};

/// While a write stands still, the end of the channel goes unseen.
const WRITE_PATIENCE: Duration = Duration::from_secs(120);

/// How long a program gets to end by itself once its input has.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);

/// After a program ends, one that it started can hold its streams open.
const LAST_OUTPUT_PATIENCE: Duration = Duration::from_millis(200);

pub async fn serve(pipe: Pipe, channel: &mut Channel) -> io::Result<()> {
    let Channel { sender, receiver } = channel;
    let mut resident = match start(&pipe) {
        Ok(resident) => resident,
        Err(error) => return end(sender, receiver, format!("it cannot start: {error}")).await,
    };
    let stdin = resident.child.stdin.take();
    let has_ended = tokio::select! {
        reported = report(&mut resident, sender) => reported.is_ok(),
        _ = feed(receiver, stdin) => false,
    };
    if has_ended {
        let how = format!("it ended. {}", resident.ending().await.trim_end_matches('.'));
        drop(resident);
        return end(sender, receiver, how).await;
    }
    let _ = timeout(EXIT_PATIENCE, resident.child.wait()).await;
    end_session(resident.session, &mut resident.child).await;
    Ok(())
}

fn start(Pipe { program, arguments, environment, folder }: &Pipe) -> io::Result<Resident> {
    let folder = context::resolve(folder.as_deref().unwrap_or(HOME), || HOME.into());
    if !folder.is_dir() {
        return Err(io::Error::other(format!("the sandbox has no folder {}", folder.display())));
    }
    let mut command = program::unattended(program);
    command.args(arguments).envs(environment).current_dir(folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Resident::new(program::spawn(&mut command).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            io::Error::other(format!("`{program}` is not in the sandbox, so install it there"))
        }
        _ => error,
    })?)
}

/// Returns once the program has ended or closed its streams, and all that it wrote is sent.
async fn report(resident: &mut Resident, sender: &mut Sender) -> io::Result<()> {
    let child = &mut resident.child;
    let (mut stdout, mut stderr) =
        child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut printed, mut errors) = (vec![0; PIECE_BYTES], vec![0; PIECE_BYTES]);
    let (mut is_printing, mut is_complaining) = (true, true);
    while is_printing || is_complaining {
        tokio::select! {
            read = stdout.read(&mut printed), if is_printing => match read {
                Ok(length @ 1..) => sender.send(&PipeOutput::Stdout(printed[..length].to_vec())).await?,
                _ => is_printing = false,
            },
            read = stderr.read(&mut errors), if is_complaining => match read {
                Ok(length @ 1..) => sender.send(&PipeOutput::Stderr(errors[..length].to_vec())).await?,
                _ => is_complaining = false,
            },
            () = async { drop(child.wait().await); sleep(LAST_OUTPUT_PATIENCE).await } => break,
        }
    }
    Ok(())
}

async fn feed(receiver: &mut Receiver, stdin: Option<ChildStdin>) -> io::Result<()> {
    let mut stdin = stdin.ok_or(io::ErrorKind::BrokenPipe)?;
    while let Some(bytes) = receiver.receive_bytes().await? {
        // This fails only as the program ends, which is for `report` to tell.
        let _ = timeout(WRITE_PATIENCE, stdin.write_all(&bytes)).await?;
    }
    Ok(())
}

/// The bridge hangs up first, so that input on its way cannot reset the channel before the reason is read.
async fn end(sender: &mut Sender, receiver: &mut Receiver, how: String) -> io::Result<()> {
    sender.send(&PipeOutput::End(how)).await?;
    while timeout(WRITE_PATIENCE, receiver.receive_bytes()).await??.is_some() {}
    Ok(())
}
