//! What operators see of requests: ids, log lines, metrics and traces.

use std::collections::HashMap;
use std::time::Instant;

use aide::axum::routing::get_with;
use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::Routes;
use super::auth::Admin;
use super::openapi::about;
use crate::cluster::FromPeer;
use crate::prometheus::Metrics;

const REQUEST_ID: &str = "x-request-id";

const MAX_REQUEST_ID_BYTES: usize = 128;

/// Anyone can make a method up, and each would add series for good.
const KNOWN_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

gangway_protocol::random_id!(RequestId, "req_");

pub fn routes(metrics: Metrics) -> Routes {
    let render = move |_: Admin| async move { metrics.render() };
    Routes::new().api_route("/metrics", get_with(render, about("metrics", "Metrics, for Prometheus")))
}

/// Neither headers nor the query are logged, since they can hold keys.
pub async fn request(mut request: Request, next: Next) -> Response {
    let id = given_id(request.headers()).unwrap_or_else(|| RequestId::random().to_string());
    let method = KNOWN_METHODS.into_iter().find(|known| request.method() == known).unwrap_or("other");
    let route = request.extensions().get().map_or("unmatched", MatchedPath::as_str).to_owned();
    // At this level, so that the id is on whichever lines GANGWAY_LOG lets through.
    let span = tracing::error_span!(
        "request",
        request_id = id,
        method,
        path = request.uri().path(),
        otel.kind = "server"
    );
    join_trace(&span, request.headers(), method, &route);

    let is_from_peer = request.extensions().get::<FromPeer>().is_some();
    let id_header = HeaderValue::try_from(id).ok();
    let mark = |headers: &mut HeaderMap| id_header.clone().map(|id| headers.insert(REQUEST_ID, id));
    // So that it is the same in the log of a bridge that it is passed on to.
    mark(request.headers_mut());

    let started = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;
    let (status, seconds) = (response.status(), started.elapsed().as_secs_f64());

    span.in_scope(|| tracing::debug!(status = status.as_u16(), milliseconds = seconds * 1e3, "answered"));
    span.set_attribute("http.response.status_code", i64::from(status.as_u16()));
    if status.is_server_error() {
        span.set_status(Status::error(""));
    }
    // The bridge that passed it on counts it.
    if !is_from_peer {
        metrics::histogram!("gangway_http_request_duration_seconds", "method" => method, "route" => route.clone())
            .record(seconds);
        let status = status.as_str().to_owned();
        metrics::counter!("gangway_http_requests_total", "method" => method, "route" => route, "status" => status)
            .increment(1);
    }
    mark(response.headers_mut());
    response
}

fn given_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get(REQUEST_ID)?.to_str().ok()?;
    let is_sane = (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())
        && id.chars().all(|next| next.is_ascii_alphanumeric() || "-_.:/+=".contains(next));
    is_sane.then(|| id.to_owned())
}

fn join_trace(span: &Span, headers: &HeaderMap, method: &'static str, route: &str) {
    let propagator = TraceContextPropagator::new();
    let header = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let parent: HashMap<_, _> = propagator.fields().filter_map(header).collect();
    // It fails when traces are off.
    if span.set_parent(propagator.extract_with_context(&opentelemetry::Context::new(), &parent)).is_ok() {
        span.context().span().update_name(format!("{method} {route}"));
        span.set_attribute("http.request.method", method);
        span.set_attribute("http.route", route.to_owned());
    }
}
