//! A web server on loopback.

use std::net::SocketAddr;

use axum::Router;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// Serves until dropped.
pub struct Site {
    pub address: SocketAddr,
    server: JoinHandle<()>,
}

impl Site {
    pub async fn serve(router: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        Self { address, server: tokio::spawn(async { axum::serve(listener, router).await.unwrap() }) }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.server.abort();
    }
}
