//! Connections to a sandbox's own servers, whose traffic keeps it awake but never wakes it.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use gangway_core::sandbox::{PortConnection, PortError};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::io::{InspectReader, InspectWriter};

use crate::sandbox::Sandbox;
use crate::session::Session;

/// For a link that is being mended, a free channel, and the runner's reply.
const CONNECT_PATIENCE: Duration = Duration::from_secs(30);

const LINK_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// How long after its last byte a connection counts as use. A forgotten tab must not keep a sandbox running.
const LEASE_AFTER_TRAFFIC: Duration = Duration::from_secs(2);

/// How long a connection may be silent both ways before it is closed.
const MAX_SILENCE: Duration = Duration::from_secs(30 * 60);

pub async fn connect(sandbox: Arc<Sandbox>, port: u16) -> Result<PortConnection, PortError> {
    let connecting = async {
        let session = session_if_running(&sandbox).await?;
        Ok::<_, PortError>((session.connect(port).await?, session))
    };
    let ((stream, place), session) =
        timeout(CONNECT_PATIENCE, connecting).await.map_err(|_| PortError::Busy)??;
    let traffic = Arc::new(Notify::new());
    let note = |traffic: Arc<Notify>| move |_: &[u8]| traffic.notify_one();
    let stream = InspectWriter::new(InspectReader::new(stream, note(traffic.clone())), note(traffic.clone()));
    let upkeep = async move {
        let _place = place;
        tokio::select! {
            () = session.closed() => {}
            () = lease_during_traffic(sandbox, &traffic) => {}
        }
    };
    Ok(PortConnection { stream: Box::new(stream), upkeep: upkeep.boxed() })
}

async fn session_if_running(sandbox: &Sandbox) -> Result<Session, PortError> {
    loop {
        if let Some(session) = sandbox.session() {
            return Ok(session);
        }
        if !sandbox.state.lock().is_running() {
            return Err(PortError::Stopped);
        }
        sleep(LINK_CHECK_INTERVAL).await;
    }
}

/// Ends after [`MAX_SILENCE`].
async fn lease_during_traffic(sandbox: Arc<Sandbox>, traffic: &Notify) {
    loop {
        let lease = sandbox.clone().lease();
        while timeout(LEASE_AFTER_TRAFFIC, traffic.notified()).await.is_ok() {}
        drop(lease);
        if timeout(MAX_SILENCE, traffic.notified()).await.is_err() {
            return;
        }
    }
}
