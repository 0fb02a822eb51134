//! The bridge's end of one link. Nothing that the runner sends is trusted, so every read has a size and a deadline.

#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt};
use gangway_core::sandbox::{ByteStream, Delivery, PortError, SandboxError, SandboxUsage};
use gangway_protocol::channel::Channel;
use gangway_protocol::frames::{
    COUNTING_PATIENCE, Call, CallControl, CallUpdate, Epoch, FileError, FileErrorKind, FileInfo, FileReply,
    Greeting, HEARTBEAT_INTERVAL, HEARTBEAT_PATIENCE, Hello, Intent, MAX_FILE_BYTES, Output, Pipe, PortReply,
    Request, Shell, Usage, VERSION,
};
use gangway_protocol::id::BootId;
use gangway_protocol::link::{self, Link, MAX_PORT_CHANNELS, OpenChannel, Side, Transport};
use gangway_protocol::text;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// Room for a result's text, details and images at their limits.
const MAX_RESULT_FRAME_BYTES: usize = 16_000_000;

/// Large results that are read at once. The others wait in the runner.
const MAX_LARGE_FRAMES: usize = 2;

/// More than a runner shows of one call, even if every byte of both streams has to be replaced.
const MAX_OUTPUT_BYTES: usize = 8_000_000;

const GREETING_PATIENCE: Duration = Duration::from_secs(20);

/// Figures are never worth a wait.
const USAGE_PATIENCE: Duration = Duration::from_secs(3);

/// Beyond anything real, and low enough that a runner's wild figure overflows nothing.
const MAX_CPU_TIME: Duration = Duration::from_secs(1 << 40);

const MAX_HOME_BYTES: u64 = 1 << 60;

/// Clients can leave a transfer standing, so these get only some of the channels, and calls the rest.
const MAX_TRANSFERS: usize = 32;

/// How long a file transfer may stand still.
const TRANSFER_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Session {
    pub boot: BootId,
    link: Link,
    free_transfers: Arc<Semaphore>,
    free_ports: Arc<Semaphore>,
    large_frames: Arc<Semaphore>,
}

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error(
        "its runner speaks version {0} of the link, not {VERSION}: install gangway and gangway-runner together"
    )]
    OtherVersion(u32),
    #[error("a newer bridge has taken it over")]
    NewerOwner,
    #[error(transparent)]
    Link(#[from] io::Error),
    #[error(transparent)]
    Backend(#[from] SandboxError),
}

impl Session {
    /// Greets a runner. The only thing that it can then ask for is egress.
    pub async fn open<F: Future<Output = ()> + Send + 'static>(
        mut transport: impl Transport,
        epoch: Epoch,
        serve_egress: impl Fn(Channel) -> F + Send + 'static,
    ) -> Result<Self, SessionError> {
        let boot = greet(&mut transport, epoch, GREETING_PATIENCE).await?;
        let closed = CancellationToken::new();
        // Connections end with their link, or a runner could pile them up by dropping it again and again.
        let link = Link::start(transport, Side::Bridge, closed.clone(), move |channel| {
            closed.clone().run_until_cancelled_owned(serve_egress(channel)).map(drop)
        });
        let [free_transfers, free_ports, large_frames] =
            [MAX_TRANSFERS, MAX_PORT_CHANNELS, MAX_LARGE_FRAMES].map(Semaphore::new).map(Arc::new);
        Ok(Self { boot, link, free_transfers, free_ports, large_frames })
    }

    pub fn is_open(&self) -> bool {
        !self.link.is_closed()
    }

    pub fn close(&self) {
        self.link.close();
    }

    pub async fn closed(&self) {
        self.link.closed().await;
    }

    /// Sends heartbeats until the link closes, and closes it if one goes unanswered.
    pub async fn keep_alive(&self) {
        self.beat(HEARTBEAT_PATIENCE).await;
    }

    pub async fn call(
        &self,
        call: &Call,
        cancel: &CancellationToken,
        on_output: &(dyn Fn(Output) + Send + Sync),
    ) -> io::Result<Delivery> {
        let mut channel = self.link.open().await?;
        let mut is_cancel_sent = cancel.is_cancelled();
        let intent = if is_cancel_sent { Intent::Cancel } else { call.intent };
        channel.sender.send(&Request::Call(Box::new(Call { intent, ..call.clone() }))).await?;
        let mut output_bytes = 0;
        let finished = loop {
            tokio::select! {
                update = self.receive_result(&mut channel) => match update? {
                    CallUpdate::Output(output) => {
                        output_bytes += output.text.len();
                        if output_bytes > MAX_OUTPUT_BYTES {
                            return Err(io::Error::new(io::ErrorKind::InvalidData, "too much live output"));
                        }
                        on_output(output);
                    }
                    CallUpdate::Finished(finished) => break finished,
                },
                () = cancel.cancelled(), if !is_cancel_sent => {
                    channel.sender.send(&CallControl::Cancel).await?;
                    is_cancel_sent = true;
                }
            }
        };
        let (stored, is_stored) = oneshot::channel();
        tokio::spawn(async move {
            if is_stored.await.is_ok() {
                // If this does not arrive, the runner lets go of the result in time.
                let _ = timeout(HEARTBEAT_PATIENCE, channel.sender.send(&CallControl::Acknowledge)).await;
            }
        });
        Ok(Delivery { finished, stored })
    }

    pub async fn upload(&self, path: &str, mut bytes: ByteStream) -> Result<FileInfo, SandboxError> {
        let _place = self.place_for_transfer().await?;
        let mut channel = transfer(self.request(&Request::Upload { path: path.to_owned() })).await?;
        let Channel { sender, receiver } = &mut *channel;
        let sending = async {
            let mut total = 0;
            loop {
                let next = timeout(TRANSFER_PATIENCE, bytes.try_next())
                    .await
                    .unwrap_or_else(|late| Err(late.into()));
                let next = next.map_err(SandboxError::BrokenUpload)?;
                total += next.as_ref().map_or(0, |chunk| chunk.len() as u64);
                let sent = match &next {
                    Some(_) if total > MAX_FILE_BYTES => return Err(too_large()),
                    Some(chunk) => transfer(sender.send_bytes(chunk)).await,
                    None => transfer(sender.end_bytes()).await,
                };
                // A runner that refuses the file stops reading, and its reply says why.
                if sent.is_err() || next.is_none() {
                    tokio::time::sleep(TRANSFER_PATIENCE).await;
                    return Err(SandboxError::Unresponsive);
                }
            }
        };
        tokio::select! {
            reply = receiver.receive::<FileReply>() => Ok(reply.map_err(broken)??),
            failure = sending => failure,
        }
    }

    pub async fn download(&self, path: &str) -> Result<(FileInfo, ByteStream), SandboxError> {
        let place = self.place_for_transfer().await?;
        let (file, channel) = self.ask_about_file(Request::Download { path: path.to_owned() }).await?;
        if file.size > MAX_FILE_BYTES {
            return Err(too_large());
        }
        let bytes = futures::stream::try_unfold((channel, file.size), |(mut channel, left)| async move {
            match timeout(TRANSFER_PATIENCE, channel.receiver.receive_bytes()).await?? {
                None if left == 0 => Ok(None),
                Some(chunk) if chunk.len() as u64 <= left => {
                    let left = left - chunk.len() as u64;
                    Ok(Some((chunk, (channel, left))))
                }
                _ => Err(io::Error::other("the file changed size while it was read")),
            }
        });
        Ok((file, bytes.inspect(move |_| _ = &place).boxed()))
    }

    pub async fn inspect(&self, path: &str) -> Result<FileInfo, SandboxError> {
        Ok(self.ask_about_file(Request::Inspect { path: path.to_owned() }).await?.0)
    }

    pub async fn open_shell(&self, shell: Shell) -> Result<OpenChannel, SandboxError> {
        transfer(self.request(&Request::Shell(shell))).await
    }

    /// A connection to the sandbox's loopback, and the places to hold while it is open. The caller sets the deadline.
    pub async fn connect(
        &self,
        port: u16,
    ) -> Result<(impl Transport + use<>, [OwnedSemaphorePermit; 2]), PortError> {
        let place = self.free_ports.clone().acquire_owned().await.map_err(|_| PortError::Broken)?;
        let mut channel = self.request(&Request::Port { port }).await.map_err(|_| PortError::Broken)?;
        match channel.receiver.receive().await.map_err(|_| PortError::Broken)? {
            PortReply::Connected => {
                let (stream, place_on_link) = channel.into_stream();
                Ok((stream, [place, place_on_link]))
            }
            PortReply::Closed => Err(PortError::Closed),
            PortReply::Busy => Err(PortError::Busy),
            PortReply::Reserved => Err(PortError::Reserved),
        }
    }

    pub async fn open_pipe(&self, pipe: Pipe) -> Result<OpenChannel, SandboxError> {
        transfer(self.request(&Request::Pipe(pipe))).await
    }

    /// The runner's own word for it.
    pub async fn usage(&self) -> Option<SandboxUsage> {
        let Usage { memory_bytes, pids, cpu } =
            timeout(USAGE_PATIENCE, self.ask(Request::Usage)).await.ok()?.ok()?;
        let cpu_seconds = cpu.map(|time| time.min(MAX_CPU_TIME).as_secs_f64());
        Some(SandboxUsage { memory_bytes, pids, cpu_seconds, disk_bytes: None })
    }

    /// The runner's own word for it. `None` if counting took too long.
    pub async fn size_of_home(&self) -> io::Result<Option<u64>> {
        let counted =
            timeout(COUNTING_PATIENCE + USAGE_PATIENCE, self.ask::<Option<u64>>(Request::SizeOfHome)).await;
        Ok(counted.unwrap_or(Ok(None))?.map(|bytes| bytes.min(MAX_HOME_BYTES)))
    }

    async fn ask<T: DeserializeOwned>(&self, request: Request) -> io::Result<T> {
        self.request(&request).await?.receiver.receive().await
    }

    async fn beat(&self, patience: Duration) {
        let beating = async {
            let mut channel = timeout(patience, self.request(&Request::Heartbeat)).await??;
            for beat in 0_u64.. {
                let exchange = async {
                    channel.sender.send(&beat).await?;
                    channel.receiver.receive::<u64>().await
                };
                timeout(patience, exchange).await??;
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            }
            io::Result::Ok(())
        };
        tokio::select! {
            _ = beating => self.close(),
            () = self.link.closed() => {}
        }
    }

    async fn place_for_transfer(&self) -> Result<OwnedSemaphorePermit, SandboxError> {
        let place = timeout(TRANSFER_PATIENCE, self.free_transfers.clone().acquire_owned())
            .await
            .ok()
            .and_then(Result::ok);
        place.ok_or_else(|| {
            SandboxError::Unavailable(format!("{MAX_TRANSFERS} transfers are open: finish or close some"))
        })
    }

    async fn ask_about_file(&self, request: Request) -> Result<(FileInfo, OpenChannel), SandboxError> {
        let mut channel = transfer(self.request(&request)).await?;
        let reply: FileReply = transfer(self.receive_result(&mut channel)).await?;
        Ok((reply?, channel))
    }

    async fn receive_result<T: DeserializeOwned>(&self, channel: &mut Channel) -> io::Result<T> {
        channel.receiver.receive_in_turn(MAX_RESULT_FRAME_BYTES, &self.large_frames).await
    }

    async fn request(&self, request: &Request) -> io::Result<OpenChannel> {
        let mut channel = self.link.open().await?;
        channel.sender.send(request).await?;
        Ok(channel)
    }
}

async fn greet(
    transport: &mut impl Transport,
    epoch: Epoch,
    patience: Duration,
) -> Result<BootId, SessionError> {
    let hello = Hello { version: VERSION, epoch };
    match timeout(patience, link::greet(transport, &hello)).await.map_err(io::Error::from)?? {
        Greeting::Welcome { boot } => Ok(boot),
        Greeting::OtherVersion { version } => Err(SessionError::OtherVersion(version)),
        Greeting::NewerOwner { .. } => Err(SessionError::NewerOwner),
    }
}

/// One step of a file transfer.
async fn transfer<T>(step: impl Future<Output = io::Result<T>>) -> Result<T, SandboxError> {
    timeout(TRANSFER_PATIENCE, step).await.map_err(|_| SandboxError::Unresponsive)?.map_err(broken)
}

fn broken(error: io::Error) -> SandboxError {
    SandboxError::Unavailable(format!("the transfer broke off, so try it again: {error}"))
}

fn too_large() -> SandboxError {
    let message = format!("a file can be at most {}: split it", text::size(MAX_FILE_BYTES));
    FileError { kind: FileErrorKind::TooLarge, message }.into()
}
