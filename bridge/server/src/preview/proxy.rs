//! One request to a sandbox's server, on a connection of its own.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode, Uri};
use axum::response::Response;
use futures::FutureExt;
use gangway_core::sandbox::PortConnection;
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use super::headers::{self, Names};
use super::page::Page;
use crate::splice::splice;

/// For the status line and the headers of an answer. It is also how much of a body is held at once.
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// How long an answer may take to begin, from the last piece of the request. A first build can take minutes.
const ANSWER_PATIENCE: Duration = Duration::from_secs(5 * 60);

/// Returns once the answer's head is in. Its body, or the WebSocket, goes on for `life` at most.
pub async fn exchange(
    mut request: Request,
    connection: PortConnection,
    names: &Names<'_>,
    life: Duration,
) -> Result<Response, Page> {
    let visitor = headers::is_websocket(request.headers()).then(|| hyper::upgrade::on(&mut request));
    let (progress, mut sending) = watch::channel(());
    let request = for_app(request, names, progress.clone())?;

    let PortConnection { stream, upkeep } = connection;
    let (mut app, driver) = (http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).title_case_headers(true))
        .handshake(TokioIo::new(stream))
        .await
        .map_err(|_| Page::NOT_HTTP)?;
    let (switch, switched) = oneshot::channel();
    let carrying = futures::future::join(driver.with_upgrades().boxed(), splice(switched));
    tokio::spawn(async move {
        // Dropping the driver breaks an unfinished body off. In this order, a lost link cannot pass for its end.
        tokio::select! {
            biased;
            () = upkeep => {}
            () = sleep(life) => {}
            _ = carrying => {}
        }
    });

    let standstill = async { while timeout(ANSWER_PATIENCE, sending.changed()).await.is_ok() {} };
    let mut answer = tokio::select! {
        answer = app.send_request(request) => answer.map_err(|_| Page::NOT_HTTP)?,
        () = standstill => return Err(Page::LATE),
    };
    let is_switching = answer.status() == StatusCode::SWITCHING_PROTOCOLS;
    if is_switching {
        let visitor = visitor.filter(|_| headers::is_websocket(answer.headers())).ok_or(Page::NOT_HTTP)?;
        // If nobody hears this, the connection has ended, and the visitor's ends with it.
        let _ = switch.send((visitor, hyper::upgrade::on(&mut answer)));
    }
    let (head, body) = answer.into_parts();
    let mut response = Response::new(Body::new(body));
    *response.status_mut() = head.status;
    *response.headers_mut() = headers::for_visitor(head.headers, names, is_switching);
    Ok(response)
}

fn for_app(request: Request, names: &Names<'_>, progress: watch::Sender<()>) -> Result<Request, Page> {
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query().filter(|_| head.method != Method::CONNECT).ok_or(Page::NO_PATH)?;
    let mut request = Request::new(Body::new(body.map_frame(move |frame| {
        progress.send_replace(());
        frame
    })));
    *request.uri_mut() = Uri::from(path.clone());
    *request.method_mut() = head.method;
    *request.headers_mut() = headers::for_app(head.headers, names);
    Ok(request)
}
