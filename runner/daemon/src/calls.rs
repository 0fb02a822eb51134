//! Calls, kept by id until the bridge has stored their results, so that none runs twice and no result is lost.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use gangway_protocol::channel::Channel;
use gangway_protocol::frames::{Call, CallControl, CallUpdate, Finished, Intent, Output};
use gangway_protocol::id::CallId;
use gangway_protocol::result::ToolResult;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::machine::Machine;
use crate::tools;

/// Results pile up only when bridges die between storing one and saying so. Beyond this many, the oldest keeps
/// nothing but its id, which still stops it from running again.
const MAX_UNCLAIMED_RESULTS: usize = 256;

/// Pieces of output that may wait for a slow link.
const OUTPUT_BACKLOG: usize = 64;

#[derive(Default)]
pub struct Calls(Mutex<Table>);

#[derive(Default)]
struct Table {
    calls: HashMap<CallId, Arc<KeptCall>>,
    finished: VecDeque<CallId>,
}

struct KeptCall {
    cancel: CancellationToken,
    output: broadcast::WeakSender<Output>,
    finished: watch::Sender<Option<Finished>>,
}

/// One channel's interest in a call.
pub struct Following {
    id: CallId,
    call: Arc<KeptCall>,
    output: Option<broadcast::Receiver<Output>>,
}

impl Calls {
    pub fn start_or_join(self: &Arc<Self>, request: Call, machine: &Arc<Machine>) -> Following {
        let Call { id, tool, arguments, context, intent } = request;
        let mut table = self.0.lock();
        if let Some(call) = table.calls.get(&id) {
            if intent == Intent::Cancel {
                call.cancel.cancel();
            }
            return Following {
                id,
                call: call.clone(),
                output: call.output.upgrade().map(|live| live.subscribe()),
            };
        }
        let (live, output) = broadcast::channel(OUTPUT_BACKLOG);
        let output = (!context.is_unwatched).then_some(output);
        let (cancel, finished) = Default::default();
        let call = Arc::new(KeptCall { cancel, output: live.downgrade(), finished });
        table.calls.insert(id.clone(), call.clone());
        let context = Context::new(machine.clone(), id.clone(), context, call.cancel.clone(), live);
        let calls = self.clone();
        tokio::spawn(async move {
            let result = match intent {
                Intent::Run | Intent::Preview => tools::run(&tool, arguments, intent, &context).await,
                Intent::Collect => {
                    ToolResult::error("This did not run: the bridge stopped before it was sent.")
                }
                Intent::Cancel => ToolResult::error("Cancelled before it started."),
            };
            let id = context.id().clone();
            calls.finish(id, Finished { result, working_directory: context.into_new_working_directory() });
        });
        Following { id, call, output }
    }

    /// Sends a call's output and result, and obeys the bridge, until it acknowledges or the channel ends.
    pub async fn follow(&self, following: Following, channel: &mut Channel) -> io::Result<()> {
        let Following { id, call, output } = following;
        let report = async {
            if let Some(mut output) = output {
                loop {
                    match output.recv().await {
                        Ok(piece) => channel.sender.send(&CallUpdate::Output(piece)).await?,
                        Err(broadcast::error::RecvError::Lagged(_)) => {}
                        Err(broadcast::error::RecvError::Closed) => break,
                    }
                }
            }
            let finished = call.finished.subscribe().wait_for(Option::is_some).await.map(|seen| seen.clone());
            channel.sender.send(&finished.map_err(io::Error::other)?.map(CallUpdate::Finished)).await
        };
        let obey = async {
            while let CallControl::Cancel = channel.receiver.receive().await? {
                call.cancel.cancel();
            }
            Ok(())
        };
        tokio::try_join!(report, obey)?;
        let mut table = self.0.lock();
        table.calls.remove(&id);
        table.finished.retain(|other| *other != id);
        Ok(())
    }

    fn finish(&self, id: CallId, finished: Finished) {
        let mut table = self.0.lock();
        if let Some(call) = table.calls.get(&id) {
            call.finished.send_replace(Some(finished));
        }
        table.finished.push_back(id);
        if table.finished.len() > MAX_UNCLAIMED_RESULTS
            && let Some(oldest) = table.finished.pop_front()
            && let Some(call) = table.calls.get(&oldest)
        {
            call.finished
                .send_replace(Some(ToolResult::error("This ran, but its result is no longer kept.").into()));
        }
    }
}
