//! What the sandbox uses, for a bridge that cannot measure it from outside.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gangway_protocol::HOME;
use gangway_protocol::channel::Channel;
use gangway_protocol::frames::{COUNTING_PATIENCE, Usage};

use crate::system::counter;

/// The unit of a file's `blocks`.
const BLOCK_BYTES: u64 = 512;

/// The node's files that a pod can write to, and that the kubelet leaves out of its ephemeral storage.
const UNWATCHED_FILES: [&str; 3] = ["/etc/hostname", "/etc/resolv.conf", "/dev/termination-log"];

/// The processor time spent on counting files, which must not make an idle sandbox look busy.
static COUNTING_NANOSECONDS: AtomicU64 = AtomicU64::new(0);

pub async fn report(channel: &mut Channel) -> io::Result<()> {
    // Each is read as version 2 of control groups has it, and else as version 1 does.
    let read = |name: &str, field| counter(&format!("/sys/fs/cgroup/{name}"), field);
    let cpu = (read("cpu.stat", "usage_usec ").map(Duration::from_micros))
        .or_else(|| read("cpuacct/cpuacct.usage", "").map(Duration::from_nanos));
    let usage = Usage {
        memory_bytes: read("memory.current", "").or_else(|| read("memory/memory.usage_in_bytes", "")),
        pids: read("pids.current", "").or_else(|| read("pids/pids.current", "")),
        cpu: cpu.map(|all| {
            all.saturating_sub(Duration::from_nanos(COUNTING_NANOSECONDS.load(Ordering::Relaxed)))
        }),
    };
    channel.sender.send(&usage).await
}

pub async fn report_home(channel: &mut Channel) -> io::Result<()> {
    let counting = tokio::task::spawn_blocking(|| {
        let (before, size) = (nanoseconds_of_thread(), size_of_home());
        COUNTING_NANOSECONDS.fetch_add(nanoseconds_of_thread().saturating_sub(before), Ordering::Relaxed);
        size
    });
    channel.sender.send(&counting.await?).await
}

fn nanoseconds_of_thread() -> u64 {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    figures.split(' ').next().and_then(|running| running.parse().ok()).unwrap_or(0)
}

fn size_of_home() -> Option<u64> {
    let (start, mut linked, mut bytes) = (Instant::now(), HashSet::new(), 0);
    let entries = ignore::WalkBuilder::new(HOME).standard_filters(false).same_file_system(true).build();
    let unwatched = UNWATCHED_FILES.into_iter().filter_map(|path| std::fs::metadata(path).ok());
    for about in entries.filter_map(|entry| entry.ok()?.metadata().ok()).chain(unwatched) {
        if start.elapsed() > COUNTING_PATIENCE {
            return None;
        }
        if about.is_dir() || about.nlink() == 1 || linked.insert(about.ino()) {
            bytes += about.blocks() * BLOCK_BYTES;
        }
    }
    Some(bytes)
}
