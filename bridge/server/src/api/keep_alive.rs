//! Telling a client when its connection cannot be used again.

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Version};
use axum::middleware::Next;
use axum::response::Response;

/// An error can come before the request's body has, and the server then closes the connection without a word. A
/// client that had sent its next request on it could not tell whether that one ran.
pub async fn end_after_refusal(request: Request, next: Next) -> Response {
    let is_at_risk = request.version() == Version::HTTP_11 && !request.body().is_end_stream();
    let mut response = next.run(request).await;
    if is_at_risk && (response.status().is_client_error() || response.status().is_server_error()) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
