//! The bridge's log: lines for a person at a terminal, and JSON anywhere else.

use std::io::{self, IsTerminal};

use anyhow::Context;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use crate::config::Environment;
use crate::traces::Traces;

/// Below `info`, these log whole requests, with whatever secrets those hold.
/// `rmcp` does so at `info` too, and logs a client's ordinary cancel as an error.
const NEVER_VERBOSE: &str = "bollard=info,h2=info,hyper=info,hyper_util=info,reqwest=info,rmcp=off,\
    rustls=info,tokio_tungstenite=info,tungstenite=info,twilight_gateway=info";

/// Starts the log, and traces if they are asked for.
pub fn start(environment: &Environment) -> anyhow::Result<Option<Traces>> {
    let level = environment.get("GANGWAY_LOG").unwrap_or_else(|| "info".to_owned());
    let filter = EnvFilter::try_new(format!("{level},{NEVER_VERBOSE}"))
        .context("GANGWAY_LOG should be a level, such as debug")?;
    // Reporting that the log cannot be written, as on a full disk, would panic.
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let log = if io::stderr().is_terminal() {
        log.with_target(false).boxed()
    } else {
        // All of a line's spans, since the outermost has the request's id.
        log.json().flatten_event(true).with_current_span(false).boxed()
    };
    let traces = Traces::from_environment(environment)?;
    let layers = [log.with_filter(filter).boxed()].into_iter().chain(traces.as_ref().map(Traces::layer));
    tracing_subscriber::registry().with(layers.collect::<Vec<_>>()).init();
    Ok(traces)
}
