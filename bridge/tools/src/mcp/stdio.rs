//! A server in the agent's sandbox, with a message on each line of its standard streams.

use std::convert::Infallible;
use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use gangway_core::mcp::{Failure, Target};
use gangway_core::sandbox::SandboxError;
use gangway_protocol::channel::{Channel, Receiver, Sender};
use gangway_protocol::frames::{Pipe, PipeOutput};
use gangway_protocol::id::BootId;
use rmcp::model::ServerJsonRpcMessage;
use tokio::sync::mpsc;

use super::Result;
use super::plain::Plain;
use super::wire::{Health, MAX_MESSAGE_BYTES, check_size, too_large};

/// In each direction. More wait.
const MAX_QUEUED: usize = 1;

pub async fn open(target: &Target, pipe: &Pipe, health: &Arc<Health>) -> Result<(BootId, Plain)> {
    let unavailable = |error: SandboxError| Failure::Unavailable(error.to_string());
    let (agent, sandboxes) = (target.current_agent().await?, &target.bridge.sandboxes);
    let boot = sandboxes.wake(&agent).await.map_err(unavailable)?;
    let mut channel = sandboxes.open_pipe(&agent, pipe.clone()).await.map_err(unavailable)?;
    let ((to_server, outgoing), (from_server, mut incoming)) =
        (mpsc::channel(MAX_QUEUED), mpsc::channel(MAX_QUEUED));
    let own_health = health.clone();
    tokio::spawn(async move {
        let Channel { sender, receiver } = &mut *channel;
        tokio::select! {
            Err(failure) = read(receiver, &from_server, &own_health) => drop(own_health.note(failure)),
            never = write(outgoing, sender) => match never {},
            () = from_server.closed() => {}
        }
        own_health.closed.cancel();
    });
    let health = health.clone();
    let send = move |line| {
        let (to_server, health) = (to_server.clone(), health.clone());
        async move {
            if to_server.send(line).await.is_ok() {
                return Ok(());
            }
            Err(health.failure().unwrap_or_else(|| Failure::Unavailable("it has ended".to_owned())))
        }
        .boxed()
    };
    let incoming = futures::stream::poll_fn(move |context| incoming.poll_recv(context)).boxed();
    Ok((boot, Plain { incoming, send: Box::new(send) }))
}

/// It never ends, since the reason for any failure comes the other way.
async fn write(mut lines: mpsc::Receiver<Vec<u8>>, sender: &mut Sender) -> Infallible {
    while let Some(mut line) = lines.recv().await {
        line.push(b'\n');
        let _ = sender.send_bytes(&line).await;
    }
    std::future::pending().await
}

async fn read(
    receiver: &mut Receiver,
    messages: &mpsc::Sender<ServerJsonRpcMessage>,
    health: &Health,
) -> Result<Infallible> {
    let mut line = Vec::new();
    loop {
        let bytes = match receiver.receive().await {
            Ok(PipeOutput::Stdout(bytes)) => bytes,
            Ok(PipeOutput::Stderr(bytes)) => {
                health.add_errors(&bytes);
                continue;
            }
            Ok(PipeOutput::End(how)) => return Err(Failure::Lost(how + &health.errors())),
            Err(_) => return Err(Failure::Lost("its sandbox stopped, or the link to it broke".to_owned())),
        };
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.len() > MAX_MESSAGE_BYTES {
                return Err(too_large());
            }
            if line.ends_with(b"\n") {
                let line = std::mem::take(&mut line);
                check_size(&line)?;
                match serde_json::from_slice(&line) {
                    Ok(message) => drop(messages.send(message).await),
                    // Many servers print a banner.
                    Err(_) => health.add_errors(&line),
                }
            }
        }
    }
}
