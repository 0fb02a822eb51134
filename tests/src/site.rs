//! A web server on loopback.

use std::net::SocketAddr;

use axum::Router;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// Serves until dropped.
pub struct Site {
    pub address: SocketAddr,
    _server: AbortOnDropHandle<()>,
}

impl Site {
    pub async fn serve(router: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { address, _server: AbortOnDropHandle::new(server) }
    }
}
