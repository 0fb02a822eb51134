//! Carrying a WebSocket between two connections.

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

/// Joins the two ends of a WebSocket, if there comes to be one, until either ends.
pub async fn splice(switched: oneshot::Receiver<(OnUpgrade, OnUpgrade)>) {
    let Ok((client, server)) = switched.await else { return };
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(client));
    let (mut from_server, mut to_server) = tokio::io::split(TokioIo::new(server));
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
        _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
    }
}
