//! The bridge's log: lines for a person at a terminal, and JSON anywhere else.

use std::io::{self, IsTerminal};

use anyhow::Context;
use tracing_subscriber::EnvFilter;

/// Below `info`, these log whole requests, with whatever secrets those hold.
const NEVER_VERBOSE: &str = "bollard=info,h2=info,hyper=info,hyper_util=info,reqwest=info,rustls=info";

pub fn start(filter: Option<String>) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(format!("{},{NEVER_VERBOSE}", filter.as_deref().unwrap_or("info")))
        .context("GANGWAY_LOG should be a level, such as debug")?;
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    if io::stderr().is_terminal() {
        log.with_target(false).init();
    } else {
        log.json().flatten_event(true).with_span_list(false).init();
    }
    Ok(())
}
