//! Collecting what the bridge's crates report through the `metrics` macros.

use std::fs;
use std::time::Duration;

use metrics::gauge;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use rustix::process::{Resource, getrlimit};

/// Every histogram is of seconds: from a read of the store to a long turn.
const BUCKETS: [f64; 14] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];

/// How often samples are sorted into buckets. They would otherwise pile up until someone asks.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Metrics(PrometheusHandle);

impl Metrics {
    /// Whatever is reported before this is lost.
    pub fn start() -> anyhow::Result<Self> {
        let handle = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
        gauge!("gangway_build_info", "version" => env!("CARGO_PKG_VERSION")).set(1);
        gauge!("gangway_process_start_time_seconds").set(jiff::Timestamp::now().as_second() as f64);
        let metrics = Self(handle.clone());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(UPKEEP_INTERVAL).await;
                handle.run_upkeep();
            }
        });
        Ok(metrics)
    }

    /// In Prometheus's text format.
    pub fn render(&self) -> String {
        let process = [
            ("gangway_process_resident_memory_bytes", resident_bytes()),
            ("gangway_process_open_fds", fs::read_dir("/proc/self/fd").ok().map(|open| open.count() as u64)),
            ("gangway_process_max_fds", getrlimit(Resource::Nofile).current),
        ];
        for (name, value) in process {
            if let Some(value) = value {
                gauge!(name).set(value as f64);
            }
        }
        self.0.render()
    }
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? * 1_024)
}
