//! OpenTelemetry traces, sent over OTLP/HTTP.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::{HeaderName, HeaderValue};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use percent_encoding::percent_decode_str;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

use crate::config::Environment;

/// How long a stop waits for the collector to take the last spans.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// The exporter reads these variables too, but would miss those in `.env`.
    pub fn from_environment(environment: &Environment) -> anyhow::Result<Option<Self>> {
        let of_traces = |name| environment.secret(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        let of_all = |name| environment.secret(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let under_base = of_all("ENDPOINT")?.map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
        let is_disabled =
            environment.get("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let Some(endpoint) = of_traces("ENDPOINT")?.or(under_base).filter(|_| !is_disabled) else {
            return Ok(None);
        };
        ensure!(
            url::Url::parse(&endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
            "OTEL_EXPORTER_OTLP_ENDPOINT should be like http://127.0.0.1:4318"
        );
        ensure!(
            of_traces("PROTOCOL")?.or(of_all("PROTOCOL")?).is_none_or(|protocol| protocol == "http/protobuf"),
            "OTEL_EXPORTER_OTLP_PROTOCOL can only be http/protobuf, which collectors take on port 4318"
        );
        let headers = headers(&of_traces("HEADERS")?.or(of_all("HEADERS")?).unwrap_or_default())
            .context("OTEL_EXPORTER_OTLP_HEADERS should be like name=value,other=value")?;
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http();
        let exporter =
            exporter.with_endpoint(endpoint).with_headers(headers).build().context("cannot send traces")?;
        let service = Resource::builder()
            .with_service_name(environment.get("OTEL_SERVICE_NAME").unwrap_or_else(|| "gangway".to_owned()))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let provider = SdkTracerProvider::builder().with_resource(service.build());
        Ok(Some(Self(provider.with_batch_exporter(LoudExporter(exporter)).build())))
    }

    /// Only the bridge's own spans leave it, which hold ids and names. Log lines can quote content, and stay.
    pub fn layer(&self) -> Box<dyn Layer<Registry> + Send + Sync> {
        let is_own_span = |what: &Metadata| {
            what.is_span() && what.target().starts_with("gangway") && *what.level() <= Level::INFO
        };
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("gangway"));
        layer.with_location(false).with_threads(false).with_filter(filter_fn(is_own_span)).boxed()
    }

    pub fn finish(self) {
        if let Err(error) = self.0.shutdown_with_timeout(FLUSH_PATIENCE) {
            tracing::warn!(%error, "the last traces were not sent");
        }
    }
}

/// Logs a failure, which the batching around it would drop in silence.
#[derive(Debug)]
struct LoudExporter(opentelemetry_otlp::SpanExporter);

impl SpanExporter for LoudExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.export(batch).await.inspect_err(|error| tracing::warn!(%error, "cannot send traces"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

fn headers(list: &str) -> Option<HashMap<String, String>> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let (name, value) = (name.trim(), percent_decode_str(value.trim()).decode_utf8().ok()?);
        let is_valid = HeaderName::try_from(name).is_ok() && HeaderValue::from_str(&value).is_ok();
        is_valid.then(|| (name.to_owned(), value.into_owned()))
    };
    list.split_terminator(',').map(header).collect()
}
