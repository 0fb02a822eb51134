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

/// In bytes: `VmRSS` is what is resident, `VmHWM` the most that ever was, and `Pss` the proportional set size.
pub fn memory(process: u32, name: &str) -> f64 {
    let mut figures = ["status", "smaps_rollup"].into_iter();
    let figure = figures.find_map(|file| crate::table::system_fact(&format!("/proc/{process}/{file}"), name));
    1024.0 * figure.unwrap().trim_end_matches(" kB").parse::<f64>().unwrap()
}

pub fn descriptors(process: u32) -> f64 {
    fs::read_dir(format!("/proc/{process}/fd")).unwrap().count() as f64
}

/// A container's runner, and then the other processes of that program. The engine must be on this host.
pub fn runners(container: &str) -> Vec<u32> {
    let listed = gangway_tests::docker(&["top", container, "-o", "pid,args", "--sort", "start_time"]);
    let own = listed.lines().filter(|line| line.contains("/gangway-runner "));
    own.map(|line| line.split_whitespace().next().unwrap().parse().unwrap()).collect()
}
