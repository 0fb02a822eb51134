//! What operators see of requests.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}

/// Neither headers nor the query are logged, since they can hold keys.
pub async fn request(request: Request, next: Next) -> Response {
    let span = tracing::info_span!("request", method = %request.method(), path = request.uri().path());
    let started = std::time::Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let (status, milliseconds) = (response.status().as_u16(), started.elapsed().as_secs_f64() * 1e3);
    tracing::debug!(parent: &span, status, milliseconds, "answered");
    response
}
