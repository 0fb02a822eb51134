//! Getting a call's result from the one boot that may run it, over as many links as that takes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gangway_core::sandbox::{Delivery, SandboxError};
use gangway_protocol::frames::{Call, Intent, Output};
use gangway_protocol::id::BootId;
use gangway_protocol::result::ToolResult;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::sandbox::Sandbox;
use crate::sandbox::losses::Cause;
use crate::session::Session;

/// How long after a call's deadline the bridge stops waiting for the runner to enforce it.
const DEADLINE_MARGIN: Duration = Duration::from_secs(30);

/// How long the runner has to stop a cancelled call.
const CANCEL_PATIENCE: Duration = Duration::from_secs(20);

/// The pause before a call is asked for again on a new link.
const RELINK_PAUSE: Duration = Duration::from_millis(100);

/// How often in a row the link may fail to open before a call is given up: about half a minute.
const MAX_RELINK_FAILURES: u32 = 25;

pub async fn deliver(
    sandbox: &Arc<Sandbox>,
    boot: &BootId,
    mut call: Call,
    cancel: &CancellationToken,
    on_output: &(dyn Fn(Output) + Send + Sync),
) -> Result<Delivery, SandboxError> {
    let deadline = call.context.deadline + DEADLINE_MARGIN;
    let asking = async {
        let mut session = reach(sandbox, boot).await?;
        if let Err(reason) = admit(sandbox, &mut call) {
            return Ok(Delivery { finished: ToolResult::error(reason).into(), stored: oneshot::channel().0 });
        }
        loop {
            match session.call(&call, cancel, on_output).await {
                Ok(delivery) => return Ok(delivery),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::warn!(agent = %sandbox.agent, %error, "the runner sent nonsense");
                    return Err(SandboxError::Unresponsive);
                }
                Err(_) => sleep(RELINK_PAUSE).await,
            }
            session = reach(sandbox, boot).await?;
        }
    };
    tokio::select! {
        outcome = asking => outcome,
        () = sleep(deadline) => Err(SandboxError::Unresponsive),
        () = async { cancel.cancelled().await; sleep(CANCEL_PATIENCE).await } => Err(SandboxError::Unresponsive),
    }
}

/// A link to that very boot. This never starts the sandbox, which is what keeps a call from running twice.
async fn reach(sandbox: &Arc<Sandbox>, boot: &BootId) -> Result<Session, SandboxError> {
    let mut failures = 0;
    loop {
        match sandbox.rejoin().await {
            Ok(Some(session)) if session.boot == *boot => return Ok(session),
            Ok(_) => {
                return Err(match sandbox.state.lock().losses.cause {
                    cause @ (Cause::DiskLimit | Cause::DiskFloor | Cause::Limits) => {
                        SandboxError::Unavailable(format!("the sandbox {}", cause.words()))
                    }
                    _ => SandboxError::Restarted,
                });
            }
            Err(error) if failures >= MAX_RELINK_FAILURES => return Err(error),
            Err(_) => failures += 1,
        }
        sleep(RELINK_PAUSE * failures).await;
    }
}

/// Adds to a call what the model must hear of its sandbox, or says why the call may not run.
fn admit(sandbox: &Sandbox, call: &mut Call) -> Result<(), String> {
    if call.intent == Intent::Run {
        let mut state = sandbox.state.lock();
        let excess = state.quota.admit(call)?;
        let loss = state.losses.tell(&call.context.conversation);
        call.context.notes.extend(loss.into_iter().chain(excess));
    }
    Ok(())
}
