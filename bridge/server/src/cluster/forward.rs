//! Having a request answered by the bridge that owns what it is about. Streams and WebSockets pass through as they come.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONNECTION, EXPECT, UPGRADE};
use axum::http::{HeaderValue, StatusCode, Version};
use axum::response::Response;
use futures::FutureExt;
use gangway_core::ownership::{Duty, Line, Owner, Purpose};
use gangway_core::{Bridge, Error};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

use crate::splice::splice;

/// `here` answers it if this bridge is the owner, or has just become that.
pub async fn at_owner<F: Future<Output = Response>>(
    bridge: &Bridge,
    duty: &Duty,
    request: Request,
    here: impl FnOnce(Request) -> F,
) -> Result<Response, Error> {
    match bridge.reach_owner(duty, Purpose::Request).await? {
        Owner::Here(_hold) => Ok(here(request).await),
        Owner::Elsewhere(line) => pass_on(request, line).await.map_err(|error| {
            tracing::warn!(%error, "the owner gave no answer");
            Error::OwnerLost
        }),
    }
}

async fn pass_on(mut request: Request, Line { stream, lost }: Line) -> hyper::Result<Response> {
    let client = request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
    // It is answered here, as soon as the body is read.
    request.headers_mut().remove(EXPECT);
    *request.version_mut() = Version::HTTP_11;

    let (mut owner, driver) = http1::handshake(TokioIo::new(stream)).await?;
    let (switch, switched) = oneshot::channel();
    let carrying = futures::future::join(driver.with_upgrades().boxed(), splice(switched));
    // Dropping the driver breaks an unfinished answer off.
    tokio::spawn(futures::future::select(lost, carrying.boxed()));

    let mut answer = owner.send_request(request).await?;
    answer.headers_mut().remove(CONNECTION);
    if let Some(client) = client.filter(|_| answer.status() == StatusCode::SWITCHING_PROTOCOLS) {
        answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
        // If nobody hears this, the connection has ended, and the client's ends with it.
        let _ = switch.send((client, hyper::upgrade::on(&mut answer)));
    }
    Ok(answer.map(Body::new))
}
