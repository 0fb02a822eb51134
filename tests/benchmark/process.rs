//! What a process has used, as Linux counts it.

use std::fs;
use std::time::Duration;

/// The processor time of a process, of its children, and of those that have ended.
pub fn processor_time(process: u32) -> Duration {
    let children = fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap_or_default();
    let of_children: Duration =
        children.split_whitespace().map(|child| processor_time(child.parse().unwrap())).sum();
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    // From the third field on, since the second is a name that may hold anything.
    let fields = stat.rsplit_once(") ").unwrap_or_default().1.split(' ');
    let ticks: u64 = fields.skip(11).take(4).map(|field| field.parse::<u64>().unwrap()).sum();
    of_children + Duration::from_millis(10 * ticks)
}

/// In bytes.
pub fn resident_memory(process: u32) -> f64 {
    let figure = crate::table::system_fact(&format!("/proc/{process}/status"), "VmRSS").unwrap();
    1024.0 * figure.trim_end_matches(" kB").parse::<f64>().unwrap()
}
