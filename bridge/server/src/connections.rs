//! Accepting clients' connections. Unlike `axum::serve`, this lets go of those that never get to a request.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// For the whole head of the next request. It is longer than proxies keep an idle connection, so that they close first.
const HEAD_PATIENCE: Duration = Duration::from_mins(5);

/// Of the request line and all headers.
const MAX_HEAD_BYTES: usize = 128_000;

/// Serves until `stop`, and then until the requests under way have been answered.
pub async fn serve(mut listener: TcpListener, routes: Router, stop: impl Future<Output = ()>) {
    let (connections, stopping) = (TaskTracker::new(), CancellationToken::new());
    let accepting = async {
        loop {
            let (socket, _) = Listener::accept(&mut listener).await;
            connections.spawn(serve_one(socket, routes.clone(), HEAD_PATIENCE, stopping.child_token()));
        }
    };
    tokio::select! {
        () = accepting => {}
        () = stop => {}
    }
    drop(listener);
    stopping.cancel();
    connections.close();
    connections.wait().await;
}

async fn serve_one(socket: TcpStream, routes: Router, patience: Duration, stopping: CancellationToken) {
    // Without this, small writes such as streamed text wait for acknowledgements. It only fails on a dead socket.
    let _ = socket.set_nodelay(true);
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(patience).max_header_size(MAX_HEAD_BYTES);
    let connection = server.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    let mut connection = pin!(connection.with_upgrades());
    // An error is the client's doing, and it has been told if it could be.
    if stopping.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const PATIENCE: Duration = Duration::from_millis(100);

    /// All that the server says until it closes.
    async fn answer_to(sent: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(sent.as_bytes()).await.unwrap();
        let routes = Router::new().route("/", get(|| tokio::time::sleep(3 * PATIENCE)));
        tokio::spawn(serve_one(
            listener.accept().await.unwrap().0,
            routes,
            PATIENCE,
            CancellationToken::new(),
        ));
        let mut answer = String::new();
        client.read_to_string(&mut answer).await.unwrap();
        answer
    }

    #[tokio::test]
    async fn a_connection_is_closed_when_no_request_comes_but_not_while_one_is_answered() {
        assert_eq!(answer_to("").await, "");
        assert_eq!(answer_to("GET / HTTP/1.1\r\nHost: a").await, "");
        assert!(answer_to("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await.starts_with("HTTP/1.1 200"));
    }
}
